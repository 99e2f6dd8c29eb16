"""Whether the fields read from a file make a model. Compiled loops trust them all."""

import sys
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from qpsvm._util.arrays import is_sparse
from qpsvm.kernel.functions import KERNELS, Kernel
from qpsvm.models.formulations import FORMULATIONS, Settings
from qpsvm.models.libsvm import layout
from qpsvm.preparation import SCALES, Preparation
from qpsvm.solving.solution import Solution

LARGEST_INDEX = np.iinfo(np.intp).max
Count = Annotated[int, Field(ge=1, le=LARGEST_INDEX)]


class _Types(BaseModel):
    model_config = ConfigDict(strict=True, revalidate_instances="always", arbitrary_types_allowed=True)
    formulation: str
    n_features: Count
    feature_names: tuple[str, ...] | None
    kernel: Kernel
    preparation: Preparation | None


class _SolvedTypes(_Types):
    n_rows: Count
    settings: Settings
    solutions: tuple[Solution, ...]


class _ImportedTypes(_Types):
    first_index: Annotated[int, Field(ge=0, le=1)]
    label_order: tuple[int, ...]
    extras: dict[str, list[FiniteFloat]]


def check(model: dict[str, Any]) -> None:
    """Raise a ValueError that names the first fault."""
    solved = "solutions" in model
    try:
        (_SolvedTypes if solved else _ImportedTypes).model_validate(model | {"kernel": model["expansion"].kernel})
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    parts = {"kernel's options": _kernel_fits, "arrays": _arrays_fit, "classes": _classes_fit, "columns": _columns_fit}
    parts |= {"solutions": _solutions_fit} if solved else {"LIBSVM file's fields": _imported_fit}
    for what, fits in parts.items():
        if not fits(model):
            raise ValueError(f"its {what} do not fit together")


def _kernel_fits(model: dict[str, Any]) -> bool:
    kernel = model["expansion"].kernel
    in_range = 0 <= kernel.gamma < np.inf and abs(kernel.coef0) < np.inf and 0 <= kernel.degree <= LARGEST_INDEX
    return kernel.name in KERNELS and in_range


def _arrays_fit(model: dict[str, Any]) -> bool:
    f, d = model["expansion"], len(model["columns"]) + 1 if "columns" in model else model["n_features"]
    count, pairs, precomputed = len(f.support), len(f.bias), f.kernel.name == "precomputed"
    per_pair = (pairs,) if pairs > 1 else ()
    shapes = [(f.vectors, (count, 0 if precomputed else d)), (f.coefficients, (count, *per_pair)), (f.bias, (pairs,))]
    shapes += [(f.shift, (d,)), (f.weights, (d, *per_pair)), (model["sigmoids"], (pairs, 2))]
    return (
        all(array is None or _is_finite(array, shape) for array, shape in shapes)
        and is_sparse(f.coefficients) == (pairs > 1)
        and _are_places(f.support, count, d if precomputed else model.get("n_rows", count))
    )


def _solutions_fit(model: dict[str, Any]) -> bool:
    solutions = model["solutions"]
    return (
        len(solutions) == len(model["expansion"].bias)
        and all(each.alpha.dtype == np.float64 and each.alpha.ndim == 1 and len(each.alpha) for each in solutions)
        and all(each.w is None or _is_finite(each.w, (model["n_features"],)) for each in solutions)
    )


def _imported_fit(model: dict[str, Any]) -> bool:
    f, columns, classes = model["expansion"], model["columns"], model["classes"]
    extras = layout.EXTRAS[FORMULATIONS[model["formulation"]].kind]
    return (
        f.kernel.name in layout.KERNELS
        and all(each is None for each in (f.shift, f.weights, model["preparation"]))
        and model["n_features"] + model["first_index"] - 1 <= layout.LARGEST_INT
        and _are_places(columns, len(columns), model["n_features"])
        and bool((columns[1:] > columns[:-1]).all())
        and (f.kernel.name != "precomputed" or _are_places(f.support, len(f.support), len(columns)))
        and abs(f.vectors[:, len(columns) :]).sum() == 0
        and sorted(model["label_order"]) == list(range(0 if classes is None else len(classes)))
        and all(len(numbers) == extras.get(key) for key, numbers in model["extras"].items())
    )


def _classes_fit(model: dict[str, Any]) -> bool:
    classes, places, pairs = model["classes"], model["support_classes"], len(model["expansion"].bias)
    if FORMULATIONS[model["formulation"]].kind != "classification":
        return classes is None and places is None and model["sigmoids"] is None and pairs == 1
    if classes is None or places is None or classes.ndim != 1 or len(classes) * (len(classes) - 1) != 2 * pairs:
        return False
    if classes.dtype.kind == "U" and classes.view(np.uint32).max() > sys.maxunicode:  # NumPy would make text of it.
        return False
    are_distinct = len(set(classes.tolist())) == len(classes)
    return are_distinct and _are_places(places, len(model["expansion"].support), len(classes))


def _columns_fit(model: dict[str, Any]) -> bool:
    names, preparation, d = model["feature_names"], model["preparation"], model["n_features"]
    return (names is None or len(names) == d) and (preparation is None or _preparation_fits(preparation, d))


def _preparation_fits(preparation: Preparation, model_features: int) -> bool:
    d, ids = preparation.n_features, preparation.kernel_ids
    per_feature: list[Any] = [preparation.feature_names or ()] * bool(preparation.columns)
    per_feature += [preparation.center, preparation.spread] * (preparation.scale is not None)
    return (
        preparation.scale in (None, *SCALES)
        and (len(ids) or d) == model_features
        and all(len(each) == d for each in per_feature)
        and all(0 <= place < d for place in (*ids, *dict(preparation.medians)))
        and all(column.commonest in (None, *(column.categories or ())) for column in preparation.columns)
    )


def _is_finite(array: Any, shape: tuple[int, ...]) -> bool:
    values = array.data if is_sparse(array) else array
    return array.shape == shape and array.dtype == np.float64 and bool(np.isfinite(values).all())


def _are_places(array: Any, count: int, end: int) -> bool:
    return array.shape == (count,) and array.dtype.kind == "i" and bool(((array >= 0) & (array < end)).all())

"""A model as LIBSVM's model file, with every number in full."""

from __future__ import annotations

import os
from collections.abc import Iterator
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qpsvm._util.arrays import Array, Index, to_dense
from qpsvm._util.atomic import replacing
from qpsvm._util.display import listed
from qpsvm.errors import InputError
from qpsvm.models.libsvm.imported import ImportedModel
from qpsvm.models.libsvm.layout import KERNELS, LARGEST_INT, Layout
from qpsvm.models.model import Model
from qpsvm.preparation import Preparation


def write(path: str | os.PathLike[str], model: Model) -> None:
    check(model.kernel.name, model.classes, model.preparation)
    with replacing(path) as scratch, scratch.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(line + "\n" for line in _lines(model))


def check(kernel: str, classes: NDArray[Any] | None, preparation: Preparation | None) -> None:
    """Refuse a model that the format cannot hold exactly."""

    def refusal(what: str, way_out: str) -> InputError:
        return InputError(f"LIBSVM's format cannot hold {what}. {way_out}, or save the model in qpsvm's own format.")

    if kernel not in KERNELS:
        raise refusal(f"a {kernel} kernel", 'Fit its matrix with kernel="precomputed"')
    for label in () if classes is None else classes:
        is_number = isinstance(label, Real | np.bool_) and not isinstance(label, Enum | np.timedelta64)
        if not (is_number and -LARGEST_INT - 1 <= float(label) <= LARGEST_INT and label == int(label)):
            shown = repr(str(label)) if isinstance(label, str) else label
            raise refusal(f"the label {shown}, but only whole numbers of 32 bits", "Number the classes before fitting")
    if preparation is None:
        return
    if preparation.scale:
        raise refusal(f"the model's {preparation.scale} scaling", "Scale the data first and fit without --scale")
    if encoded := [column.name for column in preparation.inputs if column.categories]:
        raise refusal(f"the encoding of the text columns {listed(encoded)}", "Turn them into numbers before fitting")
    if preparation.missing == "fill":
        raise refusal("the values that fill missing ones", "Fill the data first and fit without --missing fill")


def _lines(model: Model) -> Iterator[str]:
    order = tuple(model.class_order)
    if model.classes is not None and len(order) == 2 and not isinstance(model, ImportedModel):
        order = (1, 0)  # The decision values then have the same sign in LIBSVM.
    layout, (kernel_type, options) = Layout(model.kind, order), KERNELS[model.kernel.name]
    features, coefficients, classes, bias = _terms(model)
    places = np.argsort(order)[classes] if order else classes

    yield f"svm_type {model.formulation}"
    yield f"kernel_type {kernel_type}"
    header: dict[str, Any] = {name: [getattr(model.kernel, name)] for name in options}
    header |= {"nr_class": [len(order) or 2], "total_sv": [len(features)], "rho": layout.rho(bias)}
    if model.classes is not None:
        header["label"] = [int(model.classes[place]) for place in order]
        if model.sigmoids is not None:
            header["probA"] = model.sigmoids[layout.pairs, 0]
            header["probB"] = (model.sigmoids[:, 1] * layout.signs)[layout.pairs]
        header["nr_sv"] = np.bincount(places, minlength=len(order))
    for name, numbers in (header | (model.extras if isinstance(model, ImportedModel) else {})).items():
        yield f"{name} {_spaced(numbers)}"
    yield "SV"
    for place, pairs in enumerate(layout.slots):
        own = np.flatnonzero(places == place)
        for i, row in zip(own, to_dense(coefficients[own][:, pairs]) * layout.signs[pairs], strict=True):
            yield f"{_spaced(row)} {features[i]}"


def _terms(model: Model) -> tuple[list[str], Any, Index, Array]:
    """The support vectors as text, their coefficients with a column per pair, their classes, and the intercepts."""
    f, first, ids = model.expansion, 1, None
    if isinstance(model, ImportedModel):
        first, ids = model.first_index, model.columns + 1
    elif model.preparation is not None:
        first, ids = int(model.preparation.first_index != 0), np.array(model.preparation.kernel_ids)
    if f.kernel.linear and (f.weights is not None or f.shift is not None):
        # LIBSVM's sum over the support vectors would cancel, so each pair gets its w as its only one.
        classes = np.array([pair[0] for pair in model.pairs] or [0])
        places = np.arange(model.n_pairs)
        unit = csr_array((np.ones(model.n_pairs), (places, places)))
        return _texts(csr_array(f.compact_w.T.reshape(model.n_pairs, -1)), first), unit, classes, np.ravel(model.b)
    if f.kernel.name == "precomputed":
        texts = [f"0:{row}" for row in (ids[f.support] if ids is not None and len(ids) else f.support + 1)]
    else:
        texts = _texts(csr_array(model.support_vectors), first)
    classes = np.zeros(len(texts), np.intp) if model.support_classes is None else model.support_classes
    return texts, f.coefficients if model.n_pairs > 1 else f.coefficients[:, None], classes, f.bias


def _texts(vectors: Any, first_index: int) -> list[str]:
    """Each row as `index:value` pairs. The first also states its zeros at either end, so a reader learns the range."""
    texts: list[str] = []
    ends = [vectors.shape[1] - 1 + first_index] + [0] * (first_index == 0)
    for start, end in zip(vectors.indptr, vectors.indptr[1:], strict=False):
        indices, values = vectors.indices[start:end].astype(np.int64) + first_index, vectors.data[start:end]
        entries = dict.fromkeys(() if texts else ends, 0) | dict(zip(indices.tolist(), values.tolist(), strict=True))
        texts.append(" ".join(f"{index}:{value!r}" for index, value in sorted(entries.items())))
    return texts


def _spaced(numbers: Any) -> str:
    return " ".join(map(repr, np.asarray(numbers).tolist()))

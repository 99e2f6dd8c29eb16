"""A study's [[problem]] tables, expanded into checked problems."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from inspect import signature
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import joblib
import numpy as np
from pydantic import Field

import qpsvm
from qpsvm._util.arrays import checked_csr
from qpsvm._util.display import listed
from qpsvm.models.labels import row_weights
from qpsvm_bench._support.settings import Listed, Settings, checked
from qpsvm_bench._support.synthetic import Synthetic
from qpsvm_bench.study import held_out
from qpsvm_bench.study.fields import Setting, short_name, stored
from qpsvm_bench.study.versions import identity

NOT_AXES = ("drop", "categorical", "numeric", "positive", "sample_weight", "X", "y")
"""Their one value is itself a list."""
OPTIONS = {
    name: each.default for name, each in signature(qpsvm.Task).parameters.items() if each.kind is each.KEYWORD_ONLY
}
"""With their defaults."""
NOT_SETTINGS = ("name", "generate", "X", "y", "sample_weight")
"""Left out of a row's `settings`."""
READING = {"label", "drop", "categorical", "numeric", "missing"}
FORM = {"header", "separator", "decimal", "encoding", "sheet", "index_base"}


@dataclass(frozen=True)
class Problem:
    name: str
    X: Any
    y: Any
    options: dict[str, Any]
    size: int
    """The number of variables."""
    digest: str
    """Of all that decides the QP."""
    dataset: str
    settings: dict[str, Setting]
    test: held_out.TestSet | None = None
    qp: qpsvm.QP | None = None
    """In place of X, y and options."""

    def build(self) -> tuple[qpsvm.Task | None, qpsvm.QP]:
        if self.qp is not None:
            return None, self.qp
        task = qpsvm.Task(self.X, self.y, **self.options)
        return task, task.qp()


class _Table(Settings):
    name: str | None = None
    data: str | Path | None = None
    generate: dict[str, Any] | None = None
    X: Any = None
    y: Any = None
    qp: Any = None
    test: Any = None
    label: str | bool | int | None = None
    drop: tuple[str | int, ...] | str | int = ()
    categorical: tuple[str | int, ...] | str | int = ()
    numeric: tuple[str | int, ...] | str | int = ()
    missing: str = "error"
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    index_base: int | None = None
    scale: str | None = None
    rows: int | None = Field(None, ge=2)
    positive: Annotated[list[Any], Listed] | None = None
    # qpsvm holds the defaults of these, and checks them.
    formulation: Any = None
    kernel: Any = None
    C: Any = None
    gamma: Any = None
    degree: Any = None
    coef0: Any = None
    nu: Any = None
    epsilon: Any = None
    intercept: Any = None
    loss: Any = None
    sample_weight: Any = None
    class_weight: Any = None


def grid(table: Mapping[str, Any], where: str) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each point of a table whose lists are axes: all its values, and those that lie on an axis."""
    axes = {
        key: list(v) for key, v in table.items() if isinstance(v, list | range | np.ndarray) and key not in NOT_AXES
    }
    if empty := [key for key, values in axes.items() if not values]:
        raise qpsvm.InputError(f"{where}: {empty[0]} is an empty list. Give it at least one value.")
    for values in product(*axes.values()):
        point = {key: v.item() if isinstance(v, np.generic) else v for key, v in zip(axes, values, strict=True)}
        yield {**table, **point}, point


def spelled(values: Mapping[str, Any]) -> list[str]:
    return [f"{key}={f'{v:.10g}' if isinstance(v, float) else getattr(v, '__name__', v)}" for key, v in values.items()]


def expand(tables: list[dict[str, Any]], folder: Path) -> list[Problem]:
    files: dict[str, Any] = {}

    def read(table: _Table) -> Any:
        file = folder / Path(table.data or "").expanduser()
        source = str(table.data) if table.data in qpsvm.files.BUILT_IN and not file.is_file() else file
        options = _reading(table)
        if (key := repr((source, options))) not in files:
            try:
                files[key] = qpsvm.files.read(source, **options)
            except qpsvm.InputError as error:
                advice = ' In a study, each such option is a setting, as in missing = "drop".' * (" --" in str(error))
                raise qpsvm.InputError(f"{error}{advice}") from None
        return files[key]

    problems = []
    for number, table in enumerate(tables, 1):
        where = f"problem {number}"
        for values, point in grid(table, where):
            settings = checked(_Table, values, where)
            for recipe, variant in grid(settings.generate or {}, where):
                try:
                    if settings.qp is None:
                        problems.append(_problem(settings, recipe, variant | point, read, folder))
                    else:
                        problems.append(_bare_qp(settings, point, folder))
                except (qpsvm.InputError, OSError) as error:
                    raise qpsvm.InputError(f"{' '.join([where, *spelled(variant | point)])}: {error}") from None
    return _told_apart(problems)


def _reading(table: _Table) -> dict[str, Any]:
    return table.model_dump(include=READING) | {"form": qpsvm.files.Format(**table.model_dump(include=FORM))}


def _told_apart(problems: list[Problem]) -> list[Problem]:
    """Data sets such as `adult/train.csv` and `mnist/train.csv` take their folders' names too."""
    files = [Path(str(each.settings.get("data", each.settings.get("qp", "")))) for each in problems]
    uses = Counter(name for name, _ in {(each.dataset, file) for each, file in zip(problems, files, strict=True)})
    return [
        replace(each, dataset=f"{file.parent.name} {each.dataset}".strip())
        if uses[each.dataset] > 1 and each.dataset == short_name(str(file))
        else each
        for each, file in zip(problems, files, strict=True)
    ]


def _dataset(table: _Table, source: object, point: dict[str, Any]) -> str:
    is_axis = "data" in point or "qp" in point
    return table.name if table.name and not is_axis else short_name(str(source))


def _bare_qp(table: _Table, point: dict[str, Any], folder: Path) -> Problem:
    if unused := sorted(table.model_fields_set - {"name", "qp"}):
        raise qpsvm.InputError(f"'qp' is the whole problem, so {unused[0]!r} cannot change it. Remove one of them.")
    if isinstance(table.qp, qpsvm.QP):
        source, qp, digest = "qp", table.qp, joblib.hash(table.qp)
    elif isinstance(table.qp, str | Path):
        file = folder / Path(table.qp).expanduser()
        source, qp, digest = str(table.qp), qpsvm.export.read(file), joblib.hash(file.read_bytes())
    else:
        raise qpsvm.InputError(f"qp = {table.qp!r:.60} is neither a file's name nor a QP.")
    name = " ".join([table.name, *spelled(point)]) if table.name else source
    return Problem(name, None, None, {}, qp.n, digest, _dataset(table, source, point), {"qp": source}, qp=qp)


def _label(key: Any, y: Any, typed: dict[str, Any]) -> Any:
    """The label that a setting means. TOML's keys are always text, and a file may have typed 1 as +1."""
    texts = {f"{label:g}" if isinstance(label, float) else str(label): label for label in np.unique(y).tolist()}
    return (texts | typed).get(key, key)


def _sampled(table: _Table, X: Any, y: Any, share: float) -> tuple[Any, Any, Any, held_out.TestSet | None]:
    """The training rows' X, y and weights, and the rows that are held out."""
    rows, spare = held_out.split(n := X.shape[0], table.rows, share)
    X = X[:, rows] if table.kernel == "precomputed" else X
    weights = None if table.sample_weight is None else row_weights(table.sample_weight, n)[rows]
    test = held_out.TestRows(X[spare], np.asarray(y)[spare]) if share else None
    return X[rows], None if y is None else np.asarray(y)[rows], weights, test


def _test_file(table: _Table, data: Any, folder: Path, positive: list[Any] | None) -> held_out.TestFile:
    if table.kernel == "precomputed" and table.rows:
        raise qpsvm.InputError("A precomputed kernel's test file has a column for each row, so 'rows' must go.")
    preparation = data.preparation.with_kernel(data.X, table.kernel).with_scale(data.X, table.scale)
    return held_out.TestFile.read(folder / Path(table.test).expanduser(), preparation, _reading(table), positive)


def _problem(
    table: _Table, recipe: dict[str, Any], point: dict[str, Any], read: Callable[[_Table], Any], folder: Path
) -> Problem:
    given = {key: getattr(table, key) for key in _Table.model_fields if key in table.model_fields_set}
    options = {key: value for key, value in given.items() if key in OPTIONS}
    if sum(source is not None for source in (table.data, table.generate, table.X)) != 1:
        raise qpsvm.InputError("Give exactly one of 'data', 'generate', 'qp' and, from Python, 'X'.")
    formulation = qpsvm.FORMULATIONS.get(str(table.formulation or "c_svc"))  # `dual` refuses an unknown one.
    kind = formulation.kind if formulation else None
    typed: dict[str, Any] = {}
    test: held_out.TestSet | None = None
    test_file = held_out.names_a_file(table.test, kind, table.data is not None)
    if table.data is not None:
        data = read(table)
        typed = {text: label for label, text in data.preparation.spellings}
        X, y = data.matrix(table.scale, table.kernel), data.y
    elif unused := sorted({"scale", *READING, *FORM} & set(given)):
        raise qpsvm.InputError(f"{unused[0]!r} says how to read 'data', which this problem does not have.")
    elif table.generate is not None:
        X, y = checked(Synthetic, recipe, "generate").generate(regression=kind == "regression")
    else:
        X, y = table.X if hasattr(table.X, "shape") else np.asarray(table.X), table.y
        X = X.to_numpy() if hasattr(X, "to_numpy") else checked_csr(X) if hasattr(X, "tocsr") else X
    positive = None
    if table.positive is not None:
        positive = [_label(key, y, typed) for key in table.positive]
        if absent := [label for label in positive if label not in np.unique(y).tolist()]:
            raise qpsvm.InputError(f"'positive' has {absent[0]!r}, and the labels are {listed(np.unique(y))}.")
        y, typed = np.isin(y, positive).astype(int), {}
    if isinstance(table.class_weight, dict):
        options["class_weight"] = {_label(key, y, typed): weight for key, weight in table.class_weight.items()}
    share = 0 if test_file else table.test or 0
    if table.rows is not None or share:
        X, y, weights, test = _sampled(table, X, y, share)
        options |= {} if weights is None else {"sample_weight": weights}
    if test_file:
        test = _test_file(table, data, folder, positive)
    if kind == "classification" and (classes := len(np.unique(y))) > 2:
        raise qpsvm.InputError(
            f"The label has {classes:,} classes, and one QP separates two. Set some against the rest with "
            f'positive = {np.unique(y)[:1].tolist()}, or for regression set formulation = "epsilon_svr".'
        )
    size = qpsvm.dual(X, y, **options).n

    # Without a name, all that was given names a problem, so that a new value on an axis renames no other.
    naming = {"scale", "rows", "positive", *OPTIONS} - {"sample_weight"} | ({"test"} if share else set())
    shown = recipe | {key: value for key, value in given.items() if key in naming}
    source = str(table.data or ("arrays" if table.generate is None else "generated"))
    name = " ".join([table.name or source, *spelled(point if table.name else shown)])
    digest = joblib.hash((X, y, {key: identity(v) if callable(v) else v for key, v in options.items()}))
    used = {key: value for key, value in (OPTIONS | recipe | given).items() if key not in NOT_SETTINGS}
    settings = {key: stored(value) for key, value in used.items()}
    return Problem(name, X, y, options, size, digest, _dataset(table, source, point), settings, test)

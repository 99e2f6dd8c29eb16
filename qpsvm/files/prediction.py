"""Applying a model to a file, whose columns are read the way that the training file's were."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm._util.display import counted, listed
from qpsvm._util.scores import r_squared
from qpsvm.errors import InputError
from qpsvm.files import columns
from qpsvm.files.cells import Numbers, readings
from qpsvm.files.gaps import absent, complete_rows, matrix_gaps
from qpsvm.files.records import Format, Matrix, Table
from qpsvm.files.source import Source, naming, parse
from qpsvm.models.model import Model
from qpsvm.preparation import Column, Preparation, find_name, match_texts

NO_PREDICTION = "NA"  # Not a blank line, which most readers skip, so that rows would no longer line up.


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's answers for a file."""

    values: Any
    """One for each complete row."""
    complete: Any
    """For each row of the file, whether it had every feature."""
    lines: list[str]
    """One for each row of the file: the label as it was typed in training, or NA."""
    scores: dict[str, float]
    """Over the rows that have a label: n_labelled, with n_correct and accuracy, or with rmse and r2."""
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Rows:
    X: Any
    """The complete rows, encoded but not yet scaled. A LIBSVM file may add columns."""
    y: Any
    complete: Any
    notes: list[str]


def predict(
    model: Model,
    source: Source,
    *,
    label: str | int | None = None,
    missing: str | None = None,
    form: Format | None = None,
) -> Predictions:
    """Predict every row of a file. `label` and `missing` are as in training unless given."""
    form, known = form or Format(), _preparation_of(model)
    missing = missing or known.missing
    with naming(source):
        records = parse(source, form, known)
        if isinstance(records, Table):
            rows = _from_table(Numbers(records, form.decimal), model, known, label, missing)
        else:
            rows = _from_matrix(records, known, missing)
        notes = [*records.notes, *rows.notes]
        bare, X = replace(model, preparation=None), rows.X
        if X.shape[1] > known.n_features:
            bare, X, note = _with_extra_features(bare, X, known)
            notes.append(note)
        values = bare.predict(known.rescale(X))
    lines = np.full(len(rows.complete), NO_PREDICTION, dtype=object)
    lines[rows.complete] = known.spell(values)
    if lost := int((~rows.complete).sum()):
        notes.append(f"answered {NO_PREDICTION} for {counted(lost, 'row')} with missing values")
    scores = {} if rows.y is None else _scores(model, values, rows.y[rows.complete], notes)
    return Predictions(values, rows.complete, lines.tolist(), scores, tuple(notes))


def _preparation_of(model: Model) -> Preparation:
    """A model from Python or from a matrix takes a table of its features in order, and perhaps a label after them."""
    known = model.preparation or Preparation(model.n_features, named=bool(model.feature_names))
    if known.columns or not model.feature_names:
        return known
    return replace(known, columns=(*map(Column, model.feature_names), Column("label", "label")))


def _from_matrix(matrix: Matrix, known: Preparation, missing: str) -> _Rows:
    X, d = matrix.X, known.n_features
    if texts := [column.name for column in known.inputs if column.categories]:
        raise InputError(f"The model needs a table with the text columns {listed(texts)}, not a matrix of numbers.")
    if matrix.first_index is None and X.shape[1] != d:
        raise InputError(f"The matrix has {counted(X.shape[1], 'feature')}, but the model has {d:,}.")
    if matrix.first_index == 0 and known.first_index == 1:
        raise InputError("It uses feature index 0, but the training file counted from 1. Number both alike.")
    if matrix.first_index is not None:
        # Indices count from where the training file's did, even if this file never uses index 0.
        shift = int(matrix.first_index == 1 and known.first_index == 0)
        X = sparse.csr_array((X.data, X.indices + shift, X.indptr), shape=(X.shape[0], max(X.shape[1] + shift, d)))
    keep = complete_rows({"features": matrix_gaps(matrix)}, matrix.row_numbers, missing)
    return _Rows(X if keep.all() else X[keep], matrix.y, keep, [])


def _with_extra_features(model: Model, X: Any, known: Preparation) -> tuple[Model, Any, str]:
    """Features beyond the training file's were zero in all its rows, and are treated just so, as LIBSVM does."""
    d, kernel = known.n_features, model.kernel
    X, extra = X[:, :d], X[:, d:]
    what = f"{counted(len(np.unique(extra.indices)), 'feature')} beyond the training file's {d:,}"
    if kernel.name == "precomputed":
        raise InputError(f"It has {what}, but a precomputed kernel has one column for each training row.")
    if known.scale or not kernel.radial:  # Scaling sends a constant feature to 0, and 0 adds nothing to a product.
        return model, X, f"ignored {what}, which cannot affect this model"
    # They add to the distance from every support vector alike, so one column with their norm stands for them all.
    norm = np.sqrt(extra.power(2).sum(axis=1)) if kernel.name == "rbf" else abs(extra).sum(axis=1)
    f = model.expansion
    zeros = np.zeros((len(f.support), 1))
    vectors = sparse.hstack([f.vectors, zeros], "csr") if sparse.issparse(f.vectors) else np.hstack([f.vectors, zeros])
    wider = replace(f, vectors=vectors, shift=None if f.shift is None else np.append(f.shift, 0))
    X = sparse.hstack([X, sparse.csr_array(norm[:, None])], "csr")
    return replace(model, expansion=wider, n_features=d + 1), X, f"counted {what} in the kernel's distances"


def _from_table(reader: Numbers, model: Model, known: Preparation, label: str | int | None, missing: str) -> _Rows:
    table, notes = reader.table, []
    if not known.columns:
        features = (Column(str(j + 1)) for j in range(known.n_features))
        known = replace(known, columns=(*features, Column("label", "label")))
    target = None if label is None else columns.position(table, label)
    if table.named and known.named:
        places = known.locate(table.names)
        name = next((column.name for column in known.columns if column.role == "label"), None)
        target = find_name(name, table.names) if target is None and name else target
        dropped = {column.name for column in known.columns if column.role == "dropped"}
        if others := [name for j, name in enumerate(table.names) if j not in {*places, target} and name not in dropped]:
            notes.append(f"ignored {counted(len(others), 'column')}: {listed(others)}")
    else:
        places, target = _by_position(table, model, known, target)
    values = [
        columns.numbers(reader, j) if column.categories is None else columns.texts(table.columns[j])
        for column, j in zip(known.inputs, places, strict=True)
    ]
    gaps = {f"column {table.names[j]}": absent(cells) for j, cells in zip(places, values, strict=True)}
    keep = complete_rows(gaps, table.row_numbers, missing)
    values = [cells[keep] for cells in values]
    for column, cells in zip(known.inputs, values, strict=True):
        if column.categories and len(new := cells[match_texts(cells, column.categories) < 0]):
            notes.append(
                f"took {listed(map(repr, dict.fromkeys(new)))} in column {column.name} "
                f"({counted(len(new), 'row')}) as none of its known categories"
            )
    y = None
    if target is not None:
        y = columns.texts(table.columns[target]) if _has_text_labels(model) else reader.column(target)[0]
    return _Rows(known.encode(values), y, keep, notes)


def _by_position(table: Table, model: Model, known: Preparation, target: int | None) -> tuple[list[int], int | None]:
    """Without names, the columns are the training file's in order, less perhaps the label or the dropped ones."""
    places = [j for j in range(len(table.names)) if j != target]
    wanted = [column.role for column in known.columns if target is None or column.role != "label"]
    layouts = [
        roles
        for absent_roles in ((), ("label",), ("dropped",), ("label", "dropped"))
        if len(roles := [role for role in wanted if role not in absent_roles]) == len(places)
    ]
    if not layouts:
        raise InputError(
            f"It has {counted(len(table.names), 'column')} and no names to match. The model takes the training file's "
            f"{len(known.columns):,} in their order, or just its {counted(len(known.inputs), 'feature column')}."
        )
    if "label" not in layouts[0] and "label" in layouts[-1]:
        j = layouts[-1].index("label")
        cells = columns.texts(table.columns[j])
        if model.classes is None or (_as_classes(model, cells) >= 0).all():
            raise InputError(
                f"Column {j + 1} may be the label or a feature. If it is the label, pass --label {j + 1}. If not, "
                "remove the columns that were dropped in training."
            )
    roles = layouts[0]
    target = places[roles.index("label")] if "label" in roles else target
    return [j for j, role in zip(places, roles, strict=True) if role == "feature"], target


def _has_text_labels(model: Model) -> bool:
    return model.classes is not None and model.classes.dtype.kind not in "iuf"


def _as_classes(model: Model, y: Any) -> Any:
    """The place of each label among the model's classes, or -1."""
    classes = np.array([-1, 1]) if model.classes is None else model.classes
    if _has_text_labels(model) and y.dtype.kind not in "iuf":
        return match_texts(map(str, y), list(map(str, classes)))
    places = {value: k for k, value in enumerate(_as_numbers(classes))}
    return np.array([places.get(value, -1) for value in _as_numbers(y)])


def _as_numbers(labels: Any) -> list[float]:
    if labels.dtype.kind in "biuf":
        return list(labels.tolist())
    return [next(iter(readings(str(text)).values()), float("nan")) for text in labels]


def _scores(model: Model, values: Any, y: Any, notes: list[str]) -> dict[str, float]:
    labelled = ~absent(y)
    values, y, n = values[labelled], y[labelled], int(labelled.sum())
    if not n:
        return {}
    if n < len(labelled):
        notes.append(f"scored without {counted(len(labelled) - n, 'row')} whose label is missing or unreadable")
    if model.kind == "regression":
        if y.dtype.kind in "OU":
            raise InputError(f"The labels are texts such as {str(y[0])!r}, but the model predicts numbers.")
        scores = {"n_labelled": n, "rmse": float(np.mean((values - y) ** 2)) ** 0.5}
        return scores | {"r2": r_squared(y, values, np.ones(n))} if y.min() < y.max() else scores
    truth = _as_classes(model, y)
    if (truth < 0).any():
        if model.kind == "outliers":  # Its labels, if any, are not the +1 and -1 that it predicts.
            return {}
        new = y[truth < 0].tolist()
        notes.append(f"counted as wrong {counted(len(new), 'row')} with unknown labels: {listed(dict.fromkeys(new))}")
    correct = int(np.sum(truth == _as_classes(model, values)))
    return {"n_labelled": n, "n_correct": correct, "accuracy": correct / n}

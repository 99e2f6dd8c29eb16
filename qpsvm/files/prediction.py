"""Applying a model to a file, whose columns are read the way that the training file's were."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm._util.display import counted, listed
from qpsvm._util.scores import r_squared
from qpsvm.errors import InputError
from qpsvm.files import columns
from qpsvm.files.records import Format, Matrix, Table
from qpsvm.files.rows import absent, matrix_gaps, usable_rows
from qpsvm.files.source import Source, naming, parse
from qpsvm.models.libsvm.imported import ImportedModel
from qpsvm.models.model import Model
from qpsvm.preparation import Column, Preparation
from qpsvm.preparation.cells import MISSING, as_texts
from qpsvm.preparation.matching import find_names, match_texts

NO_PREDICTION = "NA"  # Not a blank line, which most readers skip, so that rows would no longer line up.
MAY_BE_ABSENT = ((), ("label",), ("dropped",), ("label", "dropped"))


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's answers for a file."""

    values: Any  # One for each complete row.
    complete: Any  # For each row of the file, whether it had every feature, or they were filled.
    lines: list[str]  # One for each row of the file: the label as it was typed in training, or NA.
    scores: dict[str, float]  # Over the labelled rows: n_labelled, with n_correct and accuracy, or with rmse and r2.
    notes: tuple[str, ...]
    kept: dict[str, Sequence[str]]  # The columns that `keep` named, as they were typed.
    decisions: Any  # If asked for, the decision function of each complete row.
    probabilities: Any  # If asked for, each complete row's probability of each of the model's classes.


def predict(
    model: Model,
    source: Source,
    *,
    label: str | int | None = None,
    missing: str | None = None,
    keep: columns.Names = (),
    decisions: bool = False,
    probabilities: bool = False,
    form: Format | None = None,
) -> Predictions:
    """Predict every row of a file or a data frame. `label` and `missing` are as in training unless given."""
    known = _training_file(model)
    if (missing := missing or known.missing) == "fill" != known.missing:
        raise InputError("This model stores no values to fill with. Train it with --missing fill.")
    with naming(source):
        records, kept = parse(source, form or Format(), known), {}
        if isinstance(records, Table):
            X, y, complete = _from_table(records, model, known, label, ids := columns.positions(records, keep), missing)
            kept = {records.names[j]: records.cells(j) for j in ids}
        elif keep or any(column.categories for column in known.inputs):
            needed = listed(c.name for c in known.inputs if c.categories) or "that --keep names"
            raise InputError(f"Expected a table with the text columns {needed}, not a matrix of numbers.")
        else:
            y, complete = records.y, usable_rows(records, matrix_gaps(records), {}, missing)
            X = records.X if complete.all() else records.X[complete]
        prepare = _for_imported if isinstance(model, ImportedModel) else _prepared
        bare, X = prepare(replace(model, preparation=None), known, X, records)
        values, notes = bare.predict(X), records.notes
        margins = bare.decision_function(X) if decisions else None
        chances = bare.predict_proba(X) if probabilities else None
    lines = np.full(len(complete), NO_PREDICTION, dtype=object)
    lines[complete] = known.spell(values)
    if lost := int((~complete).sum()):
        notes.append(f"answered {NO_PREDICTION} for {counted(lost, 'row')} with missing values")
    scores = {} if y is None else _scores(model, values, y[complete], notes)
    return Predictions(values, complete, lines.tolist(), scores, tuple(notes), kept, margins, chances)


def _training_file(model: Model) -> Preparation:
    """What is known of how the model's training rows were read."""
    if isinstance(model, ImportedModel):
        first_index = 0 if model.kernel.name == "precomputed" else model.first_index
        return Preparation(model.n_features, first_index=first_index)
    known = model.preparation or Preparation(model.n_features, named=bool(model.feature_names))
    return known if known.columns or not model.feature_names else _with_columns(known, model.feature_names)


def _with_columns(known: Preparation, names: Any) -> Preparation:
    """A model from Python or from a matrix takes a table of its features in order, and perhaps a label after them."""
    return replace(known, columns=(*map(Column, names), Column("label", "label")))


def _for_imported(model: Model, known: Preparation, X: Any, records: Table | Matrix) -> tuple[Model, Any]:
    """Such a model takes rows of any width. Index 0 of a precomputed kernel is the row's id."""
    has_ids = model.kernel.name == "precomputed" and getattr(records, "first_index", None) == 0
    return model, X[:, 1:] if has_ids else X


def _prepared(model: Model, known: Preparation, X: Any, records: Table | Matrix) -> tuple[Model, Any]:
    """Features beyond the training file's were zero in all its rows, and are treated just so, as LIBSVM does."""
    d, kernel, first = known.n_features, model.kernel, getattr(records, "first_index", None)
    if kernel.name == "precomputed" and first == 0 and X.shape[1] == d + 1 and not known.kernel_ids:
        X = X[:, 1:]  # Index 0 is the row's id.
    if X.shape[1] == d:
        return model, known.transform(X)
    if first is None or (kernel.name == "precomputed" and not known.kernel_ids):
        raise InputError(f"The matrix has {counted(X.shape[1], 'feature')}, but the model has {d:,}.")
    X, extra = known.transform(X[:, :d]), X[:, d:]
    what = f"{counted(len(np.unique(extra.indices)), 'feature')} beyond the training file's {d:,}"
    records.notes.append(f"counted {what} in the distances" if kernel.radial else f"ignored {what}, which add nothing")
    if not kernel.radial:
        return model, X
    # They add to the distance from every support vector alike, so one column with their norm stands for them all.
    extra.data[np.isnan(extra.data)] = 0
    norm = np.sqrt(extra.power(2).sum(axis=1)) if kernel.name == "rbf" else abs(extra).sum(axis=1)
    f = model.expansion
    vectors = sparse.hstack([sparse.csr_array(f.vectors), np.zeros((len(f.support), 1))], "csr")
    X = sparse.hstack([sparse.csr_array(X), norm[:, None]], "csr")
    wider = replace(f, vectors=vectors, shift=None if f.shift is None else np.append(f.shift, 0))
    return replace(model, expansion=wider, n_features=d + 1), X


def _from_table(table: Table, model: Model, known: Preparation, label: Any, kept: list[int], missing: str) -> Any:
    """The usable rows' features, encoded but not yet scaled, every row's label, and which rows are usable."""
    if not known.columns:
        if len(table.names) < known.n_features:
            raise InputError(f"It has {counted(len(table.names), 'column')}, but the model has {known.n_features:,}.")
        if isinstance(model, ImportedModel) and label is not None:  # Its file may not show the last features.
            width = len(table.names) - len({*kept, *columns.positions(table, label, lists=False)})
            known = replace(known, n_features=max(known.n_features, width))
        known = _with_columns(known, map(str, range(1, known.n_features + 1)))
    target = None if label is None else columns.positions(table, label, lists=False)[0]
    if table.named and known.named:
        places = known.locate(table.names)
        found = find_names((column.name for column in known.columns if column.role == "label"), table.names)
        target = found[0] if target is None and found and found[0] not in (-1, *places) else target
        used = {table.names[j] for j in (*places, *kept, target) if j is not None} | {c.name for c in known.columns}
        if others := [name for name in table.names if name not in used]:
            table.notes.append(f"ignored {counted(len(others), 'column')}: {listed(others)}")
    else:
        places, target = _by_position(table, model, known, target, kept)
    values = [
        columns.numbers(table, j) if column.categories is None else columns.texts(table, j, known=column)
        for column, j in zip(known.inputs, places, strict=True)
    ]
    gaps = {f"column {table.names[j]}": absent(cells) for j, cells in zip(places, values, strict=True)}
    complete, y = usable_rows(table, gaps, {}, missing), None
    if target is not None:
        classes = () if model.classes is None or model.classes.dtype.kind in "iuf" else as_texts(model.classes)
        y = columns.texts(table, target, not MISSING.isdisjoint(classes)) if classes else table.numbers(target)[0]
    return known.encode([cells[complete] for cells in values]), y, complete


def _by_position(table: Table, model: Model, known: Preparation, target: int | None, kept: list[int]) -> Any:
    """Without names, the columns are the training file's in order, less perhaps the label or the dropped ones."""
    roles = [column.role for column in known.columns if target is None or column.role != "label"]
    shapes = [[role for role in roles if role not in absent_roles] for absent_roles in MAY_BE_ABSENT]
    every = [j for j in range(len(table.names)) if j != target]
    whole, unkept = (
        [dict(zip(places, shape, strict=True)) for shape in shapes if len(shape) == len(places)]
        for places in (every, [j for j in every if j not in kept])
    )  # A kept column is likeliest one that training dropped, then one that it lacked, and then a feature.
    if not (layouts := [each for each in whole if "feature" not in map(each.get, kept)] or unkept + whole):
        takes = f"{len(known.columns):,} in their order, or just its {counted(len(known.inputs), 'feature column')}"
        raise InputError(f"It has {counted(len(every), 'column')} and no names. Expected the training file's {takes}.")
    label, other = (next((j for j in each if each[j] == "label"), -1) for each in (layouts[0], layouts[-1]))
    if label < 0 <= other and (model.classes is None or -1 not in _as_classes(model, table.cells(other))):
        advice = f"If it is the label, pass --label {other + 1}. If not, remove the columns that training dropped"
        raise InputError(f"Column {other + 1} may be the label or a feature. {advice}.")
    return [j for j, role in layouts[0].items() if role == "feature"], target if label < 0 else label


def _as_classes(model: Model, y: Any) -> Any:
    """The place of each label among the model's classes, or -1."""
    values, places = np.unique(y, return_inverse=True)
    classes = ["-1", "1"] if model.classes is None else as_texts(model.classes)
    return np.array(match_texts(as_texts(values), classes))[places]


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
    if new := y[truth < 0].tolist():
        if model.kind == "outliers":  # Its labels, if any, are not the +1 and -1 that it predicts.
            return {}
        notes.append(f"counted as wrong {counted(len(new), 'row')} with unknown labels: {listed(dict.fromkeys(new))}")
    correct = int(np.sum(truth == _as_classes(model, values)))
    return {"n_labelled": n, "n_correct": correct, "accuracy": correct / n}

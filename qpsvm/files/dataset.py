"""Reading training data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpsvm._util.display import counted, html_table, listed, text_table
from qpsvm.errors import InputError
from qpsvm.files import columns
from qpsvm.files.cells import Numbers
from qpsvm.files.gaps import absent, complete_rows, matrix_gaps
from qpsvm.files.records import Format, Matrix, Table
from qpsvm.files.source import Source, is_built_in, naming, parse
from qpsvm.models.fitting import fit
from qpsvm.models.model import Model
from qpsvm.preparation import Column, Preparation
from qpsvm.solving.protocol import BackendLike

MANY_CLASSES = 20  # Few classification problems have more distinct labels, and few regression targets have fewer.
MOST_CLASSES = 10_000  # These would be 50 million QPs, so more labels are targets, whose spellings are of no use.

ColumnName = str | int


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Training data, with an account of how it was read."""

    X: Any
    """Encoded, and never scaled. Scaling belongs to a model, so that these rows suit every model of the file."""
    y: Any
    """Numbers or strings. None where the file has no label."""
    preparation: Preparation
    source: str = ""
    notes: tuple[str, ...] = ()
    """What was skipped, dropped or encoded."""

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.preparation.feature_names

    @property
    def label(self) -> str | None:
        """The label's column, in a table."""
        return next((column.name for column in self.preparation.columns if column.role == "label"), None)

    @property
    def continuous(self) -> bool:
        """Whether the labels look like a regression target, having fractions, or many values and a lone one."""
        if self.y is None or self.y.dtype.kind not in "if":
            return False
        values, counts = np.unique(self.y, return_counts=True)
        return bool((len(values) > 2 and np.any(values % 1)) or (len(values) > MANY_CLASSES and counts.min() == 1))

    def fit(self, backend: BackendLike = "auto", *, scale: str | None = None, **options: Any) -> Model:
        """`qpsvm.fit`, for a model that takes rows as the file has them: it encodes and scales them, also once saved.

        `scale` is "standard", "minmax" (to [-1, 1]) or "maxabs" (which keeps sparse data sparse).
        """
        preparation = self.preparation.with_scale(self.X, scale)
        model = fit(preparation.rescale(self.X), self.y, backend, **options)
        classes = set(() if model.classes is None else model.classes.tolist())
        spellings = tuple(pair for pair in preparation.spellings if pair[0] in classes)
        return replace(model, preparation=replace(preparation, spellings=spellings))

    def summary(self, classes: bool | None = None) -> tuple[str, None, list[tuple[str, str]]]:
        """The title, header and rows of the account. `classes` says whether the labels are to be counted as such."""
        n, d = self.X.shape
        rows = []
        if self.y is not None:
            values, counts = np.unique(self.y, return_counts=True)
            typed = self.preparation.spell(values)
            if self.label:
                rows.append(("label", self.label if self.preparation.named else f"column {self.label}"))
            if not self.continuous if classes is None else classes:
                rows.append(("classes", listed(f"{text} ({k:,})" for text, k in zip(typed, counts, strict=True))))
            else:
                rows.append(("values", f"{len(values):,} distinct, from {typed[0]} to {typed[-1]}"))
        rows += [(note.partition(" ")[0], note.partition(" ")[2]) for note in self.notes]
        return f"Read {self.source}: {counted(n, 'row')}, {counted(d, 'feature')}", None, rows

    def __repr__(self) -> str:
        return text_table(*self.summary())

    def _repr_html_(self) -> str:
        return html_table(*self.summary())


def read(
    source: Source,
    *,
    label: ColumnName | bool | None = None,
    drop: ColumnName | Iterable[ColumnName] = (),
    missing: str = "error",
    categorical: ColumnName | Iterable[ColumnName] = (),
    form: Format | None = None,
) -> Dataset:
    """Read a file, or a built-in data set by its name.

    A column is given by its name or by its number, from 1. `label` is the last column by default, and False means
    that there is none. `missing="drop"` leaves out incomplete rows. `categorical` columns are taken as text, whatever
    they hold.
    """
    form = form or Format()
    drop, categorical = ([names] if isinstance(names, str | int) else list(names) for names in (drop, categorical))
    with naming(source):
        records = parse(source, form)
        if isinstance(records, Table):
            data = _from_table(Numbers(records, form.decimal), label, drop, categorical, missing)
        elif drop or categorical or not (label is None or label is False):
            raise InputError("--label, --drop and --categorical are for tables. This file has no columns to name.")
        else:
            data = _from_matrix(replace(records, y=None) if label is False else records, missing)
    dropped = len(records.row_numbers) - data.X.shape[0]
    notes = [*records.notes, *data.notes]
    notes += [f"dropped {counted(dropped, 'row')} with missing values"] if dropped else []
    name = f"the built-in {source}" if is_built_in(source) else str(source)
    return Dataset(data.X, data.y, replace(data.preparation, missing=missing), name, tuple(notes))


def _from_matrix(matrix: Matrix, missing: str) -> Dataset:
    gaps = {"features": matrix_gaps(matrix)} | ({} if matrix.y is None else {"label": absent(matrix.y)})
    keep = complete_rows(gaps, matrix.row_numbers, missing)
    y, spellings = _labels(matrix.y, matrix.typed, keep)
    preparation = Preparation(matrix.X.shape[1], first_index=matrix.first_index, spellings=spellings)
    return Dataset(matrix.X if keep.all() else matrix.X[keep], y, preparation)


def _from_table(
    reader: Numbers, label: ColumnName | None, drop: list[ColumnName], categorical: list[ColumnName], missing: str
) -> Dataset:
    table = reader.table
    names = table.names
    as_text = set(columns.positions(table, categorical))
    dropped = dict.fromkeys(columns.positions(table, drop), "as asked")
    kept = [j for j in range(len(names)) if j not in dropped]
    target = None if label is False or not kept else kept[-1] if label is None else columns.position(table, label)
    if target in dropped:
        raise InputError(f"Column {label!r} cannot be both the label and dropped.")
    if target is not None and columns.why_useless(table, target) == "empty":
        raise InputError(f"The label column {names[target]!r} is empty. Name another with --label.")
    dropped |= {j: why for j in kept if j != target and j not in as_text and (why := columns.why_useless(table, j))}
    features = [j for j in kept if j != target and j not in dropped]
    if not features:
        raise InputError(
            f"No feature is left among the columns {listed(map(repr, names))}. A table needs a feature and a label, "
            "with a comma, semicolon, tab or space between them."
        )
    values = {
        j: columns.texts(table.columns[j]) if j in as_text else columns.infer(reader, j, j == target)
        for j in kept
        if j not in dropped
    }
    keep = complete_rows({f"column {names[j]}": absent(v) for j, v in values.items()}, table.row_numbers, missing)
    categories = {j: tuple(sorted(set(values[j][keep]))) for j in features if values[j].dtype == object}
    y, spellings = (None, ()) if target is None else _labels(values[target], table.columns[target], keep)
    preparation = Preparation(
        sum(len(categories[j]) if j in categories else 1 for j in features),
        tuple(
            Column(name, "label" if j == target else "dropped" if j in dropped else "feature", categories.get(j))
            for j, name in enumerate(names)
        ),
        named=table.named,
        spellings=spellings,
    )
    notes = [f"dropped column {names[j]} ({why})" for j, why in sorted(dropped.items())]
    notes += [f"encoded column {names[j]}, one-hot: {listed(texts)}" for j, texts in categories.items()]
    return Dataset(preparation.encode([values[j][keep] for j in features]), y, preparation, notes=tuple(notes))


def _labels(y: Any, typed: Sequence[str] | None, keep: Any) -> tuple[Any, tuple[tuple[float, str], ...]]:
    """The kept labels, whole numbers as integers, and the first spelling of each number."""
    if y is None or y.dtype.kind in "OU":
        return None if y is None else y[keep].astype(str), ()
    y = y[keep]
    if typed is None:
        return y, ()
    if np.all(y % 1 == 0) and np.abs(y).max() < 2**53:
        y = y.astype(np.int64)
    values, first = np.unique(y, return_index=True)
    if len(values) > MOST_CLASSES:
        return y, ()
    rows = np.flatnonzero(keep)[first].tolist()
    return y, tuple((value, typed[i].strip()) for value, i in zip(values.tolist(), rows, strict=True))

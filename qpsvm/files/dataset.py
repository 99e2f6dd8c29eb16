"""Reading training data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from qpsvm._util.display import counted, html_table, listed, text_table
from qpsvm.errors import InputError
from qpsvm.files import columns
from qpsvm.files.columns import Names, positions
from qpsvm.files.records import Format, Table
from qpsvm.files.rows import absent, matrix_gaps, usable_rows
from qpsvm.files.source import Source, name_of, naming, parse
from qpsvm.files.unpacking import require
from qpsvm.models.fitting import fit
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.libsvm import writing
from qpsvm.models.model import Model
from qpsvm.preparation import Column, Preparation
from qpsvm.preparation.cells import as_texts
from qpsvm.solving.protocol import BackendLike

MANY_CLASSES = 20  # Few classification problems have more distinct labels, and few regression targets have fewer.
MOST_CLASSES = 10_000  # These would be 50 million QPs, so more labels are targets, whose spellings are of no use.


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Training data, with an account of how it was read."""

    X: Any  # Encoded, and never scaled. Scaling belongs to a model, so that these rows suit every model of the file.
    y: Any  # Numbers or strings. None where the file has no label.
    preparation: Preparation
    source: str = ""
    notes: tuple[str, ...] = ()  # What was skipped, dropped, filled or encoded.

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
        preparation = self.preparation.with_kernel(self.X, options.get("kernel")).with_scale(self.X, scale)
        model = fit(preparation.rescale(self.X), self.y, backend, **options)
        classes = set(() if model.classes is None else model.classes.tolist())
        spellings = tuple(pair for pair in preparation.spellings if pair[0] in classes)
        return replace(model, preparation=replace(preparation, spellings=spellings))

    def check_libsvm(self, scale: str | None = None, kernel: str = "rbf", formulation: str = "c_svc") -> None:
        """Refuse before the work starts, if LIBSVM's format could not hold the model that `fit` would give."""
        has_classes = self.y is not None and FORMULATIONS[formulation].kind == "classification"
        writing.check(kernel, np.unique(self.y) if has_classes else None, replace(self.preparation, scale=scale))

    def matrix(self, scale: str | None = None, kernel: object = None) -> Any:
        """The matrix that `fit` would train on with these options, for `qpsvm.dual` and `qpsvm.compare`."""
        return self.preparation.with_kernel(self.X, kernel).with_scale(self.X, scale).rescale(self.X)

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
    label: str | int | bool | None = None,
    drop: Names = (),
    missing: str = "error",
    categorical: Names = (),
    numeric: Names = (),
    form: Format | None = None,
) -> Dataset:
    """Read a file, a data frame, or a built-in data set by its name.

    A column goes by its name or by its number, from 1. `label` is the last column by default, and False means none.
    `missing` is "error", "drop" or "fill". `categorical` columns are taken as text, and `numeric` ones never as ids.
    """
    form = form or Format()
    with naming(source):
        records = parse(source, form)
        if isinstance(records, Table):
            X, y, keep, typed, preparation = _from_table(records, label, drop, categorical, numeric, missing)
        elif drop or categorical or numeric or not (label is None or label is False):
            raise InputError("--label, --drop, --categorical and --numeric are for tables, and this is a matrix.")
        else:
            y, first, spelled = None if label is False else records.y, records.first_index, records.typed
            keep = usable_rows(records, matrix_gaps(records), {} if y is None else {"label": absent(y)}, missing)
            X = records.X if keep.all() else records.X[keep]
            typed = (lambda rows: [spelled[i] for i in rows]) if spelled else None
            preparation = Preparation(X.shape[1], first_index=first, index_assumed=first == 1 != form.index_base)
        kept, spellings = _labels(y, keep, typed)
        preparation = replace(preparation, missing=missing, spellings=spellings)
        preparation = preparation.with_medians(X) if missing == "fill" else preparation
        data = Dataset(preparation.fill(X), kept, preparation, name_of(source), tuple(records.notes))
        return data if keep.all() else replace(data, notes=(*data.notes, _loss(data, y, keep)))


def _loss(data: Dataset, y: Any, keep: Any) -> str:
    """The note on the incomplete rows. Dropping them must not take all classes but one."""
    note = f"dropped {counted(int((~keep).sum()), 'row')} with missing values"
    if y is not None and not data.continuous and len(lost := np.setdiff1d(y[~keep & ~absent(y)], data.y)):
        note += f", which removed the class {listed(map(repr, as_texts(lost)))}"
        if (data.y == data.y[0]).all():
            raise InputError(f"Reading {note}, and left only one. Pass --missing fill, or --drop a column.")
    return note


def _from_table(table: Table, label: Any, drop: Names, categorical: Names, numeric: Names, missing: str) -> Any:
    """The usable rows' features, every row's label, which rows are usable, the labels as typed, and the encoding."""
    names, as_text, as_numbers = table.names, *(set(positions(table, c)) for c in (categorical, numeric))
    dropped = dict.fromkeys(positions(table, drop), "as asked")
    kept = [j for j in range(len(names)) if j not in dropped]
    target = None if label is False or not kept else kept[-1] if label is None else positions(table, label, False)[0]
    if target is not None and (target in dropped or columns.is_empty(table.columns[target])):
        raise InputError(f"The label column {names[target]!r} is empty or dropped. Name another with --label.")
    dropped |= {j: "empty" for j in kept if columns.is_empty(table.columns[j])}
    features = [j for j in kept if j != target and j not in dropped]
    first = next((j for j in range(len(names)) if dropped.get(j) != "empty"), None)
    guessed = set(features) - as_text - as_numbers
    dropped |= {j: why for j in guessed if (why := columns.why_useless(table, j, j == first))}
    if not (features := [j for j in features if j not in dropped]):
        needed = "A table needs a feature and a label, with a comma, semicolon, tab or space between them"
        raise InputError(f"No feature is left among the columns {listed(map(repr, names))}. {needed}.")
    readers = dict.fromkeys(as_numbers, columns.numbers) | dict.fromkeys(as_text, partial(columns.texts, literal=True))
    used = (j for j in kept if j not in dropped)
    values = {j: readers[j](table, j) if j in readers else columns.infer(table, j, j == target) for j in used}
    y = None if target is None else values.pop(target)
    gaps = {f"column {names[j]}": absent(cells) for j, cells in values.items()}
    keep = usable_rows(table, gaps, {} if target is None else {f"column {names[target]}": absent(y)}, missing)
    values = {j: cells if keep.all() else cells[keep] for j, cells in values.items()}
    described = tuple(
        Column.of(name, values[j], missing) if j in values else Column(name, "label" if j == target else "dropped")
        for j, name in enumerate(names)
    )
    preparation = Preparation(sum(described[j].width for j in features), described, named=table.named)
    table.notes.extend(f"dropped column {names[j]} ({why})" for j, why in sorted(dropped.items()))
    table.notes.extend(f"encoded column {c.name}, one-hot: {listed(c.categories)}" for c in described if c.categories)
    return preparation.encode(list(values.values())), y, keep, partial(table.cells, target or 0), preparation


def _labels(y: Any, keep: Any, typed: Callable[[list[int]], Sequence[str]] | None) -> tuple[Any, tuple[Any, ...]]:
    """The kept labels, whole numbers as integers, and the first spelling of each number."""
    if y is not None and y.dtype.kind == "O":  # An array of texts gives each the room of the longest.
        require(12 * len(y) * (longest := max(map(len, set(y)))), f"labels of up to {longest:,} characters")
        return y[keep].astype(str), ()
    if y is None or typed is None:
        return None if y is None else y[keep], ()
    y = y[keep]
    y = y.astype(np.int64) if np.all(np.trunc(y) == y) and np.abs(y).max() < 2**53 else y
    values, first = np.unique(y, return_index=True)
    spellings = typed(np.flatnonzero(keep)[first].tolist()) if len(values) <= MOST_CLASSES else ()
    return y, tuple(zip(values.tolist(), map(str.strip, spellings), strict=False))

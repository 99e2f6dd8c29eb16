"""The scaling and encoding that turn a user's rows into a model's features. It is saved with the model."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from qpsvm import memory
from qpsvm._util.arrays import checked_csr
from qpsvm._util.display import counted, listed
from qpsvm.errors import InputError
from qpsvm.preparation.cells import MISSING, NULL, as_numbers, as_texts, tidy
from qpsvm.preparation.matching import find_names, match_texts, refuse_merged

SCALES = ("standard", "minmax", "maxabs")
DENSE_WIDTH = 1000  # One-hot features beyond this many are nearly all zeros, and are kept sparse.


@dataclass(frozen=True)
class Column:
    """One column of the training table. A text feature has categories, each of which is one 0/1 feature."""

    name: str
    role: Literal["feature", "label", "dropped"] = "feature"
    categories: tuple[str, ...] | None = None
    commonest: str | None = None
    """The category that a missing cell gets, if the model was trained to fill them."""

    @classmethod
    def of(cls, name: str, values: Any, missing: str) -> Column:
        """The feature with these training values: numbers, or texts of which the empty one is missing."""
        if values.dtype != object:
            return cls(name)
        counts = Counter(filter(None, values))
        if not counts:
            raise InputError(f"Column {name!r} is missing in every row. Leave it out with --drop.")
        categories = tuple(sorted(counts))
        return cls(name, "feature", categories, max(categories, key=counts.__getitem__) if missing == "fill" else None)

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)

    def recognise(self, cells: Any, notes: list[str]) -> Any:
        """Each cell's category as training spelled it, or the empty text if it is missing. Surprises go in `notes`."""
        known, texts = self.categories or (), as_texts(cells)
        counts = Counter(texts)
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
            refuse_merged(counts, known, f"Column {self.name!r}")
        markers = MISSING.difference(known)
        present = [text for text in counts if tidy(text) not in markers]
        places = dict(zip(present, match_texts(list(map(tidy, present)), known), strict=True))
        meaning = dict.fromkeys(counts, "") | {text: known[j] if j >= 0 else text for text, j in places.items()}
        if unseen := [text for text, j in places.items() if j < 0]:
            where = f"in column {self.name} ({counted(sum(counts[text] for text in unseen), 'row')})"
            notes.append(f"took {listed(map(repr, unseen))} {where} as none of its known categories")
        lost_by_pandas = [text for text in known if text in MISSING or text == "None"]
        if NULL in counts and len(lost_by_pandas) == 1:
            meaning[NULL] = lost_by_pandas[0]
            notes.append(
                f"took the missing values in column {self.name} ({counted(counts[NULL], 'row')}) as its category "
                f"{meaning[NULL]!r}, which pandas reads as missing"
            )
        return np.array([meaning[text] for text in texts], object)


@dataclass(frozen=True)
class Preparation:
    """How the training file became features: one-hot encoding, filling, then (x - center) / spread."""

    n_features: int
    columns: tuple[Column, ...] = ()
    """Every column of a table, in the file's order. Empty for a matrix."""
    named: bool = False
    """Whether the table had a header."""
    first_index: int | None = None
    """The index of the first feature in a LIBSVM file, 0 or 1."""
    missing: str = "error"
    scale: str | None = None
    center: tuple[float, ...] = field(default=(), repr=False)
    spread: tuple[float, ...] = field(default=(), repr=False)
    """1 for a feature that was constant. Format 1 stored 0 there, which sends the feature to 0."""
    spellings: tuple[tuple[float, str], ...] = field(default=(), repr=False)
    """Numeric labels beside the way that the file typed them."""
    index_assumed: bool = False
    """Whether `first_index` is 1 only because the file happened not to use index 0."""
    medians: tuple[tuple[int, float], ...] = field(default=(), repr=False)
    """Under missing="fill", the features whose training median is not 0, each beside it."""
    kernel_ids: tuple[int, ...] = field(default=(), repr=False)
    """In LIBSVM's file of a precomputed kernel, the index that stands for each training row."""

    @property
    def inputs(self) -> list[Column]:
        """The columns that features are made from."""
        return [column for column in self.columns if column.role == "feature"]

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """One name for each feature, as in `island=Dream`. None for a matrix."""
        names = []
        for column in self.inputs:
            name = column.name if self.named else f"column {column.name}"
            names += [name] if column.categories is None else [f"{name}={text}" for text in column.categories]
        return tuple(names) or None

    def with_medians(self, X: Any) -> Preparation:
        """This preparation, with the medians of the encoded training rows, in which NaN is missing."""
        places = np.arange(X.shape[1])
        if sparse.issparse(X):  # A feature that is mostly 0 has that median.
            places, stored = np.unique(X.indices, return_counts=True)
            places = places[2 * stored >= X.shape[0]]
            X = X[:, places].toarray()
        if (empty := np.isnan(X).all(axis=0)).any():
            j = places[empty.argmax()]
            name = repr(self.feature_names[j]) if self.feature_names else f"{j + 1:,}"
            raise InputError(f"Feature {name} is missing in every row, so it has no median. Leave it out.")
        medians = 2 * np.nanmedian(X / 2, axis=0)  # The sum of the two middle values could overflow.
        pairs = zip(places.tolist(), medians.tolist(), strict=True)
        return replace(self, medians=tuple((j, median) for j, median in pairs if median))

    def with_kernel(self, X: Any, kernel: object) -> Preparation:
        """This preparation, with the rows' ids if X is a precomputed kernel that has them at index 0, as in LIBSVM."""
        if kernel != "precomputed" or self.first_index != 0 or X.shape[0] == X.shape[1]:
            return self
        ids = X[:, [0]].toarray().ravel()
        if (wrong := (ids % 1 != 0) | (ids < 1) | (ids >= X.shape[1])).any():
            raise InputError(
                f"Row {wrong.argmax() + 1:,} of the precomputed kernel has 0:{ids[wrong][0]:g}. Index 0 must hold the "
                f"row's id, from 1 to {X.shape[1] - 1:,}, and index j its kernel value with the row of id j."
            )
        return replace(self, kernel_ids=tuple(ids.astype(int).tolist()))

    def with_scale(self, X: Any, scale: str | None) -> Preparation:
        """This preparation, with the scaling learned from the encoded training rows."""
        if scale is None:
            return self
        if scale not in SCALES:
            raise InputError(f"Unknown scale {scale!r}. Choose from {listed(SCALES)}.")
        per_feature = 128  # Bytes for two Python floats, and for their text in the model file.
        memory.require(per_feature * X.shape[1], f"Scaling {X.shape[1]:,} features", "Leave them unscaled.")
        X = X if scale == "maxabs" else _dense(X, scale)
        low, high = (np.ravel(end.toarray() if sparse.issparse(end) else end) for end in (X.min(0), X.max(0)))
        size = np.maximum(-low, high)
        if scale == "maxabs":
            center, spread = np.zeros_like(size), size
        elif scale == "minmax":
            center, spread = low / 2 + high / 2, high / 2 - low / 2
        else:
            unit = X / np.where(size > 0, size, 1)  # Squares of the raw values could overflow.
            center, spread = unit.mean(0) * size, np.where(high > low, unit.std(0) * size, 0)
        spread = np.where(spread > 0, spread, 1)
        return replace(self, scale=scale, center=tuple(center.tolist()), spread=tuple(spread.tolist()))

    def transform(self, X: Any) -> Any:
        """Features for unscaled rows: a data frame with the training columns, or a matrix. It warns of surprises."""
        if not sparse.issparse(X):
            X = self._encoded(X)
        if X.ndim == 2 and self.kernel_ids and X.shape[1] == len(self.kernel_ids):
            return X
        if X.ndim != 2 or X.shape[1] != self.n_features:
            raise InputError(f"X has shape {X.shape}, but the model takes rows of {self.n_features:,} features.")
        return self.rescale(self.fill(X))

    def _encoded(self, X: Any) -> Any:
        inputs, is_frame = self.inputs, hasattr(X, "columns")
        if is_frame and self.named:
            names = list(X.columns)
            columns = [np.asarray(X[names[j]]) for j in self.locate([str(name) for name in names])]
        else:
            X = np.asarray(X)
            if X.ndim != 2 or (X.shape[1] == self.n_features and X.dtype.kind not in "OU"):
                return X
            if X.shape[1] == len(inputs):
                columns = list(X.T)
            elif is_frame and X.shape[1] == len(self.columns):
                columns = [X[:, j] for j, column in enumerate(self.columns) if column.role == "feature"]
            else:
                return X
        notes: list[str] = []
        values = [
            _numbers(cells, column.name) if column.categories is None else column.recognise(cells, notes)
            for column, cells in zip(inputs, columns, strict=True)
        ]
        for note in notes:
            warnings.warn(f"The model {note}.", stacklevel=5)
        return self.encode(values)

    def locate(self, names: Sequence[str]) -> list[int]:
        """Where each input column is among these names."""
        wanted = [column.name for column in self.inputs]
        places = find_names(wanted, names)
        uses = Counter(places)
        if absent := [repr(name) for name, j in zip(wanted, places, strict=True) if j < 0 or uses[j] > 1]:
            raise InputError(f"The model needs columns that are absent: {listed(absent)}. Found: {listed(names)}.")
        return places

    def encode(self, values: Sequence[Any]) -> Any:
        """The unscaled features, from each input column's numbers or categories. An unseen category is all zeros."""
        n, d = len(values[0]), self.n_features
        wide = d > max(DENSE_WIDTH, 2 * len(values))
        what = f"Encoding {counted(n, 'row')} as {counted(d, 'feature')}"
        memory.require(n * (32 * len(values) if wide else 8 * d), what, "Use fewer rows, or --drop a column.")
        places: list[Any] = []
        entries, at = [], 0
        for column, cells in zip(self.inputs, values, strict=True):
            codes = None if column.categories is None else _codes(column, cells)
            places.append(at if codes is None else at + np.maximum(codes, 0))
            entries.append(cells if codes is None else codes >= 0)
            at += column.width
        X: Any = np.stack(entries, axis=1, dtype=float)
        if d == len(values):
            return X
        indices = np.stack([np.broadcast_to(place, n) for place in places], axis=1)
        X = sparse.csr_array((X.ravel(), indices.ravel(), np.arange(n + 1) * len(values)), shape=(n, d))
        X.eliminate_zeros()
        return X if wide else X.toarray()

    def fill(self, X: Any) -> Any:
        """Encoded features with the training median for each NaN, if the model was trained to fill them."""
        if self.missing != "fill":
            return X
        medians = np.zeros(X.shape[1])
        for j, median in self.medians:
            medians[j] = median
        if not sparse.issparse(X):
            return np.where(np.isnan(X := _floats(X, "X")), medians, X)
        X = sparse.csr_array(X, dtype=float, copy=True)
        X.data = np.where(np.isnan(X.data), medians[X.indices], X.data)
        return X

    def rescale(self, X: Any) -> Any:
        """The scaled copy of encoded features. Of a precomputed kernel, the columns of the training rows."""
        if self.scale is not None:
            spread = np.array(self.spread, float)
            spread[spread == 0] = np.inf
            if self.scale == "maxabs" and sparse.issparse(X):
                X = sparse.csr_array(X, dtype=float, copy=True)
                X.data /= spread[X.indices]
            else:
                X = _dense(X, self.scale) - np.array(self.center)
                X /= spread
        if self.kernel_ids:
            X = (X.tocsr() if sparse.issparse(X) else X)[:, list(self.kernel_ids)]
        return X

    def spell(self, labels: Any) -> list[str]:
        """Labels as the training file typed them."""
        typed = dict(self.spellings)
        return [typed.get(label) or str(label) for label in np.asarray(labels).tolist()]

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "columns": [asdict(column) for column in self.columns]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Preparation:
        columns = tuple(Column(**{key: _frozen(value) for key, value in c.items()}) for c in saved["columns"])
        return replace(cls(**{key: _frozen(value) for key, value in saved.items()}), columns=columns)


def scaled(X: Any, scale: str | None) -> Any:
    """X as `Dataset.fit` would scale it, for `dual` and `compare`, which take a bare matrix."""
    X = checked_csr(X) if sparse.issparse(X) else X
    return Preparation(X.shape[1]).with_scale(X, scale).rescale(X)


def _codes(column: Column, cells: Any) -> Any:
    """The place of each cell among the column's categories, or -1."""
    places = {text: k for k, text in enumerate(column.categories or ())}
    if column.commonest is not None:
        places[""] = places[column.commonest]
    elif "" in cells:
        raise InputError(f'Column {column.name!r} has missing values. Drop those rows, or train with missing="fill".')
    return np.array([places.get(text, -1) for text in cells])


def _numbers(cells: Any, name: str) -> Any:
    """A data frame's column, which pandas leaves as text if it has a `?`, a `12%` or the like."""

    def settle(text: str) -> str:
        if "," in text:
            raise InputError(f"Column {name!r}: the comma in {text!r} may mark decimals or thousands. Convert it.")
        return "."

    if cells.dtype.kind in "biuf":
        return cells
    truth = {"True": "1", "False": "0"}
    texts = [truth.get(text, text) for text in as_texts(cells)]
    values, words = as_numbers(texts, None, settle)
    if words.any():
        raise InputError(f"Column {name!r} must hold numbers, but has {texts[words.argmax()]!r}. Correct it.")
    return values


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _floats(values: Any, what: str) -> Any:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers: {error}.") from None


def _dense(X: Any, scale: str) -> Any:
    if not sparse.issparse(X):
        return _floats(X, "X")
    n, d = X.shape
    copies = 3  # The dense rows, their scaled copy and one temporary.
    memory.require(
        copies * 8 * n * d,
        f"Scaling by {scale} fills in the zeros of the sparse {n:,} x {d:,} matrix",
        "Use --scale maxabs, which keeps zeros.",
    )
    return X.toarray()

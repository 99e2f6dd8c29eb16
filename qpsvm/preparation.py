"""The scaling and encoding that turn a user's rows into a model's features. It is saved with the model."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from qpsvm import memory
from qpsvm._util.display import listed
from qpsvm.errors import InputError

SCALES = ("standard", "minmax", "maxabs")
DENSE_WIDTH = 1000  # One-hot features beyond this many are nearly all zeros, and are kept sparse.


@dataclass(frozen=True)
class Column:
    """One column of the training table. A text feature has categories, each of which is one 0/1 feature."""

    name: str
    role: Literal["feature", "label", "dropped"] = "feature"
    categories: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Preparation:
    """How the training file became features: one-hot encoding, then (x - center) / spread."""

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
    """0 marks a feature that was constant. It has no unit to scale by, so it becomes 0, as in svm-scale."""
    spellings: tuple[tuple[float, str], ...] = field(default=(), repr=False)
    """Numeric labels beside the way that the file typed them."""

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
        return replace(self, scale=scale, center=tuple(center.tolist()), spread=tuple(spread.tolist()))

    def transform(self, X: Any) -> Any:
        """Features for unscaled rows: a data frame with the training columns, or a matrix."""
        if self.named and hasattr(X, "columns"):
            names = list(X.columns)
            X = self.encode([np.asarray(X[names[j]]) for j in self.locate([str(name) for name in names])])
        elif not sparse.issparse(X):
            X = np.asarray(X)
            if X.ndim == 2 and X.dtype.kind in "OU" and X.shape[1] == len(self.inputs):
                X = self.encode(list(X.T))
        if X.ndim != 2 or X.shape[1] != self.n_features:
            raise InputError(f"X has shape {X.shape}, but the model takes rows of {self.n_features:,} features.")
        return self.rescale(X)

    def locate(self, names: Sequence[str]) -> list[int]:
        """Where each input column is among these names."""
        places = [find_name(column.name, names) for column in self.inputs]
        found = [j for j in places if j is not None and places.count(j) == 1]
        if len(found) < len(places):
            absent = [repr(column.name) for column, j in zip(self.inputs, places, strict=True) if j not in found]
            raise InputError(f"The model needs columns that are absent: {listed(absent)}. Found: {listed(names)}.")
        return found

    def encode(self, values: Sequence[Any]) -> Any:
        """The unscaled features, from one array for each input column. An unseen category is all zeros."""
        n = len(values[0])
        wide = self.n_features > max(DENSE_WIDTH, 2 * len(values))
        blocks = []
        for column, cells in zip(self.inputs, values, strict=True):
            if column.categories is None:
                block = _floats(cells, f"Column {column.name!r}")[:, None]
                blocks.append(sparse.csr_array(block) if wide else block)
                continue
            if any(cell is None or str(cell) in ("nan", "<NA>") for cell in set(cells)):
                raise InputError(f"Column {column.name!r} has missing values. Drop or fill those rows.")
            codes = match_texts(map(str, cells), column.categories)
            rows = np.flatnonzero(codes >= 0)
            hot = sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(n, len(column.categories)))
            blocks.append(hot if wide else hot.toarray())
        return sparse.hstack(blocks, format="csr") if wide else np.hstack(blocks)

    def rescale(self, X: Any) -> Any:
        """The scaled copy of encoded features."""
        if self.scale is None:
            return X
        spread = np.array(self.spread)
        spread[spread == 0] = np.inf
        if self.scale == "maxabs" and sparse.issparse(X):
            X = sparse.csr_array(X, dtype=float, copy=True)
            X.data /= spread[X.indices]
            return X
        X = _dense(X, self.scale) - np.array(self.center)
        X /= spread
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
    return Preparation(X.shape[1]).with_scale(X, scale).rescale(X)


def fold(text: str) -> str:
    """What is left of a text without its letter case, letter width, outer spaces and final period."""
    return unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".")


def find_name(name: str, names: Sequence[str]) -> int | None:
    """The place of a column name: exact, or else the only one that differs just in case and word breaks."""
    if name in names:
        return names.index(name)
    key, *keys = (re.sub(r"[\s_.-]+", "", fold(text)) for text in (name, *names))
    return keys.index(key) if keys.count(key) == 1 else None


def match_texts(texts: Iterable[str], known: Sequence[str]) -> Any:
    """The place of each text among the known ones, or -1. Failing an exact match, the only folded match counts."""
    exact = {text: j for j, text in enumerate(known)}
    folded: dict[str, int] = {}
    for j, key in enumerate(map(fold, known)):
        folded[key] = -1 if key in folded else j
    return np.array([exact[text] if text in exact else folded.get(fold(text), -1) for text in texts], dtype=int)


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

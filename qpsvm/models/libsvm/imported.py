"""A model that was read from LIBSVM's file, which holds a decision function and nothing that could certify it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Array, Index, Matrix, as_floats, as_matrix, checked_csr, is_sparse, name_of
from qpsvm.errors import InputError
from qpsvm.models.formulations import Settings
from qpsvm.models.model import Model
from qpsvm.solving.solutions import Solutions


class Unchecked(StrEnum):
    """Stands for a `Status` where there is no solution to have one."""

    NOT_CERTIFIED = "not_certified"

    @property
    def certified(self) -> bool:
        return False


class _NotInFile(InputError, AttributeError):
    pass


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImportedModel(Model):
    """It takes rows of any width, as LIBSVM does. `n_features` is only the least that covers the file's indices."""

    settings: Settings = field(init=False)
    solutions: Solutions = field(init=False)
    n_rows: int = field(init=False)
    columns: Index
    """The columns of X that the file uses, in order. The expansion has those, and then one that stands for the rest."""
    first_index: int
    """The file's index for column 0 of X."""
    label_order: tuple[int, ...]
    """The place in `classes` of each of the file's labels."""
    extras: dict[str, list[float]]
    """Lines that only LIBSVM uses, kept to be written back."""

    def __post_init__(self) -> None:
        """There are no solutions to gather."""

    def __getattr__(self, name: str) -> Any:
        if name in ("settings", "solutions", "solution", "alpha", "objective", "n_rows", "support"):
            raise _NotInFile(
                "This model was read from a LIBSVM file, which holds no solution, settings or training rows, so it is "
                "not certified and can only predict. Fit a model to the training data instead."
            )
        return object.__getattribute__(self, name)

    @property
    def status(self) -> Any:
        return Unchecked.NOT_CERTIFIED

    @property
    def class_order(self) -> Sequence[int]:
        return self.label_order

    @property
    def support(self) -> Index:
        return self.__getattr__("support")

    @property
    def w(self) -> Array:
        used = super().w[..., :-1]
        size = 8 * self.n_features * self.n_pairs
        memory.require(size, f"w has {self.n_features:,} features", "Renumber the features that are in use.")
        w = np.zeros((*used.shape[:-1], self.n_features))
        w[..., self.columns] = used
        return w

    @property
    def support_vectors(self) -> Matrix:
        """Sparse, as the file has them."""
        from scipy.sparse import csr_array

        if self.kernel.name == "precomputed":
            return super().support_vectors
        used = csr_array(self.expansion.vectors, copy=True)
        return csr_array((used.data, self.columns[used.indices], used.indptr), shape=(used.shape[0], self.n_features))

    def _features(self, X: Any) -> Matrix:
        """Columns that X lacks are zero. Those that the file lacks add alike to every distance, as their norm does."""
        X = checked_csr(X) if is_sparse(X) and X.ndim == 2 and 0 not in X.shape else as_matrix(X)
        if self.kernel.name == "precomputed" and X.shape[1] < self.n_features:
            raise InputError(
                f"X has {X.shape[1]:,} columns, but the model needs the kernel values of training row "
                f"{self.n_features:,}. Pass one column for each training row."
            )
        taken, rest = _split_sparse(X, self.columns) if is_sparse(X) else _split_dense(X, self.columns)
        rest = np.sqrt(rest) if self.kernel.radial else np.zeros(len(rest))
        if not is_sparse(taken):
            return np.column_stack([taken, rest])
        from scipy.sparse import csr_array, hstack

        return hstack([taken, csr_array(rest[:, None])], "csr")

    def _data_summary(self) -> str:
        return f"not in the file, whose indices cover {self.n_features:,} features"

    def _solution_summary(self) -> list[tuple[str, str]]:
        return [("status", "not certified: read from a LIBSVM file")]

    def _settings_summary(self) -> str:
        return self.formulation


def _split_dense(X: Array, columns: Index) -> tuple[Array, Array]:
    """Those columns of X, and each row's sum of squares over the others."""
    if not np.isfinite(X).all():
        row, column = np.argwhere(~np.isfinite(X))[0]
        raise _not_finite(X[row, column], row, column)
    present, others = columns[: columns.searchsorted(X.shape[1])], np.ones(X.shape[1], bool)
    taken, others[present] = np.zeros((len(X), len(columns))), False
    taken[:, : len(present)], rest = X[:, present], X[:, others]
    return taken, np.einsum("ij,ij->i", rest, rest)


def _split_sparse(X: Any, columns: Index) -> tuple[Any, Any]:
    """The same, with nothing allocated per column, of which there may be billions."""
    from scipy.sparse import csr_array

    X = csr_array((as_floats(X.data, "X"), X.indices, X.indptr), shape=X.shape, copy=True)
    X.sum_duplicates()
    n, places = X.shape[0], columns.searchsorted(X.indices)
    rows, used = np.arange(n).repeat(np.diff(X.indptr)), np.append(columns, -1)[places] == X.indices
    for at in np.flatnonzero(~np.isfinite(X.data))[:1]:
        raise _not_finite(X.data[at], rows[at], X.indices[at])
    taken = csr_array((X.data[used], (rows[used], places[used])), shape=(n, len(columns)))
    return taken, np.bincount(rows[~used], X.data[~used] ** 2, n)


def _not_finite(value: float, row: int, column: int) -> InputError:
    return InputError(f"X contains {name_of(value)} at row {row}, column {column}. Remove or replace such values.")

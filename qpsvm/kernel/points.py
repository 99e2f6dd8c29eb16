"""Rows of features, dense or sparse, with what every kernel evaluation needs of them."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from qpsvm._util.arrays import (
    ROUNDOFF,
    Array,
    Index,
    Mask,
    Matrix,
    first_equal,
    frozen,
    is_sparse,
    mix,
    name_of,
    read_only,
    to_dense,
)
from qpsvm.errors import InputError

SAMPLE = 128
"""Rows that are enough to see a column's offset or a matrix's density."""
FAR = 8.0
"""A column is centred when its mean is this many standard deviations from zero. Nearer, few digits are at stake."""
MANY_TWINS = 0.04
"""The share of repeated rows from which taking them as one saves more than it costs."""
_DENSE = read_only(np.empty(0, np.intp))


class Points:
    """A finite `Matrix` and its rows' squared norms."""

    def __init__(self, X: Matrix, norms: Array | None = None) -> None:
        self.sparse = is_sparse(X)
        self.X: Matrix = X if self.sparse else read_only(X)
        self.n, self.d = X.shape
        self.norms = self._checked_norms() if norms is None else norms

    @cached_property
    def terms(self) -> int:
        """The most terms in a dot product or a distance of two rows."""
        return min(2 * int(np.diff(self.X.indptr).max()), self.d) if self.sparse else self.d

    @cached_property
    def largest_norm(self) -> float:
        """Squared, as `norms` are."""
        return float(self.norms.max(initial=0.0))

    def _checked_norms(self) -> Array:
        X = self.X
        norms = X.multiply(X) @ np.ones(self.d) if self.sparse else np.einsum("ij,ij->i", X, X)
        if not norms.max(initial=0.0) < 1e300:
            row = int(np.argmin(norms < 1e300))
            values = to_dense(X[[row]])[0]
            column = int(np.argmax(np.abs(values)))
            raise InputError(
                f"X contains {name_of(values[column])} at row {row}, column {column}. Remove or replace such values."
            )
        return norms

    def take(self, rows: Index | slice) -> Points:
        return Points(self.X[rows], self.norms[rows])

    def absolute(self) -> Points:
        return Points(abs(self.X), self.norms)

    def sample(self, rows: Index | None = None) -> Matrix:
        """Evenly spaced rows, out of `rows` or all."""
        step = -(-(self.n if rows is None else len(rows)) // SAMPLE)
        return self.X[::step] if rows is None else self.X[rows[::step]]

    def offset(self, rows: Index | None = None) -> Array | None:
        """The shift that brings far-off columns to zero, or None if there is no such column."""
        sample = self.sample(rows)
        n = sample.shape[0]
        mean = sample.sum(axis=0) / n
        squares = (sample * sample).sum(axis=0) / n
        far = mean * mean * (1 + FAR**-2) > squares
        # Rounding errors are relative to whole rows, so a copy of X is worth making only if those get much shorter.
        if not np.count_nonzero(far) or squares[far].sum() < 0.8 * squares.sum():
            return None
        shift = np.zeros(self.d)
        # A value of the column itself, so that a constant column becomes exactly zero.
        shift[far] = np.sort(to_dense(sample[:, far]), axis=0)[n // 2]
        return shift

    def shifted(self, shift: Array | None) -> Points:
        if shift is None:
            return self
        if not self.sparse:
            return Points(self.X - shift)
        from scipy.sparse import csr_array

        return Points((self.X - csr_array(np.ones((self.n, 1))) @ csr_array(shift[None])).sorted_indices())

    def combine(self, weights: Array) -> Array:
        """X' weights. Like `project`, it stays off BLAS's threads."""
        return self.X.T @ weights if self.sparse else mix(weights, self.X)

    def combine_exactly(self, weights: Array) -> Array:
        """`combine` with one rounding error in all, however much its terms cancel."""
        from qpsvm.kernel import exact

        X, sums = self.X, np.zeros((2, self.d))
        values, columns, starts = (X.data, X.indices, X.indptr) if self.sparse else (X.ravel(), _DENSE, _DENSE)
        exact.combine(frozen(values), frozen(columns, np.intp), frozen(starts, np.intp), frozen(weights), sums)
        return sums[0] + sums[1]

    def project(self, w: Array) -> Array:
        return self.X @ w if self.sparse else np.einsum("ij,j->i", self.X, w)

    def projection_error(self, w: Array) -> Array:
        """A bound on the rounding error of `project`, for a w that was itself rounded once."""
        return ROUNDOFF * (self.terms + 2) * self.absolute().project(np.abs(w))

    @cached_property
    def twins(self) -> Index | None:
        """For each row, the first that is identical to it. None if few rows are repeated."""
        if np.count_nonzero(np.diff(np.sort(self.norms)) == 0) < MANY_TWINS * self.n:
            return None
        # Identical rows share this key. Others share it only by accident, which the comparison catches.
        twins = first_equal(self.project(np.random.default_rng(0).random(self.d)))
        repeats = np.flatnonzero(twins != np.arange(self.n))
        if len(repeats) < MANY_TWINS * self.n:
            return None
        unequal = repeats[~self._equal(repeats, twins[repeats])]
        twins[unequal] = unequal
        return read_only(twins)

    def _equal(self, these: Index, those: Index) -> Mask:
        """For each k, whether row these[k] equals row those[k]."""
        same = np.empty(len(these), bool)
        step = 4096 if self.sparse else 2**16 // self.d + 1
        for at in range(0, len(these), step):
            a, b = (self.X[rows[at : at + step]] if self.sparse else self.X.take(rows[at : at + step], axis=0)
                    for rows in (these, those))  # fmt: skip
            same[at : at + step] = True
            same[at + ((a != b).nonzero()[0] if self.sparse else np.flatnonzero(a != b) // self.d)] = False
        return same

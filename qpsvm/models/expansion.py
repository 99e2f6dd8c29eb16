"""Decision values: sums of kernel values against the support vectors, one sum per QP."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Array, Index, Matrix, is_sparse, to_dense
from qpsvm.errors import InputError
from qpsvm.kernel.evaluator import Evaluator
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.points import Points

COMPILED_FROM, LEAST_ROWS = 1e5, 8
"""Kernel values, and rows, from which the compiled loops are used."""
VALUES = 1 << 22
"""The most values of X that are copied at a time."""


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = K(x - shift, vectors) @ coefficients + bias."""

    kernel: Kernel
    support: Index
    """The support vectors' training rows."""
    vectors: Matrix
    """Those rows, less `shift`. It has no columns for a precomputed kernel."""
    shift: Array | None
    coefficients: Any
    """One per support vector or, for several class pairs, a CSR array with a column per pair."""
    bias: Array
    weights: Array | None = None
    """A linear model's w, where its coefficients cannot give that in float64."""

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.kernel, Points(self.vectors))

    @cached_property
    def w(self) -> Array:
        """For a linear kernel: features, or features x pairs."""
        if self.weights is not None:
            return self.weights
        d, pairs = self.vectors.shape[1], len(self.bias)
        memory.require(16 * d * pairs, f"w has {d:,} x {pairs:,} weights", "Renumber the features that are in use.")
        return np.ascontiguousarray(to_dense(self.vectors.T @ self.coefficients))

    @cached_property
    def compact_w(self) -> Matrix:
        """`w`, which stays sparse for several pairs if it is large and mostly zeros, or would not fit."""
        d, pairs = self.vectors.shape[1], len(self.bias)
        may_be_sparse = self.weights is None and pairs > 1 and is_sparse(self.vectors) and d * pairs > VALUES
        if may_be_sparse and (d > self.vectors.nnz or not memory.fits(16 * d * pairs)):
            return (self.vectors.T @ self.coefficients).tocsr()
        return self.w

    def __call__(self, X: Matrix) -> Array:
        """One value per row, or rows x pairs. It works in blocks, so memory does not grow with rows x vectors."""
        step = max(1, X.shape[0] * VALUES // max(X.size, 1) if self.shift is None else VALUES // X.shape[1])
        points = Points(X)
        parts = [points] if points.n <= step else (points.take(slice(at, at + step)) for at in range(0, points.n, step))
        with np.errstate(all="ignore"):
            values = np.concatenate([self._sums(part.shifted(self.shift)) for part in parts])
            values += self.bias
        if not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0, 0]
            raise InputError(f"The {self.kernel.name} kernel overflows float64 at row {row} of X. Check its scale.")
        return values

    def _sums(self, points: Points) -> Array:
        if self.kernel.name == "precomputed":
            return to_dense(points.X[:, self.support] @ self.coefficients)
        if self.kernel.linear:
            return to_dense(points.X @ self.compact_w)
        compiled = points.n >= LEAST_ROWS and points.n * len(self.support) >= COMPILED_FROM
        return self.evaluator.sums(points, self.coefficients, compiled)

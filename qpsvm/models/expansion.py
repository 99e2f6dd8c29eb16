"""Decision values: sums of kernel values against the support vectors, one sum per QP."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm._util.arrays import Array, Index, Matrix, to_dense
from qpsvm.errors import InputError
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.gram import COMPILED_FROM, engine_for, tiled_product
from qpsvm.kernel.points import Points

COMPILED_AT_HAND = 1e5
"""Kernel values from which the compiled loops are used, for a model whose solver has had them compiled already."""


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
    compiled: bool

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def points(self) -> Points:
        return Points(self.vectors)

    @cached_property
    def w(self) -> Array:
        """For a linear kernel: features, or features x pairs."""
        return np.ascontiguousarray(to_dense(self.vectors.T @ self.coefficients))

    def __call__(self, X: Matrix) -> Array:
        """One value per row, or rows x pairs. It works in blocks, so memory does not grow with rows x vectors."""
        step = max(1, X.shape[0] * (1 << 22) // max(X.size, 1) if self.shift is None else (1 << 22) // X.shape[1])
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
        kernel, count = self.kernel, len(self.support)
        if kernel.name == "precomputed":
            return to_dense(points.X[:, self.support] @ self.coefficients)
        if kernel.name == "linear":
            return points.X @ self.w
        wanted = points.n >= 8 and points.n * count >= (COMPILED_AT_HAND if self.compiled else COMPILED_FROM)
        if wanted and (engine := engine_for(kernel, self.points)) is not None:
            return engine.sums(points, np.arange(points.n), np.arange(count), self.coefficients, np.float64).T

        def block(rows: slice, columns: slice) -> Array:
            return kernel.matrix(points.take(rows), self.points.take(columns))

        return tiled_product(block, points.n, self.coefficients)

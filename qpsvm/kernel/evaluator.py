"""A kernel function against fixed rows, by NumPy or by the compiled loops. Training and prediction both use it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qpsvm._util import threads
from qpsvm._util.arrays import Array, Index
from qpsvm.errors import BackendUnavailableError
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.points import Points

if TYPE_CHECKING:
    from qpsvm.kernel.compiled.engine import Engine

TILE = 1 << 17
"""Kernel values that NumPy works on at a time: 1 MiB, an L2 cache."""
RUN = 512
"""The most terms that a product with K adds up in one run. Summing in two levels keeps its rounding error small."""


class Evaluator:
    def __init__(self, kernel: Kernel, sources: Points) -> None:
        self.kernel, self.sources = kernel, sources
        self.from_norms = kernel.from_norms(sources)

    def __reduce__(self) -> tuple[Any, ...]:
        return Evaluator, (self.kernel, self.sources)

    @cached_property
    def engine(self) -> Engine | None:
        """The compiled loops, or None where only NumPy can evaluate the kernel. Asking loads Numba."""
        if self.kernel.function is not None or (self.sources.sparse and not self.from_norms):
            return None
        try:
            from qpsvm.kernel.compiled.engine import Engine
        except BackendUnavailableError:
            return None
        return Engine(self.kernel, self.sources)

    @property
    def is_loaded(self) -> bool:
        """Whether `engine` has been asked for, as a compiled solver does."""
        return "engine" in vars(self)

    def matrix(self, A: Points, B: Points) -> Array:
        return self.kernel.matrix(A, B, self.from_norms)

    def sums(self, points: Points, weights: Any, compiled: bool) -> Array:
        """K(points, sources) @ weights, which are a vector or a CSR array."""
        if compiled and self.engine is not None:
            return self.engine.sums(points, np.arange(points.n), np.arange(self.sources.n), weights, np.float64).T

        def block(rows: slice, columns: slice) -> Array:
            return self.matrix(points.take(rows), self.sources.take(columns))

        return tiled_product(block, points.n, weights, max(TILE // points.n, RUN))


def tiled_product(block: Callable[[slice, slice], Array], n_rows: int, weights: Any, width: int = RUN) -> Array:
    """K @ weights, where `block(rows, columns)` gives K for two slices."""
    n_columns = weights.shape[0]
    width = min(n_columns, width) or 1
    height = TILE // width or 1
    result = np.zeros((n_rows, *weights.shape[1:]), weights.dtype)
    for j in range(0, n_columns, width):
        part = weights if width == n_columns else weights[j : j + width]
        for i in range(0, n_rows, height):
            threads.checkpoint()
            result[i : i + height] += block(slice(i, i + height), slice(j, j + width)) @ part
    return result


def submatrix(K: Array, rows: Index, columns: Index) -> Array:
    if len(rows) == len(columns) == len(K) and (rows == columns).all() and (np.diff(rows) == 1).all():
        return K.copy()
    if 16 * len(columns) < len(K):
        return K[rows[:, None], columns]
    part = np.empty((len(rows), len(columns)))
    for at in range(0, len(rows), 32):  # Several times quicker than indexing both axes at once.
        K[rows[at : at + 32]].take(columns, axis=1, out=part[at : at + 32], mode="clip")
    return part

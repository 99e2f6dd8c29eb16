"""Radial kernel matrices for several values of gamma, from one matrix of distances.

The distances are summed term by term, and products with K are compensated. The judge's first bound on their rounding
is then some fifty times smaller than otherwise, which spares it the long-double sums that a large C would need.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from qpsvm._util import recycling, threads
from qpsvm._util.arrays import EPS, Array, Index, frozen, to_dense
from qpsvm._util.segments import Segments
from qpsvm.kernel.compiled import loops
from qpsvm.kernel.compiled.engine import aligned, padded, whole_matrix
from qpsvm.kernel.compiled.rows import COMPENSATED_ROUNDINGS, Source, decay
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.gram import MatrixGram
from qpsvm.kernel.on_rows import KernelGram
from qpsvm.kernel.points import Points

PIECE = 1 << 20
"""Kernel values, about a millisecond's worth, that a thread takes at a time. It must be whole lanes."""


class Distances:
    """Between the points, as they stand in the exponent of an RBF or a Laplacian kernel."""

    def __init__(self, kernel: Kernel, points: Points) -> None:
        self._points, zeros = points, np.zeros(points.n)
        rows = frozen(to_dense(points.X).reshape(-1)), points.d, zeros, zeros
        term = {"rbf": loops.SQUARES, "laplacian": loops.ABSOLUTE}[kernel.name]
        self._values = whole_matrix(Source(*rows, term, loops.POWER, 1.0, 1), points.n).reshape(-1)

    def gram(self, kernel: Kernel) -> KernelGram:
        n, rate = self._points.n, kernel.gamma / math.log(2)
        K = aligned(padded(n * n, np.float64), np.float64, recycling.empty)

        def piece(number: int) -> None:
            part = slice(number * PIECE, (number + 1) * PIECE)
            decay(self._values[part], rate, K[part])

        threads.spread(piece, pieces := -(-n * n // PIECE), threads.count() if pieces > 1 else 1)
        return _FromDistances(kernel, self._points, K[: n * n].reshape(n, n))


class _FromDistances(KernelGram):
    def __init__(self, kernel: Kernel, points: Points, K: Array) -> None:
        super().__init__(kernel, points)
        self._matrix, self.rounding, self._errors_are_relative = MatrixGram(K, definite=True), EPS, False
        self._plain = KernelGram(kernel, points)

    def product(self, rows: Index, columns: Index, weights: Array, precision: Any = np.float64) -> Array:
        if not len(rows) or not len(columns):
            return np.zeros(len(rows))
        return self.products(columns, Segments([len(columns)]), np.array(weights), 1, rows)

    def precise_product(self, rows: Index, columns: Index, weights: Array) -> tuple[Array, Array]:
        return self._plain.precise_product(self._rows[rows], self._rows[columns], weights)

    def _has_small_parts(self, segments: Segments) -> bool:
        return True

    def roundings(self, rows: Index, segments: Segments, terms: Any, repeats: Any) -> Any:
        longest = segments.max(self._points.norms[self._rows[rows]])
        of_an_entry = self._kernel.roundings(self._points.terms, longest, from_norms=False, absolute=True)
        return of_an_entry + COMPENSATED_ROUNDINGS + repeats

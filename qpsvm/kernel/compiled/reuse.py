"""Kernel work that later solves on the same rows need not do again, as along a path of C."""

from __future__ import annotations

from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import EPS, Array, Index, sum_by
from qpsvm.kernel.compiled.engine import Engine, padded
from qpsvm.kernel.compiled.simd import compiled

READING = 80
"""Reading a stored kernel value costs as much as this many float32 multiply-adds."""
STRIP = 2048
"""Sums that one thread keeps in its L1 cache."""
MOST_BYTES = 1 << 30
"""The most memory for stored columns, over all pairs of classes."""


class Reuse:
    """Products with K[rows, rows], from stored float64 columns or from the last product where that is cheaper."""

    def __init__(self, engine: Engine, rows: Index, share: float) -> None:
        self.engine, self.rows, n = engine, rows, len(rows)
        room = min(int(MOST_BYTES * share) // (8 * n), n) if engine.cost > 1.5 * READING else 0
        # Pages that are never written take no memory.
        self.store = np.empty((room if memory.fits(8 * room * n / share) else 0, padded(n, np.float64)))
        self.slot, self.stored = np.full(n, -1), 0
        self.weights, self.result = np.zeros(n), np.zeros(n)

    def product(self, rows: Index, columns: Index, weights: Array, precision: Any) -> Array:
        n = len(self.rows)
        if len(rows) < n:
            return self._product(rows, columns, weights, precision)
        # From one C to the next, the variables that stay at their bound all grow by one factor.
        whole = sum_by(columns, weights, n)
        both = (whole != 0) & (self.weights != 0)
        ratio = float(np.median(whole[both] / self.weights[both])) if both.any() else 0.0
        change = whole - ratio * self.weights
        changed = (np.abs(change) > 4 * EPS * np.abs(whole)).nonzero()[0]
        if len(changed) >= len(columns) or np.abs(change).sum() > np.abs(whole).sum():
            ratio, change, changed = 0.0, whole, whole.nonzero()[0]
        result = ratio * self.result + self._product(np.arange(n), changed, change[changed], np.float64)
        self.weights, self.result = whole, result
        return result[rows]

    def _product(self, rows: Index, columns: Index, weights: Array, precision: Any) -> Array:
        engine, n = self.engine, len(self.rows)
        missing = np.unique(columns[self.slot[columns] < 0])
        direct = len(rows) * len(columns) * engine.cost * (1 if precision is np.float32 else 2)
        if direct <= n * len(columns) * READING or self.stored + len(missing) > len(self.store):
            return engine.sums(engine.sources, self.rows[rows], self.rows[columns], weights, precision)
        engine.block(self.rows[missing], self.rows, self.store[self.stored :].reshape(-1), self.store.shape[1])
        self.slot[missing] = self.stored + np.arange(len(missing))
        self.stored += len(missing)
        sums, slots = np.zeros(self.store.shape[1]), self.slot[columns]
        threads.spread(
            lambda k: _add_rows(self.store, slots, weights, sums, k * STRIP), -(-n // STRIP), threads.count()
        )
        return sums[rows]


@compiled
def _add_rows(store: Any, slots: Any, weights: Any, sums: Any, first: int) -> None:
    strip = sums[first : first + STRIP]
    for j in range(len(slots)):
        weight, row = weights[j], store[slots[j], first : first + STRIP]
        for i in range(len(strip)):
            strip[i] += weight * row[i]

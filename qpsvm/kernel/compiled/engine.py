"""Blocks and weighted sums of kernel values, in float32 or float64: the set-up and the threads around `sweep`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpsvm._util import threads
from qpsvm._util.arrays import Array, Index, frozen, read_only
from qpsvm._util.segments import Segments
from qpsvm.kernel.compiled import loops
from qpsvm.kernel.compiled.rows import AT_ONCE, COLUMNS, STORED, WIDTH, Source, fill, products
from qpsvm.kernel.compiled.simd import BYTES
from qpsvm.kernel.functions import DENSE_SPREAD, Kernel
from qpsvm.kernel.points import Points

SPARSE_BELOW = 0.25
"""A stored value costs about three times as much in CSR, so a dense array is compressed below this density."""
IN_CSR, IN_CSC, LOOK_UP = 3, 40, 0.6
"""What one kernel value costs, in dense multiply-adds: for each stored value of a source that meets a whole panel; or,
with the sources listed by feature, for each feature that both rows have, and for each stored value of the target."""
OVERHEAD = 16
"""The cost of the kernel function, in multiply-adds."""
THREADED_FROM = 2e7
"""Bytes of multiply-adds (some 100 microseconds) from which a second thread pays for waking it."""
PIECE = 4e9
"""Bytes of multiply-adds between two chances to see Ctrl-C."""
LISTED_SOURCES = 1 << 12
"""The most sources that are listed by feature at a time, so that their sums stay in an L2 cache."""
SOURCE_VALUES = 1 << 20
"""The most source values copied at a time."""

_NO_INDEX = np.empty(0, np.intp)
_NO_COLUMNS = np.empty(0, np.int32)
_NO_SUMS = np.empty((0, 0))


class Layout(NamedTuple):
    values: Array
    columns: NDArray[np.int32]
    starts: Index


class Weights(NamedTuple):
    """Each source's weights: one each, or CSR with a column per output."""

    values: NDArray[Any]
    outputs: Index = _NO_INDEX
    ends: Index = _NO_INDEX


def aligned(size: int, dtype: Any, make: Any = np.zeros) -> NDArray[Any]:
    """An array that starts on a cache line. A vector load across two lines takes twice as long."""
    array = make(size + 16, dtype)
    skip = -array.ctypes.data % 64 // array.itemsize
    return array[skip : skip + size]


def padded(n: int, dtype: Any) -> int:
    """n, rounded up to whole lanes."""
    return n + -n % (BYTES // (4 if dtype is np.float32 else 8))


def _layout(points: Points, compress: bool) -> Layout:
    X = points.X
    if points.sparse:
        return Layout(read_only(X.data), X.indices.astype(np.int32), X.indptr.astype(np.intp))
    values = read_only(X.reshape(-1))
    if compress and points.d >= 32 and np.count_nonzero(few := points.sample()) < SPARSE_BELOW * few.size:
        room = int(1.5 * SPARSE_BELOW * X.size) + points.d
        kept, columns, starts = np.empty(room), np.empty(room, np.int32), np.zeros(points.n + 1, np.intp)
        if loops.compress(values, points.d, kept, columns, starts):
            return Layout(read_only(kept), columns, starts)
    return Layout(values, _NO_COLUMNS, _NO_INDEX)


def _shared_features(points: Points) -> float:
    """The mean number of features that two sparse rows both have, by a sample."""
    sample = points.sample()
    n, counts = sample.shape[0], np.unique(sample.indices, return_counts=True)[1]
    return float((counts * (counts - 1)).sum()) / max(n * (n - 1), 1)


def _by_feature(values: Array, slots: NDArray[np.int32], ends: Index, depth: int) -> Layout:
    from scipy.sparse import csr_array

    listed = csr_array((values, slots, ends), shape=(len(ends) - 1, depth)).tocsc()
    return Layout(listed.data, listed.indices.astype(np.int32), listed.indptr.astype(np.intp))


def segment_products(
    source: Source, linear: bool, rows: Index, segments: Segments, weights: Array, alike: int, targets: Index | None
) -> Array:
    """`Gram.products`. A `linear` kernel goes through w."""
    longest = segments.longest if targets is None else len(targets)
    sums = np.empty(len(rows) if targets is None else segments.count * longest)
    entries = len(sums) * (1 if linear else np.count_nonzero(weights) / segments.count) * (segments.count > 1)
    arguments = (
        source, linear, frozen(rows, np.intp), segments.starts, alike, weights,
        frozen(_NO_INDEX if targets is None else targets, np.intp), -(-longest // COLUMNS), sums,
    )  # fmt: skip

    def some(space: Array, strip: Array, progress: Index, budget: float) -> bool:
        return products(*arguments, space, strip, np.empty(4 * AT_ONCE, np.intp), progress, budget)

    _in_strips(some, source, min(longest, COLUMNS), entries, 2 * alike)
    return sums


def whole_matrix(source: Source, n: int) -> Array:
    K, rows = np.empty((n, n)), frozen(np.arange(n), np.intp)
    _in_strips(lambda space, strip, *shared: fill(source, rows, space, strip, K, *shared), source, n, n * n / 2)
    return K


def _in_strips(some: Callable[..., bool], source: Source, longest: int, entries: float, more_rows: int = 0) -> None:
    """Call a loop of `rows.py` until it is done, on as many threads as so many `entries` are worth."""
    cost, progress = 8 * (OVERHEAD + source.d * (source.term != STORED)), np.zeros(1, np.intp)
    strip = (AT_ONCE + more_rows) * (padded(longest, np.float64) + WIDTH)
    workers = threads.count() if entries * cost >= THREADED_FROM else 1

    def run(_: int) -> None:
        space = aligned(strip + source.workspace(longest), np.float64, np.empty)
        while some(space[strip:], space[:strip], progress, PIECE / cost):
            threads.checkpoint()

    threads.spread(run, workers, workers)


class Engine:
    """Evaluates a built-in kernel between rows of `sources` and rows of any other points."""

    def __init__(self, kernel: Kernel, sources: Points) -> None:
        self.kernel, self.sources = kernel, sources
        from_norms = kernel.from_norms(sources)
        self.layout = _layout(sources, compress=from_norms)
        self.sparse = len(self.layout.starts) > 0
        self.per_row = self.layout.starts[-1] / sources.n if self.sparse else sources.d

        # k = shape(gain * sum + biases), with exponents in base 2.
        self.rate = rate = kernel.gamma / math.log(2)
        self.term, self.shape, self.gain, self.constant, self.degree = {
            "rbf": (loops.DOT, loops.EXP, 2 * rate, 0.0, 0)
            if from_norms
            else (loops.SQUARES, loops.EXP, -rate, 0.0, 0),
            "laplacian": (loops.ABSOLUTE, loops.EXP, -rate, 0.0, 0),
            "linear": (loops.DOT, loops.POWER, 1.0, 0.0, 1),
            "poly": (loops.DOT, loops.POWER, kernel.gamma, kernel.coef0, kernel.degree),
            "sigmoid": (loops.DOT, loops.TANH, 2 * rate, 2 * kernel.coef0 / math.log(2), 0),
        }[kernel.name]
        by_rows = self.per_row * (IN_CSR if self.sparse else 1)
        by_features = IN_CSC * _shared_features(sources) + LOOK_UP * self.per_row if sources.sparse else np.inf
        self.by_feature = self.term == loops.DOT and by_features < by_rows
        self.cost = OVERHEAD + (by_features if self.by_feature else by_rows)
        """Multiply-adds for one kernel value."""
        self.target_bias = self._bias(sources)
        by_norms = (self.term, self.shape) == (loops.DOT, loops.EXP)
        self.source_bias = self.target_bias if by_norms else np.zeros(sources.n)

        largest = sources.largest_norm
        # Rounding a coordinate moves a distance by far less than the cancellation between norms does.
        limit = DENSE_SPREAD * (4 if by_norms or self.sparse else 1e3)
        self.single = 1e-12 < largest < 1e12 and (not kernel.radial or kernel.spread(sources) <= limit)
        """Whether float32 has the range and the digits for these rows."""

    @cached_property
    def source(self) -> Source | None:
        """For `rows.evaluate`, which takes only dense rows."""
        points = self.sources
        if points.sparse or (self.sparse and self.term == loops.ABSOLUTE):
            return None
        rows = frozen(points.X.reshape(-1)), points.d, self.target_bias, self.source_bias
        return Source(*rows, self.term, self.shape, float(self.gain), self.degree)

    def _bias(self, points: Points) -> Array:
        if (self.term, self.shape) == (loops.DOT, loops.EXP):
            return -self.rate * points.norms
        if self.term == loops.ABSOLUTE and self.sparse:
            return -self.rate * abs(points.X).sum(axis=1)
        return np.full(points.n, self.constant)

    def block(self, rows: Index, columns: Index, out: NDArray[Any], stride: int) -> None:
        """Write K[rows, columns] of the sources into the flat `out`, whose rows are `stride` long, and padded."""
        step = self._step()
        for first in range(0, len(rows), step):
            part = rows[first : first + step]
            self._run(self.sources, columns, part, Weights(out[:0]), _NO_SUMS, out[first * stride :], stride)

    def matrix(self, rows: Index) -> Array:
        stride = padded(len(rows), np.float64)
        self.block(rows, rows, K := np.empty(len(rows) * stride), stride)
        return np.ascontiguousarray(K.reshape(-1, stride)[:, : len(rows)])

    def sums(self, points: Points, rows: Index, columns: Index, weights: Any, dtype: Any) -> Array:
        """K(points[rows], sources[columns]) @ weights, transposed. `weights` is a vector or a CSR array."""
        many = weights.ndim == 2
        size = np.abs(weights.data if many else weights).max(initial=0.0) if dtype is np.float32 else 0.0
        if size and not 1e-9 < size < 1e9:  # float32 would overflow, or flush them to zero.
            return size * self.sums(points, rows, columns, weights / size, dtype)
        sums = np.zeros((weights.shape[1] if many else 1, padded(len(rows), dtype)))
        step = self._step()
        for first in range(0, len(columns), step):
            part = weights[first : first + step] if len(columns) > step else weights
            if many:
                share = Weights(part.data.astype(dtype), part.indices.astype(np.intp), part.indptr.astype(np.intp))
            else:
                share = Weights(part.astype(dtype))
            self._run(points, rows, columns[first : first + step], share, sums, share.values, 0)
        return sums[:, : len(rows)] if many else sums[0, : len(rows)]

    def _step(self) -> int:
        most = LISTED_SOURCES if self.by_feature else np.inf
        return int(max(min(SOURCE_VALUES / (self.per_row + 4), most), loops.TILE))

    def _run(
        self, points: Points, targets: Index, rows: Index, weights: Weights, sums: Array, block: Any, stride: int
    ) -> None:
        dtype, d, n = block.dtype.type, points.d, len(targets)
        if self.sparse:
            size = int((self.layout.starts[rows + 1] - self.layout.starts[rows]).sum())
            source, slots = np.empty(size, dtype), np.empty(size, np.int32)
            ends, slot_of = np.zeros(len(rows) + 1, np.intp), np.zeros(d, np.int32)
        else:
            source, slots = np.empty((len(rows) + loops.GROUP) * d, dtype), _NO_COLUMNS
            ends, slot_of = _NO_INDEX, np.arange(d, dtype=np.int32)
            source[len(rows) * d :] = 0.0
        depth = loops.gather(*self.layout, d, rows, source, slots, ends, slot_of)
        if by_feature := self.by_feature and points.sparse:
            source, slots, ends, depth = *_by_feature(source, slots, ends, depth), len(rows)

        own = points is self.sources
        target_bias = np.zeros(padded(n, dtype), dtype)
        target_bias[:n] = (self.target_bias if own else self._bias(points))[targets]
        arguments = (
            *(self.layout if own else _layout(points, compress=False)), d, targets, target_bias,
            source, slots, ends, slot_of, self.source_bias[rows].astype(dtype),
            self.term, self.shape, self.gain, self.degree, *weights, sums, block, stride,
        )  # fmt: skip
        scratch = (loops.TILE + len(sums) + depth + 1) * padded(1, dtype)

        work = n * len(rows) * self.cost * block.itemsize
        workers = threads.count() if work >= THREADED_FROM else 1
        progress, panels = np.zeros(2, np.intp), math.ceil(PIECE / (len(rows) * self.cost * BYTES or 1))

        def run(_: int) -> None:
            room = aligned(scratch, dtype)
            while loops.sweep(*arguments, room, by_feature, progress, panels):
                threads.checkpoint()

        threads.spread(run, workers, workers, done=lambda: progress[1] >= n)

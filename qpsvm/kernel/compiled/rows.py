"""Whole float64 rows of a small part of K, for compiled code that goes through many such parts.

A part's rows are packed into panels once, and any of them can then be run past those, as in `loops.sweep`.
"""

from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import Array, frozen
from qpsvm._util.jit import compiled, inline, nested, unordered
from qpsvm.kernel.compiled.loops import DOT, GROUP, apply_shape, dense_sums, pack
from qpsvm.kernel.compiled.simd import BYTES, add_atomically, exp2, filled, item, load, store

STORED = -1
"""The `term` of a source whose values are K itself."""
WIDTH = BYTES // 8
AT_ONCE = 4 * GROUP
"""The most rows in one call of `evaluate`."""
COLUMNS = 256
"""The sums of each product that are made at a time, so that those of dozens of products stay in an L2 cache."""
COMPENSATED_ROUNDINGS = AT_ONCE // 2 + 5
"""The most that a term of such a sum goes through: its product, half a strip, the other half, and Kahan's sum."""


class Source(NamedTuple):
    """Dense rows of d values each, and `sweep`'s description of the kernel."""

    values: Array
    d: int
    target_bias: Array
    source_bias: Array
    term: int
    shape: int
    gain: float
    degree: int

    def workspace(self, rows: int) -> int:
        """The floats that a part with so many rows needs."""
        return 0 if self.term == STORED else (rows + WIDTH) * (self.d + 1) + AT_ONCE * (self.d + WIDTH)


def stored(K: Array) -> Source:
    return Source(frozen(K.ravel()), len(K), np.empty(0), np.empty(0), STORED, 0, 0.0, 0)


@inline
def stride_of(length: int, lanes: int) -> int:
    """Room for a row in whole lanes, and an odd number of them, so that rows do not compete for the same cache sets."""
    return (-(-length // lanes) | 1) * lanes


@nested
def bind(source: Source, rows: Any, space: Any) -> None:
    """Pack the part's `rows` into `space`, after room for one tile: each panel's features, and then its biases."""
    d = source.d
    for at in range(0, len(rows) if source.term != STORED else 0, WIDTH):
        panel, lanes = space[AT_ONCE * WIDTH + at * (d + 1) :], rows[at : at + WIDTH]
        for place in range(WIDTH * (d + 1) if len(lanes) < WIDTH else 0):
            panel[place] = 0.0
        pack(panel, source.values, d, lanes, lanes, False)
        for lane in range(len(lanes)):
            panel[d * WIDTH + lane] = item(source.target_bias, item(lanes, lane))


@nested
def evaluate(source: Source, rows: Any, space: Any, wanted: Any, out: Any, stride: int) -> None:
    """Write K[wanted, rows], for the bound `rows`, into the flat `out`, whose rows are `stride` long, and padded."""
    d, count = source.d, len(wanted)
    if source.term == STORED:
        left, is_run = item(rows, 0), True
        for at in range(len(rows)):
            is_run &= item(rows, at) == left + at
        for j in range(count):
            first, to = wanted[j] * d, out[j * stride : j * stride + len(rows)]
            for at in range(len(to) if is_run else 0):
                to[at] = item(source.values, first + left + at)
            for at in range(0 if is_run else len(to)):
                to[at] = item(source.values, first + item(rows, at))
        return
    features = space[len(space) - AT_ONCE * d :]
    for j in range(count + -count % GROUP):
        first, to = wanted[min(j, count - 1)] * d, features[j * d : (j + 1) * d]
        for k in range(len(to)):
            to[k] = item(source.values, first + k)
    for at in range(0, len(rows), WIDTH):
        panel = space[AT_ONCE * WIDTH + at * (d + 1) :]
        dense_sums(source.term, space, panel, d, features, 0, count)
        bias = load(panel, d * WIDTH)
        for j in range(count):
            k = load(space, j * WIDTH) * source.gain + (bias + item(source.source_bias, item(wanted, j)))
            store(space, j * WIDTH, k)
        apply_shape(source.shape, source.degree, space, count)
        for j in range(count):
            store(out, j * stride + at, load(space, j * WIDTH))


@compiled
def fill(source: Source, rows: Any, space: Any, strip: Any, K: Any, progress: Any, budget: float) -> bool:
    """Write the whole of K, from one triangle. `rows` are 0, 1, 2 and so on, and `strip` has room for AT_ONCE of them.

    Threads share `progress`, the count of rows begun. Returns whether it stopped for its `budget` of entries.
    """
    bind(source, rows, space)
    while budget > 0:
        last = len(rows) - add_atomically(progress, 0, AT_ONCE)  # The longest rows go first.
        first, stride = max(last - AT_ONCE, 0), stride_of(last, WIDTH)
        if last <= 0:
            return False
        evaluate(source, rows[:last], space, rows[first:last], strip, stride)
        for j in range(last - first):
            to = K[first + j, :last]
            for column in range(len(to)):
                to[column] = item(strip, j * stride + column)
        for row in range(first):
            to = K[row, first:last]
            for j in range(len(to)):
                to[j] = item(strip, j * stride + row)
        budget -= AT_ONCE * last
    return True


@compiled
def decay(distances: Any, rate: float, out: Any) -> None:
    """out = 2^(-rate x distances). It has room for whole lanes."""
    whole = len(distances) - len(distances) % WIDTH
    for at in range(whole, len(out)):
        out[at] = distances[at] if at < len(distances) else 0.0
    for at in range(0, len(distances), WIDTH):
        store(out, at, exp2((load(distances, at) if at < whole else load(out, at)) * -rate))


@inline
def _add_rows(total: Any, lost: Any, K: Any, stride: int, weights: Any, places: Any, work: Any) -> None:
    """Add the rows of K to `total`, each times the weight at its place. By Kahan's method, `lost` keeps the rest."""
    offsets, used = work[:AT_ONCE], work[AT_ONCE:]
    count = 0
    for j in range(len(places)):
        offsets[count], used[count] = j * stride, places[j]
        count += item(weights, item(places, j)) != 0
    for at in range(0, len(total) if count else 0, WIDTH):
        part, other = load(lost, at), filled(K, 0.0)
        for j in range(count):  # Two sums take turns, so that neither waits for the other.
            part, other = other + load(K, item(offsets, j) + at) * item(weights, item(used, j)), part
        part, before = part + other, load(total, at)
        store(total, at, before + part)
        store(lost, at, part - ((before + part) - before))


@unordered
def _linear_products(source: Source, rows: Any, weights: Any, targets: Any, sums: Any, w: Any) -> None:
    for k in range(len(w)):
        w[k] = 0.0
    for j in range(len(rows)):
        for k in range(len(w) if weights[j] != 0 else 0):
            w[k] += weights[j] * item(source.values, rows[j] * len(w) + k)
    for j in range(len(targets)):
        total = 0.0
        for k in range(len(w)):
            total += w[k] * item(source.values, targets[j] * len(w) + k)
        sums[j] = total


@inline
def _shared_products(source: Source, rows: Any, weights: Any, targets: Any, sums: Any, apart: int, space: Any, K: Any,
                     work: Any) -> None:  # fmt: skip
    """For up to COLUMNS `targets`. The products' weights are end to end, and their sums begin so far `apart`."""
    n, stride, count = len(rows), stride_of(len(targets), WIDTH), 0
    alike, wanted, places = len(weights) // n, work[:AT_ONCE], work[AT_ONCE : 2 * AT_ONCE]
    totals = K[AT_ONCE * stride : (AT_ONCE + 2 * alike) * stride]
    for at in range(len(totals)):
        totals[at] = 0.0
    bind(source, targets, space)
    for j in range(n):
        wanted[count], places[count], each = rows[j], j, alike - 1
        while each and item(weights, each * n + j) == 0:
            each -= 1
        count += item(weights, each * n + j) != 0
        if count == AT_ONCE or (count and j == n - 1):
            evaluate(source, targets, space, wanted[:count], K, stride)
            for each in range(alike):
                total, lost = totals[each * stride :][: len(targets)], totals[(alike + each) * stride :]
                _add_rows(total, lost, K, stride, weights[each * n :], places[:count], work[2 * AT_ONCE :])
            count = 0
    for each in range(alike):
        to = sums[each * apart : each * apart + len(targets)]
        for at in range(len(to)):
            to[at] = item(totals, each * stride + at)


@compiled
def products(source: Source, linear: bool, rows: Any, starts: Any, alike: int, weights: Any, targets: Any, pieces: int,
             sums: Any, space: Any, K: Any, work: Any, progress: Any, budget: float) -> bool:  # fmt: skip
    """For each segment of `rows`, K[targets, segment] @ its weights. Without `targets`, each has its own rows.

    So many segments in turn are `alike` in their rows, and their targets are taken in up to so many `pieces`.
    `K` has room for AT_ONCE + 2 `alike` padded rows of one piece, and `work` for 4 AT_ONCE indices.
    Threads share `progress`, the count of pieces begun. Returns whether it stopped for its `budget` of entries.
    """
    while budget > 0:
        number = add_atomically(progress, 0, 1)
        k, piece = number // pieces * alike, number % pieces
        if k >= len(starts) - 1:
            return False
        own, own_weights = rows[starts[k] : starts[k + 1]], weights[starts[k] : starts[k + alike]]
        to, own_sums = (targets, sums[k * len(targets) :]) if len(targets) else (own, sums[starts[k] :])
        part = to[piece * COLUMNS : (piece + 1) * COLUMNS]
        budget -= len(own) * len(part)
        if linear and source.term == DOT:
            for each in range(alike if piece == 0 else 0):
                w = space[: source.d]
                _linear_products(source, own, own_weights[each * len(own) :], to, own_sums[each * len(to) :], w)
        elif len(part):
            _shared_products(source, own, own_weights, part, own_sums[piece * COLUMNS :], len(to), space, K, work)
    return True

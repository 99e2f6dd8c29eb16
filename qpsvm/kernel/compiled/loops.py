"""The one loop that evaluates kernels: a panel of target rows, one per lane, against a run of source rows.

A panel is stored feature by feature, so each source value meets a whole panel in one multiply-add, whether the
source rows are dense or sparse. Kernel values go straight into weighted sums, or into a block.

Where sparse rows share few features, nearly all of those multiply-adds would be by zero. The sources then come listed
by feature, and each target meets only the entries in its own features.

Rows arrive as (values, columns, starts): CSR, or row after row with `starts` empty.
"""

from typing import Any

import numpy as np

from qpsvm._util.jit import compiled, inline
from qpsvm.kernel.compiled.simd import (
    add_atomically,
    count_of,
    distance,
    exp2,
    filled,
    item,
    load,
    store,
    tanh2,
    transpose,
)

DOT, SQUARES, ABSOLUTE = range(3)
"""What is summed over the features."""
EXP, POWER, TANH = range(3)
"""What is then made of the sum."""

GROUP = 6
"""Dense source rows whose sums are in registers at once."""
TILE = 8 * GROUP
"""Source rows whose sums wait in the L1 cache for the kernel function."""
SPINS = 30_000
"""Looks at a counter, some 0.2 ms in all, after which a thread may as well sleep."""
RUN = 8 * TILE
"""Source rows in a partial sum. Summing in two levels keeps the rounding error small."""


@compiled
def compress(values: Any, d: int, kept: Any, columns: Any, starts: Any) -> bool:
    """Write dense rows as CSR. False if they do not fit."""
    at = 0
    for row in range(len(starts) - 1):
        if at + d > len(kept):
            return False
        for k in range(d):
            value = item(values, row * d + k)
            kept[at], columns[at] = value, k
            at += value != 0
        starts[row + 1] = at
    return True


@compiled
def gather(values: Any, columns: Any, starts: Any, d: int, rows: Any, source: Any, slots: Any, ends: Any,
           slot_of: Any) -> int:  # fmt: skip
    """Copy `rows` into the source arrays. Returns the panel's depth.

    Sparse sources number the features that they use from 1 in `slot_of`. Slot 0 takes a target's other features.
    """
    if len(starts) == 0:
        for j in range(len(rows)):
            row, first = source[j * d : (j + 1) * d], rows[j] * d
            for k in range(len(row)):
                row[k] = item(values, first + k)
        return d
    depth, at = 1, 0
    for j in range(len(rows)):
        for entry in range(starts[rows[j]], starts[rows[j] + 1]):
            column = item(columns, entry)
            if slot_of[column] == 0:
                slot_of[column] = depth
                depth += 1
            source[at], slots[at] = item(values, entry), slot_of[column]
            at += 1
        ends[j + 1] = at
    return depth


@inline
def _scatter(panel: Any, values: Any, columns: Any, starts: Any, rows: Any, slot_of: Any, gain: float) -> None:
    """Write one sparse row into each lane. A gain of 0 wipes them out again."""
    for lane in range(len(rows)):
        for entry in range(starts[rows[lane]], starts[rows[lane] + 1]):
            panel[item(slot_of, item(columns, entry)) * count_of(panel) + lane] = gain * item(values, entry)


@inline
def _dots_by_feature(dots: Any, values: Any, columns: Any, starts: Any, rows: Any, slot_of: Any, source: Any,
                     owners: Any, ends: Any) -> None:  # fmt: skip
    """Add each sparse row's dot product with source j to its lane of the j-th vector. The sources are CSC."""
    for lane in range(len(rows)):
        for entry in range(starts[rows[lane]], starts[rows[lane] + 1]):
            z, slot = item(values, entry), item(slot_of, item(columns, entry))
            for at in range(item(ends, slot), item(ends, slot + 1)):
                dots[np.uintp(item(owners, at) * count_of(dots) + lane)] += z * item(source, at)


@inline
def pack(panel: Any, values: Any, d: int, rows: Any, slot_of: Any, renumbered: bool) -> None:
    """Write one dense row into each lane."""
    width = count_of(panel)
    # Whole 8 x 8 squares go through registers, unless a sparse source has renumbered the features.
    squares = 0 if renumbered else d - d % 8
    for lane in range(0, len(rows) - 7, 8):
        for k in range(0, squares, 8):
            transpose(panel, k * width + lane, values, rows[lane:], d, k)
    for lane in range(len(rows)):
        at = item(rows, lane) * d
        for k in range(squares if lane < len(rows) - len(rows) % 8 else 0, d):
            panel[(item(slot_of, k) if renumbered else k) * width + lane] = item(values, at + k)


@inline
def _add(term: int, total: Any, x: float, z: Any) -> Any:
    if term == DOT:
        return total + z * x
    if term == SQUARES:
        return total + (z - x) * (z - x)
    return total + distance(z, x)


@inline
def _dense_sums(term: int, tile: Any, panel: Any, d: int, source: Any, first: int, last: int) -> None:
    width = count_of(panel)
    for j in range(first, last, GROUP):
        a = b = c = e = f = g = filled(panel, 0.0)
        for k in range(d):
            z, at = load(panel, k * width), j * d + k
            a = _add(term, a, item(source, at), z)
            b = _add(term, b, item(source, at + d), z)
            c = _add(term, c, item(source, at + 2 * d), z)
            e = _add(term, e, item(source, at + 3 * d), z)
            f = _add(term, f, item(source, at + 4 * d), z)
            g = _add(term, g, item(source, at + 5 * d), z)
        at = (j - first) * width
        store(tile, at, a)
        store(tile, at + width, b)
        store(tile, at + 2 * width, c)
        store(tile, at + 3 * width, e)
        store(tile, at + 4 * width, f)
        store(tile, at + 5 * width, g)


@inline
def dense_sums(term: int, tile: Any, panel: Any, d: int, source: Any, first: int, last: int) -> None:
    # Constant arguments, so that each case is compiled into a loop of its own.
    if term == DOT:
        _dense_sums(DOT, tile, panel, d, source, first, last)
    elif term == SQUARES:
        _dense_sums(SQUARES, tile, panel, d, source, first, last)
    else:
        _dense_sums(ABSOLUTE, tile, panel, d, source, first, last)


@inline
def _sparse_sums(term: int, tile: Any, panel: Any, source: Any, slots: Any, ends: Any, first: int, last: int) -> None:
    width = count_of(panel)
    for j in range(first, last):
        total = filled(panel, 0.0)
        for entry in range(item(ends, j), item(ends, j + 1)):
            x, z = item(source, entry), load(panel, item(slots, entry) * width)
            # The target's own |z|, summed over all features, is in its bias.
            total = total + z * x if term == DOT else total + (distance(z, x) - distance(z, 0.0))
        store(tile, (j - first) * width, total)


@inline
def _power(base: Any, one: Any, degree: int) -> Any:
    result = one
    while degree:
        if degree & 1:
            result = result * base
        base, degree = base * base, degree >> 1
    return result


@inline
def apply_shape(shape: int, degree: int, tile: Any, count: int) -> None:
    """In place. A loop of its own has short chains of dependent steps, so the processor overlaps more of them."""
    width = count_of(tile)
    for j in range(count if shape == EXP else 0):
        store(tile, j * width, exp2(load(tile, j * width)))
    for j in range(count if shape == TANH else 0):
        store(tile, j * width, tanh2(load(tile, j * width)))
    for j in range(count if shape == POWER and degree != 1 else 0):
        store(tile, j * width, _power(load(tile, j * width), filled(tile, 1.0), degree))


@inline
def _add_weighted(total: Any, tile: Any, weights: Any) -> Any:
    width, other = count_of(tile), filled(tile, 0.0)
    for j in range(len(weights)):  # Two sums take turns, so that neither waits for the other.
        total, other = other + load(tile, j * width) * item(weights, j), total
    return total + other


@compiled
def sweep(values: Any, columns: Any, starts: Any, d: int, targets: Any, target_bias: Any, source: Any, slots: Any,
          ends: Any, slot_of: Any, source_bias: Any, term: int, shape: int, gain: float, degree: int, weights: Any,
          outputs: Any, weight_ends: Any, sums: Any, block: Any, stride: int, scratch: Any, by_feature: bool,
          progress: Any, panels: int) -> bool:  # fmt: skip
    """Evaluate k = shape(gain * sum + both biases) for every source j and up to `panels` panels of targets.

    If `stride` is 0, add weight * k to sums[output, target] for each weight of source j: one each, with
    `weight_ends` empty, or else CSR. Otherwise write k to block[j * stride + target]. Whole lanes are written.
    `scratch` is zeros, for a tile, the partial sums and the panel, or `by_feature` a vector for each source.
    Threads share `progress`, which counts the targets begun and those done. Returns whether there are more to begin.
    """
    width, n_sources = count_of(scratch), len(source_bias)
    tile, partial, panel = scratch, scratch[TILE * width :], scratch[(TILE + len(sums)) * width :]
    for _ in range(panels):
        at = add_atomically(progress, 0, width)
        if at >= len(targets):
            for _ in range(SPINS):
                if add_atomically(progress, 1, 0) >= len(targets):
                    break
            return False
        rows = targets[at : at + width]
        if by_feature:
            _dots_by_feature(panel, values, columns, starts, rows, slot_of, source, slots, ends)
        elif len(starts):
            _scatter(panel, values, columns, starts, rows, slot_of, 1.0)
        else:
            pack(panel, values, d, rows, slot_of, len(ends) > 0)
        bias = load(target_bias, at)
        for first in range(0, n_sources, TILE):
            last = min(first + TILE, n_sources)
            if by_feature:
                for j in range(first, last):
                    store(tile, (j - first) * width, load(panel, j * width))
                    store(panel, j * width, filled(panel, 0.0))
            elif len(ends) and term == DOT:
                _sparse_sums(DOT, tile, panel, source, slots, ends, first, last)
            elif len(ends):
                _sparse_sums(ABSOLUTE, tile, panel, source, slots, ends, first, last)
            else:
                dense_sums(term, tile, panel, d, source, first, last)
            for j in range(last - first):
                store(tile, j * width, load(tile, j * width) * gain + (bias + item(source_bias, first + j)))
            apply_shape(shape, degree, tile, last - first)
            if stride:
                for j in range(first, last):
                    store(block, j * stride + at, load(tile, (j - first) * width))
            elif len(weight_ends) == 0:
                store(partial, 0, _add_weighted(load(partial, 0), tile, weights[first:last]))
            else:
                for j in range(first, last):
                    k = load(tile, (j - first) * width)
                    for entry in range(item(weight_ends, j), item(weight_ends, j + 1)):
                        place = item(outputs, entry) * width
                        store(partial, place, load(partial, place) + k * item(weights, entry))
            if last % RUN == 0 or last == n_sources:
                for output in range(len(sums)):
                    to = sums[output, at : at + width]
                    for lane in range(len(to)):
                        to[lane] += item(partial, output * width + lane)
                    store(partial, output * width, filled(partial, 0.0))
        if len(starts) and not by_feature:
            _scatter(panel, values, columns, starts, rows, slot_of, 0.0)
        add_atomically(progress, 1, width)
    return True

"""An upper triangular R with R'R = H, in compiled code, as rows and columns of H come and go."""

from typing import Any

import numpy as np

from qpsvm._util.jit import inline, nested, unordered
from qpsvm.kernel.compiled.simd import count_of, item, load, store

PANEL = 4
"""Rows of R that are made together, in registers, which saves most of the loads and stores."""


@unordered
def inner(a: Any, b: Any) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@unordered
def subtract(to: Any, times: float, row: Any) -> None:
    for j in range(len(to)):
        to[j] -= times * row[j]


@unordered
def subtract_four(to: Any, times: Any, rows: Any) -> None:
    (a, b, c, d), (first, second, third, fourth) = times, rows
    for j in range(len(to)):
        to[j] -= (a * first[j] + b * second[j]) + (c * third[j] + d * fourth[j])


@inline
def _take_earlier_rows(R: Any, top: int, left: int, new: int) -> None:
    """Take from the panel that begins at row `top`, in the columns from `left` to `new`, what the rows above give."""
    side, lanes = R.shape[1], count_of(R)
    rest = new - (new - left) % lanes if top + PANEL <= new else left
    for column in range(left, rest, lanes):
        at = top * side + column
        a, b, c, d = load(R, at), load(R, at + side), load(R, at + 2 * side), load(R, at + 3 * side)
        for start in range(0, top * side, side):
            row, of = load(R, start + column), start + top
            a, b = a - row * item(R, of), b - row * item(R, of + 1)
            c, d = c - row * item(R, of + 2), d - row * item(R, of + 3)
        store(R, at, a)
        store(R, at + side, b)
        store(R, at + 2 * side, c)
        store(R, at + 3 * side, d)
    for i in range(top, min(top + PANEL, new)):
        first = max(rest, i)
        for k in range(0, top if first < new else 0, PANEL):
            rows = R[k, first:new], R[k + 1, first:new], R[k + 2, first:new], R[k + 3, first:new]
            subtract_four(R[i, first:new], (R[k, i], R[k + 1, i], R[k + 2, i], R[k + 3, i]), rows)


@nested
def extend(R: Any, old: int, new: int) -> bool:
    """Turn the columns from `old` to `new`, which hold H's, into R's. False if H is not positive definite."""
    for top in range(0, new, PANEL):
        _take_earlier_rows(R, top, max(old, top), new)
        for k in range(top, min(top + PANEL, new)):
            row = R[k, max(old, k) : new]
            for above in range(top, k):
                subtract(row, R[above, k], R[above, max(old, k) : new])
            if k >= old and not row[0] > 0:
                return False
            factor = 1 / (np.sqrt(row[0]) if k >= old else R[k, k])
            for j in range(len(row)):
                row[j] *= factor
    return True


@unordered
def _rotate(top: Any, low: Any, to: Any, cosine: float, sine: float) -> None:
    for j in range(len(top)):
        a, b = top[j], low[j]
        top[j], to[j] = cosine * a + sine * b, cosine * b - sine * a


@nested
def remove(R: Any, m: int, k: int, solved: Any, spare: Any) -> None:
    """Take row and column k out of H, by Givens rotations. `solved` holds R'^-1 times some vectors, and goes along."""
    for i in range(k + 1):
        row, rest = R[i, k : m - 1], spare[: m - 1 - k]
        _copy(rest, R[i, k + 1 : m])
        _copy(row, rest)
    for i in range(k, m - 1):
        top, low = R[i, i : m - 1], spare[: m - 1 - i]
        _copy(low, R[i + 1, i + 1 : m])
        length = np.sqrt(top[0] ** 2 + low[0] ** 2)
        cosine, sine = top[0] / length, low[0] / length
        _rotate(top, low, R[i + 1, i : m - 1], cosine, sine)
        for each in range(len(solved)):
            a, b = solved[each, i], solved[each, i + 1]
            solved[each, i], solved[each, i + 1] = cosine * a + sine * b, cosine * b - sine * a


@inline
def _copy(to: Any, row: Any) -> None:
    for j in range(len(to)):
        to[j] = row[j]


@nested
def forward(R: Any, m: int, z: Any) -> None:
    """z becomes R'^-1 z."""
    for i in range(m):
        z[i] /= R[i, i]
        subtract(z[i + 1 : m], z[i], R[i, i + 1 : m])


@inline
def backward(R: Any, m: int, z: Any, out: Any) -> None:
    """out becomes R^-1 z."""
    for i in range(m - 1, -1, -1):
        out[i] = (z[i] - inner(R[i, i + 1 : m], out[i + 1 : m])) / R[i, i]

"""The compiled loops on one block: SMO steps, and moving the block's entries about."""

from typing import Any

from qpsvm._util.jit import compiled, inline
from qpsvm.kernel.compiled.simd import (
    count_of,
    filled,
    if_greater,
    item,
    largest,
    load,
    maximum,
    store,
)
from qpsvm.solving.active_set import Point

BARRED = 1e18
"""Added to a score, it takes a variable at its bound out of the running without a branch."""
FLAT = 2e-7
"""The curvature, relative to the diagonal, that float32 cannot tell from zero."""
BLUR = 1e5
"""The step, in margins of score, whose float32 rounding error is a noticeable part of a margin."""
REACHED, LIMIT, BLIND = range(3)
"""Why `descend` ended: at its target, after its steps, or at a step too long for float32."""
TURN = 24
"""Steps on one group before the next has its turn."""


@inline
def _position(best: Any, top: float, where: Any, lanes: Any) -> int:
    return int(largest(if_greater(top, best, 0.0, where + lanes)))


@inline
def _update_and_pick(K: Any, row_i: int, row_j: int, step: float, score: Any, rises: Any, lanes: Any) -> Any:
    """Apply a step to the scores, and find the highest that can rise."""
    best, where, start = filled(score, -4 * BARRED), filled(score, 0.0), filled(score, 0.0)
    for at in range(0, len(score), count_of(score)):
        new = load(score, at) - (load(K, row_i + at) - load(K, row_j + at)) * step
        store(score, at, new)
        new = new - load(rises, at)
        where, best, start = if_greater(new, best, start, where), maximum(new, best), start + count_of(score)
    top = largest(best)
    return _position(best, top, where, lanes), top


@inline
def _partner(K: Any, row_i: int, own: float, top: float, score: Any, falls: Any, diagonal: Any, lanes: Any) -> Any:
    """The variable whose fall gains the most, by Fan, Chen and Lin's second-order rule, and the largest violation."""
    best = where = start = widest = filled(score, 0.0)
    least = FLAT * abs(own) + 1e-20
    for at in range(0, len(score), count_of(score)):
        apart = maximum(top - (load(score, at) + load(falls, at)), 0.0)
        gain = apart * apart / maximum(load(diagonal, at) + own - load(K, row_i + at) * 2.0, least)
        where, best, start = if_greater(gain, best, start, where), maximum(gain, best), start + count_of(score)
        widest = maximum(apart, widest)
    return _position(best, largest(best), where, lanes), largest(widest), least


@inline
def _bar(bars: Any, size: int, place: int, group: int, x: float, low: float, high: float) -> None:
    bars[2 * group * size + place] = 0.0 if x < high else BARRED
    bars[(2 * group + 1) * size + place] = 0.0 if x > low else BARRED


@compiled
def descend(K: Any, stride: int, scale: float, members: Any, point: Point, margin: float, work: Any, target: float,
            limit: int) -> tuple[int, int, int, int]:  # fmt: skip
    """Take SMO steps on `members` until no pair violates by more than `target`. Returns the steps, why it ended,
    and the last pair that it looked at.

    x stays in float64. The float32 scores count in margins from their group's level, so that the ones that matter
    are small, and keep their digits.
    """
    x, low, high, scores, group, _, level, _ = point
    q, size = len(members), len(work) // (3 + 2 * len(level))
    score, diagonal, bars = work[:size], work[size : 2 * size], work[3 * size :]
    for place in range(len(bars)):
        bars[place] = BARRED
    for place in range(count_of(work)):
        work[2 * size + place] = place
    lanes = load(work, 2 * size)
    for place in range(q):
        v = members[place]
        score[place], diagonal[place] = (scores[v] - level[group[v]]) / margin, K[place * stride + place]
        _bar(bars, size, place, group[v], x[v], low[v], high[v])

    taken = settled = current = u = v = 0
    per_unit = scale / margin
    while settled < len(level) and taken < limit:
        rises, falls = bars[2 * current * size :], bars[(2 * current + 1) * size :]
        i, top = _update_and_pick(K, 0, 0, 0.0, score, rises, lanes)
        settled += 1
        for _ in range(min(limit - taken, TURN if len(level) > 1 else limit)):
            if i >= q:  # Nothing can rise, and the pick is a lane of the padding.
                break
            j, violation, least = _partner(K, i * stride, item(diagonal, i), top, score, falls, diagonal, lanes)
            if not violation * margin > target or j >= q:
                break
            u, v = item(members, i), item(members, j)
            curvature = max(item(diagonal, i) + item(diagonal, j) - 2.0 * item(K, i * stride + j), least)
            up, down = item(high, u) - item(x, u), item(x, v) - item(low, v)
            step = min((top - item(score, j)) / (curvature * per_unit), min(up, down))
            if step * per_unit * (abs(item(diagonal, i)) + abs(item(diagonal, j))) > BLUR * (1.0 + violation):
                limit, settled = taken, -1
                break
            # Rooms that differ by rounding alone are both used up, or one would keep a speck and count as free.
            speck = 4e-16 * (abs(item(x, u)) + abs(item(x, v)) + step)
            x[u] = item(high, u) if up - step <= speck else item(x, u) + step
            x[v] = item(low, v) if down - step <= speck else item(x, v) - step
            _bar(bars, size, i, current, item(x, u), item(low, u), item(high, u))
            _bar(bars, size, j, current, item(x, v), item(low, v), item(high, v))
            i, top = _update_and_pick(K, i * stride, j * stride, step * per_unit, score, rises, lanes)
            taken, settled = taken + 1, 0
        current = (current + 1) % len(level)

    for place in range(q):
        scores[members[place]] = score[place] * margin + level[group[members[place]]]
    return taken, REACHED if settled == len(level) else BLIND if settled < 0 else LIMIT, u, v


@compiled
def carry_over(K: Any, stride: int, old_members: Any, members: Any, places: Any) -> int:
    """Move the entries of the leading `members` that were members before to the corner. Returns their count."""
    kept = same = 0
    for place in range(len(old_members)):
        if kept < len(members) and old_members[place] == members[kept]:
            places[kept] = place
            same += place == kept
            kept += 1
    for row in range(kept):
        first = same if row < same else 0
        source, to, columns = places[row] * stride, K[row * stride + first : row * stride + kept], places[first:]
        for column in range(len(to)):
            to[column] = item(K, source + item(columns, column))
    return kept


@compiled
def widen(K: Any, stride: int, wider: int, q: int) -> None:
    """Space the first q rows out, from the end, so that none is overwritten before it has moved."""
    for row in range(q - 1, 0, -1):
        for at in range((q - 1) // count_of(K) * count_of(K), -1, -count_of(K)):
            store(K, row * wider + at, load(K, row * stride + at))


@compiled
def mirror(K: Any, stride: int, first: int, q: int, size: int) -> None:
    """Fill the columns from `first` on above the diagonal, and zero those from q to `size`."""
    for top in range(0, q if first < q else 0, 16):
        for left in range(max(first, top), q, 16):
            for row in range(top, min(top + 16, q)):
                to = K[row * stride + max(left, row + 1) : row * stride + min(left + 16, q)]
                at = max(left, row + 1) * stride + row
                for column in range(len(to)):
                    to[column] = item(K, at + column * stride)
    for row in range(q):
        to = K[row * stride + q : row * stride + size]
        for column in range(len(to)):
            to[column] = 0.0

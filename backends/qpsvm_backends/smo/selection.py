"""The compiled loops over the active variables: measuring, shrinking, and choosing a working set."""

from typing import Any

import numpy as np

from qpsvm.compiled.simd import compiled, inline, item

BINS = 256
"""The histogram that finds the worst violators without sorting them."""


@compiled
def survey(
    x: Any, low: Any, high: Any, score: Any, group: Any, active: Any, ends: Any, level: Any
) -> tuple[float, int]:
    """The largest violation and the number of free variables.

    Each group gets, in `ends`, the highest score that can rise, the lowest that can fall, and the lowest and highest
    of all. Its `level` is the mean of its free scores, or else between the first two.
    """
    violation, free = 0.0, 0
    for g in range(len(level)):
        top = highest = -np.inf
        bottom = lowest = np.inf
        total, count = 0.0, 0
        for at in range(len(active)):
            v = item(active, at)
            s, mine = item(score, v), item(group, v) == g
            rises, falls = mine & (item(x, v) < item(high, v)), mine & (item(x, v) > item(low, v))
            top, bottom = max(top, s if rises else -np.inf), min(bottom, s if falls else np.inf)
            lowest, highest = min(lowest, s), max(highest, s)
            total, count = total + (s if rises & falls else 0.0), count + (rises & falls)
        ends[g, 0], ends[g, 1], ends[g, 2], ends[g, 3] = top, bottom, lowest, highest
        if count:
            level[g] = total / count
        elif top > -np.inf or bottom < np.inf:
            level[g] = bottom if top == -np.inf else top if bottom == np.inf else (top + bottom) / 2
        violation, free = max(violation, top - bottom), free + count
    return violation, free


@compiled
def shrink(
    x: Any, low: Any, high: Any, score: Any, group: Any, active: Any, ends: Any, level: Any, slack: float
) -> int:
    """Drop from `active` the variables that their score holds at a bound by more than `slack`. Returns how many stay."""
    kept = 0
    for at in range(len(active)):
        v = item(active, at)
        s, g = item(score, v), item(group, v)
        active[kept] = v
        rises = (item(x, v) < item(high, v)) & (s >= min(item(level, g) - slack, item(ends, 4 * g)))
        falls = (item(x, v) > item(low, v)) & (s <= max(item(level, g) + slack, item(ends, 4 * g + 1)))
        kept += rises | falls
    return kept


@inline
def _bin(x: Any, low: Any, high: Any, score: Any, group: Any, ends: Any, level: Any, width: float, v: int) -> int:
    """A variable's bin among those of its group and direction, the worst violators first."""
    g, s = item(group, v), item(score, v)
    falls = (item(x, v) >= item(high, v)) | ((item(x, v) > item(low, v)) & (s < item(level, g)))
    behind = s - item(ends, 4 * g + 1) if falls else item(ends, 4 * g) - s
    return (2 * g + falls) * BINS + int(max(0.0, min(behind / width, BINS - 1.0)))


@compiled
def choose(x: Any, low: Any, high: Any, score: Any, group: Any, active: Any, ends: Any, level: Any, violation: float,
           last: Any, keep: int, fresh: int, chosen: Any, members: Any, others: Any, counts: Any,
           due: Any) -> int:  # fmt: skip
    """Split `active` into `members` and `others`, and return the number of members.

    The members are the newest `keep` free variables of the `last` working set, in their order, and then some `fresh`
    of the worst violators, equally from both directions of each group. `chosen` is all false before and after.
    """
    free = size = 0
    for v in last:
        free += low[v] < x[v] < high[v]
    for v in last:
        if low[v] < x[v] < high[v]:
            free -= 1
            if free < keep:
                members[size], chosen[v] = v, True
                size += 1

    width = 2 * violation / BINS
    for at in range(len(counts)):
        counts[at] = 0.0
    for at in range(len(active)):
        v = item(active, at)
        others[at] = place = _bin(x, low, high, score, group, ends, level, width, v)
        counts[place] += not chosen[v]

    # Each count becomes the share of its bin to take. A direction with too few leaves its quota to the others.
    sides = len(counts) // BINS
    quota = fresh / sides
    for _ in range(sides):
        short, spent = 0, 0.0
        for side in range(sides):
            have = 0.0
            for place in range(side * BINS, (side + 1) * BINS):
                have += counts[place]
            short, spent = short + (have <= quota), spent + (have if have <= quota else 0.0)
        quota = (fresh - spent) / (sides - short) if short < sides else fresh
    for side in range(sides):
        left, due[side] = quota, 0.5
        for place in range(side * BINS, (side + 1) * BINS):
            counts[place], left = (
                (1.0 if counts[place] <= left else max(left, 0.0) / counts[place]),
                left - counts[place],
            )

    outside = 0
    for at in range(len(active)):
        v = item(active, at)
        if chosen[v]:
            chosen[v] = False
            continue
        side = item(others, at) // BINS
        due[side] += item(counts, item(others, at))  # Ties are taken evenly over the rows.
        if due[side] >= 1.0 and size < len(members):
            members[size] = v
            due[side] -= 1.0
            size += 1
        else:
            others[outside] = v
            outside += 1
    return size

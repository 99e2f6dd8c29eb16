"""The compiled loops over the active variables: shrinking, and choosing a working set."""

from typing import Any

from qpsvm._util.jit import compiled, inline
from qpsvm.kernel.compiled.simd import item
from qpsvm.qp.conditions import gain
from qpsvm.solving.active_set import Point

BINS = 64
"""The histogram that finds the worst violators without sorting them."""
GREEDY = 0.25
"""The part of the new variables that are the worst violators. With all of them so, large fits took twice as long."""


@compiled
def shrink(point: Point, active: Any, slack: float) -> int:
    """Drop from `active` what its score holds at a bound by more than `slack`. Returns how many variables stay."""
    x, low, high, score, group, ends, level, _ = point
    kept = 0
    for at in range(len(active)):
        v = item(active, at)
        s, g = item(score, v), item(group, v)
        active[kept] = v
        rises = (item(x, v) < item(high, v)) & (s >= min(item(level, g) - slack, item(ends, 4 * g)))
        falls = (item(x, v) > item(low, v)) & (s <= max(item(level, g) + slack, item(ends, 4 * g + 1)))
        kept += rises | falls
    return kept


@compiled
def duality_gap(point: Point, ridge: Any) -> float:
    """At the groups' levels. `ridge` is empty without D."""
    x, low, high, score, group, _, level, _ = point
    gap = 0.0
    for v in range(len(x)):
        excess = score[v] - level[group[v]]
        gap += gain(excess, high[v] - x[v] if excess > 0 else x[v] - low[v], ridge[v] if len(ridge) else 0.0)
    return gap


@inline
def _bin(x: Any, low: Any, high: Any, score: Any, group: Any, ends: Any, level: Any, width: float, v: int) -> Any:
    """A variable's group and direction as one number, and its bin there, the worst violators first."""
    g, s = item(group, v), item(score, v)
    falls = int((item(x, v) >= item(high, v)) | ((item(x, v) > item(low, v)) & (s < item(level, g))))
    behind = (s - item(ends, 4 * g + falls)) * (2 * falls - 1)
    return 2 * g + falls, int(max(0.0, min(behind * (1 / width), BINS - 1.0)))


@inline
def _share_out(counts: Any, violators: int, quota: float) -> None:
    """Turn each bin's count into the share of it to take.

    The worst violators alone tend to be outliers that pull against each other, so only a GREEDY part of the quota
    goes to them. The rest is spread evenly over the first `violators` bins, as far as those hold enough.
    """
    spread = 0.0
    for place in range(violators):
        spread += counts[place]
    left, thin = GREEDY * quota, (1 - GREEDY) * quota / max(spread - GREEDY * quota, (1 - GREEDY) * quota)
    rest = quota - left
    for place in range(BINS):
        count = counts[place]
        if not count:
            continue
        first = min(count, left)
        second = min((count - first) * thin, rest)
        counts[place], left, rest = (first + second) / count, left - first, rest - second


@compiled
def choose(point: Point, active: Any, violation: float, last: Any, free: int, keep: int, fresh: int, chosen: Any,
           members: Any, others: Any, shares: Any) -> int:  # fmt: skip
    """Split `active` into `members` and `others`, and return the number of members.

    The members are the newest `keep` free variables of the `last` working set, in their order; each group's worst
    pair; the other `free` variables, if there is room for all; and then some `fresh` violators, equally
    from both directions of each group. `chosen` is all false before and after.
    """
    x, low, high, score, group, ends, level, _ = point
    later = size = 0
    for v in last:
        later += low[v] < x[v] < high[v]
    for v in last:
        if low[v] < x[v] < high[v]:
            later -= 1
            if later < keep:
                members[size], chosen[v] = v, True
                size += 1
    for end in range(2 * len(level)):
        v, g = int(ends[end // 2, 2 + end % 2]), end // 2
        if ends[g, 0] > ends[g, 1] and v >= 0 and not chosen[v] and size < len(members):
            members[size], chosen[v] = v, True
            size += 1

    # Per direction, `shares` holds a histogram and then its total.
    sides, width = len(shares), 2 * violation / BINS
    for side in range(sides):
        for place in range(BINS + 1):
            shares[side, place] = 0.0
    for at in range(len(active)):
        v = item(active, at)
        if (
            (free <= keep) & (item(low, v) < item(x, v)) & (item(x, v) < item(high, v))
            and not chosen[v]
            and size < len(members)
        ):
            members[size], chosen[v] = v, True
            size += 1
        side, place = _bin(x, low, high, score, group, ends, level, width, v)
        others[at] = side * (BINS + 1) + place
        shares[side, place] += not chosen[v]
    for side in range(sides):
        for place in range(BINS):
            shares[side, BINS] += shares[side, place]

    quota = fresh / sides
    for _ in range(sides):  # A direction with too few leaves its quota to the others.
        short, spent = 0, 0.0
        for side in range(sides):
            if shares[side, BINS] <= quota:
                short, spent = short + 1, spent + shares[side, BINS]
        quota = (fresh - spent) / (sides - short) if short < sides else fresh
    for side in range(sides):
        beyond = abs(ends[side // 2, side % 2] - level[side // 2]) / width
        _share_out(shares[side], int(min(beyond, BINS - 1.0)) + 1 if beyond >= 0 else 0, quota)
        shares[side, BINS] = 0.5

    outside = 0
    for at in range(len(active)):
        v, side = item(active, at), item(others, at) // (BINS + 1)
        if chosen[v]:
            chosen[v] = False
            continue
        shares[side, BINS] += item(shares, item(others, at))  # A share of a bin is taken evenly over the rows.
        if shares[side, BINS] >= 1.0 and size < len(members):
            members[size] = v
            shares[side, BINS] -= 1.0
            size += 1
        else:
            others[outside] = v
            outside += 1
    return size

"""A monotone active-set method, compiled. It finishes for `smo`, and it refines any backend's answer.

It works on x = s a between `low` and `high`, with the scores of `qp/conditions.py`. A round is `survey`, `enter`,
`pivot` and `propagate`. The members that it moves keep a Cholesky factor of H: their block of K + D, plus a constant
within each equality, which no feasible step feels, plus a ridge. Where the block is singular, as with twins, the ridge
turns the Newton step into a long move along a null direction, which ends at a bound. Where it is indefinite, the ridge
grows until H is definite. Either way every move lowers the objective, and rounds that make none are counted.
"""

from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import EPS, Array, Index, Mask
from qpsvm._util.jit import compiled, inline, nested, unordered
from qpsvm.qp.cholesky import backward, extend, forward, inner, remove, subtract, subtract_four

RIDGE, RIDGE_GROWTH = 64 * EPS, 16.0
"""The first ridge, relative to H's diagonal, and its factor whenever H is found not to be definite."""
MODEST_RIDGE = 1e-9
"""Up to this ridge, the constant doubles along with it."""
DUST = 8 * EPS
"""A step that ends this near to a bound, relative to its length and origin, has reached it."""
FEWEST_ENTERING, ENTERING_SHARE = 8, 0.25
"""The violators that join in a round: so many, and this part of the members more."""
MOST_JOINING_WORK = 2e9
"""Multiply-adds, some 0.2 s, for the columns that join the factor in one round."""
PATIENCE = 4
"""Rounds in a row that neither change the members nor halve the violation. The first is exact but for rounding."""
STALLED = -1
LAST = (1 << 63) - 1
"""No `rank_of` is higher."""


class Point(NamedTuple):
    x: Array
    low: Array
    high: Array
    score: Array
    group: Index
    ends: Array
    """Per group: the highest score that can rise, the lowest that can fall, and the two variables that have them."""
    level: Array
    """Each group's multiplier, roughly."""
    equalities: int


class Rows(NamedTuple):
    """K, as far as it is at hand: entry (i, j) is K[slot[i] * stride + j]."""

    K: Array
    stride: int
    slot: Index
    of: Index
    """Each variable's row."""
    ridge: Array
    base: Array
    """The x that the scores belong to."""
    spare: Array
    """Two vectors as long as K's rows."""


class Factor(NamedTuple):
    R: Array
    members: Index
    inside: Mask
    vectors: Array
    """A row for each equality, and three more, each with room for all variables."""
    state: Array


SIZE, SHIFT, CONSTANT, IDLE, LOWEST, PIVOTS, FIELDS = range(7)
"""The entries of `state`: the number of members, H's ridge and constant, and the record of progress."""


def empty_factor(R: Array, variables: int, equalities: int) -> Factor:
    """R is square, and its size is the most members that there can be."""
    vectors, state = np.empty((equalities + 3, variables)), np.zeros(FIELDS)
    return Factor(R, np.empty(variables, np.intp), np.zeros(variables, bool), vectors, state)


@inline
def rank_of(score: float) -> Any:
    """An integer that is in the same order as the scores. Only a maximum of integers goes into vector registers."""
    bits = np.float64(score).view(np.int64)
    return bits ^ ((bits >> 63) & LAST)


@unordered
def _look(point: Point, g: int, active: Any, count: int) -> tuple[int, int, float, int]:
    """Among a group's first `count` variables, or the `active`: the two at its ends, or -1; and its free scores' sum
    and number."""
    x, low, high, score, group = point.x, point.low, point.high, point.score, point.group
    top, bottom, total, free, riser, faller = -LAST, LAST, 0.0, 0, LAST, LAST
    for at in range(count):
        v = np.uintp(at if active is None else active[at])
        s, mine = score[v], (group[v] == g) & (score[v] == score[v])
        rises, falls = mine & (x[v] < high[v]), mine & (x[v] > low[v])
        top, bottom = max(top, rank_of(s) if rises else -LAST), min(bottom, rank_of(s) if falls else LAST)
        total, free = total + (s if rises & falls else 0.0), free + int(rises & falls)
    for at in range(count):
        place = at if active is None else active[at]
        v = np.uintp(place)
        rank, mine = rank_of(score[v]), group[v] == g
        riser = min(riser, place if mine & (x[v] < high[v]) & (rank == top) else LAST)
        faller = min(faller, place if mine & (x[v] > low[v]) & (rank == bottom) else LAST)
    return riser if riser < LAST else -1, faller if faller < LAST else -1, total, free


@compiled
def survey(point: Point, active: Any) -> tuple[float, int]:
    """The largest violation among the `active` variables, and how many are free. It updates `ends` and `level`.

    A level is the mean of the group's free scores, or else between its ends. A group beyond the equalities has the
    level zero, which also bounds its ends.
    """
    score, ends, level, equalities = point.score, point.ends, point.level, point.equalities
    violation, free, n = 0.0, 0, len(active)
    for g in range(len(level)):
        riser, faller, total, count = _look(point, g, None, n) if n == len(point.x) else _look(point, g, active, n)
        top, bottom = score[riser] if riser >= 0 else -np.inf, score[faller] if faller >= 0 else np.inf
        if g >= equalities and not top > 0:
            top, riser = 0.0, -1
        if g >= equalities and not bottom < 0:
            bottom, faller = 0.0, -1
        ends[g, 0], ends[g, 1], ends[g, 2], ends[g, 3] = top, bottom, riser, faller
        if count and g < equalities:
            level[g] = total / count
        elif g < equalities and (top > -np.inf or bottom < np.inf):
            level[g] = bottom if top == -np.inf else top if bottom == np.inf else (top + bottom) / 2
        violation, free = max(violation, top - bottom), free + count
    return violation, free


@inline
def start_of(rows: Rows, i: int) -> int:
    return rows.slot[i] * rows.stride


@inline
def diagonal(rows: Rows, v: int) -> float:
    """The size of a variable's own entry of K + D."""
    return abs(rows.K[start_of(rows, rows.of[v]) + rows.of[v]]) + rows.ridge[v]


@inline
def forget(factor: Factor) -> None:
    for i in range(int(factor.state[SIZE])):
        factor.inside[factor.members[i]] = False
    factor.state[SIZE] = factor.state[SHIFT] = factor.state[IDLE] = factor.state[LOWEST] = 0.0


@compiled
def enter(point: Point, factor: Factor, violation: float, free: int, target: float, rank: int) -> int:
    """Add the free variables and the worst violators to the members. Returns their new number, or STALLED.

    `rank` bounds K + D's. Far more free variables than that are no use as members, and wait as violators do.
    """
    x, low, high, score, group, ends, level, _ = point
    members, inside, state, urge = factor.members, factor.inside, factor.state, factor.vectors[0]
    if not violation >= state[LOWEST] / 2 or state[LOWEST] == 0:
        state[IDLE], state[LOWEST] = 0.0, violation
    m = size = int(state[SIZE])
    all_free = free <= 2 * rank + FEWEST_ENTERING
    room = min(len(factor.R), m + int(MOST_JOINING_WORK / (max(m, free * all_free) ** 2 / 2 + 1)) + 2 * len(level))
    if state[IDLE] >= PATIENCE or m + 2 * len(level) > len(factor.R) < len(x):
        return STALLED

    spread = 0.0
    for v in range(len(x)):
        excess = score[v] - level[group[v]]
        urge[v] = excess if x[v] <= low[v] else -excess if x[v] >= high[v] else abs(excess)
        if all_free and low[v] < x[v] < high[v] and not inside[v] and size < room:
            members[size], inside[v] = v, True
            size += 1
        if inside[v]:
            spread = max(spread, abs(excess))
        if inside[v] or low[v] == high[v]:
            urge[v] = 0.0
    if spread > violation / 4 and not state[IDLE]:  # The members are first brought into balance.
        return size

    # With no member in a group, only its worst pair is sure to be able to move. After an idle round it joins alone.
    for end in range(2 * len(level)):
        v, g = int(ends[end // 2, 2 + end % 2]), end // 2
        if ends[g, 0] - ends[g, 1] > target and v >= 0 and not inside[v] and size < room:
            members[size], inside[v], urge[v] = v, True, 0.0
            size += 1
    quota = 0 if state[IDLE] else min(FEWEST_ENTERING + int(ENTERING_SHARE * m), room - size)
    least, keen = _threshold(urge[: len(x)], target / 4, violation, quota), size + quota
    for v in range(len(x)):
        if urge[v] > least and size < keen:
            members[size], inside[v] = v, True
            size += 1
    return size


@inline
def _threshold(urge: Any, least: float, most: float, quota: int) -> float:
    """A level of at least `least` that about `quota` of the urges exceed, and no fewer if there are that many."""
    middle = least
    for _ in range(12):
        count = 0
        for v in range(len(urge)):
            count += int(urge[v] > middle)
        least, most = (middle, most) if count >= quota else (least, middle)
        if most == least or quota <= count <= quota + quota // 4:
            break
        middle = (least + most) / 2
    return least


@nested
def _factor_in(point: Point, rows: Rows, factor: Factor, size: int) -> bool:
    """Extend the factor to the first `size` members."""
    R, members, state = factor.R, factor.members, factor.state
    m = int(state[SIZE])
    if state[SHIFT] == 0:  # The least diagonal entry, since a larger constant would swamp that row.
        least = np.inf
        for i in range(size):
            own = diagonal(rows, members[i])
            least = min(least, own if own > 0 else np.inf)
        state[SHIFT], state[CONSTANT] = RIDGE, 2 * least if least < np.inf else 1.0
    while state[SHIFT] < np.inf:
        for i in range(size):
            u = members[i]
            row, constant = rows.K[start_of(rows, rows.of[u]) :], state[CONSTANT] * (point.group[u] < point.equalities)
            for j in range(max(i, m), size):
                v = np.uintp(members[j])
                R[i, j] = row[np.uintp(rows.of[v])] + constant * (point.group[v] == point.group[u])
            if i >= m:
                R[i, i] += rows.ridge[u] + state[SHIFT] * (diagonal(rows, u) + state[CONSTANT])
        if extend(R, m, size):
            return True
        m, state[SHIFT] = 0, state[SHIFT] * RIDGE_GROWTH
        if state[SHIFT] < MODEST_RIDGE:  # K may be definite along the equalities alone.
            state[CONSTANT] *= 2
    return False


@nested
def _newton_step(point: Point, factor: Factor, m: int, step: Any) -> None:
    """The step that balances the members and keeps each equality. It takes the equalities out of the solved scores."""
    members, solved, equalities = factor.members, factor.vectors, point.equalities
    for g in range(equalities):
        present = False
        for i in range(m):
            present |= point.group[members[i]] == g
        size = inner(solved[g, :m], solved[g, :m])
        for later in range(g + 1, equalities + 1 if present and size > 0 else 0):
            subtract(solved[later, :m], inner(solved[g, :m], solved[later, :m]) / size, solved[g, :m])
    backward(factor.R, m, solved[equalities], step)
    for g in range(equalities):  # What rounding left of the sums is taken from where it does least harm.
        total = length = 0.0
        for i in range(m):
            own = step[i] if point.group[members[i]] == g else 0.0
            total, length = total + own, length + own * own
        for i in range(m if length > 0 else 0):
            step[i] -= total * (step[i] * step[i] / length) if point.group[members[i]] == g else 0.0


@compiled
def pivot(point: Point, rows: Rows, factor: Factor, size: int, budget: float, most: float) -> float:
    """Take Newton steps on the first `size` members, dropping each that meets a bound, until a step is whole.

    K must have their rows. It stops early after `budget` multiply-adds, or at `most` pivots in all, and returns the
    multiply-adds that it made.
    """
    x, low, high, score, group, _, level, equalities = point
    R, members, inside, vectors, state = factor
    solved, step, spare = vectors[: equalities + 1], vectors[equalities + 1], vectors[equalities + 2]
    old, m, changed = int(state[SIZE]), size, False
    work = (size**3 - old**3) / 6 + (equalities + 1) * size**2 / 2
    if not _factor_in(point, rows, factor, size):
        state[SIZE], state[IDLE] = size, PATIENCE
        return work
    for g in range(equalities + 1):
        for i in range(m):
            v = members[i]
            solved[g, i] = 1.0 * (group[v] == g) if g < equalities else score[v] - level[group[v]]
        forward(R, m, solved[g])

    length, spent = 0.0, 0.0
    while m and length < 1 and spent <= budget and state[PIVOTS] < most:
        _newton_step(point, factor, m, step)
        length, blocking = 1.0, -1
        for i in range(m):
            room = high[members[i]] - x[members[i]] if step[i] > 0 else x[members[i]] - low[members[i]]
            if room < length * abs(step[i]):
                length, blocking = room / abs(step[i]), i
        for i in range(m):
            solved[equalities, i] *= 1 - length
        spent += m * m / 2
        for i in range(m - 1, -1, -1):
            v, move = members[i], length * step[i]
            bound, end = high[v] if step[i] > 0 else low[v], x[v] + move
            arrived = i == blocking or (step[i] != 0 and abs(end - bound) <= DUST * (abs(x[v]) + abs(move)))
            end = bound if arrived else max(low[v], min(end, high[v]))
            changed |= end != x[v] and (arrived or x[v] == low[v] or x[v] == high[v])
            x[v] = end
            if arrived or (length == 1 and not low[v] < end < high[v]):
                remove(R, m, i, solved, spare)
                for later in range(i, m - 1):
                    members[later] = members[later + 1]
                inside[v], spent, m = False, spent + (m - i) * m, m - 1
        state[PIVOTS] += 1
    state[SIZE], state[IDLE] = m, 0.0 if changed else state[IDLE] + 1
    return work + spent


@compiled
def propagate(point: Point, rows: Rows) -> int:
    """Bring all scores up to date with x. K must have the rows of the variables that moved. Returns how many rows."""
    K, weights, sums = rows.K, rows.spare[0, : len(rows.slot)], rows.spare[1, : len(rows.slot)]
    for i in range(len(weights)):
        weights[i] = sums[i] = 0.0
    for v in range(len(point.x)):
        weights[np.uintp(rows.of[v])] += point.x[v] - rows.base[v]
    moved, a, b, c = 0, 0, 0, 0
    for d in range(len(weights)):
        if weights[d] != 0:
            moved += 1
            if moved % 4 == 0:
                four = K[start_of(rows, a) :], K[start_of(rows, b) :], K[start_of(rows, c) :], K[start_of(rows, d) :]
                subtract_four(sums, (weights[a], weights[b], weights[c], weights[d]), four)
            a, b, c = b, c, d
    for _ in range(moved % 4):
        subtract(sums, weights[c], K[start_of(rows, c) :])
        b, c = a, b
    for v in range(len(point.x)):
        point.score[v] += sums[np.uintp(rows.of[v])] - rows.ridge[v] * (point.x[v] - rows.base[v])
        rows.base[v] = point.x[v]
    return moved

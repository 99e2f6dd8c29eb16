"""The whole of decomposition in compiled code, for QPs that are small enough to keep the rows of K that they touch.

Those rows are float64, so every round ends with exact scores for all variables. A round is SMO on a working set or,
once that is cheaper, a round of the active-set method.
"""

from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import EPS, Array, Index, Mask
from qpsvm._util.jit import compiled, inline, nested, unordered
from qpsvm.kernel.compiled.rows import AT_ONCE, STORED, WIDTH, Source, bind, evaluate, stride_of
from qpsvm.kernel.compiled.simd import add_atomically, count_of, item
from qpsvm.kernel.gram import NEGLIGIBLE_SINGLE
from qpsvm.qp.batch import Vectors
from qpsvm.qp.conditions import margin_at
from qpsvm.qp.kkt import RAY
from qpsvm.solving.active_set import (
    PIVOTS,
    STALLED,
    Factor,
    Point,
    Rows,
    diagonal,
    enter,
    forget,
    pivot,
    propagate,
    start_of,
    survey,
)
from qpsvm_backends._decomposition import costs
from qpsvm_backends._decomposition.outer import REDUCTION
from qpsvm_backends._decomposition.selection import choose, duality_gap, shrink
from qpsvm_backends._decomposition.state import SLACK
from qpsvm_backends._decomposition.steps import BLIND, LIMIT, descend

UNFINISHED, SOLVED, OUT_OF_STEPS, GAVE_UP = range(4)
"""How a QP's solve ended."""
CURRENT, BEGUN, STEPS, PIVOTING, AIM, IDLE, LOWEST, POLISHED, VIOLATION, SWITCHES, CRAWLED, FIELDS = range(12)
"""The entries of a thread's `state`. CURRENT is the QP that it is on, and PIVOTING is the work that the
active-set method has left."""
WHOLE_REDUCTION = 1e-2
"""`REDUCTION` for a working set that holds every variable. Pivots are the quicker way on from there."""
EXACT = 1e-6
"""The part of the tolerance that pivots aim at. They reach it with the same last step."""
IDLE_ROUNDS, MOST_SWITCHES = 200, 40
"""Rounds of SMO that may pass without halving the violation, and turns of the active-set method."""


class Rules(NamedTuple):
    variables: int
    """The most that any QP has."""
    gap: float
    """The relative duality gap to reach."""
    worst_noise: float
    """It gives up once rounding moves the scores by so many margins."""
    steps: float
    polish_up_to: int
    """Variables up to which pivots always finish."""
    pivots: bool
    rank: int
    chunk: int
    """QPs that a thread takes at a time, so that two seldom write to one cache line."""
    finish_up_to: int
    """Variables up to which it goes on once the optimum is known to be w = 0."""
    fresh: float
    fewest_fresh: int
    """New variables in each working set: over the root of n, and at least."""


class Problems(NamedTuple):
    rows: Index
    row_starts: Index
    place: Index
    row_norm: Array
    tol: Array
    """In margins. A QP whose entry is zero is left UNFINISHED."""
    gradient: Array
    """At the start, and then at the end. Empty if it is not known."""
    alpha: Array
    ending: Index
    iterations: Index


class Space(NamedTuple):
    """One thread's arrays, with room for any one QP."""

    state: Array
    floats: Array
    """x, low, high, score, base and ridge; then `Rows.spare`."""
    whole_numbers: Index
    """group, row, slot, active, members, others, the rows that are wanted, and the working set's rows."""
    chosen: Mask
    ends: Array
    level: Array
    shares: Array
    panels: Array
    K: Array
    kept: Array
    """The same array, read-only as a stored K is."""
    block: Any
    work: Any
    factor: Factor


@compiled
def solve_some(source: Source, qps: Vectors, problems: Problems, rules: Rules, space: Space, progress: Any,
               budget: float) -> bool:  # fmt: skip
    """Go on for some `budget` nanoseconds. Threads share `progress`, the count of QPs begun. False once none is left."""
    state, floats, numbers, equalities = space.state, space.floats, space.whole_numbers, qps.total.shape[1]
    while budget > 0:
        is_new = not state[BEGUN]
        if is_new:
            k = int(state[CURRENT]) + 1
            state[CURRENT] = add_atomically(progress, 0, rules.chunk) if k % rules.chunk == 0 else k
        k = int(state[CURRENT])
        if k >= len(problems.tol):
            return False
        if problems.tol[k] == 0:
            continue
        first, n = qps.starts[k], qps.starts[k + 1] - qps.starts[k]
        own = problems.rows[problems.row_starts[k] : problems.row_starts[k + 1]]
        ungrouped = False
        for v in range(first, first + n):
            ungrouped |= qps.group[v] == equalities
        groups, at_hand = equalities + ungrouped, source.term == STORED and len(own) == source.d
        K, stride = (source.values, len(own)) if at_hand else (space.kept, stride_of(len(own), WIDTH))
        point = Point(floats[0, :n], floats[1, :n], floats[2, :n], floats[3, :n], numbers[0, :n], space.ends[:groups],
                      space.level[:groups], equalities)  # fmt: skip
        rows = Rows(K, stride, numbers[2, : len(own)], numbers[1, :n], floats[5, :n], floats[4, :n], floats[6:])
        if is_new:
            bind(source, own, space.panels)
            _begin(qps, problems, k, point, rows, space, at_hand)
            moved = 0
            for v in range(n):
                numbers[4, moved] = v
                moved += point.x[v] != rows.base[v]
            budget -= _fetch(source, own, rows, numbers[4, :moved], space)
            propagate(point, rows)
        ending, spent = UNFINISHED, np.inf
        while ending == UNFINISHED and (budget > 0 or spent == np.inf):
            ending, size, violation, margin, target = _plan(qps, problems, rules, k, point, space)
            if ending != UNFINISHED:
                break
            if state[PIVOTING] > 0:
                budget -= _fetch(source, own, rows, space.factor.members[:size], space)
                spent = costs.PIVOT * pivot(point, rows, space.factor, size, costs.SLICE / costs.PIVOT)
                state[PIVOTING] -= spent + costs.ROUND * n + costs.PROPAGATE * len(own) * size
            else:
                budget -= _fetch(source, own, rows, numbers[4, :size], space)
                spent = _smo_round(rules, point, rows, space, size, violation, margin, target)
            budget -= spent + costs.ROUND * n + costs.PROPAGATE * len(own) * propagate(point, rows)
        for v in range(n):
            problems.alpha[first + v] = abs(point.x[v])
        for v in range(n if len(problems.gradient) else 0):
            problems.gradient[first + v] = -qps.sign[first + v] * point.score[v]
        problems.ending[k], problems.iterations[k] = ending, int(state[STEPS] + space.factor.state[PIVOTS])
        state[BEGUN] = ending == UNFINISHED
    return True


@nested
def _begin(qps: Vectors, problems: Problems, k: int, point: Point, rows: Rows, space: Space, at_hand: bool) -> None:
    first, known = qps.starts[k], len(problems.gradient) > 0
    for v in range(len(point.x)):
        sign, bound = qps.sign[first + v], qps.sign[first + v] * qps.upper[first + v]
        point.x[v], point.low[v], point.high[v] = sign * problems.alpha[first + v], min(bound, 0.0), max(bound, 0.0)
        point.score[v] = -sign * (problems.gradient[first + v] if known else qps.p[first + v])
        rows.base[v], rows.ridge[v] = point.x[v] if known else 0.0, qps.ridge[first + v] if len(qps.ridge) else 0.0
        point.group[v], rows.of[v] = qps.group[first + v], problems.place[first + v] - problems.row_starts[k]
    for row in range(len(rows.slot)):
        rows.slot[row] = row if at_hand else -1
    for g in range(len(point.level)):
        point.level[g] = 0.0
    for field in range(BEGUN, FIELDS):
        space.state[field] = 0.0
    forget(space.factor)
    space.state[AIM], space.factor.state[PIVOTS] = problems.tol[k], 0.0
    space.whole_numbers[6, 0] = 0


@nested
def _fetch(source: Source, own: Any, rows: Rows, variables: Any, space: Space) -> float:
    """Evaluate the rows of these variables that are not at hand. Returns the nanoseconds that it took, roughly."""
    before, wanted, count = space.whole_numbers[6, 0], space.whole_numbers[6, 1:], 0
    for v in variables:
        if rows.slot[rows.of[v]] < 0:
            rows.slot[rows.of[v]], wanted[count] = before + count, rows.of[v]
            count += 1
    for at in range(0, count, AT_ONCE):
        part = wanted[at : min(at + AT_ONCE, count)]
        evaluate(source, own, space.panels, part, space.K[(before + at) * rows.stride :], rows.stride)
    space.whole_numbers[6, 0] = before + count
    return count * len(own) * (costs.GATHER + costs.KERNEL * source.d * (source.term != STORED))


@unordered
def _sizes(x: Any, norm: Any) -> tuple[float, float]:
    """The sum of the terms of a score, per unit of its row's norm, and the largest such norm in the support."""
    weight = longest = 0.0
    for v in range(len(x)):
        weight, longest = weight + abs(x[v]) * norm[v], max(longest, norm[v] if x[v] != 0 else 0.0)
    return weight, longest


@inline
def _objective(qps: Vectors, k: int, point: Point) -> float:
    objective, first = 0.0, qps.starts[k]
    for v in range(len(point.x)):
        objective += point.x[v] * (qps.sign[first + v] * qps.p[first + v] - point.score[v]) / 2
    return objective


@nested
def _plan(qps: Vectors, problems: Problems, rules: Rules, k: int, point: Point, space: Space) -> Any:
    """How the solve ends, if it does. Otherwise the size of the next round's set, and the violation, margin and aim."""
    state, numbers, factor, first, n = space.state, space.whole_numbers, space.factor, qps.starts[k], len(point.x)
    active = numbers[3, :n]
    for v in range(n):
        active[v] = v
    violation, free = survey(point, active)
    weight, longest = _sizes(point.x, problems.row_norm[first:])
    margin, noise = margin_at(qps, k, point.level, weight * weight), EPS * weight * longest
    state[VIOLATION] = violation / margin
    if not noise <= rules.worst_noise * margin:
        return GAVE_UP, 0, 0.0, 0.0, 0.0

    if not qps.margin and point.equalities == 2 and n > rules.finish_up_to:
        if 2 * abs(_objective(qps, k, point)) <= RAY * weight**2 / 2:
            return GAVE_UP, 0, 0.0, 0.0, 0.0

    target, exact = max(state[AIM] * margin, noise), max(EXACT * problems.tol[k] * margin, 2 * noise)
    if exact < violation <= target:
        gap = duality_gap(point, qps.ridge[first:]) / max(abs(_objective(qps, k, point)), qps.least_objective[k])
        if gap > rules.gap:
            state[AIM] = violation / margin * rules.gap / gap / 2
            target = max(state[AIM] * margin, noise)
    wants_polish = rules.pivots and n <= rules.polish_up_to and not state[POLISHED]
    if violation <= exact or (violation <= target and not wants_polish):
        return SOLVED, 0, 0.0, 0.0, 0.0
    if state[STEPS] + factor.state[PIVOTS] >= rules.steps:
        return SOLVED if violation <= target else OUT_OF_STEPS, 0, 0.0, 0.0, 0.0
    if violation <= target:
        state[POLISHED], state[PIVOTING] = 1.0, np.inf

    if state[PIVOTING] > 0:
        size = enter(point, factor, violation, free, exact, rules.rank)
        if size > 0:
            return UNFINISHED, size, violation, margin, target
        if violation <= target:
            return SOLVED, 0, 0.0, 0.0, 0.0
        state[PIVOTING], state[SWITCHES] = 0.0, state[SWITCHES] + (size == STALLED) * MOST_SWITCHES // 4
    if violation < state[LOWEST] / 2 or state[LOWEST] == 0:
        state[LOWEST], state[IDLE] = violation, 0.0
    state[IDLE] += 1
    if state[IDLE] > IDLE_ROUNDS + 4 * n / rules.fewest_fresh or state[SWITCHES] > MOST_SWITCHES:
        return GAVE_UP, 0, 0.0, 0.0, 0.0

    forget(factor)
    members, fresh = numbers[4, :n], max(rules.fewest_fresh, int(rules.fresh * np.sqrt(n)), free // 2)
    size = n if n <= 1.5 * fresh else shrink(point, active, SLACK * violation)
    if size <= free + 1.5 * fresh:
        for at in range(size):
            members[at] = active[at]
    else:
        shares = space.shares[: 2 * len(point.level)]
        size = choose(point, active[:size], violation, active[:0], free, n, fresh, space.chosen, members, numbers[5],
                      shares)  # fmt: skip
    return UNFINISHED, size, violation, margin, target


@inline
def _pair_step(point: Point, rows: Rows, u: int, v: int, apart: float) -> bool:
    """Raise x[u] and lower x[v] to a bound, if their scores stay `apart` all the way there."""
    x, cross = point.x, rows.K[start_of(rows, rows.of[u]) + rows.of[v]]
    up, down = point.high[u] - x[u], x[v] - point.low[v]
    if not min(up, down) * (diagonal(rows, u) + diagonal(rows, v) - 2 * cross) < apart:
        return False
    x[u], x[v] = point.high[u] if up <= down else x[u] + down, point.low[v] if down <= up else x[v] - up
    return True


@nested
def _smo_round(rules: Rules, point: Point, rows: Rows, space: Space, size: int, violation: float, margin: float,
               target: float) -> float:  # fmt: skip
    """SMO on the working set, for as long as that is cheaper than pivots. Returns its nanoseconds, roughly."""
    state, n, block, lanes = space.state, len(point.x), space.block, count_of(space.block)
    members, columns, largest, free = space.whole_numbers[4], space.whole_numbers[7], 0.0, 0
    for at in range(size):
        v = members[at]
        columns[at] = rows.of[v]
        largest = max(largest, diagonal(rows, v))
    # Without an equality, one more variable that has no cost and no bounds lets a pair step move a single alpha.
    q, scale = size + (len(point.level) > point.equalities), largest if largest > 0 else 1.0
    floats, members[size], space.whole_numbers[0, n] = space.floats, n, point.equalities
    floats[0, n], floats[1, n], floats[2, n], floats[3, n] = 0.0, -np.inf, np.inf, 0.0
    stride, padded = stride_of(q, lanes), q + -q % lanes
    shrinkage = 1 / scale
    for at in range(size):  # One triangle is gathered, and the other is then in a nearer cache.
        v, row, to = members[at], start_of(rows, columns[at]), block[at * stride : at * stride + padded]
        for column in range(at):
            to[column] = item(block, column * stride + at)
        for column in range(at, size):
            entry = item(rows.K, row + item(columns, column)) * shrinkage
            to[np.uintp(column)] = entry * (abs(entry) > NEGLIGIBLE_SINGLE)
        for column in range(size, padded):
            to[np.uintp(column)] = 0.0
        to[at] += rows.ridge[v] * shrinkage
        free += point.low[v] < point.x[v] < point.high[v]
    for at in range(size * stride, q * stride):
        block[at] = 0.0

    per_step = costs.STEP * (size + costs.STEP_OVERHEAD)
    by_pivots = costs.of_pivots(min(max(free, size // 4), rules.rank + 8), len(rows.slot), violation / margin)
    limit = costs.FEWEST_STEPS * size + max(costs.PATIENCE * by_pivots - state[CRAWLED], 0.0) / per_step
    limit = limit if rules.pivots else np.inf
    limit = min(limit, costs.SLICE / per_step, rules.steps - state[STEPS] - space.factor.state[PIVOTS])
    aim = min(max(target / 2, (REDUCTION if size < n else WHOLE_REDUCTION) * violation), violation / 2)
    for at in range(size):  # SMO's own scores are only float32.
        floats[6, at] = point.score[members[at]]
    work = space.work[: (3 + 2 * len(point.level)) * padded]
    for at in range(len(work)):
        work[at] = 0.0
    steps, why, riser, faller = descend(block, stride, scale, members[:q], point, margin, work, aim, int(limit))
    apart = floats[3, riser] - floats[3, faller]
    for at in range(size):
        point.score[members[at]] = floats[6, at]

    is_settled = False
    if why == BLIND and rules.pivots:  # Often a pair of twins, which one step in float64 settles.
        state[CRAWLED] += costs.GATHER * size * size + costs.ROUND * n
        is_settled = riser < n and faller < n and _pair_step(point, rows, riser, faller, apart)
        state[IDLE] *= not is_settled
    state[STEPS] += steps
    state[CRAWLED] += max(steps - costs.FEWEST_STEPS * size, 0) * per_step
    spent = steps * per_step + costs.GATHER * size * size
    rounds_left = np.log(violation / target) / np.log(1 / REDUCTION)
    whole_round = spent + costs.ROUND * n + costs.PROPAGATE * len(rows.slot) * free
    is_stalled = (why == LIMIT and steps * per_step < costs.SLICE / 2) or (why == BLIND and not is_settled)
    is_ending = violation < costs.SETTLED * margin and rounds_left * whole_round > by_pivots
    if rules.pivots and (is_stalled or is_ending):
        state[PIVOTING], state[SWITCHES] = 3 * by_pivots * (1 + state[SWITCHES]), state[SWITCHES] + 1
    elif steps == 0 and not is_settled:
        state[IDLE] += IDLE_ROUNDS / 4
    return spent

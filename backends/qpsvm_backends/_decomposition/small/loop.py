"""The loop over QPs, and over each one's rounds.

A round is SMO on a working set or, once that is cheaper, one of the active-set method. The rows of K are float64, so
every round ends with exact scores for all variables.
"""

from typing import Any

import numpy as np

from qpsvm._util.arrays import EPS
from qpsvm._util.jit import compiled, inline, nested, unordered
from qpsvm.kernel.compiled.rows import STORED, WIDTH, Source, bind, stride_of
from qpsvm.kernel.compiled.simd import add_atomically
from qpsvm.qp.batch import Vectors
from qpsvm.qp.conditions import carry, margin_at
from qpsvm.qp.kkt import RAY
from qpsvm.solving.active_set import PIVOTS, STALLED, Point, Rows, enter, forget, pivot, propagate, survey
from qpsvm_backends._decomposition import costs
from qpsvm_backends._decomposition.selection import duality_gap
from qpsvm_backends._decomposition.small import space as at
from qpsvm_backends._decomposition.small.fetching import fetch
from qpsvm_backends._decomposition.small.smo_round import select, smo_round
from qpsvm_backends._decomposition.small.space import Problems, Rules, Space

GOING_ON, SOLVED, GAVE_UP = range(3)
EXACT = 1e-6
"""The part of the tolerance that pivots aim at. They reach it with the same last step."""
IDLE_ROUNDS, IDLE_SWEEPS = 200, 4
"""Rounds of SMO, and beyond those sweeps over all variables, that may pass without halving the violation."""
MOST_TURNS, TURNS_PER_STALL = 40, 10
"""The turns that the active-set method gets, and how many of them one that stalls counts as."""


@compiled
def solve_some(source: Source, qps: Vectors, problems: Problems, rules: Rules, space: Space, begun: Any,
               budget: float) -> bool:  # fmt: skip
    """Go on for some `budget` nanoseconds. Threads share the count of QPs `begun`. False once none is left."""
    state, floats, indices, equalities = space.state, space.floats, space.indices, qps.total.shape[1]
    while budget > 0:
        is_new = not state[at.BEGUN]
        if is_new:
            following = int(state[at.CURRENT]) + 1
            state[at.CURRENT] = following if following % rules.chunk else add_atomically(begun, 0, rules.chunk)
        k = int(state[at.CURRENT])
        if k >= len(problems.tol):
            return False
        if problems.tol[k] == 0:
            continue
        first, n = qps.starts[k], qps.starts[k + 1] - qps.starts[k]
        own, groups = problems.rows[problems.row_starts[k] : problems.row_starts[k + 1]], 0
        for v in range(first, first + n):
            groups = max(groups, equalities, qps.group[v] + 1)
        at_hand = source.term == STORED and len(own) == source.d
        K, stride = (source.values, len(own)) if at_hand else (space.kept, stride_of(len(own), WIDTH))
        point = Point(floats[at.X, :n], floats[at.LOW], floats[at.HIGH], floats[at.SCORE], indices[at.GROUP],
                      space.ends, space.level[:groups], equalities)  # fmt: skip
        rows = Rows(K, stride, indices[at.SLOT, : len(own)], indices[at.ROW], floats[at.RIDGE], floats[at.BASE],
                    floats[at.SPARE :])  # fmt: skip
        if is_new:
            link = k % len(problems.growth)
            if link and k % rules.chunk and problems.solved[k - 1]:
                carry(qps, k, k + 1, problems.growth[link], problems.alpha[first - n :], problems.alpha)
            if state[at.BOUND] != k // rules.alike + 1:  # Otherwise this thread has the rows of K of a QP like it.
                state[at.BOUND] = k // rules.alike + 1
                bind(source, own, space.panels)
                state[at.FETCHED] = 0.0
                for row in range(len(own)):
                    rows.slot[row] = row if at_hand else -1
            moved = _begin(qps, problems, k, point, rows, space)
            budget -= fetch(source, own, rows, indices[at.MEMBERS], moved, space)
            propagate(point, rows)

        while True:
            ending, violation, free, margin, target, exact = _review(qps, problems, rules, k, point, space)
            if ending != GOING_ON:
                break
            size = enter(point, space.factor, violation, free, exact, rules.rank) if state[at.PIVOTING] > 0 else 0
            if size > 0:
                budget -= fetch(source, own, rows, space.factor.members, size, space)
                most = rules.steps - state[at.STEPS]
                spent = costs.PIVOT * pivot(point, rows, space.factor, size, costs.SLICE / costs.PIVOT, most)
                state[at.PIVOTING] -= spent + costs.of_round(n, len(own), size)
            else:
                ending = SOLVED if violation <= target else _back_to_smo(rules, state, n, violation, size == STALLED)
                if ending != GOING_ON:
                    break
                forget(space.factor)
                size = select(rules, point, space, violation, free)
                if at.FEW_MEMBERS * size > len(own):
                    budget -= fetch(source, own, rows, indices[at.MEMBERS], size, space)
                # On the way to w = 0 the margin vanishes, but at a low rank the variables settle all the same.
                unit = qps.largest_margin[k] if rules.rank < n and not qps.margin else margin
                spent = smo_round(source, own, rules, point, rows, space, size, violation, margin, target, unit)
            budget -= spent + costs.of_round(n, len(own), propagate(point, rows))
            if budget <= 0:
                break

        for v in range(n):
            problems.alpha[first + v] = abs(point.x[v])
        for v in range(n if len(problems.gradient) else 0):
            problems.gradient[first + v] = -qps.sign[first + v] * point.score[v]
        problems.solved[k], problems.iterations[k] = ending == SOLVED, state[at.STEPS] + space.factor.state[PIVOTS]
        state[at.BEGUN] = ending == GOING_ON
    return True


@nested
def _begin(qps: Vectors, problems: Problems, k: int, point: Point, rows: Rows, space: Space) -> int:
    """Load QP k. Returns how many variables the scores have yet to be told of, which it lists as the members."""
    first, known, moved = qps.starts[k], len(problems.gradient) > 0, 0
    for v in range(len(point.x)):
        sign, bound = qps.sign[first + v], qps.sign[first + v] * qps.upper[first + v]
        point.x[v], point.low[v], point.high[v] = sign * problems.alpha[first + v], min(bound, 0.0), max(bound, 0.0)
        point.score[v] = -sign * (problems.gradient[first + v] if known else qps.p[first + v])
        rows.base[v], rows.ridge[v] = point.x[v] if known else 0.0, qps.ridge[first + v] if len(qps.ridge) else 0.0
        point.group[v], rows.of[v] = qps.group[first + v], problems.place[first + v] - problems.row_starts[k]
        space.floats[at.LENGTH, v] = problems.row_norm[first + v]
        space.indices[at.ACTIVE, v] = space.indices[at.MEMBERS, moved] = v
        moved += point.x[v] != rows.base[v]
    for g in range(len(point.level)):
        point.level[g] = 0.0
    for field in range(at.BEGUN, at.FIELDS):
        space.state[field] = 0.0
    forget(space.factor)
    space.state[at.TOLERANCE], space.factor.state[PIVOTS] = problems.tol[k], 0.0
    return moved


@unordered
def _sums(qps: Vectors, first: int, point: Point, row_norm: Any) -> tuple[float, float]:
    """The objective, and the sum of the terms of a score per unit of its row's norm."""
    objective = weight = 0.0
    for v in range(len(point.x)):
        place = np.uintp(first + v)
        objective += point.x[v] * (qps.sign[place] * qps.p[place] - point.score[v])
        weight += abs(point.x[v]) * row_norm[place]
    return objective / 2, weight


@nested
def _review(qps: Vectors, problems: Problems, rules: Rules, k: int, point: Point, space: Space) -> Any:
    """Whether the solve ends here; the violation, the free variables and the margin; what SMO and pivots aim at."""
    state, first, n, longest = space.state, qps.starts[k], len(point.x), 0.0
    violation, free = survey(point, space.indices[at.ACTIVE, :n])
    objective, weight = _sums(qps, first, point, problems.row_norm)
    for v in range(n):
        if (problems.row_norm[first + v] > longest) & (point.x[v] != 0):
            longest = problems.row_norm[first + v]
    margin, noise = margin_at(qps, k, point.level, weight * weight), EPS * weight * longest
    state[at.VIOLATION], exact = violation / margin, max(EXACT * problems.tol[k] * margin, 2 * noise)

    if exact < violation <= state[at.TOLERANCE] * margin:  # A large C multiplies a violation into the gap.
        gap = duality_gap(point, qps.ridge[first:]) / max(abs(objective), qps.least_objective[k])
        if gap > rules.gap:
            state[at.TOLERANCE] = violation / margin * rules.gap / gap / 2
    target = max(state[at.TOLERANCE] * margin, noise)

    has_no_margin = not qps.margin and point.equalities == 2 and 4 * abs(objective) <= RAY * weight * weight
    has_steps = state[at.STEPS] + space.factor.state[PIVOTS] < rules.steps
    wants_polish = rules.pivots and n <= rules.polish_up_to and not state[at.POLISHED] and has_steps
    ending = GOING_ON if has_steps else GAVE_UP
    if not noise <= rules.worst_noise * margin or (has_no_margin and n > rules.finish_up_to):
        ending = GAVE_UP
    elif violation <= exact or (violation <= target and not wants_polish):
        ending = SOLVED
    elif violation <= target:
        state[at.POLISHED], state[at.PIVOTING] = 1.0, np.inf
    return ending, violation, free, margin, target, exact


@inline
def _back_to_smo(rules: Rules, state: Any, n: int, violation: float, pivots_stalled: bool) -> int:
    """Count one more round of SMO, and say whether it is one too many."""
    state[at.PIVOTING] = 0.0
    state[at.TURNS] += TURNS_PER_STALL * pivots_stalled
    if violation < state[at.LOWEST] / 2 or state[at.LOWEST] == 0:
        state[at.LOWEST], state[at.IDLE] = violation, 0.0
    state[at.IDLE] += 1
    is_stuck = state[at.IDLE] > IDLE_ROUNDS + IDLE_SWEEPS * n / rules.fewest_fresh or state[at.TURNS] > MOST_TURNS
    return GAVE_UP if is_stuck else GOING_ON

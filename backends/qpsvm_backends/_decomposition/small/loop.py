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
from qpsvm.solving.active_set import PIVOTS, STALLED, Point, Rows, enter, forget, pivot, propagate, rank_of, survey
from qpsvm_backends._decomposition import costs
from qpsvm_backends._decomposition.selection import duality_gap
from qpsvm_backends._decomposition.small import space as at
from qpsvm_backends._decomposition.small.fetching import fetch
from qpsvm_backends._decomposition.small.smo_round import select, smo_round
from qpsvm_backends._decomposition.small.space import Problems, Rules, Space

GOING_ON, SOLVED, GAVE_UP = range(3)
EXACT = 1e-6
"""The part of the tolerance that pivots aim at. They reach it with the same last step."""
HARMLESS = 1e-3
"""The part of the tolerance by which scores that are kept from an earlier QP may be off."""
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
        for v in range(n):
            groups = max(groups, equalities, qps.group[np.uintp(first + v)] + 1)
        at_hand = source.term == STORED and len(own) == source.d
        K, stride = (source.values, len(own)) if at_hand else (space.kept, stride_of(len(own), WIDTH))
        point = Point(floats[at.X, :n], floats[at.LOW], floats[at.HIGH], floats[at.SCORE], indices[at.GROUP],
                      space.ends, space.level[:groups], equalities)  # fmt: skip
        rows = Rows(K, stride, indices[at.SLOT, : len(own)], indices[at.ROW], floats[at.RIDGE], floats[at.BASE],
                    floats[at.SPARE :])  # fmt: skip
        if is_new:
            link, factor = k % len(problems.growth), 0.0
            if link and k % rules.chunk and problems.solved[k - 1]:
                factor = carry(qps, k, k + 1, problems.growth[link], problems.alpha[first - n :], problems.alpha)
            has_rows = state[at.BOUND] == k // rules.alike + 1  # Those of K, from a QP like this one.
            if not has_rows or len(qps.ridge):
                state[at.LOADED] = state[at.STRIDE] = state[at.SCALE] = 0.0
            if not has_rows:
                state[at.BOUND] = k // rules.alike + 1
                bind(source, own, space.panels)
                state[at.FETCHED] = 0.0
                for row in range(len(own)):
                    rows.slot[row] = row if at_hand else -1
            moved = _begin(qps, problems, k, point, rows, space, _kept(qps, problems, rules, k, state, factor))
            budget -= fetch(source, own, rows, indices[at.MEMBERS], moved, space)
            if moved:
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
            problems.alpha[np.uintp(first + v)] = abs(point.x[v])
        for v in range(n if len(problems.gradient) else 0):
            problems.gradient[first + v] = -qps.sign[first + v] * point.score[v]
        problems.solved[k], problems.iterations[k] = ending == SOLVED, state[at.STEPS] + space.factor.state[PIVOTS]
        state[at.BEGUN] = ending == GOING_ON
    return True


@inline
def _kept(qps: Vectors, problems: Problems, rules: Rules, k: int, state: Any, factor: float) -> float:
    """The `factor` from the last QP's alpha to this one's, or zero if it would magnify the scores' rounding too far."""
    drift, is_polished = factor * state[at.DRIFT], qps.starts[k + 1] - qps.starts[k] <= rules.polish_up_to
    drift += factor * state[at.NOISE] * (factor != 1 or state[at.STEPS] > 0)
    harmless = max((EXACT if is_polished else HARMLESS) * problems.tol[k] * qps.margin, 4 * factor * state[at.NOISE])
    is_kept = drift <= harmless and len(qps.ridge) == 0
    state[at.DRIFT] = drift * is_kept
    return factor * is_kept


@nested
def _begin(qps: Vectors, problems: Problems, k: int, point: Point, rows: Rows, space: Space, kept: float) -> int:
    """Load QP k. Returns how many variables the scores have yet to be told of, which it lists as the members.

    Unless it is zero, alpha is `kept` times the last QP's, whose scores are at hand.
    """
    first, n, known, moved = qps.starts[k], len(point.x), len(problems.gradient) > 0, 0
    x, low, high, score, base = point.x, point.low, point.high, point.score, rows.base
    signs, upper, p, alpha = qps.sign[first:], qps.upper[first:], qps.p[first:], problems.alpha[first:]
    for v in range(n):
        x[v], low[v], high[v] = signs[v] * alpha[v], min(signs[v] * upper[v], 0.0), max(signs[v] * upper[v], 0.0)
    for v in range(n if kept else 0):
        score[v], base[v] = score[v] + (kept - 1) * (score[v] + signs[v] * p[v]), x[v]
    for v in range(0 if kept else n):
        place = np.uintp(first + v)
        score[v] = -signs[v] * (problems.gradient[place] if known else p[v])
        base[v], rows.ridge[v] = x[v] if known else 0.0, qps.ridge[place] if len(qps.ridge) else 0.0
        point.group[v], rows.of[v] = qps.group[place], problems.place[place] - problems.row_starts[k]
        space.floats[at.LENGTH, v] = problems.row_norm[place]
        space.indices[at.ACTIVE, v] = space.indices[at.MEMBERS, np.uintp(moved)] = v
        moved += x[v] != base[v]
    for g in range(len(point.level)):
        point.level[g] = 0.0
    for field in range(at.BEGUN, at.FIELDS):
        space.state[field] = 0.0
    forget(space.factor)
    space.state[at.TOLERANCE], space.factor.state[PIVOTS] = problems.tol[k], 0.0
    return moved


@unordered
def _sums(qps: Vectors, first: int, point: Point, row_norm: Any) -> tuple[float, float, float]:
    """The objective, the sum of the terms of a score per unit of its row's norm, and the support's largest norm."""
    objective, weight, longest = 0.0, 0.0, 0
    for v in range(len(point.x)):
        place = np.uintp(first + v)
        objective += point.x[v] * (qps.sign[place] * qps.p[place] - point.score[v])
        weight += abs(point.x[v]) * row_norm[place]
        longest = max(longest, rank_of(row_norm[place]) if point.x[v] != 0 else 0)
    return objective / 2, weight, np.int64(longest).view(np.float64)


@nested
def _review(qps: Vectors, problems: Problems, rules: Rules, k: int, point: Point, space: Space) -> Any:
    """Whether the solve ends here; the violation, the free variables and the margin; what SMO and pivots aim at."""
    state, first, n = space.state, qps.starts[k], len(point.x)
    violation, free = survey(point, space.indices[at.ACTIVE, :n])
    objective, weight, longest = _sums(qps, first, point, problems.row_norm)
    margin, noise = margin_at(qps, k, point.level, weight * weight), EPS * weight * longest
    state[at.VIOLATION], exact = violation / margin, max(EXACT * problems.tol[k] * margin, 2 * noise)
    state[at.NOISE] = noise + EPS * margin

    has_steps = state[at.STEPS] + space.factor.state[PIVOTS] < rules.steps
    wants_polish = rules.pivots and n <= rules.polish_up_to and not state[at.POLISHED] and has_steps
    # A large C multiplies a violation into the gap.
    if exact < violation <= state[at.TOLERANCE] * margin and not wants_polish:
        gap = duality_gap(point, qps.ridge[first:]) / max(abs(objective), qps.least_objective[k])
        if gap > rules.gap:
            state[at.TOLERANCE] = violation / margin * rules.gap / gap / 2
    target = max(state[at.TOLERANCE] * margin, noise)

    has_no_margin = not qps.margin and point.equalities == 2 and 4 * abs(objective) <= RAY * weight * weight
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

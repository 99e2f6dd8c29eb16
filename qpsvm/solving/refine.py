"""Crossover: from a nearly optimal point to exact bounds and the rounding floor."""

from __future__ import annotations

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Array, Index, sum_by
from qpsvm._util.deadline import Deadline
from qpsvm._util.schur import Schur
from qpsvm.qp.certificate import WORST_FLOOR, Certificate
from qpsvm.qp.feasibility import FEASIBLE, is_feasible, project
from qpsvm.qp.judge import Verdict, examine
from qpsvm.qp.kkt import has_no_margin, is_ray, rooms
from qpsvm.qp.problem import QP, SMALLEST

ROUNDS, IDLE_ROUNDS = 12, 3
"""Fresh gradients: in all, and in a row without gain. Two or three suffice unless a round missed some violators."""
SPARE = 256
"""Variables at a bound that a round may let go, in each direction."""
FEW_FREE = 200
"""Free variables up to which steps are cheap enough to go on to the rounding floor, far beyond the tolerance."""
MOST_FREE = 8192
"""A larger free block takes seconds to factor, each time."""
WORK = 1.5e10
"""Multiply-adds, some ten seconds' worth, after which the point was not nearly optimal and refinement gives up."""
STEP_OVERHEAD = 3e6
"""What the Python of one step costs, in those multiply-adds."""
WORTH_FINISHING = 500
"""Variables up to which a problem that is known to have no margin is still solved to the rounding floor."""
DUST_OF_SUM, DUST_OF_BOUND = 1e-13, 1e-10
"""A distance from a bound that is rounding error: against the sum of alpha, and against the variable's range."""


def is_futile(qp: QP, alpha: Array, certificate: Certificate) -> bool:
    """Whether the optimum is known to be w = 0, which is no model, and is slow to reach."""
    feasible = certificate.infeasibility <= FEASIBLE
    return qp.n > WORTH_FINISHING and feasible and has_no_margin(qp, alpha, certificate.objective)


def refine(qp: QP, now: Verdict, tol: float, deadline: Deadline) -> Verdict:
    """The best point that a bounded number of steps reach from a judged one. It is always feasible."""
    if not is_feasible(qp, now.point):
        now = examine(qp, project(qp, now.point))
    best = now
    if now.certificate.answered and not now.reaches(tol):
        if qp.ridge is None or qp.rank is None or np.count_nonzero(now.point) <= FEW_FREE:
            now = examine(qp, _guess_bounds(qp, now))
        elif (now := examine(qp, _newton_steps(qp, now))).reaches(tol):
            return now
    # Where rounding is far beyond the limit, only a diverged answer, which a few steps bring back, can be helped.
    work, idle = WORK if best.certificate.floor < 10 * WORST_FLOOR else WORK / 50, 0
    for _ in range(ROUNDS):
        best, idle = (now, 0) if now.certificate.violation <= best.certificate.violation else (best, idle + 1)
        free = int(np.count_nonzero(qp.free(now.point)))
        target = max(min(tol, 1e-6) * (1e-6 if free <= FEW_FREE else 1e-2), now.resolution / 2)
        if best.certificate.violation <= target or idle > IDLE_ROUNDS or work <= 0 or not now.certificate.answered:
            break
        if is_ray(qp, now.point, now.gradient):
            return now
        alpha, work = _active_set_steps(qp, now, target, work, deadline)
        if np.array_equal(alpha, now.point):
            break
        now = examine(qp, project(qp, alpha, qp.free(alpha)))
    return now if now.certificate.violation < best.certificate.violation else best


def without_dust(qp: QP, verdict: Verdict, tol: float) -> Array:
    """The point with the variables that are a speck from a bound put on it, if the certificate is none the worse.

    A speck counts as a free support vector, which would pin b to one end of its interval.
    """
    alpha = verdict.point
    room = np.minimum(alpha, qp.upper - alpha)
    dust = (room > 0) & (room <= DUST_OF_SUM * alpha.sum() + DUST_OF_BOUND * np.minimum(qp.upper, alpha.max()))
    if not dust.any():
        return alpha
    clean = np.where(dust, np.where(room == alpha, 0.0, qp.upper), alpha)
    if not is_feasible(qp, clean):
        clean = project(qp, clean, (room > 0) & ~dust)
    return clean if _is_harmless(examine(qp, clean), verdict, tol) else alpha


def _is_harmless(after: Verdict, before: Verdict, tol: float) -> bool:
    allowed = max(before.certificate.violation, after.resolution, tol / 100)
    return after.certificate.violation <= allowed and after.certificate.meets(tol)


def _guess_bounds(qp: QP, now: Verdict) -> Array:
    """Put a variable on the bound that it is pushed to, where its distance is small against that push."""
    alpha, push, least_push = (
        now.point,
        qp.reduced(now.gradient, now.certificate.multipliers) / now.certificate.margin,
        1e-14,
    )
    size = np.minimum(qp.upper, max(float(alpha.max()), SMALLEST * qp.unit))
    near = size * np.clip(np.abs(push), least_push, 0.1)
    at_zero, at_upper = (alpha <= near) & (push > -least_push), (qp.upper - alpha <= near) & (push < least_push)
    return project(qp, np.where(at_zero, 0.0, np.where(at_upper, qp.upper, alpha)), ~(at_zero | at_upper))


def _newton_steps(qp: QP, now: Verdict) -> Array:
    """With D, the sign of each row's slack says whether it is free. Solve for those at once, until they stay the same.

    This is the primal's Newton method. In factored form it takes any number of free variables.
    """
    from qpsvm.qp.hessians import Factored

    assert qp.ridge is not None
    alpha, multipliers, free = now.point, np.array(now.certificate.multipliers), np.empty(0, np.intp)
    noise = now.resolution * now.certificate.margin / 4
    for _ in range(ROUNDS):
        push = qp.reduced(qp.gradient(alpha), multipliers)
        # Once the free variables are in balance, their own push is only noise, and their sign says it all.
        stays = alpha > 0 if len(free) else qp.ridge * alpha > np.maximum(push, 0.0)
        before, free = free, np.flatnonzero((stays | ((alpha == 0) & (push < -noise))) & (qp.upper > 0))
        if not len(free):
            break
        part = qp.restricted(free)
        try:  # Not as a correction, whose residual the factored solve would magnify.
            solve = Factored(part.factor(), part.ridge).solver(np.zeros(part.n))
            solved = solve(np.vstack([-part.p, A := part.equalities()]))
            values, multipliers = Schur(A, solved[1:]).constrain(solved[0], qp.total)
        except np.linalg.LinAlgError:
            break
        alpha = sum_by(free, values, qp.n)
        if np.array_equal(free, before):
            break
    return project(qp, alpha, qp.free(alpha))


def _active_set_steps(qp: QP, now: Verdict, target: float, work: float, deadline: Deadline) -> tuple[Array, float]:
    """Steps on the free variables and the likeliest to become so. Returns the point, and the work that is left."""
    from qpsvm.solving.active_set import minimise

    alpha, chosen, free = now.point.copy(), _working_set(qp, now), int(np.count_nonzero(qp.free(now.point)))
    cost = STEP_OVERHEAD + 4 * len(chosen) * free + free**3 / 300
    steps = min(8 * len(chosen) + 32, int(work / cost))
    if not steps or free > MOST_FREE or not memory.fits(40 * len(chosen) ** 2):
        return alpha, work
    if qp.ridge is None and free - (qp.rank or free) > steps:
        # A step removes one free variable, and a vertex is out of reach. A few steps find an optimal face, if any.
        steps, work = min(steps, 8), 0.0
    sign, K, group = qp.sign[chosen], qp.block(chosen), qp.group[chosen]
    x, g, bound = sign * alpha[chosen], sign * now.gradient[chosen], sign * qp.upper[chosen]
    low, high = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
    if qp.ungrouped:  # One more variable, with no cost and no bounds, gives these an equality like the others.
        K, group = np.pad(K, (0, 1)), np.append(group, len(qp.total))
        x, g, low, high = np.append(x, 0.0), np.append(g, 0.0), np.append(low, -np.inf), np.append(high, np.inf)
    taken = minimise(K, x, g, low, high, group, target * now.certificate.margin, steps, deadline)
    alpha[chosen] = np.abs(x[: len(chosen)])
    return alpha, work - cost * taken


def _working_set(qp: QP, now: Verdict) -> Index:
    """The free variables, and those at a bound that are nearest to leaving it, in each direction."""
    rise, fall = rooms(qp, now.point)
    chosen, push = (rise > 0) & (fall > 0), qp.sign * qp.reduced(now.gradient, now.certificate.multipliers)
    for room, other, resistance in ((rise, fall, push), (fall, rise, -push)):
        bound = ((room > 0) & (other == 0)).nonzero()[0]
        chosen[bound if len(bound) <= SPARE else bound[np.argpartition(resistance[bound], SPARE)[:SPARE]]] = True
    return chosen.nonzero()[0]

"""Crossover: from a nearly optimal point to exact bounds and the rounding floor."""

from __future__ import annotations

import numpy as np

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import Array, Index, Mask, frozen, sum_by
from qpsvm._util.deadline import Deadline
from qpsvm._util.schur import Schur
from qpsvm.qp.batch import SMALLEST, Batch
from qpsvm.qp.certificate import WORST_FLOOR, Certificate
from qpsvm.qp.feasibility import FEASIBLE, is_feasible, project
from qpsvm.qp.judge import Verdict, examine
from qpsvm.qp.kkt import has_no_margin, is_ray, movable
from qpsvm.qp.problem import QP

ROUNDS, IDLE_ROUNDS = 12, 3
"""Fresh gradients: in all, and in a row without gain. Two or three suffice unless a round missed some violators."""
SPARE = 256
"""Variables at a bound that a round may let go, in each direction."""
FEW_FREE = 200
"""Free variables up to which steps are cheap enough to go on to the rounding floor, far beyond the tolerance."""
MOST_FREE = 8192
"""A larger free block takes seconds to factor, each time."""
WORK, ROUND_OVERHEAD, SLICE = 1e11, 1e5, 1e9
"""Multiply-adds: some 20 s, after which the point was not nearly optimal; a round's Python; and 0.2 s."""
RAY_GROWTH = 1e3
"""Without upper bounds the steps may follow a ray, which is looked for once alpha has grown by this factor."""
WORTH_FINISHING = 500
"""Variables up to which a problem that is known to have no margin is still solved to the rounding floor."""
DUST_OF_SUM, DUST_OF_BOUND = 1e-13, 1e-10
"""A distance from a bound that is rounding error: against the sum of alpha, and against the variable's range."""
NO_MARGIN = "the optimum is w = 0, which has no margin to measure in"


def may_be_futile(qp: QP) -> bool:
    """Whether the QP's optimum could be w = 0, and it is too large to be solved all the same."""
    return qp.margin is None and qp.n > WORTH_FINISHING


def is_futile(qp: QP, alpha: Array, certificate: Certificate) -> bool:
    """Whether the optimum is known to be w = 0, which is no model, and is slow to reach."""
    feasible = certificate.infeasibility <= FEASIBLE
    return may_be_futile(qp) and feasible and has_no_margin(qp, alpha, certificate.objective)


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


def needs_cleaning(batch: Batch, alpha: Array) -> Mask:
    """The variables that are outside the box, or a speck inside it."""
    segments, room = batch.segments, np.minimum(alpha, batch.upper - alpha)
    span = np.minimum(batch.upper, segments.each(segments.max(alpha)))
    return (room != 0) & (room <= segments.each(DUST_OF_SUM * segments.sum(alpha)) + DUST_OF_BOUND * span)


def without_dust(qp: QP, verdict: Verdict, tol: float) -> Array:
    """The point with the variables that are a speck from a bound put on it, if the certificate is none the worse.

    A speck counts as a free support vector, which would pin b to one end of its interval.
    """
    alpha = verdict.point
    room = np.minimum(alpha, qp.upper - alpha)
    dust = needs_cleaning(qp.batch, alpha) & (room > 0)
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
    from qpsvm.solving import active_set as method

    alpha, chosen = now.point.copy(), _working_set(qp, now)
    n, groups, equalities, every = len(chosen), len(qp.members), len(qp.total), np.arange(len(chosen))
    if np.count_nonzero(qp.free(alpha)) > MOST_FREE or not memory.fits(24 * n**2):
        return alpha, work
    sign, bound = qp.sign[chosen], qp.sign[chosen] * qp.upper[chosen]
    x, low, high, score = sign * alpha[chosen], np.minimum(bound, 0), np.maximum(bound, 0), -sign * now.gradient[chosen]
    point = method.Point(
        x, low, high, score, qp.group[chosen].astype(np.intp), np.empty((groups, 4)), np.zeros(groups), equalities
    )
    rows = method.Rows(frozen(qp.block(chosen).ravel()), n, every, every, np.zeros(n), x.copy(), np.empty((2, n)))
    factor, rank = method.empty_factor(np.empty((n, n)), n, equalities), qp.gram.rank if qp.ridge is None else None
    target *= now.certificate.margin
    far = RAY_GROWTH * np.abs(x).sum() if x.any() and np.isinf(bound).any() else np.inf
    for _ in range(n + FEW_FREE):
        threads.checkpoint()
        violation, free = method.survey(point, every)
        if not violation > target or work <= 0 or deadline.passed or np.abs(x).sum() > far:
            break
        if (size := method.enter(point, factor, violation, free, target, rank or n)) == method.STALLED:
            break
        work -= ROUND_OVERHEAD + method.pivot(point, rows, factor, size, SLICE, np.inf)
        work -= n * method.propagate(point, rows)
    alpha[chosen] = np.abs(x)
    return alpha, work


def _working_set(qp: QP, now: Verdict) -> Index:
    """The free variables, and those at a bound that are nearest to leaving it, in each direction."""
    rises, falls = movable(qp, now.point)
    chosen, push = rises & falls, qp.sign * qp.reduced(now.gradient, now.certificate.multipliers)
    for one_way, resistance in ((rises & ~falls, push), (falls & ~rises, -push)):
        bound = one_way.nonzero()[0]
        chosen[bound if len(bound) <= SPARE else bound[np.argpartition(resistance[bound], SPARE)[:SPARE]]] = True
    return chosen.nonzero()[0]

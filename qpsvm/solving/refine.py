"""Crossover: from a nearly optimal point to exact bounds and the rounding floor."""

from __future__ import annotations

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Array, Index
from qpsvm.qp.certificate import WORST_FLOOR, Certificate, Judge, is_ray, rooms
from qpsvm.qp.feasibility import is_feasible, project
from qpsvm.qp.problem import QP, SMALLEST

ROUNDS = 12
"""Fresh gradients. Two or three suffice unless the first working set missed some violators."""
SPARE = 512
"""Variables at a bound that a round may let go."""
FEW_FREE = 200
"""Free variables up to which steps are cheap enough to go on to the rounding floor, far beyond the tolerance."""
MOST_FREE = 8192
"""A larger free block takes seconds to factor, each time."""
WORK = 1.5e10
"""Multiply-adds, some ten seconds' worth, after which the point was not nearly optimal and refinement gives up."""


def refine(judge: Judge, alpha: Array, tol: float, deadline: float = np.inf) -> Array:
    """The best point that a bounded number of active-set steps reach from alpha. It is always feasible."""
    from qpsvm.solving.active_set import minimise

    qp = judge.qp
    certificate = judge.examine(alpha)
    if not is_feasible(qp, alpha):
        alpha = project(qp, alpha)
        certificate = judge.examine(alpha)
    best, lowest = alpha, certificate.violation
    if not certificate.meets(tol) and certificate.multipliers:
        alpha = _guess_bounds(qp, alpha, judge.gradient, certificate)
    # Where rounding is far beyond the limit, only a diverged answer, which a few steps bring back, can be helped.
    work, stuck = WORK if certificate.floor < 10 * WORST_FLOOR else WORK / 50, 0
    for _ in range(ROUNDS):
        certificate = judge.examine(alpha)
        stuck += 1
        if certificate.violation <= lowest:
            best, lowest, stuck = alpha, certificate.violation, 0
        free = int(np.count_nonzero(qp.free(alpha)))
        target = max(min(tol, 1e-6) * (1e-6 if free <= FEW_FREE else 1e-2), certificate.floor / 2)
        if lowest <= target or stuck > 3 or work <= 0 or not certificate.multipliers:
            break
        if is_ray(qp, alpha, judge.gradient):
            return alpha
        chosen = _working_set(qp, alpha, judge.gradient, certificate)
        if len(chosen) > MOST_FREE + SPARE or not memory.fits(40 * len(chosen) ** 2):
            break
        sign, upper, rows = qp.sign[chosen], qp.upper[chosen], qp.index[chosen]
        x, g = sign * alpha[chosen], sign * judge.gradient[chosen]
        low, high = np.minimum(sign * upper, 0.0), np.maximum(sign * upper, 0.0)
        cost = 3e6 + 4 * len(chosen) * free + free**3 / 300
        if not (steps := min(8 * len(chosen) + 32, int(work / cost))):
            break
        if free - (qp.rank or free) > steps:
            # A step removes one free variable, and a vertex is out of reach. A few steps find an optimal face, if any.
            steps, work = min(steps, 8), 0.0
        K = qp.gram.block(rows, rows)
        work -= cost * minimise(K, x, g, low, high, qp.group[chosen], target * certificate.margin, steps, deadline)
        if (np.abs(x) == alpha[chosen]).all():
            break
        alpha = alpha.copy()
        alpha[chosen] = np.abs(x)
        alpha = project(qp, alpha, qp.free(alpha))
    return alpha if judge.examine(alpha).violation < lowest else best


def without_dust(judge: Judge, alpha: Array, tol: float) -> Array:
    """alpha with the variables that are a speck from a bound put on it, if the certificate is none the worse.

    A speck counts as a free support vector, which would pin b to one end of its interval.
    """
    qp = judge.qp
    room = np.minimum(alpha, qp.upper - alpha)
    dust = (room > 0) & (room <= 1e-13 * alpha.sum() + 1e-10 * np.minimum(qp.upper, alpha.max()))
    if not dust.any():
        return alpha
    before = judge.examine(alpha)
    clean = np.where(dust, np.where(room == alpha, 0.0, qp.upper), alpha)
    if not is_feasible(qp, clean):
        clean = project(qp, clean, (room > 0) & ~dust)
    after = judge.examine(clean)
    harmless = after.violation <= max(before.violation, after.floor, tol / 100) and after.meets(tol)
    return clean if harmless else alpha


def _reduced(qp: QP, gradient: Array, certificate: Certificate) -> Array:
    """The gradient of the Lagrangian, in margins: positive where alpha wants to fall."""
    return (gradient + qp.sign * np.array(certificate.multipliers)[qp.group]) / certificate.margin


def _guess_bounds(qp: QP, alpha: Array, gradient: Array, certificate: Certificate) -> Array:
    """Put a variable on the bound that it is pushed to, where its distance is small against that push."""
    push = _reduced(qp, gradient, certificate)
    size = np.minimum(qp.upper, max(float(alpha.max()), SMALLEST * qp.unit))
    reach = size * np.clip(np.abs(push), 1e-14, 0.1)
    at_zero, at_upper = (alpha <= reach) & (push > -1e-14), (qp.upper - alpha <= reach) & (push < 1e-14)
    return project(qp, np.where(at_zero, 0.0, np.where(at_upper, qp.upper, alpha)), ~(at_zero | at_upper))


def _working_set(qp: QP, alpha: Array, gradient: Array, certificate: Certificate) -> Index:
    """The free variables, and those at a bound that are nearest to leaving it, in each direction."""
    rise, fall = rooms(qp, alpha)
    chosen = (rise > 0) & (fall > 0)
    push = qp.sign * _reduced(qp, gradient, certificate)
    for room, other, urge in ((rise, fall, -push), (fall, rise, push)):
        bound = ((room > 0) & (other == 0)).nonzero()[0]
        chosen[
            bound if len(bound) <= SPARE // 2 else bound[np.argpartition(-urge[bound], SPARE // 2)[: SPARE // 2]]
        ] = 1
    return chosen.nonzero()[0]

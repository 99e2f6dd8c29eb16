"""The judge: how good an alpha is, from the QP and alpha alone, in float64.

With x = s a and g = s (Q a + p), a variable's `score` is -g: the multiplier at which it would be in balance.
At an optimum each group has a multiplier m with score <= m wherever x can rise, and score >= m wherever it can fall.
docs/mathematics.md derives the rest.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpsvm._util.arrays import EPS, Array, Index, Mask, as_vector, dot
from qpsvm.errors import InputError
from qpsvm.qp.feasibility import FEASIBLE, infeasibility, project
from qpsvm.qp.problem import QP

WORST_FLOOR = 1e-3
"""The largest rounding floor that may stand in for the tolerance."""
WORTH_FINISHING = 500
"""Variables up to which a problem that is known to have no margin is still solved to the rounding floor."""
SMALL_PASS = 1.5e5
"""Rows x support vectors up to which a new pass is quicker than the bookkeeping that avoids one."""
RAY = 1e-13
"""Below this relative squared distance between the classes' hulls, a hard margin's floor would exceed WORST_FLOOR."""


@dataclass(frozen=True)
class Certificate:
    objective: float
    """The dual objective, as minimised."""
    infeasibility: float
    """Box and equality error, relative to alpha's own scale."""
    gap: float
    """The relative duality gap: a bound on the objective's error."""
    violation: float
    """The largest violating pair, in margins."""
    floor: float
    """The violation that float64 rounding alone can cause, in margins."""
    absolute_gap: float
    """The gap in the objective's units. Infinite under a hard margin while alpha does not separate the classes."""
    margin: float
    """The unit of `violation` and `floor`."""
    multipliers: tuple[float, ...]
    """The best multiplier of each equality, or the middle of the best ones."""

    def meets(self, tol: float) -> bool:
        """Whether alpha is feasible to rounding and within `tol`, or within a floor that may stand in for it."""
        allowed = max(tol, self.floor)
        return self.infeasibility <= FEASIBLE and self.violation <= allowed <= max(tol, WORST_FLOOR)

    @property
    def hopeless(self) -> bool:
        """Whether alpha is near enough to an optimum to say that the floor there is beyond the limit.

        Just above the limit that takes a violation within 100 floors. The further above, the less it takes.
        """
        return self.floor > WORST_FLOOR and self.violation < 100 * self.floor * self.floor / WORST_FLOOR

    def close(self, tol: float) -> bool:
        """Whether the gap and the infeasibility are within `tol`: the test for an unrefined answer."""
        return self.infeasibility <= tol and self.gap <= tol


NO_ANSWER = Certificate(np.nan, np.inf, np.inf, np.inf, 0.0, np.inf, 1.0, ())


def certify(qp: QP, alpha: Any) -> Certificate:
    """Judge any alpha. Nothing is taken from a solver or from an earlier call."""
    if not isinstance(qp, QP):
        raise InputError(f"certify takes the QP from qpsvm.dual, not a {type(qp).__name__}.")
    return Judge(qp).examine(as_vector(alpha, "alpha", qp.n, "variable of the QP"))


class Judge:
    """Certifies the points of one solve. A solver that asks it for gradients makes the final certificate free.

    The first point costs a pass over rows x support vectors. A nearby point costs only the change since that pass.
    """

    def __init__(self, qp: QP) -> None:
        self.qp = qp
        self.gradient = qp.p
        """At the last point examined. It may be old for a zero variable that provably has no say in the verdict."""
        self._anchor: tuple[Array, Array] | None = None
        self._at: Array | None = None
        self._last: tuple[Array, Certificate] | None = None

    def examine(self, alpha: Array, precision: Any = None) -> Certificate:
        if self._last is not None and (self._last[0] == alpha).all():
            return self._last[1]
        qp, alpha = self.qp, alpha.copy()
        with np.errstate(all="ignore"):  # A diverged answer overflows, and then simply fails every test.
            error = infeasibility(qp, alpha)
            if error <= FEASIBLE:
                self.gradient_at(alpha, precision)
                certificate = _assess(qp, alpha, self.gradient, error)
            else:
                point = project(qp, alpha)
                self.gradient, self._at = qp.gradient(point), None
                nearest = _assess(qp, point, self.gradient, error)
                objective = dot(alpha, qp.gradient(alpha) + qp.p) / 2
                apart = abs(objective - nearest.objective)
                gap = nearest.gap + apart / max(min(abs(objective), abs(nearest.objective)), qp.least_objective)
                certificate = replace(nearest, objective=objective, gap=gap, absolute_gap=nearest.absolute_gap + apart)
        if not np.isfinite(certificate.objective + certificate.gap + certificate.violation):
            certificate = NO_ANSWER
        self._last = alpha, certificate
        return certificate

    def gradient_at(self, alpha: Array, precision: Any = None) -> Array:
        """The float64 `gradient` alone. The judge keeps alpha, which must not change afterwards."""
        if self._at is None or (self._at != alpha).any():
            self.gradient, self._at, self._last = self._gradient(alpha, precision and np.float64), alpha, None
        return self.gradient

    def _gradient(self, alpha: Array, precision: Any) -> Array:
        qp = self.qp
        if self._anchor is not None and qp.gram.definite and qp.n * np.count_nonzero(alpha) > SMALL_PASS:
            old, gradient = self._anchor[0], self._anchor[1].copy()
            moved = (alpha != old).nonzero()[0]
            step = alpha[moved] - old[moved]
            # A small step keeps the anchor's rounding error no larger than that of a new pass.
            if np.abs(step).sum() < alpha.sum() / 4:
                used = (alpha != 0) | (old != 0)
                rows = used.nonzero()[0]
                gradient[rows] += qp.product(moved, step, rows, precision)
                # By Cauchy-Schwarz, any other row's gradient has moved by at most reach * sqrt(step' Q step).
                size = dot(step, gradient[moved] - self._anchor[1][moved])
                noise = 16 * qp.gram.rounding * dot(np.abs(step), qp.reach[moved]) * dot(alpha, qp.reach)
                radius = qp.reach * (max(size, 0.0) + noise) ** 0.5
                rows = (~used & _could_matter(qp, alpha, gradient, used, radius)).nonzero()[0]
                gradient[rows] += qp.product(moved, step, rows, precision)
                return gradient
        self._anchor = alpha, qp.gradient(alpha, precision)
        return self._anchor[1]


def rooms(qp: QP, alpha: Array) -> tuple[Array, Array]:
    """How far each x = s a can rise, and how far it can fall."""
    positive, left = qp.sign > 0, qp.upper - alpha
    return np.where(positive, left, alpha), np.where(positive, alpha, left)


def extremes(qp: QP, score: Array, rises: Mask, falls: Mask) -> tuple[Array, Array]:
    """Per group, the highest score among the variables that can rise, and the lowest among those that can fall."""
    high, low = np.where(rises, score, -np.inf), np.where(falls, score, np.inf)
    return np.array([high[each].max() for each in qp.members]), np.array([low[each].min() for each in qp.members])


def margin_at(qp: QP, multipliers: Any, weight: float) -> float:
    """The unit of violations, given `weight` = sum of alpha x reach.

    Where the QP states none, it is the model's rho, but at most the pull of one row, so that decision values are
    accurate on large data too. A rho of zero has only the support vectors' rounding to be measured against.
    """
    if qp.margin is not None:
        return qp.margin
    mass = float(np.abs(qp.total).sum())
    rho = abs(dot(np.asarray(multipliers), qp.total)) / mass
    return max(min(rho, qp.pull), 1e7 * EPS * weight * (weight / mass)) or 1.0


def is_ray(qp: QP, alpha: Array, gradient: Array) -> bool:
    """Whether the objective falls without end along a feasible alpha, as far as float64 can tell."""
    if qp.total.any() or np.isfinite(qp.upper[alpha > 0]).any() or dot(alpha, qp.p) >= 0:
        return False
    return dot(alpha, gradient - qp.p) <= RAY * dot(alpha, qp.reach) ** 2


def has_no_margin(qp: QP, alpha: Array, certificate: Certificate) -> bool:
    """Whether two groups of alphas cancel as far as float64 can tell, so that the optimum is w = 0."""
    if qp.margin is not None or len(qp.total) != 2 or certificate.infeasibility > FEASIBLE:
        return False
    return 2 * abs(certificate.objective) <= RAY * dot(alpha, qp.reach) ** 2


def _could_matter(qp: QP, alpha: Array, gradient: Array, known: Mask, radius: Array) -> Mask:
    """The zero variables whose score, give or take `radius`, is not safely beyond all of the known extremes."""
    rise, fall = rooms(qp, alpha)
    score = -qp.sign * gradient
    high, low = extremes(qp, score, (rise > 0) & known, (fall > 0) & known)
    bottom, top = np.minimum(high, low)[qp.group], np.maximum(high, low)[qp.group]
    return np.where(qp.sign > 0, score + radius >= bottom, score - radius <= top)


def _assess(qp: QP, alpha: Array, gradient: Array, error: float) -> Certificate:
    rise, fall = rooms(qp, alpha)
    linear, mass, weight = dot(alpha, qp.p), float(alpha.sum()), dot(alpha, qp.reach)
    objective = (dot(alpha, gradient) + linear) / 2
    score = -qp.sign * gradient
    high, low = extremes(qp, score, rise > 0, fall > 0)
    if qp.total.all():
        rise, fall = np.minimum(rise, most := qp.ceiling[qp.group]), np.minimum(fall, most)
    multipliers, gap = _best_multipliers(qp, score, rise, fall, high, low, mass)
    margin = margin_at(qp, multipliers, weight)
    violation = max(float((high - low).max()), 0.0)

    # The gradient's error is about eps |Q| a. Cauchy-Schwarz bounds that for free; look closer only if it matters.
    noise = 2 * qp.gram.rounding * (weight * float(qp.reach.max()) + float(np.abs(qp.p).max()))
    if noise > min(violation, 1e-9 * margin):
        near = (score >= np.minimum(high, low)[qp.group] - noise) & (score <= np.maximum(high, low)[qp.group] + noise)
        net, gross = qp.gram.rounding * _magnitudes(qp, alpha, near.nonzero()[0])
        # The net terms limit what can be verified, and the gross ones what can be reached. A violation is the
        # difference of two gradients, so it gets twice the latter, as far as the limit has room.
        noise = float(max(net, min(2 * gross, WORST_FLOOR * margin)))

    if gap > 1e-4 * abs(objective) or (gap > 1e-7 * abs(objective) and qp.upper.max() > 100 * mass / qp.n):
        # A large bound multiplies every small violation. A slightly longer w has none, and is a primal point too.
        roomy = qp.upper > 2 * alpha
        top, bottom = extremes(qp, score, roomy & (qp.sign > 0), roomy & (qp.sign < 0))
        short = (max(float((top - bottom).max()), 0.0) + noise) / margin
        if short < 2:
            stretch = 1 / (1 - short / 2) * (1 + 1e-3 * short)
            longer = -qp.sign * (stretch * (gradient - qp.p) + qp.p)
            ends = extremes(qp, longer, rise > 0, fall > 0)
            other = _best_multipliers(qp, longer, rise, fall, *ends, mass)[1]
            gap = min(gap, other + (stretch - 1) ** 2 * abs(objective - linear))

    # The optimum lies in [objective - gap, objective]; measure against the least size that it can have.
    relative = gap / max(-objective, objective - gap, qp.least_objective)
    if gap == np.inf:
        relative = 1 + max(objective, 0.0) / qp.least_objective
    return Certificate(objective, error, relative, violation / margin, noise / margin, gap, margin, multipliers)


def _magnitudes(qp: QP, alpha: Array, rows: Index) -> Array:
    """max(|Q| a + |p|) over the few of `rows` with the longest reach: net, and gross.

    They differ where two variables share a kernel row and cancel before anything is multiplied.
    """
    rows = rows[np.argsort(-qp.reach[rows], kind="stable")[:16]]
    sizes = np.abs([np.bincount(qp.index, weights) for weights in (qp.sign * alpha, alpha)])
    support, sums = sizes[1].nonzero()[0], np.tile(np.abs(qp.p[rows]), (2, 1))
    for first in range(0, len(support) if len(rows) else 0, 1024):
        part = support[first : first + 1024]
        sums += np.einsum("ij,kj->ki", np.abs(qp.gram.block(qp.index[rows], part)), sizes[:, part])
    return sums.max(axis=1, initial=0.0)


def _best_multipliers(
    qp: QP, score: Array, rise: Array, fall: Array, high: Array, low: Array, mass: float
) -> tuple[tuple[float, ...], float]:
    """Each group's m that minimises sum(rise (score - m)+ + fall (m - score)+), and the sum of those minima."""
    multipliers, gap = [], 0.0
    for members, top, bottom in zip(qp.members, high.tolist(), low.tolist(), strict=True):
        if top <= bottom or top != top or bottom != bottom:
            ends = [end for end in (top, bottom) if np.isfinite(end)]
            multipliers.append(sum(ends) / max(len(ends), 1))
            continue
        # Only the scores between the extremes count. The minimum is a weighted quantile of them.
        scores = score[members]
        inside = ((scores >= bottom) & (scores <= top)).nonzero()[0]
        inside = inside[scores[inside].argsort()]
        scores, up, down = scores[inside], rise[members][inside], fall[members][inside]
        cap = 1e30 * (mass or 1.0)
        slope = np.minimum(down[:-1], cap).cumsum() - np.minimum(up[:0:-1], cap).cumsum()[::-1]
        first, last = slope.searchsorted((-FEASIBLE * mass, FEASIBLE * mass))
        m = float(scores[first] + scores[last]) / 2
        below, above = scores.searchsorted(m), scores.searchsorted(m, side="right")
        gap += dot(down[:below], m - scores[:below]) + dot(up[above:], scores[above:] - m)
        multipliers.append(m)
    return tuple(multipliers), max(gap, 0.0)

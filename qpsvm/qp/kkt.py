"""The KKT conditions of a feasible alpha whose gradient is known.

With x = s a, a variable's `score` is -s times its gradient: the multiplier at which it would be in balance. At an
optimum each group has a multiplier m with score <= m wherever x can rise, and score >= m wherever it can fall.
Variables in no equality have m = 0.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import EPS, Array, Mask, dot
from qpsvm.qp.feasibility import FEASIBLE
from qpsvm.qp.problem import QP

RAY = 1e-13
"""Below this relative squared distance between the classes' hulls, a hard margin's floor would exceed its limit."""
LEAST_MARGIN = 1e7 * EPS
"""A rho below this part of a score's terms is rounding error, against which nothing can be measured."""
UNLIMITED = 1e30
"""Times the sum of alpha, it stands for an infinite room in a running total."""


class Rooms(NamedTuple):
    """How far each x can rise, and how far it can fall."""

    rise: Array
    fall: Array


def rooms(qp: QP, alpha: Array) -> Rooms:
    positive, left = qp.sign > 0, qp.upper - alpha
    return Rooms(np.where(positive, left, alpha), np.where(positive, alpha, left))


def extremes(qp: QP, score: Array, rises: Mask, falls: Mask) -> tuple[list[float], list[float]]:
    """Per group, the highest score among the variables that can rise, and the lowest among those that can fall."""
    rising, falling = np.where(rises, score, -np.inf), np.where(falls, score, np.inf)
    high, low = [float(rising[each].max()) for each in qp.members], [float(falling[each].min()) for each in qp.members]
    if qp.ungrouped:
        high[-1], low[-1] = max(high[-1], 0.0), min(low[-1], 0.0)
    return high, low


def violation_of(high: list[float], low: list[float]) -> float:
    return max(0.0, *(top - bottom for top, bottom in zip(high, low, strict=True)))


def by_group(qp: QP, values: list[float]) -> Any:
    """Each variable's entry of one of `extremes`' lists."""
    return qp.per_variable(values, values[-1])


def best_multipliers(qp: QP, score: Array, room: Rooms, high: list[float], low: list[float], mass: float) -> Any:
    """For each equality, the m that makes `gap_at` least. `mass` is the sum of alpha."""
    multipliers = []
    for members, top, bottom, _ in zip(qp.members, high, low, qp.total, strict=False):
        if not top > bottom:
            ends = [end for end in (top, bottom) if np.isfinite(end)]
            multipliers.append(sum(ends) / max(len(ends), 1))
            continue
        scores = score[members]
        inside = (scores >= bottom) & (scores <= top)
        near = Rooms(room.rise[members][inside], room.fall[members][inside])
        if qp.ridge is None:
            multipliers.append(_weighted_quantile(scores[inside], near, mass))
        else:
            multipliers.append(_balance(scores[inside], near, qp.ridge[members][inside], bottom, top))
    return tuple(multipliers)


def _weighted_quantile(scores: Array, room: Rooms, mass: float) -> float:
    """Without D the gap is piecewise linear in m. This is the middle of where its slope is zero, to rounding."""
    order, most = scores.argsort(), UNLIMITED * (mass or 1.0)
    slope = np.minimum(room.fall[order[:-1]], most).cumsum() - np.minimum(room.rise[order[:0:-1]], most).cumsum()[::-1]
    first, last = order[slope.searchsorted((-FEASIBLE * mass, FEASIBLE * mass))]
    return float(scores[first] + scores[last]) / 2


def _balance(scores: Array, room: Rooms, ridge: Array, bottom: float, top: float) -> float:
    """With D each x would move by (score - m) / D, within its room. This is the m at which those moves cancel."""
    movable = ridge > 0
    scores, rise, fall, ridge = scores[movable], room.rise[movable], room.fall[movable], ridge[movable]
    if not len(scores):
        return (top + bottom) / 2
    knots = np.concatenate([scores - ridge * rise, scores + ridge * fall]).clip(bottom, top)
    order = knots.argsort()
    slopes = np.maximum(np.concatenate([1 / ridge, -1 / ridge])[order].cumsum()[:-1], 0.0)
    lost = np.concatenate([[0.0], (slopes * np.diff(knots[order])).cumsum()])
    return float(np.interp(np.minimum((scores - bottom) / ridge, rise).sum(), lost, knots[order]))


def gap_at(qp: QP, score: Array, room: Rooms, multipliers: Any) -> float:
    """A bound on the objective's error, for any multipliers: what each variable could gain by itself, summed."""
    excess = score - qp.per_variable(multipliers)
    move = np.where(excess > 0, room.rise, room.fall)
    pushed = ((move > 0) & (excess != 0)).nonzero()[0]
    force, move = np.abs(excess[pushed]), move[pushed]
    if qp.ridge is None:
        return dot(force, move)
    move = np.minimum(move, force / qp.ridge[pushed])
    return dot(force - qp.ridge[pushed] * move / 2, move)


def margin_at(qp: QP, multipliers: Any, terms: float) -> float:
    """The unit of violations. `terms` is the sum over the variables of alpha times the size of its score's terms.

    Where the QP states no unit, it is the model's rho, but at most what one row adds to a gradient, so that decision
    values are accurate on large data too.
    """
    if qp.margin is not None:
        return qp.margin
    mass = float(np.abs(qp.total).sum())
    rho = abs(dot(np.asarray(multipliers)[: len(qp.total)], qp.total)) / mass
    return max(min(rho, qp.largest_margin), LEAST_MARGIN * terms / mass) or 1.0


def is_ray(qp: QP, alpha: Array, gradient: Array) -> bool:
    """Whether the objective falls without end along a feasible alpha, as far as float64 can tell."""
    if qp.total.any() or not qp.may_be_unbounded or dot(alpha, qp.p) >= 0:
        return False
    flat = RAY * dot(alpha, qp.row_norm) ** 2
    return dot(alpha, gradient - qp.p) <= (flat if qp.ridge is None else -flat)


def has_no_margin(qp: QP, alpha: Array, objective: float) -> bool:
    """Whether two groups of feasible alphas cancel as far as float64 can tell, so that the optimum is w = 0."""
    return qp.margin is None and len(qp.total) == 2 and 2 * abs(objective) <= RAY * dot(alpha, qp.row_norm) ** 2

"""What a feasible alpha and its gradient show, beside the certificate. `conditions.py` defines the terms."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qpsvm._util.arrays import Array, Mask, dot
from qpsvm.qp.problem import QP

RAY = 1e-13
"""Below this relative squared distance between the classes' hulls, a hard margin's floor would exceed its limit."""


class Movable(NamedTuple):
    """Which x can rise, and which can fall."""

    rises: Mask
    falls: Mask


def movable(qp: QP, alpha: Array) -> Movable:
    positive, grows, shrinks = qp.sign > 0, alpha < qp.upper, alpha > 0
    return Movable(np.where(positive, grows, shrinks), np.where(positive, shrinks, grows))


def extremes(qp: QP, score: Array, rises: Mask, falls: Mask) -> tuple[Array, Array]:
    """For each variable, its group's highest score that can rise, and its lowest that can fall."""
    rising, falling = np.where(rises, score, -np.inf), np.where(falls, score, np.inf)
    high, low = [float(rising[each].max()) for each in qp.members], [float(falling[each].min()) for each in qp.members]
    return qp.per_variable(high, max(high[-1], 0.0)), qp.per_variable(low, min(low[-1], 0.0))


def is_ray(qp: QP, alpha: Array, gradient: Array) -> bool:
    """Whether the objective falls without end along a feasible alpha, as far as float64 can tell."""
    if qp.total.any() or not qp.may_be_unbounded or dot(alpha, qp.p) >= 0:
        return False
    flat = RAY * dot(alpha, qp.row_norm) ** 2
    return dot(alpha, gradient - qp.p) <= (flat if qp.ridge is None else -flat)


def has_no_margin(qp: QP, alpha: Array, objective: float) -> bool:
    """Whether two groups of feasible alphas cancel as far as float64 can tell, so that the optimum is w = 0."""
    return qp.margin is None and len(qp.total) == 2 and 2 * abs(objective) <= RAY * dot(alpha, qp.row_norm) ** 2

"""The primal point that goes with an answer. With Q = Z Z' and a multiplier m for each equality, the primal is

minimise over w, m    w'w / 2 + m'total + sum of cost[i](slack[i]),    slack = max(-(Z w + p + s m), 0)

where a slack costs its upper bound times itself or, with D, its square over 2 D.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qpsvm._util.arrays import Array, dot
from qpsvm.qp.problem import QP


@dataclass(frozen=True, eq=False)
class Primal:
    """Each array has an entry for each variable of the QP."""

    objective: float
    """At an optimum, minus the dual objective. Slacks that a hard margin forbids are left out of it."""
    slacks: Array
    """How far each row is inside its margin, or beyond one side of its tube."""
    lower_multipliers: Array
    """Those of alpha >= 0."""
    upper_multipliers: Array
    """Those of alpha <= upper, and zero where there is no such bound."""


def primal_of(qp: QP, alpha: Array, w: Array | None, multipliers: tuple[float, ...]) -> Primal:
    ridge = np.zeros(qp.n) if qp.ridge is None else qp.ridge
    if w is not None and (Z := qp.factor()) is not None:
        values, squared_norm = Z @ w, dot(w, w)
    else:
        values = qp.sign * qp.kernel_product(None, used := alpha.nonzero()[0], (qp.sign * alpha)[used])
        squared_norm = dot(alpha, values)
    surplus = qp.reduced(values + qp.p, multipliers)
    slacks, reduced = np.maximum(-surplus, 0.0), surplus + ridge * alpha
    # A slack's cost is the most that its alpha could gain from it.
    best = np.minimum(np.divide(slacks, ridge, out=np.full(qp.n, np.inf), where=ridge > 0), qp.upper)
    best[np.isinf(best)] = 0.0
    objective = squared_norm / 2 + dot(np.array(multipliers), qp.total) + dot(best, slacks - ridge * best / 2)
    return Primal(objective, slacks, np.maximum(reduced, 0.0), np.maximum(-reduced, 0.0) * np.isfinite(qp.upper))

"""Feasible points of the QP."""

import numpy as np

from qpsvm._util.arrays import EPS, Array, Mask, frozen
from qpsvm.qp.batch import Batch
from qpsvm.qp.problem import QP

FEASIBLE = 1e-12
"""The relative infeasibility that rounding explains, after many steps on many variables."""
SPECK = 16 * EPS
"""A distance from a bound, relative to the amounts at hand, that is only their rounding error."""
GOLDEN = 0.6180339887
"""The fractional parts of its multiples are spread the most evenly."""


def infeasibility(batch: Batch, alpha: Array) -> Array:
    from qpsvm.qp import conditions

    conditions.infeasibility(batch.vectors, frozen(alpha), errors := np.empty(len(batch)))
    return errors


def is_feasible(qp: QP, alpha: Array) -> bool:
    return bool(infeasibility(qp.batch, alpha)[0] <= FEASIBLE) and is_in_box(qp, alpha)


def is_in_box(qp: QP, alpha: Array) -> bool:
    return bool(alpha.min() >= 0 and (alpha <= qp.upper).all())


def project(qp: QP, alpha: Array, movable: Mask | None = None) -> Array:
    """The feasible point nearest to alpha. With a mask, only those variables move, unless they lack the room."""
    point = np.clip(alpha, 0.0, qp.upper)
    for lead, allowed in ((alpha - point, movable), (0.0, movable), (0.0, None)):
        for group, missing in enumerate(qp.total - qp.sums(point)):
            if abs(missing) <= 4 * EPS * point.sum():
                continue
            way = qp.sign * np.sign(missing) * (qp.group == group) * (1 if allowed is None else allowed)
            room = np.minimum(np.where(way > 0, qp.upper - point, point), abs(missing)) * (way != 0)
            # A common shift moves each variable once it has made up its lead outside the box, until its room ends.
            start = np.maximum(-way * lead, 0.0)
            knots = np.concatenate([start, start + room])
            order = np.argsort(knots, kind="stable")
            moving = np.cumsum(np.where(order < qp.n, 1, -1))[:-1]
            moved = np.concatenate([[0.0], np.cumsum(moving * np.diff(knots[order]))])
            shift = np.interp(abs(missing), moved, knots[order])
            point = np.clip(point + way * np.maximum(shift - start, 0.0), 0.0, qp.upper)
    return point


def follow(batch: Batch, k: int, alpha: Array) -> float:
    """Within the batch's `alpha`, start QP k from the one before it in its chain. Returns the factor between them."""
    from qpsvm.qp import conditions

    return conditions.carry(batch.vectors, k, k + 1, batch.growth[k % batch.chain], alpha[batch.segments[k - 1]], alpha)


def feasible_start(batch: Batch, guess: Array | None = None) -> Array:
    """A feasible point that differs from the guess, or from zero, in few variables."""
    alpha = np.zeros(len(batch.p)) if guess is None else np.clip(guess, 0.0, batch.upper)
    if guess is not None or batch.has_totals:
        from qpsvm.qp import conditions

        conditions.pour(batch.vectors, alpha)
    return alpha

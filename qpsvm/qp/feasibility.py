"""Feasible points of the QP."""

import numpy as np

from qpsvm._util.arrays import EPS, Array, Mask
from qpsvm.qp.problem import QP, SMALLEST

FEASIBLE = 1e-12
"""The relative infeasibility that rounding explains, after many steps on many variables."""
SPECK = 16 * EPS
"""A distance from a bound, relative to the amounts at hand, that is only their rounding error."""
GOLDEN = 0.6180339887
"""The fractional parts of its multiples are spread the most evenly."""


def infeasibility(qp: QP, alpha: Array) -> float:
    """The box error against the largest alpha, or the equality error against their sum, whichever is worse."""
    size, least = np.abs(alpha), SMALLEST * qp.unit
    box = max(0.0, -alpha.min(), (alpha - qp.upper).max()) / max(size.max(), least)
    return float(max(box, np.abs(qp.sums(alpha) - qp.total).max(initial=0.0) / max(size.sum(), least)))


def is_feasible(qp: QP, alpha: Array) -> bool:
    return infeasibility(qp, alpha) <= FEASIBLE and is_in_box(qp, alpha)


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


def vertex(qp: QP) -> Array:
    """A feasible point with few nonzero variables, spread over the rows in case those are sorted."""
    alpha = np.zeros(qp.n)
    for group, total in enumerate(qp.total):
        if total:
            able = np.flatnonzero((qp.group == group) & (qp.sign * total > 0))
            able = able[np.argsort(able * GOLDEN % 1)]
            alpha[able] = fill(np.minimum(qp.upper[able], abs(total)), abs(total))
    return alpha


def fill(room: Array, amount: float) -> Array:
    """Pour `amount` into the rooms in turn. The one that is left part full gets no rounding dust."""
    whole = int(np.searchsorted(np.cumsum(room), amount, side="right"))
    poured = np.where(np.arange(len(room)) < whole, room, 0.0)
    if whole < len(room) and (rest := amount - poured.sum()) > SPECK * amount:
        poured[whole] = room[whole] if room[whole] - rest <= SPECK * amount else rest
    return poured

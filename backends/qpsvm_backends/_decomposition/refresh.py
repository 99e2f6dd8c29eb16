"""Bringing the solver's own scores up to date, for far less than the float64 pass that the judge makes at the end.

Only rows near the margin need float64. The others need only be seen to stay where they are, which float32 shows once,
and Cauchy-Schwarz shows again after a small step. If that ever fails, the judge sees a violation and nothing worse.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qpsvm._util.arrays import Array, Index, Mask, dot
from qpsvm.qp import kkt
from qpsvm.qp.problem import QP

SMALL_PASS = 2e7
"""Multiply-adds up to which a whole float64 pass is quicker than the bookkeeping that avoids it."""
SMALL_STEP = 0.25
"""A step of up to this part of alpha is added to the anchor's scores. After a larger one they are found anew."""
SINGLE_ERROR = 1e-5
"""A float32 score's error, against the root of its terms' summed squares, with room to spare."""
NEAR = 0.01
"""Rows within this many margins of mattering get float64 scores, since the steps to come may bring them in."""


class Anchor(NamedTuple):
    """A point x = s a, with every variable's score there."""

    x: Array
    score: Array
    rough: Mask | None = None
    """The scores that are from float32, if any."""
    error: Array | float = 0.0
    """How far those may be off."""


def refreshed(
    qp: QP, anchor: Anchor, x: Array, score: Array, active: Index, margin: float
) -> tuple[Anchor, Array, Index]:
    """The next anchor, the scores at x, and the variables that may still matter.

    `score` is roughly right for the `active` variables.
    """
    every = np.arange(qp.n)
    if _is_cheap(qp, int(np.count_nonzero(x))):
        anchor = Anchor(x.copy(), _scores(qp, x, every))
    elif not qp.gram.definite or np.abs(x - anchor.x).sum() > SMALL_STEP * np.abs(x).sum():
        anchor = _anchored(qp, x, score, active, margin)
    else:
        return anchor, *from_anchor(qp, anchor, x, score, active, np.float64)
    return anchor, anchor.score.copy(), every


def _anchored(qp: QP, x: Array, score: Array, active: Index, margin: float) -> Anchor:
    rough, score = np.ones(qp.n, bool), score.copy()
    rough[active] = False
    score[rough] = _scores(qp, x, rough.nonzero()[0], np.float32)
    terms = x * qp.row_norm
    error = SINGLE_ERROR * dot(terms, terms) ** 0.5 * qp.row_norm
    rough &= ~_could_matter(qp, x, score, np.ones(qp.n, bool), error + NEAR * margin)
    score[~rough] = _scores(qp, x, (~rough).nonzero()[0])
    return Anchor(x.copy(), score, rough, error * rough)


def from_anchor(
    qp: QP, anchor: Anchor, x: Array, current: Array, active: Index, precision: type
) -> tuple[Array, Index]:
    """The scores after a small step from the anchor, and the variables that may still matter.

    Where float32 is enough for that step, the `current` scores of the `active` variables are good as they are.
    """
    known, score = x != anchor.x, anchor.score.copy()
    moved = known.nonzero()[0]
    step = x[moved] - anchor.x[moved]
    if qp.ridge is not None:
        score[moved] -= qp.ridge[moved] * step
    if _is_cheap(qp, len(moved)) and anchor.rough is None:
        return score - qp.kernel_product(None, moved, step, precision), np.arange(qp.n)
    known[active] = precision is np.float64
    score[known] -= qp.kernel_product(known.nonzero()[0], moved, step, precision)
    if precision is np.float32:
        known[active], score[active] = True, current[active]
    # Any other score has moved by at most its row's norm times the length of the step in feature space.
    radius = qp.row_norm * max(dot(step, anchor.score[moved] - score[moved]), 0.0) ** 0.5
    more = ~known & _could_matter(qp, x, score, known, radius + anchor.error)
    score[more] -= qp.kernel_product(more.nonzero()[0], moved, step, precision)
    known |= more
    if anchor.rough is not None:
        doubtful = np.flatnonzero(known & anchor.rough & _could_matter(qp, x, score, known, anchor.error))
        score[doubtful] = _scores(qp, x, doubtful)
    return score, known.nonzero()[0]


def _is_cheap(qp: QP, columns: int) -> bool:
    return qp.gram.rank is not None or qp.n * columns <= SMALL_PASS / qp.gram.cost


def _scores(qp: QP, x: Array, rows: Index, precision: type = np.float64) -> Array:
    support = x.nonzero()[0]
    score = -qp.sign[rows] * qp.p[rows] - qp.kernel_product(rows, support, x[support], precision)
    return score if qp.ridge is None else score - qp.ridge[rows] * x[rows]


def _could_matter(qp: QP, x: Array, score: Array, known: Mask, radius: Array | float) -> Mask:
    """The variables whose score, give or take `radius`, is not safely beyond the extremes of the known ones."""
    rises, falls = kkt.movable(qp, np.abs(x))
    high, low = kkt.extremes(qp, score, rises & known, falls & known)
    bottom, top = np.minimum(high, low), np.maximum(high, low)
    return (rises & (score + radius >= bottom)) | (falls & (score - radius <= top))

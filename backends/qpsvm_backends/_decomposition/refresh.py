"""Bringing the solver's own scores up to date, for far less than the float64 pass that the judge makes at the end.

Only rows near the margin need float64. The others need only be seen to stay where they are, which float32 shows once,
and Cauchy-Schwarz shows again after a small step. If that ever fails, the judge sees a violation and nothing worse.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import Array, Index, Mask, dot
from qpsvm.qp import kkt
from qpsvm.qp.feasibility import SPECK
from qpsvm.qp.problem import QP

SMALL_PASS = 2e7
"""Multiply-adds up to which a whole float64 pass is quicker than the bookkeeping that avoids it."""
SMALL_STEP = 0.02
"""After a step of up to this part of alpha, most rows can be seen to stay where they are. A larger moves the anchor."""
MOST_UNCERTAIN = 0.2
"""If more of the rows than this cannot, float64 for those costs about as much as a new anchor."""
SINGLE_ERROR = 1e-5
"""A float32 score's error, against the root of its terms' summed squares, with room to spare."""
NEAR = 0.01
"""Rows within this many margins of mattering get float64 scores, since the steps to come may bring them in."""


class Anchor(NamedTuple):
    """A point x = s a, with every variable's entry of K x."""

    x: Array
    sums: Array
    rough: Mask
    """The sums that are from float32."""
    error: Array | float = 0.0
    """How far those may be off."""

    @classmethod
    def at_zero(cls, qp: QP) -> Anchor:
        return cls(np.zeros(qp.n), np.zeros(qp.n), np.zeros(qp.n, bool))

    def times(self, factor: float) -> Anchor:
        return Anchor(factor * self.x, factor * self.sums, self.rough, factor * self.error)

    def snapped(self, x: Array) -> Anchor:
        """With the entries that differ from x only by rounding made equal, so that they need no kernel values."""
        return self._replace(x=np.where(np.abs(x - self.x) <= SPECK * np.abs(x), x, self.x))

    def sums_at(self, qp: QP, x: Array, rows: Index | None, precision: Any = np.float64) -> Array:
        """K x for some variables, or for None all, by way of the step from here."""
        moved = np.flatnonzero(x != self.x)
        change = qp.kernel_product(rows, moved, x[moved] - self.x[moved], precision)
        return change + (self.sums if rows is None else self.sums[rows])


def scores(qp: QP, x: Array, sums: Array) -> Array:
    """The scores, from K x. It also gives K x from the scores."""
    return -qp.sign * qp.p - (sums if qp.ridge is None else sums + qp.ridge * x)


def refreshed(
    qp: QP, anchor: Anchor, x: Array, score: Array, active: Index, margin: float
) -> tuple[Anchor, Array, Index]:
    """The next anchor, the scores at x, and the variables that may still matter.

    `score` is roughly right for the `active` variables.
    """
    zero, support = Anchor.at_zero(qp), np.count_nonzero(x)
    is_small_step = qp.gram.definite and np.abs(x - anchor.x).sum() <= SMALL_STEP * np.abs(x).sum()
    if qp.gram.rank is not None or qp.n * support <= SMALL_PASS / qp.gram.cost:
        anchor = zero._replace(x=x.copy(), sums=zero.sums_at(qp, x, None))
    elif is_small_step and (update := _from_anchor(qp, anchor, x, active)):
        return anchor, *update
    else:
        anchor = _anchored(qp, anchor if np.count_nonzero(x != anchor.x) < support else zero, x, score, active, margin)
    return anchor, scores(qp, x, anchor.sums), np.arange(qp.n)


def _anchored(qp: QP, last: Anchor, x: Array, score: Array, active: Index, margin: float) -> Anchor:
    sums, known = scores(qp, x, score), np.zeros(qp.n, bool)
    known[active] = True
    rough = ~(known & _could_matter(qp, x, score, known, NEAR * margin))
    sums[rough] = last.sums_at(qp, x, rough.nonzero()[0], np.float32)
    terms = (x - last.x) * qp.row_norm
    error = np.hypot(last.error, SINGLE_ERROR * dot(terms, terms) ** 0.5 * qp.row_norm)
    rough &= ~_could_matter(qp, x, scores(qp, x, sums), known, error + NEAR * margin)
    for origin, rows in ((last, ~rough & ~last.rough), (Anchor.at_zero(qp), ~rough & last.rough)):
        sums[rows] = origin.sums_at(qp, x, rows.nonzero()[0])
    return Anchor(x.copy(), sums, rough, error * rough)


def _from_anchor(qp: QP, anchor: Anchor, x: Array, active: Index) -> tuple[Array, Index] | None:
    """The scores after a small step from the anchor, and the variables that may still matter, if those are few."""
    known, sums = x != anchor.x, anchor.sums.copy()
    known[active] = True
    sums[known] = anchor.sums_at(qp, x, known.nonzero()[0])
    # Any other score has moved by at most its row's norm times the length of the step in feature space.
    radius = qp.row_norm * max(dot(x - anchor.x, sums - anchor.sums), 0.0) ** 0.5
    more = ~known & _could_matter(qp, x, scores(qp, x, sums), known, radius + anchor.error)
    if np.count_nonzero(more) > MOST_UNCERTAIN * qp.gram.n:
        return None
    sums[more] = anchor.sums_at(qp, x, more.nonzero()[0])
    known |= more
    doubtful = known & anchor.rough & _could_matter(qp, x, scores(qp, x, sums), known, anchor.error)
    sums[doubtful] = Anchor.at_zero(qp).sums_at(qp, x, doubtful.nonzero()[0])
    return scores(qp, x, sums), known.nonzero()[0]


def _could_matter(qp: QP, x: Array, score: Array, known: Mask, radius: Array | float) -> Mask:
    """The variables whose score, give or take `radius`, is not safely beyond the extremes of the known ones."""
    rises, falls = kkt.movable(qp, np.abs(x))
    high, low = kkt.extremes(qp, score, rises & known, falls & known)
    bottom, top = np.minimum(high, low), np.maximum(high, low)
    return (rises & (score + radius >= bottom)) | (falls & (score - radius <= top))

"""The point that decomposition works on, and what a solver for its working sets must offer."""

from enum import Enum
from math import hypot
from typing import Any, Protocol

import numpy as np

from qpsvm._util.arrays import EPS, Array, Index, dot
from qpsvm._util.deadline import Deadline
from qpsvm.qp import kkt
from qpsvm.qp.feasibility import SPECK, feasible_start
from qpsvm.qp.problem import QP
from qpsvm_backends._decomposition.refresh import Anchor, refreshed, scores

SLACK = 0.5
"""A variable is dropped once its score holds it at a bound by this many violations. At 0.25 too many come back."""
FULL = 0.9
"""The part of the largest working set that the free variables may fill before they have to take turns."""
FLAT = 1e-5
"""The part of its largest size below which a margin may be on its way to zero."""
DRIFT = {np.float32: 2e-7, np.float64: 4 * EPS}
"""The usual relative error of one term of a score's update."""


class State:
    """The point as x = s a between `low` and `high`, and each variable's score, -s times its gradient.

    Scores are current only for the active variables.
    """

    def __init__(self, qp: QP, start: Array | None, precision: Any, anchor: Anchor | None) -> None:
        from qpsvm.qp import conditions
        from qpsvm.solving import active_set
        from qpsvm_backends._decomposition import selection

        self.qp, self.loops, self._method, self._conditions = qp, selection, active_set, conditions
        self._group = qp.group.astype(np.intp)
        bound = qp.sign * qp.upper
        self.low, self.high = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
        self.level = np.zeros(len(qp.members))
        """Each group's multiplier, roughly."""
        self.margin, self.free = qp.gradient_unit, 0
        self.flat = False
        """Whether the margin is so small that the optimum may be w = 0."""
        self._ends = np.empty((len(qp.members), 4))
        self._members, self._chosen = np.empty(0, np.intp), np.zeros(qp.n, bool)
        alpha = feasible_start(qp.batch) if start is None else start
        if start is not None and anchor is None:  # A start may be all but optimal, and float32 would blur that.
            self.reset(alpha, qp.gradient(alpha))
            return
        x = qp.sign * alpha
        anchor = Anchor.at_zero(qp) if anchor is None else anchor.snapped(x)
        self.reset(alpha, -qp.sign * scores(qp, x, anchor.sums_at(qp, x, None, precision)))
        self.anchor = anchor
        self._drifted((x - anchor.x)[x != anchor.x], qp.row_norm[x != anchor.x], precision)

    def reset(self, alpha: Array, gradient: Array) -> None:
        """Go on from a point whose whole gradient is known."""
        qp = self.qp
        self.x, self.score, self.active = qp.sign * alpha, -qp.sign * gradient, np.arange(qp.n)
        self.anchor = Anchor(self.x.copy(), scores(qp, self.x, self.score), np.zeros(qp.n, bool))
        self.drift = self._least_drift()
        """How far rounding has probably moved the scores."""

    def refresh(self) -> float:
        """Undo the drift, and bring back the dropped variables that may matter. Returns the violation, in margins."""
        point = self.x, self.score, self.active
        self.anchor, self.score, self.active = refreshed(self.qp, self.anchor, *point, self.margin)
        self.drift = self._least_drift()
        return self.survey() / self.margin

    def relative_gap(self) -> float:
        """Just after `refresh`, the duality gap against the objective."""
        qp, x = self.qp, self.x
        gap = self.loops.duality_gap(self.point, qp.batch.vectors.ridge)
        return gap / max(abs(dot(x, qp.sign * qp.p - self.score)) / 2, qp.least_objective)

    def alpha(self) -> Array:
        """The point, with what is a speck from a bound put on it."""
        alpha, upper = np.abs(self.x), self.qp.upper
        speck = SPECK * np.minimum(alpha.max(), upper)
        return np.where(alpha <= speck, 0.0, np.where(upper - alpha <= speck, upper, alpha))

    def _least_drift(self) -> float:
        norms = self.qp.row_norm
        return EPS * float(norms.max(where=self.x != 0, initial=0.0)) * dot(np.abs(self.x), norms)

    def _drifted(self, steps: Array, norms: Array, precision: Any) -> None:
        terms = steps * norms
        self.drift = hypot(self.drift, DRIFT[precision] * float(norms.max(initial=0.0)) * dot(terms, terms) ** 0.5)

    @property
    def point(self) -> Any:
        vectors = self.x, self.low, self.high, self.score, self._group
        return self._method.Point(*vectors, self._ends, self.level, len(self.qp.total))

    def survey(self) -> float:
        """The largest violation among the active variables. It also brings `level` and `margin` up to date."""
        violation, self.free = self._method.survey(self.point, self.active)
        self.violation = violation
        if self.qp.margin is None:
            terms = dot(np.abs(self.x), self.qp.row_norm) ** 2
            self.margin = self._conditions.margin_at(self.qp.batch.vectors, 0, self.level, terms)
            self.flat = len(self.level) == 2 and self.margin < FLAT * self.qp.largest_margin
        return violation

    def on_ray(self) -> bool:
        return self.qp.may_be_unbounded and kkt.is_ray(self.qp, np.abs(self.x), -self.qp.sign * self.score)

    def select(self, violation: float, fresh: int, growth: float, most: int) -> tuple[Index, Index]:
        """Drop settled variables, and split the rest into the next working set and the others."""
        self.active = self.active[: self.loops.shrink(self.point, self.active, SLACK * violation)]
        count = len(self.active)
        spare = 2 * len(self.level)  # Each group's worst pair always gets in.
        if count <= min(self.free + 1.5 * fresh, most):
            keep = fresh = count
        elif self.free > min(most * FULL, most - 2 * spare):
            # The free variables take turns anyway, and SMO's steps are cheaper on a small set.
            keep = fresh = min(2 * fresh, most // 2)
        else:
            fresh = min(max(fresh, int(growth * self.free)), most // 2, most - self.free)
            keep = most - fresh
        members, others = np.empty(min(count, most), np.intp), np.empty(count, np.intp)
        shares = np.empty((2 * len(self.level), self.loops.BINS + 1))
        size = self.loops.choose(
            self.point, self.active, violation, self._members, self.free, keep, fresh, self._chosen, members, others,
            shares,
        )  # fmt: skip
        self._members = members[:size]
        return self._members, others[: count - size]

    def propagate(self, members: Index, before: Array, others: Index, precision: Any) -> int:
        """Update the others' scores for the members' move from `before`. Returns how many moved."""
        qp, step = self.qp, self.x[members] - before
        moved = step.nonzero()[0]
        moved, step = members[moved], step[moved]
        self._drifted(step, qp.row_norm[moved], precision)
        if len(others):
            self.score[others] -= qp.kernel_product(others, moved, step, precision)
        return len(moved)


class Outcome(Enum):
    REACHED = "reached its target"
    STALLED = "stalled"
    FAILED = "failed"


class Inner(Protocol):
    """A solver for working sets."""

    most: int
    """The largest working set that it takes."""
    fresh: int
    """How many new variables it likes in each."""
    growth: float
    """Or how many for each free variable, if that is more."""
    precision: Any
    """The precision in which scores need updating."""
    exact: bool
    """Whether it solves a working set to the rounding floor, whatever the target."""
    message: str
    whole_up_to: int = 0
    """Variables up to which it would rather have them all at once, and shrink for itself."""

    def wants_to_take_over(self, state: State) -> bool:
        """Whether it would do better from here than a solver that has not stalled."""
        return False

    def prepare(self, qp: QP) -> None:
        """Get ready to take over from another solver."""
        return None

    def improve(
        self, state: State, members: Index, target: float, steps: float, deadline: Deadline
    ) -> tuple[Outcome, int]:
        """Update x and the score of `members`, until they violate by at most `target`. Also returns its steps."""

"""The point that decomposition works on, and what a solver for its working sets must offer."""

from enum import Enum
from math import hypot
from typing import Any, Protocol

import numpy as np

from qpsvm._util.arrays import EPS, Array, Index, dot
from qpsvm.qp.certificate import is_ray, margin_at
from qpsvm.qp.problem import QP

SLACK = 0.5
"""A variable is dropped once its score holds it at a bound by this many violations. At 0.25 too many come back."""
FULL = 0.9
"""The part of the largest working set that the free variables may fill before they have to take turns."""


class State:
    """The point as x = s a between `low` and `high`, and each variable's score, -s (Q a + p).

    Scores are current only for the active variables.
    """

    def __init__(self, qp: QP, alpha: Array, gradient: Array, precision: Any) -> None:
        from qpsvm_backends._decomposition import selection

        self.qp, self.loops = qp, selection
        bound = qp.sign * qp.upper
        self.low, self.high = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
        self.unbounded = bool(qp.upper.min() == np.inf)
        self.level = np.zeros(len(qp.total))
        """Each group's multiplier, roughly."""
        self.margin, self.free = qp.gradient_unit, 0
        self.flat = False
        """Whether the margin is so small that the optimum may be w = 0."""
        self._ends = np.empty((len(qp.total), 4))
        self._members, self._chosen = np.empty(0, np.intp), np.zeros(qp.n, bool)
        self.reset(alpha, gradient)
        self._drifted(alpha[alpha > 0], qp.reach[alpha > 0], precision)

    def reset(self, alpha: Array, gradient: Array) -> None:
        """Go on from a point whose whole gradient is known."""
        qp = self.qp
        self.x, self.score, self.active = qp.sign * alpha, -qp.sign * gradient, np.arange(qp.n)
        self.drift = EPS * float(qp.reach.max(where=alpha > 0, initial=0.0)) * dot(alpha, qp.reach)
        """How far rounding has probably moved the scores."""

    def _drifted(self, steps: Array, reach: Array, precision: Any) -> None:
        error = (2e-7 if precision is np.float32 else 4 * EPS) * float(reach.max(initial=0.0))
        self.drift = hypot(self.drift, error * dot(pulls := steps * reach, pulls) ** 0.5)

    def _view(self) -> tuple[Any, ...]:
        return self.x, self.low, self.high, self.score, self.qp.group, self.active, self._ends, self.level

    def survey(self) -> float:
        """The largest violation among the active variables. It also brings `level` and `margin` up to date."""
        violation, self.free = self.loops.survey(*self._view())
        if self.qp.margin is None:
            self.margin = margin_at(self.qp, self.level, dot(np.abs(self.x), self.qp.reach))
            self.flat = len(self.level) == 2 and self.margin < 1e-5 * self.qp.pull
        return violation

    def on_ray(self) -> bool:
        return self.unbounded and is_ray(self.qp, np.abs(self.x), -self.qp.sign * self.score)

    def select(self, violation: float, fresh: int, growth: float, most: int) -> tuple[Index, Index]:
        """Drop settled variables, and split the rest into the next working set and the others."""
        self.active = self.active[: self.loops.shrink(*self._view(), SLACK * violation)]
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
            *self._view(), violation, self._members, self.free, keep, fresh, self._chosen, members, others, shares
        )
        self._members = members[:size]
        return self._members, others[: count - size]

    def propagate(self, members: Index, before: Array, others: Index, precision: Any) -> int:
        """Update the others' scores for the members' move from `before`. Returns how many moved."""
        qp, step = self.qp, self.x[members] - before
        moved = step.nonzero()[0]
        moved, step = members[moved], step[moved]
        self._drifted(step, qp.reach[moved], precision)
        if len(others):
            self.score[others] -= qp.kernel_product(moved, step, others, precision)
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

    def prepare(self, qp: QP) -> None:
        """Get ready to take over from another solver."""
        return None

    def improve(
        self, state: State, members: Index, target: float, steps: float, deadline: float
    ) -> tuple[Outcome, int]:
        """Update x and the score of `members`, until they violate by at most `target`. Also returns its steps."""

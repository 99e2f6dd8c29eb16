"""Whether two solutions of one convex QP are the same answer, as far as their certificates can tell.

A feasible alpha whose objective is within G of the optimum's has (a - a*)'Q(a - a*) <= 2 G, so its w lies within
sqrt(2 G) of the optimal w. Every tolerance here follows from that; docs/compare.md has the steps.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qpsvm._util.arrays import Array, dot
from qpsvm.qp.batch import SMALLEST
from qpsvm.qp.feasibility import project
from qpsvm.qp.problem import QP
from qpsvm.solving.solution import Solution

MOST_UNDECIDED = 2500
"""Variables up to which uniqueness is tested. Their eigenvalues take about a second."""
SINGULAR = 100.0
"""A curvature below this many times the rounding error of the eigenvalues counts as zero."""


class Uncertainty(NamedTuple):
    """How far a solution can be from the optimum, in the QP's own units."""

    objective: float
    w: float
    """In feature space. A decision value at x, before b is added, is within w sqrt(K(x, x))."""
    b: float
    """For each multiplier."""


class Difference(NamedTuple):
    """One quantity of two solutions, at the entry that uses most of its allowance."""

    what: str
    found: float
    allowed: float

    @property
    def within(self) -> bool:
        return self.found <= self.allowed

    def __str__(self) -> str:
        return f"{self.what} differs by {self.found:.1e}, where the certificates allow {self.allowed:.1e}"


@dataclass(frozen=True)
class Agreement:
    differences: tuple[Difference, ...]
    unique: bool
    """Whether the optimum was shown to be unique, so that alphas were compared entry by entry."""
    distance: float
    """The largest difference in alpha, relative to the largest alpha. If not unique, that in Q alpha, in margins."""

    @property
    def agree(self) -> bool:
        return all(difference.within for difference in self.differences)

    def __str__(self) -> str:
        return "; ".join(str(difference) for difference in self.differences if not difference.within)


def uncertainty(qp: QP, solution: Solution) -> Uncertainty:
    """What the certificate leaves open: its gap, its rounding floor, and alpha's distance from the constraints."""
    alpha, certificate, norms = solution.alpha, solution.certificate, _norms(qp)
    size = np.abs(alpha)
    weight, noise = dot(size, norms), certificate.floor * certificate.margin
    rounding = noise * float(size.sum()) + 2 * qp.gram.rounding * (weight**2 + dot(size, np.abs(qp.p)))
    unbalanced = dot(np.abs(np.array(certificate.multipliers)), np.abs(qp.sums(alpha) - qp.total))
    objective = certificate.absolute_gap + rounding + unbalanced
    w = (2 * objective) ** 0.5 + dot(np.abs(alpha - project(qp, alpha)), norms)
    # A multiplier is a weighted quantile of the scores, so it moves no further than they do.
    return Uncertainty(objective, w, w * float(norms.max()) + noise + 4 * qp.gram.rounding * float(np.abs(qp.p).max()))


class Reference:
    """An optimal solution that others are measured against."""

    def __init__(self, qp: QP, solution: Solution) -> None:
        self.qp, self.solution = qp, solution
        self.doubt = uncertainty(qp, solution)
        # The least force with which the optimum holds each variable at a bound. Where that is zero, it may be free.
        reduced = qp.reduced(qp.gradient(solution.alpha), solution.certificate.multipliers)
        self.force = np.abs(reduced) - (self.doubt.w * _norms(qp) + self.doubt.b)
        self.undecided = (self.force <= 0) & (qp.upper > 0)
        self.curvature = self._least_curvature()

    @property
    def unique(self) -> bool:
        """Whether the objective curves along every feasible direction of the variables that may be free."""
        return self.curvature > 0

    def agreement(self, other: Solution) -> Agreement:
        qp, ours, theirs = self.qp, self.solution.certificate, other.certificate
        doubt = Uncertainty(*np.add(self.doubt, uncertainty(qp, other)).tolist())
        step = other.alpha - self.solution.alpha
        moved = step.nonzero()[0]
        # Only a kernel that is definite by construction is known to be so on rows without weight too.
        known = np.flatnonzero(qp.gram.definite | (qp.upper > 0))
        sums = qp.kernel_product(known, moved, (qp.sign * step)[moved])
        multipliers = np.subtract(theirs.multipliers or 0.0, ours.multipliers or 0.0)
        if not qp.gram.definite and not qp.ungrouped:
            # Such a kernel is known to be definite only once centred, so b is read at the centre of the rows.
            multipliers, sums = multipliers + sums.mean(), sums - sums.mean()
        allowed = doubt.w * _norms(qp)[known]
        differences = [
            _worst("the objective", theirs.objective - ours.objective, doubt.objective),
            _worst("b", multipliers, doubt.b),
            _worst("Q alpha", sums, allowed),
            _worst("a decision value", sums + multipliers.mean(), allowed + doubt.b),
        ]
        distance = float(np.abs(sums).max()) / ours.margin
        if self.unique:
            differences.append(_worst("alpha", step, self._alpha_allowance(step, doubt)))
            distance = float(np.abs(step).max()) / max(float(self.solution.alpha.max()), SMALLEST * qp.unit)
        return Agreement(tuple(differences), self.unique, distance)

    def _alpha_allowance(self, step: Array, doubt: Uncertainty) -> Array:
        qp, held = self.qp, self.force > 0
        allowed = np.full(qp.n, np.inf)
        allowed[held] = doubt.objective / self.force[held]
        leak = float(np.abs(step[held]).sum() + np.abs(qp.sums(step)).sum())
        allowed[self.undecided] = (doubt.w + 2 * leak * _norms(qp).max()) / self.curvature**0.5 + leak
        # An unrefined alpha may lie outside the box.
        outside = sum(np.abs(a - a.clip(0, qp.upper)) for a in (self.solution.alpha, self.solution.alpha + step))
        return allowed + outside + 4 * qp.gram.rounding * self.solution.alpha.max()

    def _least_curvature(self) -> float:
        """Q's least eigenvalue on the undecided variables, along the equalities. Zero if that is not shown positive."""
        qp, free = self.qp, self.undecided.nonzero()[0]
        groups = qp.group[free] == np.intersect1d(qp.group[free], np.arange(len(qp.total)))[:, None]
        if len(free) == len(groups):
            return np.inf
        if len(free) > MOST_UNDECIDED:
            return 0.0
        K = qp.block(free)
        size = float(np.linalg.norm(K))
        # Directions that break an equality are projected out, and given a curvature above all others.
        U = groups / np.sqrt(groups.sum(axis=1, keepdims=True))
        K -= U.T @ (U @ K)
        K -= (K @ U.T - size * U.T) @ U
        least = float(np.linalg.eigvalsh(K)[0])
        return least if least > SINGULAR * qp.gram.rounding * size else 0.0


def _norms(qp: QP) -> Array:
    """The length of each variable's row in feature space, or a bound on it."""
    return qp.row_norm if qp.gram.definite else np.full(qp.n, 2 * qp.row_norm.max())


def _worst(what: str, found: Array | float, allowed: Array | float) -> Difference:
    size, room = np.broadcast_arrays(np.abs(np.atleast_1d(found)), allowed)
    at = np.argmax(size / np.maximum(room, 1e-200))
    return Difference(what, float(size[at]), float(room[at]))

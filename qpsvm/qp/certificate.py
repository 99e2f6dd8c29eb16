"""How good an answer is. `judge.py` makes these, and docs/mathematics.md derives each field."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from qpsvm._util.arrays import EPS, Array, Mask
from qpsvm.qp.feasibility import FEASIBLE

WORST_FLOOR = 1e-3
"""The largest rounding floor that may stand in for the tolerance."""
LEAST_MARGIN = 1e7 * EPS
"""A rho below this part of a score's terms is rounding error, against which nothing can be measured."""
NEAR_OPTIMUM = 100
"""Floors of violation within which a point has about the optimum's floor."""


@dataclass(frozen=True)
class Certificate:
    objective: float
    """The dual objective, as minimised."""
    infeasibility: float
    """Box and equality error, relative to alpha's own scale."""
    gap: float
    """The relative duality gap: a bound on the objective's error."""
    violation: float
    """The largest violating pair, in margins. With a witness, at least its relative squared distance from alpha's w."""
    floor: float
    """A bound on the rounding error of `violation`, and on the violation that rounding alone can cause."""
    absolute_gap: float
    """The gap in the objective's units. Infinite under a hard margin while alpha does not separate the classes."""
    margin: float
    """The unit of `violation` and `floor`."""
    multipliers: tuple[float, ...]
    """The best multiplier of each equality, or the middle of the best ones."""

    @property
    def answered(self) -> bool:
        """Whether there was a finite alpha to judge."""
        return math.isfinite(self.objective)

    def meets(self, tol: float) -> bool:
        """Whether alpha is feasible to rounding and within `tol`, or within a floor that may stand in for it."""
        return bool(_meets(self, tol))

    def close(self, tol: float) -> bool:
        """Whether the gap and the infeasibility are within `tol`: the test for an unrefined answer."""
        return self.infeasibility <= tol and self.gap <= tol

    @property
    def beyond_float64(self) -> bool:
        """Whether alpha is near enough to an optimum to say that the floor there is beyond the limit.

        The further the floor is above the limit, the less near it needs to be.
        """
        return self.floor > WORST_FLOOR and self.violation < NEAR_OPTIMUM * self.floor * (self.floor / WORST_FLOOR)


class Certificates:
    """Those of a batch. Each field of `Certificate` is an array here, and `multipliers` is QPs x equalities."""

    def __init__(self, figures: Array, multipliers: Array) -> None:
        self.figures, self.multipliers = figures, multipliers
        self.objective, self.infeasibility, self.gap, self.violation, self.floor, _, self.margin = figures

    @classmethod
    def blank(cls, count: int, equalities: int) -> Certificates:
        return cls(np.zeros((FIGURES, count)), np.zeros((count, equalities)))

    def __getitem__(self, k: int) -> Certificate:
        return Certificate(*self.figures[:, k].tolist(), tuple(self.multipliers[k].tolist()))  # type: ignore[call-arg]

    def __setitem__(self, k: int, certificate: Certificate) -> None:
        *self.figures[:, k], multipliers = vars(certificate).values()
        self.multipliers[k] = multipliers or 0.0

    def meet(self, tol: float) -> Mask:
        return _meets(self, tol)


def _meets(certificate: Certificate | Certificates, tol: float) -> Any:
    allowed = np.maximum(tol, certificate.floor)
    within = (certificate.violation <= allowed) & (allowed <= max(tol, WORST_FLOOR))
    return within & (certificate.infeasibility <= FEASIBLE)


FIGURES = len(fields(Certificate)) - 1
NO_ANSWER = Certificate(math.nan, math.inf, math.inf, math.inf, 0.0, math.inf, 1.0, ())

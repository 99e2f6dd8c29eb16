"""The outcome of a solve."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from qpsvm._util.arrays import Array
from qpsvm._util.display import html_table, text_table
from qpsvm.errors import InputError
from qpsvm.qp.certificate import Certificate
from qpsvm.qp.convexity import Convexity
from qpsvm.qp.judge import certify
from qpsvm.qp.primal import Primal, primal_of
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Claim

POOR = 1e-3
"""The gap or infeasibility above which a raw answer counts as wrong, not merely unpolished."""
SAME_FIGURE = 1e-6
"""How far two certificates of one answer may differ, beyond their floors."""


def is_poor(raw: Certificate, tol: float) -> bool:
    return not (raw.close(max(POOR, tol)) or raw.meets(tol))


class Status(StrEnum):
    OPTIMAL = "optimal"
    STATIONARY = "stationary"
    INACCURATE = "inaccurate"
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"
    UNBOUNDED = "unbounded"
    NON_CONVEX = "non_convex"
    FAILED = "failed"

    @property
    def certified(self) -> bool:
        return self in (Status.OPTIMAL, Status.STATIONARY)


class Timings(dict[str, float]):
    """Seconds for kernel, setup, solve, refine and certify, by key or as attributes."""

    def __getattr__(self, name: str) -> float:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def _unpickle(self: object, state: dict[str, Any]) -> None:
    """Pickles of 0.1.0 have no counts."""
    vars(self).update({"counts": {}} | state)


@dataclass(frozen=True)
class Attempt:
    """One call of a backend, with what it claimed and what its untouched answer was worth."""

    backend: str
    claim: Claim
    tol: float
    scaled: bool
    gap: float
    infeasibility: float
    iterations: int | None = None
    counts: dict[str, float] = field(default_factory=dict, hash=False)

    __setstate__ = _unpickle


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    alpha: Array
    status: Status
    certificate: Certificate
    raw: Certificate
    """The certificate of the backend's first answer, untouched. `claim` and `message` are that answer's too."""
    rescued: bool
    """Whether that answer was poor, and refinement or a retry made a certified one all the same."""
    backend: str
    iterations: int | None
    timings: Timings
    claim: Claim
    message: str
    attempts: tuple[Attempt, ...]
    convexity: Convexity
    w: Array | None = None
    """The witness, where a linear model's alpha lacks the digits to give w."""
    counts: dict[str, float] = field(default_factory=dict)
    """The backend's own measures of cost. These and `iterations` are of the call that gave alpha: see `attempts`."""

    __setstate__ = _unpickle

    @property
    def certified(self) -> bool:
        return self.status.certified

    def primal(self, qp: QP) -> Primal:
        """The primal objective, the slacks and the bounds' multipliers, at the cost of two passes over K.

        It takes the QP that was solved, because a solution does not keep the data.
        """
        if not self.certificate.answered:
            raise InputError(f"The solve ended as {self.status}, with no answer, so there is no primal point.")
        own, fresh = self.certificate, certify(qp, self)
        allowed = SAME_FIGURE + own.floor + fresh.floor
        figures = [(each.objective / qp.least_objective, each.violation, each.infeasibility) for each in (own, fresh)]
        if not np.allclose(figures[0], figures[1], rtol=allowed, atol=allowed):
            raise InputError("This is not the QP that was solved. Give qpsvm.dual the same data and options as before.")
        return primal_of(qp, self.alpha, self.w, fresh.multipliers)

    def summary(self) -> list[tuple[str, str]]:
        c = self.certificate
        rows = [
            ("status", self.status + " (rescued)" * self.rescued),
            ("backend", self.backend + (f", {self.iterations:,} iterations" if self.iterations is not None else "")),
            ("objective", f"{c.objective:.10g}"),
            ("KKT violation", f"{c.violation:.1e} (rounding floor {c.floor:.1e})"),
            ("gap", f"{c.gap:.1e} (raw {self.raw.gap:.1e})"),
            ("nonzero alphas", f"{np.count_nonzero(self.alpha):,} of {len(self.alpha):,}"),
            ("seconds", f"{sum(self.timings.values()):.3g}"),
        ]
        if self.convexity is not Convexity.BY_CONSTRUCTION:
            rows.append(("kernel matrix", self.convexity))
        if self.message and not self.certified:
            rows.append(("message", self.message))
        return rows

    def __repr__(self) -> str:
        return text_table("Solution", (), self.summary())

    def _repr_html_(self) -> str:
        return html_table("Solution", (), self.summary())

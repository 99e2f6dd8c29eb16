"""A convergence curve: the judge's figures for a backend's iterates, beside what each had cost."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qpsvm._util.display import html_table, text_table
from qpsvm.comparing.recording import Point
from qpsvm.qp.certificate import NO_ANSWER
from qpsvm.qp.judge import examine
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Claim

if TYPE_CHECKING:
    from pandas import DataFrame

FIGURES = ("objective", "gap", "infeasibility", "violation")


class Method(StrEnum):
    """How the points were come by."""

    RECORDED = "recorded"
    ITERATION_LIMITS = "iteration limits"
    TOLERANCES = "tolerances"
    END_POINT = "end point"


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    backend: str
    method: Method
    columns: dict[str, NDArray[Any]]
    """iteration, seconds, objective, gap, infeasibility, violation, objective_error, and then the backend's counts."""
    reference: float
    """The optimum against which `objective_error` is measured, or NaN."""
    claim: Claim
    message: str
    """The backend's own account of how its run ended."""

    def __len__(self) -> int:
        return len(self.columns["seconds"])

    def to_frame(self) -> DataFrame:
        """A pandas frame with a row for each point."""
        from pandas import DataFrame

        return DataFrame(self.columns)

    def summary(self) -> list[tuple[str, str]]:
        rows = [("backend", self.backend), ("points", f"{len(self):,} ({self.method})"), ("claim", str(self.claim))]
        rows += [("message", self.message)] * bool(self.message)
        return rows + [(f"last {name}", f"{column[-1]:.6g}") for name, column in self.columns.items() if len(column)]

    def __repr__(self) -> str:
        return text_table("Curve", (), self.summary())

    def _repr_html_(self) -> str:
        return html_table("Curve", (), self.summary())


def judged(qp: QP, points: list[Point], reference: float) -> dict[str, NDArray[Any]]:
    """The columns of a curve, from points in the caller's terms."""
    certificates = [NO_ANSWER if each.alpha is None else examine(qp, each.alpha, each.w).certificate for each in points]
    # Noise only adds time, so a run that went further in less time is the better measure of a shorter one.
    seconds = np.minimum.accumulate([each.seconds for each in reversed(points)])[::-1]
    columns = {"iteration": _numbers([each.iteration for each in points]), "seconds": seconds}
    columns |= {name: np.array([getattr(each, name) for each in certificates]) for name in FIGURES}
    columns["objective_error"] = np.abs(columns["objective"] - reference) / max(abs(reference), qp.least_objective)
    for name in dict.fromkeys(name for each in points for name in each.counts):
        columns[f"{name}_count" if name in columns else name] = _numbers([each.counts.get(name) for each in points])
    return columns


def _numbers(values: list[Any]) -> NDArray[Any]:
    """Integers stay so, unless some are unknown."""
    return np.array([np.nan if value is None else value for value in values])

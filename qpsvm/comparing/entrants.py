"""One backend in a comparison: whether it runs, what it has done so far, and its verdict."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qpsvm.agreement import Agreement
from qpsvm.comparing.grading import SLACK, declared_accuracy
from qpsvm.comparing.report import Row
from qpsvm.errors import InputError, QPSVMError, TooLargeError
from qpsvm.models.model import Model
from qpsvm.qp.certificate import WORST_FLOOR
from qpsvm.qp.problem import QP
from qpsvm.solving.admission import check_capable
from qpsvm.solving.protocol import Backend
from qpsvm.solving.registry import available_backends, get_backend
from qpsvm.solving.solution import Solution, Status

_MEANINGS = {
    Status.UNBOUNDED: "the classes are not separable, so there is no optimum to compare",
    Status.NON_CONVEX: "the kernel matrix is indefinite, which this solver does not take",
    Status.STATIONARY: "the QP is not known to be convex, so stationary points need not agree",
}


@dataclass
class Entrant:
    """A backend, and what it has done on the QPs so far."""

    name: str
    backend: Backend
    refusal: QPSVMError | None = None
    solutions: list[Solution] = field(default_factory=list)
    agreements: list[Agreement] = field(default_factory=list)
    referred_to: int = 0
    remark: str = ""
    shortfall: str = ""
    """How the first of its first answers to miss the request did so."""
    reproducer: str = ""

    def admit(self, qp: QP, named: bool) -> None:
        most = self.backend.capabilities.max_size
        factored = self.backend.capabilities.factored and qp.rank is not None
        if not named and most is not None and qp.n > most and not factored:
            self.refusal = TooLargeError(f"{qp.n:,} variables are beyond its usual {most:,}; name it to run it anyway")
            return
        try:
            check_capable(self.backend, qp)
        except (InputError, TooLargeError) as error:
            self.refusal = error

    @property
    def is_at_fault(self) -> bool:
        """Whether it has been called and does not agree, for a cause other than the problem's having no optimum."""
        worst = self._worst
        faulty = self._verdict(worst)[0] not in ("reference", "agrees")
        return faulty and bool(worst.attempts) and worst.status not in _MEANINGS

    @property
    def finding(self) -> str:
        return self._verdict(self._worst)[1]

    @property
    def _worst(self) -> Solution:
        return max(self.solutions, key=lambda solution: (list(Status).index(solution.status), solution.rescued))

    def row(self, model: Model | None, qp: QP | None, tol: float) -> Row:
        if self.refusal is not None:
            return Row(self.name, "skipped", "skipped", note=str(self.refusal))
        solutions, worst, accuracy = self.solutions, self._worst, declared_accuracy(self.backend)
        counts = [solution.iterations for solution in solutions if solution.iterations is not None]
        b = n_support = None
        if model is not None:
            b, n_support = np.asarray(model.b).tolist(), len(model.support)
        elif qp is not None and has_point(worst):
            b = float(np.mean(worst.certificate.multipliers or 0.0))
            n_support = int(np.count_nonzero(qp.coefficients(worst.alpha)))
        verdict, note = self._verdict(worst)
        missed_tol = not all(solution.raw.close(SLACK * tol) for solution in solutions)
        distances = [agreement.distance for agreement in self.agreements]
        return Row(
            self.name,
            str(worst.status),
            verdict,
            sum(sum(solution.timings.values()) - solution.timings.kernel for solution in solutions),
            int(sum(counts)) if counts else None,
            _finite(sum(solution.certificate.objective for solution in solutions)),
            _finite(max(solution.raw.gap for solution in solutions)),
            _finite(max(solution.certificate.violation for solution in solutions)),
            b,
            n_support,
            max(distances) if len(distances) == len(solutions) else None,
            any(solution.rescued for solution in solutions),
            note or self.remark,
            accuracy if accuracy > SLACK * tol and missed_tol else 0.0,
            self.reproducer,
        )

    def _verdict(self, worst: Solution) -> tuple[str, str]:
        if worst.status is not Status.OPTIMAL:
            said = f"it claimed '{worst.claim}'" + f" ({worst.message})" * bool(worst.message)
            if worst.certificate.floor >= WORST_FLOOR:
                said = "float64 cannot certify its answer; scale the features, or lower C"
            return "failed", _MEANINGS.get(worst.status, said)
        if worst.rescued:
            raw = f"a gap of {worst.raw.gap:.1e} and an infeasibility of {worst.raw.infeasibility:.1e}"
            return "rescued", f"its first answer had {raw}; the optimum is the work of refinement or a retry"
        if self.shortfall:
            return "inexact", self.shortfall
        if apart := [agreement for agreement in self.agreements if not agreement.agree]:
            return "differs", str(apart[0])
        return "reference" if self.referred_to == len(self.solutions) else "agrees", ""


def entrants_for(backends: Any) -> list[Entrant]:
    if backends is None:
        backends = [name for name in available_backends() if not get_backend(name).capabilities.chooses]
    elif isinstance(backends, str) or not isinstance(backends, Iterable):
        backends = [backends]
    entrants: list[Entrant] = []
    for backend in map(get_backend, backends):
        twins = sum(entrant.backend.name == backend.name for entrant in entrants)
        entrants.append(Entrant(f"{backend.name}#{twins + 1}" if twins else backend.name, backend))
    if not entrants:
        raise InputError("backends is empty. Name at least one, or leave it out to compare all.")
    return entrants


def has_point(solution: Solution) -> bool:
    return solution.certificate.answered and solution.status is not Status.UNBOUNDED


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None

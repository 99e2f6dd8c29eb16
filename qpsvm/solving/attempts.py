"""One call of a backend: hand it the reduced and scaled QP, then judge and refine its answer on the caller's QP."""

from __future__ import annotations

from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import Array
from qpsvm._util.deadline import Deadline
from qpsvm.qp import presolve
from qpsvm.qp.certificate import NO_ANSWER, WORST_FLOOR, Certificate
from qpsvm.qp.convexity import Convexity, convexity
from qpsvm.qp.feasibility import feasible_start, is_feasible, is_in_box, project
from qpsvm.qp.judge import Verdict, checked_answer, examine
from qpsvm.qp.kkt import is_ray
from qpsvm.qp.problem import QP
from qpsvm.solving.admission import is_dense
from qpsvm.solving.protocol import Answer, Backend, Claim, Request, checked_counts
from qpsvm.solving.refine import is_futile, refine, without_dust
from qpsvm.solving.solution import Attempt, Status, Timings

POLISH_UP_TO = 200
"""Variables up to which even a certified answer is refined, because that costs next to nothing."""
_LIMITS = {Claim.ITERATION_LIMIT: Status.ITERATION_LIMIT, Claim.TIME_LIMIT: Status.TIME_LIMIT}


@dataclass(frozen=True)
class Outcome:
    """A backend's answer, and the point made of it."""

    answer: Answer
    status: Status
    attempt: Attempt | None = None
    raw: Certificate = NO_ANSWER
    alpha: Array | None = None
    w: Array | None = None
    certificate: Certificate = NO_ANSWER


class Posed(NamedTuple):
    """The QP and the start that a backend is given, and the way back to the caller's variables and units."""

    qp: QP
    start: Array | None
    reduction: presolve.Reduction
    unit: float
    w_unit: float

    def read(self, returned: Any, name: str) -> tuple[Answer, Array | None, Array | None]:
        """The backend's account, and its alpha and witness in the caller's terms, if they are usable."""
        given = returned if isinstance(returned, Answer) else Answer(returned)
        iterations, counts = None if given.iterations is None else int(given.iterations), checked_counts(given.counts)
        answer = Answer(None, Claim(given.claim), iterations, given.message, given.setup, counts=counts)
        if given.alpha is None:
            return answer, None, None
        try:
            return answer, *self.restored(given.alpha, given.w, name)
        except ValueError as error:
            return replace(answer, message=f"The {error} {answer.message}".strip()), None, None

    def restored(self, alpha: Any, w: Any, name: str) -> tuple[Array, Array | None]:
        column = np.squeeze(np.asarray(alpha)) if self.qp.n > 1 else np.ravel(alpha)
        alpha, w = checked_answer(self.qp, column, w, f" from {name}")
        # The products are new arrays, which the backend cannot change after the verdict.
        return self.reduction.expand(alpha * self.unit), None if w is None else w * self.w_unit


class Job:
    """What the calls of one solve share. Backends see `reduced`, and the judge sees only `qp`."""

    def __init__(self, qp: QP, backend: Backend, request: Request, precondition: bool) -> None:
        self.qp, self.request, self.precondition = qp, request, precondition
        self.deadline, self._booked = Deadline(request.time_limit), perf_counter()
        self.timings = Timings(kernel=0.0, setup=0.0, solve=0.0, refine=0.0, certify=0.0)

        merge = backend.capabilities.merge
        self._reduction = presolve.reduce(qp, merge) if precondition else presolve.Reduction(qp, qp)
        self.reduced, self.start = self._reduction.qp, None
        if request.start is not None:
            start = self._reduction.shrink(request.start)
            self.start = project(self.reduced, start, self.reduced.free(start))
        self._dense = is_dense(backend, self.reduced)
        self.book("setup")
        if self._dense:
            self.reduced = self.reduced.stored()
        self.book("kernel")
        self.convexity = convexity(self.reduced)
        self.book("certify")

    def book(self, phase: str) -> None:
        """Charge the time since the last booking to `phase`."""
        before, self._booked = self._booked, perf_counter()
        self.timings[phase] += self._booked - before

    def is_out_of_budget(self, answer: Answer) -> bool:
        return self.deadline.passed or self._hit_callers_limit(answer)

    def attempt(self, backend: Backend, tol: float, scaled: bool) -> Outcome:
        return self.outcome(backend, tol, scaled, *self._call(backend, tol, scaled))

    def outcome(
        self, backend: Backend, tol: float, scaled: bool, answer: Answer, alpha: Any, w: Array | None = None
    ) -> Outcome:
        """Judge and refine a call's alpha and witness, which are in the caller's variables and units."""
        verdict = None if alpha is None else examine(self.qp, alpha, w)
        raw = NO_ANSWER if verdict is None else verdict.certificate
        self.book("certify")
        cost = answer.iterations, dict(answer.counts)
        record = Attempt(backend.name, answer.claim, tol, scaled, raw.gap, raw.infeasibility, *cost)
        stopped = self._hit_callers_limit(answer)
        if alpha is None or verdict is None or not raw.answered:
            if not stopped:
                return Outcome(answer, Status.FAILED, record)
            alpha = feasible_start(self.qp.batch) if self.start is None else self._reduction.expand(self.start)
            w = None
            verdict = examine(self.qp, alpha)
        elif self.request.refined:
            refined, kept = self._refined(alpha, w, verdict, stopped)
            self.book("refine")
            if kept is not w or not np.array_equal(refined, alpha):
                alpha, w, verdict = refined, kept, examine(self.qp, refined, kept)
        self.book("certify")
        return Outcome(answer, self._status(answer, verdict), record, raw, alpha, w, verdict.certificate)

    def posed(self, scaled: bool) -> Posed:
        """A new copy for each call, since a backend may write to it."""
        qp, unit, w_unit = self.reduced.detached(), 1.0, 1.0
        if scaled:
            qp = presolve.centred(qp) if self.convexity is Convexity.VERIFIED and not qp.ungrouped else qp
            qp, unit, w_unit = presolve.scaled(qp), qp.unit, (qp.unit * qp.gradient_unit) ** 0.5
        return Posed(qp, None if self.start is None else self.start / unit, self._reduction, unit, w_unit)

    def _call(self, backend: Backend, tol: float, scaled: bool) -> tuple[Answer, Array | None, Array | None]:
        posed = self.posed(scaled)
        request = replace(self.request, tol=tol, time_limit=self.deadline.left, start=posed.start)
        self.book("setup")
        returned = backend.solve(posed.qp, request)
        self.book("solve")
        answer, alpha, w = posed.read(returned, backend.name)
        self.timings["solve"] -= answer.setup
        self.timings["setup"] += answer.setup
        return answer, alpha, w

    def _refined(self, alpha: Array, w: Array | None, verdict: Verdict, stopped: bool) -> tuple[Array, Array | None]:
        qp, tol = self.qp, self.request.tol
        if w is not None:  # A witness is kept only where alpha cannot do as well by itself.
            pair, verdict = verdict.certificate, examine(qp, alpha)
            alone = verdict.certificate
            good_enough = max(tol, pair.violation) if pair.meets(tol) else WORST_FLOOR
            hidden_margin = alone.margin > 2 * pair.margin
            if is_feasible(qp, alpha) and (hidden_margin or not alone.floor <= good_enough):
                return alpha, w
        if stopped or is_futile(qp, verdict.point, verdict.certificate):
            return project(qp, alpha), None
        if self._dense or qp.n <= POLISH_UP_TO or not (verdict.reaches(tol) and is_in_box(qp, alpha)):
            verdict = refine(qp, verdict, tol, self.deadline)
        return without_dust(qp, verdict, tol), None

    def _status(self, answer: Answer, verdict: Verdict) -> Status:
        certificate, tol = verdict.certificate, self.request.tol
        if verdict.reaches(tol) if self.request.refined else certificate.close(tol):
            return Status.OPTIMAL if self.convexity.convex else Status.STATIONARY
        if is_ray(self.qp, verdict.point, verdict.gradient):
            return Status.UNBOUNDED
        if answer.claim in _LIMITS and (self._hit_callers_limit(answer) or self._limit_on(answer.claim) is None):
            return _LIMITS[answer.claim]
        return Status.FAILED if answer.claim is Claim.FAILED else Status.INACCURATE

    def _limit_on(self, claim: Claim) -> float | None:
        return {Claim.ITERATION_LIMIT: self.request.max_iter, Claim.TIME_LIMIT: self.request.time_limit}.get(claim)

    def _hit_callers_limit(self, answer: Answer) -> bool:
        """Whether the caller's limit ended the call, and not one of the backend's own that came sooner."""
        if (limit := self._limit_on(answer.claim)) is None:
            return False
        return answer.claim is Claim.TIME_LIMIT or answer.iterations is None or answer.iterations >= limit

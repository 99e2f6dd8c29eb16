"""The outer loop: choose a working set, improve it, update the other active scores, and drop what is settled.

Scores drift in float32 and go stale for dropped variables, so they are refreshed whenever the active variables seem
optimal. A solve that does not simply converge has its point examined, which tells it when to hand over or give up.
"""

import numpy as np

from qpsvm._util.arrays import Array
from qpsvm._util.deadline import Deadline
from qpsvm.qp.batch import Batch
from qpsvm.qp.certificate import WORST_FLOOR, Certificate
from qpsvm.qp.feasibility import is_feasible, project
from qpsvm.qp.judge import Verdict, examine
from qpsvm.qp.kkt import is_ray
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Answer, Claim, Progress, Request
from qpsvm.solving.refine import NO_MARGIN, is_futile
from qpsvm_backends._decomposition.refresh import Anchor
from qpsvm_backends._decomposition.state import Inner, Outcome, State

REDUCTION, LAST_REDUCTION = 0.2, 1e-4
"""A working set is solved until its violation is this part of the whole problem's. 0.03 to 0.3 time alike.
The second figure is for a set that holds every active variable."""
ROUGH = 1e-3
"""The violation at which the dropped variables are first looked at again. Solving further is undone if any return."""
AIM = 0.5
"""The part of the tolerance to aim at, which leaves the rest for drift."""
GAP_PER_TOL = 100
"""The gap that is allowed beside a violation within the tolerance. A large C multiplies one into the other."""
LEAST_RANGE = 1e-6
"""The most that the tolerance is tightened where C is so small that all of f is a small part of a margin."""
IDLE_ROUNDS, IDLE_SWEEPS = 20, 4
"""Working sets, and beyond those sweeps over all variables, that may pass without halving the violation."""
HAND_OVER, GIVE_UP = 3, 10
"""Verdicts in a row without progress after which the other inner solver takes over, and after which the loop ends."""
MOST_VERDICTS = 40
"""Each stands for a stall, or for several sweeps over all variables that did not halve the violation."""


class Decomposition:
    def __init__(
        self, qp: QP, request: Request, inner: Inner, fallback: Inner | None, anchor: Anchor | None = None
    ) -> None:
        self.qp, self.request, self.inner, self.fallback = qp, request, inner, fallback
        self.deadline, self.limit = Deadline(request.time_limit), request.max_iter or np.inf
        self.tol = float(tolerances(qp.batch, request.tol)[0])
        self.gap = request.tol * (GAP_PER_TOL if request.refined else 1)
        self.state = State(qp, request.start, inner.precision, anchor)
        self.iterations = self.verdicts = self.failures = self.idle = 0
        self.best: Certificate | None = None

    def solve(self) -> Answer:
        state, violation = self.state, np.inf
        while True:
            outcome = self._rounds(first=violation == np.inf)
            if self._out_of_budget():
                return self._answer(Claim.ITERATION_LIMIT if self.iterations >= self.limit else Claim.TIME_LIMIT)
            before = violation
            if outcome is Outcome.REACHED and not (self.qp.may_be_unbounded or state.flat):
                violation = state.refresh()
                if violation <= self.tol and state.relative_gap() <= self.gap:
                    return self._answer(Claim.SOLVED)
                if self.tol < violation < before / 2:
                    continue
            verdict = self._examine()
            if ending := self._ending(verdict, outcome):
                return ending
            violation = verdict.certificate.violation
            if self.fallback is not None and (outcome is not Outcome.REACHED or self.idle == HAND_OVER):
                self._swap()

    def _swap(self) -> None:
        assert self.fallback is not None
        self.inner, self.fallback = self.fallback, self.inner
        self.inner.prepare(self.qp)

    def _rounds(self, first: bool) -> Outcome:
        """Improve working sets until the active variables seem optimal, or stop getting better."""
        qp, state, inner, request = self.qp, self.state, self.inner, self.request
        lowest, idle, outcome = np.inf, 0, Outcome.REACHED
        while outcome is Outcome.REACHED and not self._out_of_budget():
            violation, started = state.survey(), lowest < np.inf
            request.record(state.alpha, iteration=self.iterations)
            if request.progress:
                support = int(np.count_nonzero(state.x))
                request.progress(Progress(self.iterations, violation / state.margin, request.tol, support))
            rough = ROUGH if first and len(state.active) < qp.n else 0.0
            target = max(max(AIM * self.tol, rough) * state.margin, state.drift)
            # Fresh scores always get one round, since they say more than any estimate of drift.
            settled = not violation > target and (first or started)
            blurred = started and inner.precision is np.float64 and state.drift > 10 * WORST_FLOOR * state.margin
            lowest, idle = (violation, 0) if violation < lowest / 2 else (lowest, idle + 1)
            stuck = idle > IDLE_ROUNDS + IDLE_SWEEPS * qp.n / min(inner.fresh, inner.most / 2)
            if settled or blurred or stuck or state.on_ray():
                break
            if self.fallback is not None and self.fallback.wants_to_take_over(state):
                return Outcome.STALLED

            if qp.n <= inner.whole_up_to and len(state.active) == qp.n:
                members, others, aim = state.active, state.active[:0], min(target, violation / 2)
            else:
                members, others = state.select(violation, inner.fresh, inner.growth, inner.most)
                aim = min(max(target, (REDUCTION if len(others) else LAST_REDUCTION) * violation), violation / 2)
            before = state.x[members]
            outcome, steps = inner.improve(state, members, aim, self.limit - self.iterations, self.deadline)
            self.iterations += steps
            if not state.propagate(members, before, others, inner.precision) and outcome is Outcome.REACHED:
                outcome = Outcome.STALLED
            if inner.exact and (state.flat or not len(others)):
                break
        return outcome

    def _examine(self) -> Verdict:
        """Judge the point, go on from the judge's gradient, and aim lower if the gap is large for the violation."""
        qp, alpha = self.qp, np.abs(self.state.x)
        # What rounding did to the equalities while alpha was far larger is undone first.
        verdict = examine(qp, alpha if is_feasible(qp, alpha) else project(qp, alpha, qp.free(alpha)))
        self.state.reset(verdict.point, verdict.gradient)
        certificate = verdict.certificate
        if certificate.violation <= self.tol and certificate.gap > self.gap:
            self.tol = certificate.violation * self.gap / certificate.gap
        return verdict

    def _ending(self, verdict: Verdict, outcome: Outcome) -> Answer | None:
        """The answer, if the verdict shows that there is nothing more to gain."""
        certificate = verdict.certificate
        if verdict.reaches(self.tol) or certificate.beyond_float64:
            return self._answer(Claim.SOLVED if certificate.meets(self.request.tol) else Claim.INACCURATE)
        if is_ray(self.qp, verdict.point, verdict.gradient):
            return self._answer(Claim.UNBOUNDED)
        if is_futile(self.qp, verdict.point, certificate):
            return self._answer(Claim.INACCURATE, NO_MARGIN)
        if outcome is Outcome.FAILED and self.fallback is None:
            return self._answer(Claim.FAILED, self.inner.message)
        self.best, self.idle = (certificate, 0) if _progressed(self.best, verdict) else (self.best, self.idle + 1)
        self.verdicts, self.failures = self.verdicts + 1, self.failures + (outcome is Outcome.FAILED)
        exhausted = self.idle >= GIVE_UP or self.verdicts >= MOST_VERDICTS or self.failures >= HAND_OVER
        if exhausted or not certificate.answered:
            return self._answer(Claim.INACCURATE, "the working sets made no more progress")
        return None

    def _out_of_budget(self) -> bool:
        return self.iterations >= self.limit or self.deadline.passed

    def _answer(self, claim: Claim, message: str = "") -> Answer:
        return Answer(self.state.alpha(), claim, self.iterations, message)


def tolerances(batch: Batch, tol: float) -> Array:
    """Each QP's, which is tighter where C is so small that all of f is a small part of a margin."""
    if not batch.margin:
        return np.full(len(batch), tol)
    range_of_f = np.where(batch.curvature > 0, batch.curvature, np.inf) * batch.segments.sum(batch.upper) / batch.margin
    return tol * np.maximum(np.minimum(range_of_f, 1.0), LEAST_RANGE)


def _progressed(best: Certificate | None, verdict: Verdict) -> bool:
    """Whether the violation has halved, or the objective has closed a part of the gap that is more than rounding."""
    if best is None:
        return True
    now = verdict.certificate
    gain = best.objective - now.objective
    noticeable = max(1e-3 * min(best.absolute_gap, abs(best.objective)), verdict.resolution * abs(now.objective))
    return gain > noticeable or (now.violation < best.violation / 2 and gain > -noticeable)

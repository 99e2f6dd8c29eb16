"""Working sets solved by another backend, through the driver, which scales, refines and certifies each."""

from dataclasses import replace

import numpy as np

from qpsvm._util.arrays import Array, Index
from qpsvm._util.deadline import Deadline
from qpsvm.qp.problem import QP
from qpsvm.solving.admission import check_capable
from qpsvm.solving.attempts import Job
from qpsvm.solving.driver import refusal, solve
from qpsvm.solving.protocol import Answer, Backend, Claim, Request
from qpsvm.solving.solution import Status, is_poor
from qpsvm_backends._decomposition.state import Inner, Outcome, State

GROWTH = 100.0
"""How far an unbounded alpha may grow in one round. That keeps every subproblem bounded."""


def bounded(part: QP, alpha: Array, unit: float) -> QP:
    if part.ridge is not None and not part.may_be_unbounded:
        return part
    return replace(part, upper=np.where(np.isinf(part.upper), GROWTH * max(alpha.max(), unit), part.upper))


class Delegate(Inner):
    precision = np.float64
    growth = 0.0
    exact = True

    def __init__(self, backend: Backend, most: int, fresh: int, graded: bool = True) -> None:
        """A `graded` backend fails if most of its answers are wrong, so that refinement does not do its work."""
        self.backend, self.most, self.fresh, self.graded = backend, most, fresh, graded
        self.rounds = self.poor = 0
        self.message = ""

    def whole(self, qp: QP, request: Request) -> Answer:
        """A QP that is one working set. The backend is called once, so the caller's driver grades its first answer."""
        backend, own = self.backend, Request(request.tol, None, request.time_limit, request.start, refined=False)
        check_capable(backend, qp)
        job = Job(qp, backend, own, precondition=True)
        first = refusal(job, backend) or job.attempt(backend, own.tol, backend.capabilities.scaled)
        if first.status is Status.UNBOUNDED:
            return Answer(first.alpha, Claim.UNBOUNDED, 1)
        claim = Claim.INACCURATE if first.answer.claim is Claim.ITERATION_LIMIT else first.answer.claim
        return Answer(first.alpha, claim, 1, first.answer.message)

    def improve(
        self, state: State, members: Index, target: float, steps: float, deadline: Deadline
    ) -> tuple[Outcome, int]:
        qp = state.qp
        sign, alpha = qp.sign[members], np.abs(state.x[members])
        # Taking the multipliers out changes the objective by a constant, and keeps the gradient small.
        level = state.level[qp.group[members]]
        part = qp.subproblem(members, alpha, sign * (level - state.score[members]))
        part, tol = replace(bounded(part, alpha, qp.unit), margin=state.margin), min(target / state.margin, 1e-6)
        solution = solve(part, self.backend, tol=tol, time_limit=deadline.left, start=alpha)

        self.rounds += 1
        self.poor += solution.rescued or (solution.raw.answered and is_poor(solution.raw, tol))
        if self.graded and self.poor > self.rounds / 2 + 1:
            self.message = f"{solution.backend} answered {self.poor} of {self.rounds} subproblems wrongly"
            return Outcome.FAILED, 1
        step = solution.alpha - alpha
        change = sign * part.times(step)
        if not solution.certified and not (sign * step) @ (state.score[members] - level - change / 2) > 0:
            self.message = f"{solution.backend} ended a subproblem as {solution.status}. {solution.message}".strip()
            return Outcome.FAILED, 1
        state.x[members] = sign * solution.alpha
        state.score[members] -= change
        return Outcome.REACHED if step.any() else Outcome.STALLED, 1

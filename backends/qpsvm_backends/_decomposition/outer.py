"""The outer loop: choose a working set, improve it, update the other active scores, and drop what is settled.

Scores drift in float32 and go stale for dropped variables. Neither limits accuracy, because the loop ends only on
the judge's word, and goes on from the judge's float64 gradient otherwise.
"""

from time import perf_counter

import numpy as np

from qpsvm.qp.certificate import NO_ANSWER, WORST_FLOOR, WORTH_FINISHING, Certificate, Judge, has_no_margin, is_ray
from qpsvm.qp.feasibility import FEASIBLE, project, vertex
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Answer, Claim, Progress, Request
from qpsvm_backends._decomposition.state import Inner, Outcome, State

REDUCTION = 0.2
"""A working set is solved until its violation is this part of the whole problem's. 0.03 to 0.3 time alike."""
ROUGH = 1e-3
"""The violation at which the dropped variables are first looked at again. Solving further is undone if any return."""
AIM = 0.5
"""The part of the tolerance to aim at, which leaves the rest for drift."""
HAND_OVER, GIVE_UP = 3, 10
"""Verdicts in a row without progress after which the other inner solver takes over, and after which the loop ends."""
MOST_VERDICTS = 40
"""Each stands for a stall, or for several sweeps over all variables that did not halve the violation."""


class Decomposition:
    def __init__(self, qp: QP, request: Request, inner: Inner, fallback: Inner | None) -> None:
        self.qp, self.request, self.inner, self.fallback = qp, request, inner, fallback
        self.deadline, self.limit = perf_counter() + (request.time_limit or np.inf), request.max_iter or np.inf
        # Where C is so small that all of f is a small part of a margin, f still deserves its digits.
        swing = qp.curvature * float(qp.upper.sum()) / qp.margin if qp.margin and qp.curvature else 1.0
        self.iterations, self.tol = 0, request.tol * min(max(swing, 1e-6), 1.0)
        self.judge = request.judge or Judge(qp)
        if request.start is None:
            self.state = State(qp, start := vertex(qp), qp.gradient(start, inner.precision), inner.precision)
        else:  # It may be all but optimal, and float32 would blur that.
            self.state = State(qp, request.start, self.judge.gradient_at(request.start.copy(), np.float64), np.float64)

    def solve(self) -> Answer:
        qp, state, request = self.qp, self.state, self.request
        judge, best, idle, exact = self.judge, NO_ANSWER, 0, np.inf
        verdicts = failures = 0
        while True:
            outcome = self._rounds(first=exact == np.inf)
            alpha = np.abs(state.x)
            if self._out_of_budget():
                return self._answer(Claim.ITERATION_LIMIT if self.iterations >= self.limit else Claim.TIME_LIMIT)
            state.reset(alpha, judge.gradient_at(alpha, np.float64))
            last, exact = exact, state.survey() / state.margin
            if outcome is Outcome.REACHED and self.tol < exact < last / 2 and not (state.unbounded or state.flat):
                continue

            if (verdict := judge.examine(alpha)).infeasibility > FEASIBLE:  # Rounding, from when alpha was far larger.
                verdict = judge.examine(alpha := project(qp, alpha, qp.free(alpha)), np.float64)
                state.reset(alpha, judge.gradient)
            # A large C multiplies a small violation into a large gap.
            if verdict.violation <= self.tol and verdict.gap > (gap := request.tol * (100 if request.refined else 1)):
                self.tol = verdict.violation * gap / verdict.gap
            if verdict.meets(self.tol) or verdict.hopeless:
                return self._answer(Claim.SOLVED if verdict.meets(request.tol) else Claim.INACCURATE)
            if state.unbounded and is_ray(qp, alpha, judge.gradient):
                return self._answer(Claim.UNBOUNDED)
            if qp.n > WORTH_FINISHING and has_no_margin(qp, alpha, verdict):
                return self._answer(Claim.INACCURATE, "the optimum is w = 0, which has no margin to measure in")
            if outcome is Outcome.FAILED and self.fallback is None:
                return self._answer(Claim.FAILED, self.inner.message)
            best, idle = (verdict, 0) if _progressed(best, verdict) else (best, idle + 1)
            verdicts, failures = verdicts + 1, failures + (outcome is Outcome.FAILED)
            if idle >= GIVE_UP or verdicts >= MOST_VERDICTS or failures >= HAND_OVER or verdict is NO_ANSWER:
                return self._answer(Claim.INACCURATE, "the working sets made no more progress")
            if self.fallback is not None and (outcome is not Outcome.REACHED or idle == HAND_OVER):
                self.inner, self.fallback = self.fallback, self.inner
                self.inner.prepare(qp)

    def _rounds(self, first: bool) -> Outcome:
        """Improve working sets until the active variables seem optimal, or it is time for the judge to look."""
        qp, state, inner, request = self.qp, self.state, self.inner, self.request
        lowest, rounds, outcome = np.inf, 0, Outcome.REACHED
        while outcome is Outcome.REACHED and not self._out_of_budget():
            violation = state.survey()
            if request.progress:
                support = int(np.count_nonzero(state.x))
                request.progress(Progress(self.iterations, violation / state.margin, request.tol, support))
            rough = ROUGH if first and len(state.active) < qp.n else 0.0
            target = max(max(AIM * self.tol, rough) * state.margin, state.drift)
            # After a verdict there is always one round, since the judge knows better than any estimate of drift.
            if (not violation > target and (first or lowest < np.inf)) or state.on_ray():
                break
            if lowest < np.inf and inner.precision is np.float64 and state.drift > 10 * WORST_FLOOR * state.margin:
                break  # Even float64 may be too little, and only the judge can say.
            lowest, rounds = (violation, 0) if violation < lowest / 2 else (lowest, rounds + 1)
            if rounds > 20 + 4 * qp.n / min(inner.fresh, inner.most / 2):
                break

            members, others = state.select(violation, inner.fresh, inner.growth, inner.most)
            aim = min(max(target, (REDUCTION if len(others) else 1e-4) * violation), violation / 2)
            before = state.x[members]
            outcome, steps = inner.improve(state, members, aim, self.limit - self.iterations, self.deadline)
            self.iterations += steps
            if not state.propagate(members, before, others, inner.precision) and outcome is Outcome.REACHED:
                outcome = Outcome.STALLED
            if inner.exact and (state.flat or not len(others)):
                break
        return outcome

    def _out_of_budget(self) -> bool:
        return self.iterations >= self.limit or perf_counter() > self.deadline

    def _answer(self, claim: Claim, message: str = "") -> Answer:
        return Answer(np.abs(self.state.x), claim, self.iterations, message)


def _progressed(best: Certificate, now: Certificate) -> bool:
    """Whether the violation has halved, or the objective has closed a part of the gap that is more than rounding."""
    if best is NO_ANSWER:
        return True
    gain = best.objective - now.objective
    noticeable = max(1e-3 * min(best.absolute_gap, abs(best.objective)), now.floor * abs(now.objective))
    return gain > noticeable or (now.violation < best.violation / 2 and gain > -noticeable)

"""The outer loop: choose a working set, improve it, update the other active scores, and drop what is settled.

Scores drift in float32 and go stale for dropped variables. Neither limits accuracy, because the loop ends only on
the judge's word, and goes on from the judge's float64 gradient otherwise.
"""

from time import perf_counter

import numpy as np

from qpsvm.arrays import EPS, dot
from qpsvm.certificate import NO_ANSWER, WORST_FLOOR, Certificate, Judge, is_ray
from qpsvm.feasibility import FEASIBLE, project, vertex
from qpsvm.problem import QP
from qpsvm.protocol import Answer, Claim, Progress, Request
from qpsvm_backends.smo.state import Inner, Outcome, State
import os
E = lambda k, d: float(os.environ.get(k, d))
REDUCTION = E("RED", 0.1)
"""A working set is solved until its violation is this part of the whole problem's."""
ROUGH = E("ROUGH", 1e-3)
"""The violation at which dropped variables are first looked at again."""
TRACE = E("TRACE", 0)
AIM = 0.5
"""The part of the tolerance to aim at, which leaves the rest for drift."""
HAND_OVER, GIVE_UP = 3, 10
"""Verdicts in a row without progress after which the other inner solver takes over, and after which the loop ends."""


def decompose(qp: QP, request: Request, inner: Inner, fallback: Inner | None) -> Answer:
    deadline, limit = perf_counter() + (request.time_limit or np.inf), request.max_iter or np.inf
    judge, best, idle, iterations = request.judge or Judge(qp), NO_ANSWER, 0, 0
    start = vertex(qp) if request.start is None else request.start
    state = State(qp, start, qp.gradient(start, inner.precision), inner.precision)
    exact = np.inf
    t0 = perf_counter()

    while True:
        outcome, lowest, rounds = Outcome.REACHED, np.inf, 0
        while outcome is Outcome.REACHED:
            violation = state.survey()
            target = max(AIM * request.tol * state.margin, state.drift)
            if exact == np.inf and len(state.active) < qp.n:
                target = max(target, ROUGH * state.margin)
            if request.progress:
                request.progress(Progress(iterations, violation / state.margin, request.tol, np.count_nonzero(state.x)))
            # After a verdict there is always one round, since the judge knows better than any estimate of drift.
            if (not violation > target and (exact == np.inf or lowest < np.inf)) or state.on_ray():
                break
            lowest, rounds = (violation, 0) if violation < lowest / 2 else (lowest, rounds + 1)
            if rounds > 20 + 4 * qp.n / inner.fresh:
                break
            members, others = state.select(violation, inner.fresh, inner.growth, inner.most)
            aim = min(max(target, (REDUCTION if len(others) else 1e-4) * violation), violation / 2)
            before = state.x[members]
            t1 = perf_counter()
            outcome, steps = inner.improve(state, members, aim, limit - iterations, deadline)
            t2 = perf_counter()
            iterations += steps
            if iterations >= limit or perf_counter() > deadline:
                return Answer(np.abs(state.x), Claim.ITERATION_LIMIT if iterations >= limit else Claim.TIME_LIMIT, iterations)
            moved = state.propagate(members, before, others, inner.precision)
            if TRACE: print(f"viol {violation:.2e} act {len(state.active)} free {state.free} q {len(members)} steps {steps} moved {moved} sv {np.count_nonzero(state.x)} inner {1e3*(t2-t1):.2f} upd {1e3*(perf_counter()-t2):.2f} t={perf_counter()-t0:.4f} {type(inner).__name__} {outcome.name}")
            if not moved and outcome is Outcome.REACHED:
                outcome = Outcome.STALLED

        alpha = np.abs(state.x)
        state.reset(alpha, judge.gradient_at(alpha, np.float64))
        last, exact = exact, state.survey() / state.margin
        if TRACE: print(f"judge {exact:.2e} t={perf_counter()-t0:.4f}")
        if outcome is Outcome.REACHED and request.tol < exact < last / 2 and not state.unbounded:
            continue
        if (verdict := judge.examine(alpha, np.float64)).infeasibility > FEASIBLE:
            verdict = judge.examine(alpha := project(qp, alpha, (alpha > 0) & (alpha < qp.upper)), np.float64)
            state.reset(alpha, judge.gradient)
        if verdict.violation <= max(request.tol, verdict.floor):
            return Answer(alpha, Claim.SOLVED if verdict.floor <= WORST_FLOOR else Claim.INACCURATE, iterations)
        if state.unbounded and is_ray(qp, alpha, judge.gradient):
            return Answer(alpha, Claim.UNBOUNDED, iterations)
        best, idle = (verdict, 0) if _progressed(best, verdict) else (best, idle + 1)
        if outcome is Outcome.FAILED and fallback is None:
            return Answer(alpha, Claim.FAILED, iterations, inner.message)
        if idle >= GIVE_UP or verdict is NO_ANSWER:
            return Answer(alpha, Claim.INACCURATE, iterations, "the working sets made no more progress")
        if fallback is not None and (outcome is not Outcome.REACHED or idle == HAND_OVER):
            inner, fallback = fallback, inner


def _progressed(best: Certificate, now: Certificate) -> bool:
    """Whether the violation has halved, or the objective has closed a part of the gap that is more than rounding."""
    if best is NO_ANSWER:
        return True
    gain = best.objective - now.objective
    noticeable = max(1e-3 * min(best.absolute_gap, abs(best.objective)), now.floor * abs(now.objective))
    return gain > noticeable or (now.violation < best.violation / 2 and gain > -noticeable)

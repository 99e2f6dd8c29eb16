"""The outer loop: choose a working set, improve it, update the other active scores, and drop what is settled.

Scores drift in float32 and go stale for dropped variables. Neither limits accuracy, because the loop ends only on
the judge's word, and goes on from the judge's float64 gradient otherwise.
"""

from time import perf_counter

import numpy as np

from qpsvm.arrays import EPS, dot
from qpsvm.certificate import WORST_FLOOR, Judge, is_ray, margin_at
from qpsvm.feasibility import vertex
from qpsvm.problem import QP
from qpsvm.protocol import Answer, Claim, Progress, Request
from qpsvm_backends.smo import selection
from qpsvm_backends.smo.state import Inner, Outcome, State
import os

E = lambda k, d: float(os.environ.get(k, d))
REDUCTION = E("RED", 0.1)
SLACK = E("SLACK", 0.5)
ROUGH = E("ROUGH", 1e-3)
GROW = E("GROW", 0.0)
TRACE = E("TRACE", 0)
AIM = 0.5


def decompose(qp: QP, request: Request, inner: Inner, fallback: Inner | None) -> Answer:
    deadline = perf_counter() + (request.time_limit or np.inf)
    judge = request.judge or Judge(qp)
    alpha = vertex(qp) if request.start is None else request.start
    state = State(qp, alpha, qp.gradient(alpha, inner.precision))
    ends, counts = np.empty((len(qp.total), 4)), np.empty(2 * len(qp.total) * selection.BINS)
    chosen, members = np.zeros(qp.n, bool), state.active[:0]
    longest, unbounded = float(qp.reach.max()), bool(np.isinf(qp.upper).all())
    iterations, limit = 0, request.max_iter or np.inf
    moved2, lowest, idle, stalled = dot(alpha * qp.reach, alpha * qp.reach), np.inf, 0, False
    judged = False
    t0 = perf_counter()

    while True:
        view = state.x, state.low, state.high, state.score, qp.group
        violation, free = selection.survey(*view, state.active, ends, state.level)
        if qp.margin is None:
            state.margin = margin_at(qp, state.level, dot(np.abs(state.x), qp.reach))
        drift = (2e-7 if inner.precision is np.float32 else 4 * EPS) * longest * moved2**0.5
        target = max(AIM * request.tol * state.margin, drift)
        if lowest == np.inf and len(state.active) < qp.n:
            target = max(target, ROUGH * state.margin)
        if request.progress:
            request.progress(Progress(iterations, violation / state.margin, request.tol, np.count_nonzero(state.x)))
        if iterations >= limit or perf_counter() > deadline:
            return Answer(
                np.abs(state.x), Claim.ITERATION_LIMIT if iterations >= limit else Claim.TIME_LIMIT, iterations
            )

        if not judged and (
            not violation > target or stalled or (unbounded and is_ray(qp, np.abs(state.x), -qp.sign * state.score))
        ):
            alpha = np.abs(state.x)
            certificate = judge.examine(alpha, np.float64)
            if TRACE:
                print(f"judge {certificate.violation:.2e} t={perf_counter() - t0:.4f}")
            if certificate.violation <= max(request.tol, certificate.floor):
                return Answer(alpha, Claim.SOLVED if certificate.floor <= WORST_FLOOR else Claim.INACCURATE, iterations)
            if unbounded and is_ray(qp, alpha, judge.gradient):
                return Answer(alpha, Claim.UNBOUNDED, iterations)
            idle = 0 if certificate.violation < lowest / 2 else idle + 1
            lowest = min(lowest, certificate.violation)
            if idle > 30 or not certificate.multipliers:
                return Answer(alpha, Claim.INACCURATE, iterations, inner.message)
            if (stalled or idle > 5) and fallback is not None:
                inner, fallback, idle = fallback, inner, 0
            state.score, state.active = -qp.sign * judge.gradient, np.arange(qp.n)
            moved2, stalled, judged = 0.0, False, True
            continue
        judged = False

        slack = SLACK * violation
        state.active = state.active[: selection.shrink(*view, state.active, ends, state.level, slack)]
        fresh = min(max(inner.fresh, int(GROW * free)), inner.most // 2)
        keep = inner.most - fresh
        fresh = len(state.active) if len(state.active) <= min(free + 1.5 * fresh, inner.most) else fresh
        last, members, others = members, np.empty(inner.most, np.intp), np.empty_like(state.active)
        size = selection.choose(
            *view,
            state.active,
            ends,
            state.level,
            violation,
            last,
            keep,
            fresh,
            chosen,
            members,
            others,
            counts,
            np.empty(2 * len(ends)),
        )
        members, others = members[:size], others[: len(state.active) - size]

        before = state.x[members]
        aim = max(target, REDUCTION * violation) if len(others) else max(target, 1e-4 * violation)
        t1 = perf_counter()
        outcome, steps = inner.improve(state, members, min(aim, violation / 2), limit - iterations, deadline)
        t2 = perf_counter()
        iterations += steps
        if outcome is Outcome.FAILED and fallback is None:
            return Answer(np.abs(state.x), Claim.FAILED, iterations, inner.message)
        step = state.x[members] - before
        moved = step.nonzero()[0]
        stalled = outcome is not Outcome.REACHED or not len(moved)
        moved, step = members[moved], step[moved]
        moved2 += dot(step * qp.reach[moved], step * qp.reach[moved])
        state.score[others] -= qp.sign[others] * qp.product(moved, qp.sign[moved] * step, others, inner.precision)
        if TRACE:
            print(
                f"viol {violation:.2e} act {len(state.active)} free {free} q {size} steps {steps} moved {len(moved)} sv {np.count_nonzero(state.x)} inner {1e3 * (t2 - t1):.2f} upd {1e3 * (perf_counter() - t2):.2f} t={perf_counter() - t0:.4f} {type(inner).__name__}"
            )

"""`trace`: a backend's way to the optimum. Its iterates are all collected first, and judged when the clock is off."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import number, whole_number
from qpsvm._util.cold import run_noting_cold
from qpsvm._util.deadline import INSTANT
from qpsvm.comparing.curve import Curve, Method, judged
from qpsvm.comparing.recording import Point, Recorder
from qpsvm.errors import InputError, NonConvexError, NotSeparableError
from qpsvm.qp.problem import QP
from qpsvm.solving.admission import check_capable
from qpsvm.solving.attempts import Job, Posed
from qpsvm.solving.driver import blas_threads, checked_request, checked_start, refusal, solve
from qpsvm.solving.protocol import Answer, Backend, BackendLike, Claim, choices
from qpsvm.solving.registry import DEFAULT, get_backend
from qpsvm.solving.solution import Solution, Status

MOST_BYTES, BUDGET_SHARE = 1 << 28, 0.1
"""What the copies of a run's iterates may take: outright, and as a part of the memory budget."""
WARM_UP_ITERATIONS, WARM_UP_SECONDS = 10, 1.0
"""The limits of the untimed run in which a backend imports and compiles what it needs."""
LIMIT_GROWTH = 1.5
"""From one iteration limit to the next. All the reruns then take up to three times the iterations of the whole."""
SLOWER_RUNS = 3
"""Where the whole run's iterations are not known, so many reruns that took longer show that it has been passed."""
SAME_POINT = 1e-6
"""The relative distance within which two runs have ended alike. A threaded solver may round differently each time."""
REFERENCE_TOL = 1e-9


def trace(
    qp: QP,
    backend: BackendLike = DEFAULT,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    start: Any = None,
    precondition: bool = True,
    reference: float | Solution | None = None,
    points: int = 500,
) -> Curve:
    """The convergence curve of a backend's first attempt, unrefined. The options that `solve` has mean the same.

    `reference` is the optimal objective, or a solution that has it. By default the default backend finds it, and NaN
    does without. A backend that records more iterates than `points` has them thinned out.
    """
    if not isinstance(qp, QP):
        raise InputError(f"trace takes the QP from qpsvm.dual, not a {type(qp).__name__}.")
    request = replace(checked_request(tol, max_iter, time_limit, refine=False), start=checked_start(qp, start))
    backend, most, optimum = get_backend(backend), whole_number(points, "points", 2), _checked_reference(reference)
    check_capable(backend, qp)
    with blas_threads(backend, qp):
        _warm_up(Job(qp, backend, request, precondition), backend)
        runner = _Runner(Job(qp, backend, request, precondition), backend, most - 1)
        whole, cold = run_noting_cold(runner.run)
        whole = runner.run() if cold else whole
        method, found = _points(runner, whole)
    optimum = _optimum(qp) if optimum is None else optimum
    return Curve(backend.name, method, judged(qp, found, optimum), optimum, whole.answer.claim, whole.answer.message)


class _Run(NamedTuple):
    answer: Answer
    end: Point
    recorded: list[Point]

    def ends_as(self, other: _Run) -> bool:
        own, others = self.end.alpha, other.end.alpha
        if own is None or others is None:
            return own is others
        return bool(np.abs(own - others).max() <= SAME_POINT * np.abs(own).max())


class _Runner:
    """Makes a job's first call, as often as it is asked to. Each is charged with the work that they share."""

    def __init__(self, job: Job, backend: Backend, most: int) -> None:
        self.job, self.backend = job, next(iter(choices(backend, job.reduced)))
        self._shared_seconds = job.timings.kernel + job.timings.setup
        left = job.request.time_limit and max(job.request.time_limit - self._shared_seconds, INSTANT)
        self.request = replace(job.request, time_limit=left)
        room = min(MOST_BYTES, BUDGET_SHARE * memory.budget()) / (8 * (job.qp.n + (job.qp.gram.rank or 0)))
        self._most = min(most, max(int(room), 1))

    def run(self, **changes: Any) -> _Run:
        recorder = Recorder(self._most, self._shared_seconds)
        posed = self.job.posed(self.backend.capabilities.scaled and self.job.precondition)
        changes = {"start": posed.start, "record": recorder.record, **changes}
        returned = self.backend.solve(posed.qp, replace(self.request, **changes))
        seconds = recorder.seconds
        answer, alpha, w = posed.read(returned, self.backend.name)
        recorded, (last, counts) = (
            [self._restored(posed, each) for each in recorder.points(posed.qp.n)],
            recorder.last(),
        )
        iteration = max(answer.iterations or 0, last) if recorded else answer.iterations
        return _Run(answer, Point(seconds, iteration, counts | dict(answer.counts), alpha, w), recorded)

    def _restored(self, posed: Posed, point: Point) -> Point:
        if not all(np.isfinite(each).all() for each in (point.alpha, point.w) if each is not None):
            return point._replace(alpha=None, w=None)
        alpha, w = posed.restored(point.alpha, point.w, self.backend.name)
        return point._replace(alpha=alpha, w=w)


class _WarmEnough(Exception):
    """Ends the warm-up of a backend that heeds no limit."""


def _warm_up(job: Job, backend: Backend) -> None:
    """Raises where `solve` would not call the backend."""
    if refused := refusal(job, backend):
        if refused.status is Status.NON_CONVEX:
            raise NonConvexError(f'The kernel matrix is indefinite, which {backend.name} does not take. Trace "smo".')
        raise NotSeparableError("The QP is unbounded, so there is no optimum to converge to. Use a finite C.")
    calls = count(1)

    def record(alpha: Any, counts: Any = None, iteration: Any = None, w: Any = None) -> None:
        if next(calls) >= WARM_UP_ITERATIONS:
            raise _WarmEnough

    max_iter = min(job.request.max_iter or math.inf, WARM_UP_ITERATIONS)
    time_limit = min(job.request.time_limit or math.inf, WARM_UP_SECONDS)
    with suppress(Exception):  # If it matters, the timed run raises it again.
        _Runner(job, backend, 1).run(max_iter=max_iter, time_limit=time_limit, record=record)


def _points(runner: _Runner, whole: _Run) -> tuple[Method, list[Point]]:
    """By the first method that gives more than the end."""
    end = [] if whole.end.alpha is None else [whole.end]
    if whole.recorded:
        is_repeated = bool(end) and whole.recorded[-1].iteration == whole.end.iteration
        earlier = whole.recorded[: len(whole.recorded) - is_repeated]
        return Method.RECORDED, earlier + end
    for method, reruns in ((Method.ITERATION_LIMITS, _by_limits), (Method.TOLERANCES, _by_tolerances)):
        if earlier := [point for point in reruns(runner, whole) if point.alpha is not None]:
            return method, earlier + end
    return Method.END_POINT, end


def _by_limits(runner: _Runner, whole: _Run) -> Iterator[Point]:
    known, limit, slower = whole.end.iteration, 1, 0
    is_declared = runner.backend.capabilities.max_iter
    while limit < (known or runner.request.max_iter or math.inf) and slower < SLOWER_RUNS:
        run = runner.run(max_iter=limit)
        if run.answer.claim is Claim.TIME_LIMIT or (run.ends_as(whole) and not (known and is_declared)):
            return
        # A backend that does not declare the limit is believed to heed it only if it stops at the same point again.
        if limit == 1 and not (is_declared or run.ends_as(runner.run(max_iter=1))):
            return
        if known is None and run.end.seconds > whole.end.seconds:
            slower += 1
        else:
            yield run.end._replace(iteration=limit)
        limit = max(limit + 1, int(LIMIT_GROWTH * limit))


def _by_tolerances(runner: _Runner, whole: _Run) -> Iterator[Point]:
    last = whole
    for digits in range(1, math.ceil(-math.log10(runner.request.tol))):
        run = runner.run(tol=10.0**-digits)
        if run.ends_as(whole):
            return
        if not run.ends_as(last):
            yield run.end
        last = run


def _checked_reference(reference: Any) -> float | None:
    if isinstance(reference, Solution):
        return reference.certificate.objective
    is_absent = reference is None or (isinstance(reference, float) and math.isnan(reference))
    return reference if is_absent else number(reference, "reference")


def _optimum(qp: QP) -> float:
    solution = solve(qp, tol=REFERENCE_TOL)
    return solution.certificate.objective if solution.status is Status.OPTIMAL else math.nan

"""`solve`: scale the QP, call the backend, refine its answer, certify it, and ask again if it was wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Array, as_vector, number, read_only, whole_number
from qpsvm.errors import InputError
from qpsvm.qp import presolve
from qpsvm.qp.certificate import NO_ANSWER, WORTH_FINISHING, Certificate, Judge, has_no_margin, is_ray
from qpsvm.qp.convexity import convexity
from qpsvm.qp.feasibility import is_feasible, project, vertex
from qpsvm.qp.problem import QP
from qpsvm.solving.progress import reporter
from qpsvm.solving.protocol import Answer, Backend, BackendLike, Claim, Progress, Request
from qpsvm.solving.refine import refine as crossover
from qpsvm.solving.refine import without_dust
from qpsvm.solving.registry import get_backend
from qpsvm.solving.solution import Attempt, Convexity, Solution, Status, Timings

POOR = 1e-3
"""The gap or infeasibility above which a raw answer counts as wrong, not merely unpolished."""
TIGHTER = 1e-3
"""The factor on the tolerance when a backend is asked again."""
POLISH_UP_TO = 200
"""Variables up to which even a certified answer is refined, because that costs next to nothing."""
_LIMITS = {Claim.ITERATION_LIMIT: Status.ITERATION_LIMIT, Claim.TIME_LIMIT: Status.TIME_LIMIT}


def solve(
    qp: QP,
    backend: BackendLike = "auto",
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    start: Any = None,
    refine: bool = True,
    precondition: bool = True,
    progress: bool | Callable[[Progress], None] | None = None,
    **unknown: Any,
) -> Solution:
    """Solve a QP and certify the answer. Numerical trouble is reported as the solution's status, not raised.

    `start` is an alpha or a `Solution`, feasible or not. With `refine=False` alpha is the backend's own.
    With `precondition=False` the backend gets the QP as it is, once. `progress` is True for a line on the terminal,
    or a function that is given each `Progress`.
    """
    if unknown:
        raise InputError(
            f"Unknown option {next(iter(unknown))!r}. solve takes tol, max_iter, time_limit, start, refine, "
            "precondition and progress. Set a solver's own options with qpsvm.get_backend(name, **options)."
        )
    if not isinstance(qp, QP):
        raise InputError(f"solve takes the QP from qpsvm.dual, not a {type(qp).__name__}.")
    request = checked_request(tol, max_iter, time_limit)
    if start is not None:
        start = as_vector(getattr(start, "alpha", start), "start", qp.n, "variable of the QP")
    if not progress:
        return _Run(qp, get_backend(backend), request, start, refine, precondition).solution()
    with nullcontext(progress) if callable(progress) else reporter(True) as report:
        request = replace(request, progress=report)
        return _Run(qp, get_backend(backend), request, start, refine, precondition).solution()


def checked_request(tol: Any, max_iter: Any, time_limit: Any) -> Request:
    return Request(
        number(tol, "tol", 0),
        None if max_iter is None else whole_number(max_iter, "max_iter", 1),
        None if time_limit is None or time_limit == np.inf else number(time_limit, "time_limit", 0),
    )


def is_dense(backend: Backend, qp: QP) -> bool:
    """Whether the backend would form the dense matrix of this QP."""
    able = backend.capabilities
    return able.dense_copies > 0 and not (able.factored and qp.rank is not None)


def check_capable(backend: Backend, qp: QP) -> None:
    """Raise InputError or TooLargeError if the backend cannot take this QP."""
    able, name = backend.capabilities, backend.name
    if not able.hard_margin and np.isinf(qp.upper).any():
        raise InputError(f"{name} does not take a hard margin. Use a finite C, or another backend.")
    if able.max_groups is not None and len(qp.total) > able.max_groups:
        raise InputError(
            f"{name} takes {able.max_groups} equality, and this QP has {len(qp.total)}. Use another backend."
        )
    if is_dense(backend, qp):
        memory.require(
            8 * (able.dense_copies * qp.n**2 + qp.gram.n**2),
            f"{name} needs the dense {qp.n:,} x {qp.n:,} matrix, and working copies of it",
            f'Use backend="decomposed/{name}" or backend="smo", which never form it.',
        )


@dataclass(frozen=True)
class _Result:
    """One backend call: its answer, and the point made of it."""

    answer: Answer
    raw: Certificate
    alpha: Array | None
    certificate: Certificate
    status: Status


class _Run:
    def __init__(self, qp: QP, backend: Backend, request: Request, start: Any, refine: bool, precondition: bool):
        self.backend, self.request, self.refine, self.precondition = backend, request, refine, precondition
        self.timings = Timings(kernel=0.0, setup=0.0, solve=0.0, refine=0.0, certify=0.0)
        self.clock = perf_counter()
        self.deadline = self.clock + (request.time_limit or np.inf)
        self.attempts: list[Attempt] = []

        check_capable(backend, qp)
        merge = backend.capabilities.merge
        self.reduction = presolve.reduce(qp, merge) if precondition else presolve.Reduction(qp, qp)
        self.qp = self.reduction.qp
        self.start = None if start is None else self.reduction.shrink(start)
        if self.start is not None:
            self.start = project(self.qp, self.start, self.qp.free(self.start))
        self.judge = Judge(self.qp)
        self.dense = is_dense(backend, self.qp)
        self._book("setup")
        if self.dense:
            self.qp.gram.dense()
        self._book("kernel")
        self.convexity = convexity(self.qp.gram)
        self._book("certify")

    def _book(self, phase: str) -> None:
        """Charge the time since the last booking to `phase`."""
        before, self.clock = self.clock, perf_counter()
        self.timings[phase] += self.clock - before

    def solution(self) -> Solution:
        result = self._refusal() or self._best_result()
        alpha = vertex(self.qp) if result.alpha is None else result.alpha
        alpha = read_only(self.reduction.expand(alpha))
        self._book("setup")
        name = "+".join(dict.fromkeys(attempt.backend for attempt in self.attempts)) or self.backend.name
        rescued = result.alpha is not None and self._poor(result.raw)
        answer = result.answer
        return Solution(
            alpha, result.status, result.certificate, result.raw, rescued, name, answer.iterations, self.timings,
            answer.claim, answer.message, tuple(self.attempts), self.convexity,
        )  # fmt: skip

    def _poor(self, raw: Certificate) -> bool:
        return not (raw.close(max(POOR, self.request.tol)) or raw.meets(self.request.tol))

    def _refusal(self) -> _Result | None:
        """The outcome, where it is known that the backend has nothing to find."""
        if self.convexity is Convexity.INDEFINITE and not self.backend.capabilities.indefinite:
            answer = Answer(None, Claim.NON_CONVEX, message="the kernel matrix is indefinite")
            return _Result(answer, NO_ANSWER, None, NO_ANSWER, Status.NON_CONVEX)
        if self.precondition and not self.backend.capabilities.rays and np.isinf(self.qp.upper).all():
            # General solvers diverge slowly, or claim success, on an unbounded QP.
            probe = solve(self.qp, "ipm", time_limit=self.request.time_limit)
            self._book("setup")
            if probe.status is Status.UNBOUNDED:
                answer = Answer(None, Claim.UNBOUNDED, message="found unbounded before the backend was called")
                return _Result(answer, NO_ANSWER, None, NO_ANSWER, Status.UNBOUNDED)
        return None

    def _plan(self) -> Iterator[tuple[Backend, float, bool]]:
        """The calls to make, as (backend, tolerance, scaled), for as long as none gives a good answer."""
        tol = self.request.tol
        choose = getattr(self.backend, "choose", None)
        for backend in choose(self.qp) if choose else [self.backend]:
            scale = backend.capabilities.scaled and self.precondition
            yield backend, tol, scale
            if self.precondition and self.attempts[-1].claim is Claim.SOLVED:
                yield backend, tol * TIGHTER, scale
            if scale:
                yield backend, tol, False

    def _best_result(self) -> _Result:
        results = []
        for backend, tol, scale in self._plan():
            results.append(result := self._attempt(backend, tol, scale))
            certified = result.status in (Status.OPTIMAL, Status.STATIONARY)
            if certified and not self._poor(result.raw):
                return result
            if certified and result.answer.claim is not Claim.SOLVED:
                break  # It made no false claim, and would most likely run into its own limit again.
            if result.status is Status.UNBOUNDED or self._ended_by_caller(result.answer.claim):
                break
            if self._pointless(result.alpha, result.certificate):
                break
            if result.certificate.hopeless and result.certificate.objective <= 0 and self.refine:
                break  # With a positive objective, it may instead have gone astray.
            if sum(each.certificate.floor > 1 for each in results) > 1:
                break  # Twice over, rounding was as large as the margin itself.
            if perf_counter() > self.deadline:
                results[-1] = result if certified else replace(result, status=Status.TIME_LIMIT)
                break
        final = (Status.OPTIMAL, Status.STATIONARY, Status.UNBOUNDED, Status.TIME_LIMIT)
        if ended := [result for result in results if result.status in final]:
            return min(ended, key=lambda result: result.raw.gap + result.raw.infeasibility)
        return min(results, key=lambda result: result.certificate.violation / max(result.certificate.floor, tol))

    def _pointless(self, alpha: Array | None, certificate: Certificate) -> bool:
        return self.qp.n > WORTH_FINISHING and alpha is not None and has_no_margin(self.qp, alpha, certificate)

    def _ended_by_caller(self, claim: Claim) -> bool:
        return (claim is Claim.TIME_LIMIT and self.request.time_limit is not None) or (
            claim is Claim.ITERATION_LIMIT and self.request.max_iter is not None
        )

    def _attempt(self, backend: Backend, tol: float, scale: bool) -> _Result:
        answer, alpha = self._call(backend, tol, scale)
        raw = certificate = NO_ANSWER if alpha is None else self.judge.examine(alpha)
        self._book("certify")
        self.attempts.append(Attempt(backend.name, answer.claim, tol, scale, raw.gap, raw.infeasibility))
        stopped = self._ended_by_caller(answer.claim)
        if alpha is None or raw is NO_ANSWER:
            if not stopped:
                return _Result(answer, raw, None, raw, Status.FAILED)
            alpha = vertex(self.qp) if self.start is None else self.start
            return _Result(answer, raw, alpha, self.judge.examine(alpha), _LIMITS[answer.claim])

        tol, qp = self.request.tol, self.qp
        if self.refine:
            if stopped or self._pointless(alpha, raw):
                alpha = project(qp, alpha)
            elif self.dense or qp.n <= POLISH_UP_TO or not (raw.meets(tol) and is_feasible(qp, alpha)):
                alpha = crossover(self.judge, alpha, tol, self.deadline)
            alpha = without_dust(self.judge, alpha, tol)
            self._book("refine")
            certificate = self.judge.examine(alpha)
            self._book("certify")

        if certificate.meets(tol) if self.refine else certificate.close(tol):
            status = Status.OPTIMAL if self.convexity.convex else Status.STATIONARY
        elif np.isinf(qp.upper).all() and is_ray(qp, project(qp, alpha), self.judge.gradient):
            status = Status.UNBOUNDED
        else:
            status = _LIMITS.get(answer.claim, Status.FAILED if answer.claim is Claim.FAILED else Status.INACCURATE)
        return _Result(answer, raw, alpha, certificate, status)

    def _call(self, backend: Backend, tol: float, scale: bool) -> tuple[Answer, Array | None]:
        """The backend's answer, and its alpha in the units of the reduced QP if that is usable."""
        qp, unit = self.qp, 1.0
        if scale:
            qp = presolve.centred(qp) if self.convexity is Convexity.VERIFIED else qp
            qp, unit = presolve.scaled(qp), qp.unit
        left = None if self.request.time_limit is None else max(self.deadline - perf_counter(), 1e-6)
        start = None if self.start is None else self.start / unit
        judge = None if scale else self.judge
        request = Request(tol, self.request.max_iter, left, start, self.request.progress, judge, self.refine)
        self._book("setup")
        returned = backend.solve(qp, request)
        self._book("solve")
        answer = returned if isinstance(returned, Answer) else Answer(returned)
        self.timings["solve"] -= answer.setup
        self.timings["setup"] += answer.setup
        alpha, answer = answer.alpha, Answer(None, Claim(answer.claim), answer.iterations, answer.message)
        if alpha is None:
            return answer, None
        try:
            column = np.squeeze(np.asarray(alpha)) if qp.n > 1 else np.ravel(alpha)
            return answer, as_vector(column, f"The alpha from {backend.name}", qp.n, "variable of the QP") * unit
        except ValueError as error:
            return replace(answer, message=f"{error} {answer.message}".strip()), None

"""`solve`: reduce the QP, call the backend for as long as the rule on retries allows, and report the best outcome."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from qpsvm._util import threads
from qpsvm._util.arrays import Array, as_vector, number, read_only, whole_number
from qpsvm.errors import InputError
from qpsvm.qp.convexity import Convexity
from qpsvm.qp.feasibility import feasible_start
from qpsvm.qp.problem import QP
from qpsvm.solving.admission import check_capable
from qpsvm.solving.attempts import Job, Outcome
from qpsvm.solving.progress import of_a_solve, reporter
from qpsvm.solving.protocol import Answer, Backend, BackendLike, Claim, Progress, Request
from qpsvm.solving.refine import is_futile
from qpsvm.solving.registry import DEFAULT, get_backend
from qpsvm.solving.retries import attempts
from qpsvm.solving.solution import Solution, Status, is_poor

SMALL_SOLVE = 4e9
"""Multiply-adds of one factorisation, as for 1,600 variables, up to which a second BLAS thread gained nothing."""

ProgressLike = bool | Callable[[Progress], None] | None


def solve(
    qp: QP,
    backend: BackendLike = DEFAULT,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    start: Any = None,
    refine: bool = True,
    precondition: bool = True,
    progress: ProgressLike = None,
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
    request, backend = checked_request(tol, max_iter, time_limit, refine), get_backend(backend)
    start = checked_start(qp, start)
    with watching(progress) as report:
        return solve_checked(qp, backend, replace(request, start=start, progress=report), precondition)


def solve_checked(
    qp: QP, backend: Backend, request: Request, precondition: bool, given: tuple[Backend, Answer] | None = None
) -> Solution:
    """`solve`, once its options have been checked. `given` is a first answer that is there already, and whose it is."""
    check_capable(backend, qp)
    with blas_threads(backend, qp):
        job = Job(qp, backend, request, precondition)
        refused = refusal(job, backend)
        return _solution(job, backend, [refused] if refused else attempts(job, backend, given))


def blas_threads(backend: Backend, qp: QP) -> AbstractContextManager[Any]:
    work = qp.n * (qp.rank or qp.n) ** 2 if backend.capabilities.factored else qp.n**3
    return threads.one_blas_thread() if work <= SMALL_SOLVE else threads.allowed_blas_threads()


def checked_start(qp: QP, start: Any) -> Array | None:
    return None if start is None else as_vector(getattr(start, "alpha", start), "start", qp.n, "variable of the QP")


def checked_request(tol: Any, max_iter: Any, time_limit: Any, refine: bool = True) -> Request:
    return Request(
        number(tol, "tol", 0),
        None if max_iter is None else whole_number(max_iter, "max_iter", 1),
        None if time_limit is None or time_limit == np.inf else number(time_limit, "time_limit", 0),
        refined=refine,
    )


def watching(progress: Any, describe: Callable[[Any], str] = of_a_solve) -> AbstractContextManager[Any]:
    """What is to be given each `Progress`: the caller's function, a line on the terminal, or nothing."""
    return reporter(True, describe) if progress and not callable(progress) else nullcontext(progress or None)


def refusal(job: Job, backend: Backend) -> Outcome | None:
    """The outcome, where it is known that the backend has nothing to find."""
    if job.convexity is Convexity.INDEFINITE and not backend.capabilities.indefinite:
        return Outcome(Answer(None, Claim.NON_CONVEX, message="the kernel matrix is indefinite"), Status.NON_CONVEX)
    if job.precondition and job.qp.may_be_unbounded and not backend.capabilities.rays:
        # General solvers diverge slowly, or claim success, on an unbounded QP. The default backend declares `rays`.
        probe = solve(job.qp, time_limit=job.deadline.left)
        job.book("setup")
        if probe.status is Status.UNBOUNDED:
            answer = Answer(None, Claim.UNBOUNDED, message="found unbounded before the backend was called")
            return Outcome(answer, Status.UNBOUNDED, alpha=probe.alpha, certificate=probe.certificate)
    return None


def _solution(job: Job, backend: Backend, outcomes: list[Outcome]) -> Solution:
    """The best point, beside the backend's first answer, on which it is graded."""
    first, best, tol = outcomes[0], outcomes[-1], job.request.tol
    if not best.status.certified and best.status is not Status.UNBOUNDED:
        if best.alpha is None or not is_futile(job.qp, best.alpha, best.certificate):
            best = min(outcomes, key=lambda each: each.certificate.violation / max(each.certificate.floor, tol))
        best = replace(best, status=Status.TIME_LIMIT) if job.deadline.passed and first.attempt else best
    records = tuple(outcome.attempt for outcome in outcomes if outcome.attempt)
    return Solution(
        alpha=read_only(feasible_start(job.qp.batch) if best.alpha is None else best.alpha),
        status=best.status,
        certificate=best.certificate,
        raw=first.raw,
        rescued=best.status.certified and is_poor(first.raw, tol),
        backend="+".join(dict.fromkeys(record.backend for record in records)) or backend.name,
        iterations=best.answer.iterations,
        timings=job.timings,
        claim=first.answer.claim,
        message=first.answer.message,
        attempts=records,
        convexity=job.convexity,
        w=None if best.w is None else read_only(best.w),
        counts=dict(best.answer.counts),
    )

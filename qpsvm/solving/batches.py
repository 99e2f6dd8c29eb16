"""Many QPs, one call: those that a backend answers together are judged together. The rest go through `solve`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from time import perf_counter
from typing import cast

import numpy as np

from qpsvm._util import threads
from qpsvm._util.arrays import Array, Mask, dot, read_only
from qpsvm._util.deadline import Deadline
from qpsvm.qp.batch import Batch
from qpsvm.qp.convexity import Convexity, convexities
from qpsvm.qp.feasibility import follow
from qpsvm.qp.judge import examine_all
from qpsvm.qp.kkt import has_no_margin
from qpsvm.qp.problem import QP
from qpsvm.solving import refine
from qpsvm.solving.driver import solve_checked
from qpsvm.solving.protocol import Answer, Answers, Backend, BatchBackend, Claim, Request
from qpsvm.solving.solution import Solution, Timings
from qpsvm.solving.solutions import Solutions, Together


def solve_all(
    batch: Batch, backend: Backend, request: Request, precondition: bool, accept: Callable[[int, Solution], None]
) -> Solutions:
    """`request.start` is for the whole batch. `accept` sees each solution that is found by itself, and may raise."""
    deadline, answers = Deadline(request.time_limit), None
    if backend.capabilities.batches and request.refined and precondition:
        answers = cast(BatchBackend, backend).solve_all(batch, request)
    if answers is None:
        solutions = Solutions.blank(batch.segments, batch.total.shape[1])
    else:
        solutions = _judged(batch, answers, request.tol, deadline.elapsed)

    def solve_one(k: int) -> None:
        qp, own, given, spent = QP.of(batch, k), batch.segments[k], None, 0
        start: Array | None = None if request.start is None else request.start[own]
        if k % batch.chain:
            follow(batch, k, solutions.alpha)
            start = solutions.alpha[own].copy()
        if answers is not None:
            alpha, steps = answers.alpha[own].copy(), int(answers.iterations[k])
            if answer := _last_word(qp, alpha, answers.solved[k], steps, request):  # The backend is graded on it.
                given = answers.backend, answer
            elif deadline.passed or (steps and not request.max_iter):  # The backend goes on from where it stopped.
                start, spent = alpha, steps
        alone = replace(request, start=start, time_limit=deadline.left)
        solution = solve_checked(qp, backend, alone, precondition, given)
        if spent:
            solution = replace(solution, iterations=spent + (solution.iterations or 0))
        solutions.put(k, solution)
        accept(k, solution)

    if np.count_nonzero(left := ~solutions.certified):
        for_each(batch, left, solve_one, backend.capabilities.parallel)
    return solutions


def _last_word(qp: QP, alpha: Array, solved: bool, steps: int, request: Request) -> Answer | None:
    """Where a batch left one of its QPs, as an answer, unless there is reason to go on from there."""
    if solved or steps == request.max_iter:
        return Answer(alpha, Claim.SOLVED if solved else Claim.ITERATION_LIMIT, steps)
    if steps and refine.may_be_futile(qp) and has_no_margin(qp, alpha, dot(alpha, qp.gradient(alpha) + qp.p) / 2):
        return Answer(alpha, Claim.INACCURATE, steps, refine.NO_MARGIN)
    return None


def for_each(batch: Batch, wanted: Mask, work: Callable[[int], None], parallel: bool) -> None:
    """Call `work` for each wanted QP, those of a chain in order. With few chains, threads are of more use inside it."""
    chains = [list(run) for _, run in groupby(wanted.nonzero()[0].tolist(), lambda k: k // batch.chain)]

    def along(number: int) -> None:
        for k in chains[number]:
            work(k)

    workers = threads.count() if len(chains) > 1 and parallel else 1
    left_over = len(chains) % workers
    apart = 0 if len(chains) <= workers else len(chains) - left_over * (2 * left_over <= workers)
    threads.spread(along, apart, workers)
    for number in range(apart, len(chains)):
        threads.checkpoint()
        along(number)


def _judged(batch: Batch, answers: Answers, tol: float, seconds: float) -> Solutions:
    began, alpha = perf_counter(), answers.alpha * batch.segments.each(answers.solved)  # Zeros cost nothing to judge.
    certificates, final, gradient = examine_all(batch, read_only(alpha), tol)
    certified = final & answers.solved & ~batch.segments.max(refine.needs_cleaning(batch, alpha))
    convexity = None if batch.gram.definite else convexities(batch, certified)
    share = {"solve": seconds / len(batch), "certify": (perf_counter() - began) / len(batch)}
    timings = Timings(kernel=0.0, setup=0.0, solve=share["solve"], refine=0.0, certify=share["certify"])
    together = Together(answers.backend.name, tol, timings, convexity or [Convexity.BY_CONSTRUCTION] * len(batch))
    solutions = Solutions(batch.segments, alpha, certificates, certified, answers.iterations.copy(), together)
    if batch.folds > 1 and (batch.chain == 1 or len(batch) == batch.alike):  # See `Solutions.sums`.
        solutions.sums = batch.sums(alpha, gradient)
    return solutions

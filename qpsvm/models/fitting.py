"""`fit` and `path`: from data to certified models, or to an error that says why there is none."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import Array
from qpsvm._util.deadline import Deadline
from qpsvm._util.segments import Segments
from qpsvm.errors import InputError, UnfinishedWarning
from qpsvm.models.failures import accept
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.model import Model
from qpsvm.models.sharing import is_worth_storing
from qpsvm.models.starts import start_for
from qpsvm.models.task import Task
from qpsvm.qp.batch import Batch
from qpsvm.solving.admission import is_dense
from qpsvm.solving.batches import solve_all
from qpsvm.solving.driver import ProgressLike, checked_request, watching
from qpsvm.solving.protocol import Backend, BackendLike, Request
from qpsvm.solving.registry import DEFAULT, get_backend
from qpsvm.solving.solution import Solution, Status
from qpsvm.solving.solutions import Solutions

BATCH_ROWS = 1 << 16
"""Rows, over all its QPs, from which a batch's vectors outgrow the cache and Python's share is small."""
CHAIN_ROWS, LONGEST_CHAIN = 1 << 20, 32
"""The most rows, over its QPs, and the most values of C in a chain. Its vectors then take some 200 MiB."""
FEWEST_EACH = 64
"""QPs for each thread from which whole batches go to threads. Fewer share only their compiled loops."""


def fit(
    X: Any,
    y: Any = None,
    backend: BackendLike = DEFAULT,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    start: Any = None,
    refine: bool = True,
    precondition: bool = True,
    progress: ProgressLike = False,
    warning: type[Warning] = UnfinishedWarning,
    **options: Any,
) -> Model:
    """Train an SVM, and return it only if its optimality is certified.

    The options are formulation, kernel, C, gamma, degree, coef0, nu, epsilon, sample_weight and class_weight, with
    scikit-learn's meanings and defaults, and intercept and loss.
    `start` is a model of the same rows, a solution or an alpha.
    `max_iter` holds for each pair of classes, and `time_limit` for the whole fit. If one of them ends the solve,
    the unfinished model comes with a `warning`.

    Raises NotSeparableError, NonConvexError or NotCertifiedError where there is no certified model.
    """
    solver, request = get_backend(backend), checked_request(tol, max_iter, time_limit, refine)
    task = Task(X, y, **options)
    if solver.capabilities.batches and is_worth_storing(task.sample):
        task.store()
    return _train([task], start_for(task, start), solver, request, precondition, progress, warning)[0]


def path(
    X: Any,
    y: Any,
    C: Iterable[float],
    backend: BackendLike = DEFAULT,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    start: Model | None = None,
    refine: bool = True,
    precondition: bool = True,
    progress: ProgressLike = False,
    **options: Any,
) -> list[Model]:
    """One certified model for each C, in the order given. Each starts from the one with the next smaller C.

    The other arguments are `fit`'s, and the limits hold for each model.
    """
    if isinstance(C, str) or not isinstance(C, Iterable) or not (values := list(C)):
        raise InputError(f"path needs a list of values of C, not {C!r}.")
    solver, request = get_backend(backend), checked_request(tol, max_iter, time_limit, refine)
    task = Task(X, y, **options)
    if "C" not in FORMULATIONS[task.formulation].options:
        raise InputError(f"{task.formulation} has no C to vary. Call fit for each nu, with start= the last model.")
    dense = is_dense(solver, task.qp()) and memory.fits(16 * task.n_rows**2)
    if dense or (solver.capabilities.batches and is_worth_storing(task.sample, len(values))):
        task.store()
    tasks = [task.with_C(value) for value in values]
    order = sorted(range(len(tasks)), key=lambda at: tasks[at].settings.C)
    models: list[Model] = []
    for chain in _chains([tasks[at] for at in order], request):
        guess = start_for(chain[0], models[-1] if models else start)
        models += _train(chain, guess, solver, request, precondition, progress)
    return [models[order.index(at)] for at in range(len(tasks))]


def _chains(tasks: list[Task], request: Request) -> list[list[Task]]:
    """The runs of a path that are solved together. A hard margin stands alone, as does each C under a time limit."""
    most = 1 if request.time_limit else min(max(CHAIN_ROWS // tasks[0].sample.segments.longest, 1), LONGEST_CHAIN)
    soft = [task for task in tasks if task.settings.C < np.inf]
    return [soft[at : at + most] for at in range(0, len(soft), most)] + [[task] for task in tasks[len(soft) :]]


def _train(
    tasks: list[Task],
    guess: Array | None,
    backend: Backend,
    request: Request,
    precondition: bool,
    progress: ProgressLike,
    warning: type[Warning] = UnfinishedWarning,
) -> list[Model]:
    """A model for each of some checked tasks, which differ only in C. The `guess` is for all QPs of the first."""
    deadline, segments, chain = Deadline(request.time_limit), tasks[0].sample.segments, len(tasks)
    is_many = backend.capabilities.parallel and segments.count > 1 and chain * segments.starts[-1] > BATCH_ROWS
    workers = threads.count() if is_many else 1
    batches = _batches(segments, chain, workers)
    parts: dict[int, Solutions] = {}
    with watching(progress) as report:

        def solve_batch(number: int) -> None:
            (first, last), start = batches[number], guess
            batch = Batch.chained([task.batch(first, last) for task in tasks], [task.settings.C for task in tasks])
            if start is not None and chain * segments.count > 1:
                variables = Segments(segments.sizes * (len(start) // segments.starts[-1]))
                start = start[variables.take(np.arange(first, last).repeat(chain))[1]]

            def check(k: int, solution: Solution) -> None:
                accept(tasks[k % chain], request, first + k // chain, solution)

            own = replace(request, start=start, time_limit=deadline.left, progress=report)
            parts[number] = solve_all(batch, backend, own, precondition, check)

        threads.spread(solve_batch, len(batches), workers)
    models = [
        Model.from_solutions(task, Solutions.joined([parts[number].link(at, chain) for number in range(len(batches))]))
        for at, task in enumerate(tasks)
    ]
    if unfinished := [each for part in parts.values() for each in part.built.values() if not each.certified]:
        limit = "time_limit" if unfinished[0].status is Status.TIME_LIMIT else "max_iter"
        worst = max(solution.certificate.violation for solution in unfinished)
        warnings.warn(
            f"{limit}={getattr(request, limit):g} ended the solve at a KKT violation of {worst:.1e}, above "
            f"tol={request.tol:g}. The model is not certified; raise the limit or, in Python, go on with start=model.",
            warning,
            stacklevel=3,
        )
    return models


def _batches(segments: Segments, chain: int, workers: int) -> list[tuple[int, int]]:
    """Runs of QPs, of about equal size and equally many for each thread. A few large QPs use threads better as one."""
    count = workers * -(-chain * segments.starts[-1] // (workers * BATCH_ROWS))
    if count == 1 or segments.count < FEWEST_EACH * workers:
        return [(0, segments.count)]
    ends = segments.starts.searchsorted(np.arange(1, count) * segments.starts[-1] / count).tolist()
    return list(pairwise(dict.fromkeys([0, *ends, segments.count])))

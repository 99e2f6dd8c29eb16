"""`fit` and `path`: from data to certified models, or to an error that says why there is none."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from qpsvm import memory
from qpsvm._util.deadline import Deadline
from qpsvm.errors import InputError, UnfinishedWarning
from qpsvm.models import calibration, training
from qpsvm.models.failures import accept, why_unfinished
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.model import Model
from qpsvm.models.sharing import is_worth_storing
from qpsvm.models.starts import start_for
from qpsvm.models.task import Series, Task
from qpsvm.models.training import Trainer
from qpsvm.solving.admission import is_dense
from qpsvm.solving.driver import ProgressLike, checked_request, watching
from qpsvm.solving.protocol import BackendLike, Request
from qpsvm.solving.registry import DEFAULT, get_backend
from qpsvm.solving.solution import Solution, Status
from qpsvm.solving.solutions import Solutions


def fit(
    X: Any,
    y: Any = None,
    backend: BackendLike = DEFAULT,
    *,
    probability: bool = False,
    seed: Any = 0,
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
    With `probability` a classifier also gets `predict_proba`, by a cross-validation whose folds the `seed` draws.
    `start` is a model of the same rows, a solution or an alpha.
    `max_iter` holds for each pair of classes, and `time_limit` for the whole fit. If one of them ends the solve,
    the unfinished model comes with a `warning`.

    Raises NotSeparableError, NonConvexError or NotCertifiedError where there is no certified model.
    """
    solver, request = get_backend(backend), checked_request(tol, max_iter, time_limit, refine)
    task = Task(X, y, **options)
    calibration.check(task, probability, seed)
    if solver.capabilities.batches and is_worth_storing(task.sample, 1 + calibration.FOLDS * probability):
        task.store()
    with watching(progress) as report:
        trainer, deadline = (
            Trainer(solver, replace(request, progress=report), precondition),
            Deadline(request.time_limit),
        )
        solutions = trainer.solve(task, start_for(task, start), lambda *each: accept(task, request, *each))
        model, unfinished = Model.from_solutions(task, solutions), _unfinished(solutions)
        if probability:
            model, of_folds = calibration.calibrated(model, task, trainer.within(deadline), seed)
            unfinished += _unfinished(of_folds)
    _warn(unfinished, request, warning)
    return model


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
    with watching(progress) as report:
        trainer = Trainer(solver, replace(request, progress=report), precondition)
        for chain in training.chains(task, [tasks[at].settings.C for at in order], request):
            links = [tasks[at] for at in order[len(models) :][: len(chain)]]
            models += _along(links, trainer, models[-1] if models else start)
    _warn([each for model in models for each in _unfinished(model.solutions)], request, UnfinishedWarning)
    return [models[order.index(at)] for at in range(len(tasks))]


def _along(tasks: list[Task], trainer: Trainer, start: Model | None) -> list[Model]:
    """A model for each of some tasks, which differ only in a rising C."""
    series, chain = Series(tuple(task.settings.C for task in tasks)), len(tasks)

    def check(k: int, solution: Solution) -> None:
        accept(tasks[k % chain], trainer.request, k // chain, solution)

    solutions = trainer.solve(tasks[0], start_for(tasks[0], start), check, series)
    return [Model.from_solutions(task, solutions.link(at, chain)) for at, task in enumerate(tasks)]


def _unfinished(solutions: Solutions) -> list[Solution]:
    limits = Status.TIME_LIMIT, Status.ITERATION_LIMIT
    return [each for each in solutions.built.values() if each.status in limits]


def _warn(unfinished: list[Solution], request: Request, warning: type[Warning]) -> None:
    if unfinished:
        warnings.warn(
            f"{why_unfinished(unfinished, request)} The model is not certified; raise the limit or, in Python, go on "
            "with start=model.",
            warning,
            stacklevel=3,
        )

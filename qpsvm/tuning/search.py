"""`tune`: the best of a grid of options by cross-validation, with the cells of one kernel sharing its matrix."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import generator
from qpsvm.errors import InputError, SearchWarning
from qpsvm.models import calibration
from qpsvm.models.fitting import fit
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.sharing import is_worth_storing_for_a_search
from qpsvm.models.task import Task
from qpsvm.models.training import Trainer
from qpsvm.solving.driver import checked_request, watching
from qpsvm.solving.registry import DEFAULT, get_backend
from qpsvm.tuning import grid
from qpsvm.tuning.folds import folds_of
from qpsvm.tuning.result import Cell, Search
from qpsvm.tuning.scoring import Scorer
from qpsvm.tuning.validation import Scores, Validator


def tune(X: Any, y: Any = None, backend: Any = DEFAULT, *, cv: Any = 5, scoring: Any = None, groups: Any = None,
         seed: Any = 0, refit: bool = True, progress: bool | Callable[[int, int], None] | None = False,
         **options: Any) -> Search:  # fmt: skip
    """Choose options of `fit` by cross-validation. Each that is given as a list is an axis of the grid.

    With no list, C (or nu) and gamma get a wide grid that is scaled to the data, as far as they are not given.
    `cv` is a number of folds, which the `seed` draws; one of scikit-learn's splitters; or a list of (train, test).
    `scoring` names one of its scorers, or is a function of (estimator, X, y). The default is accuracy or R squared.
    `progress` is True for a line on the terminal, or a function that is given the fits done and the fits in all.

    Every fold's model is certified. A cell that has none is reported with its cause, and if all are, that is raised.
    """
    options = {"backend": backend, **options}
    seed = seed if isinstance(seed, int) and seed >= 0 else int(generator(seed).integers(1 << 31))
    axes = grid.axes_of(options)
    if is_default := not axes:
        axes = grid.default_axes(Plan.of(X, y, options).task)
        axes = {name: values for name, values in axes.items() if name not in options}
    cells = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    plans, places = _plans(X, y, options, axes)
    task = next(plan.task for plan in plans.values())
    if len({plan.task.kind for plan in plans.values()}) > 1:
        raise InputError("The formulations must all classify, or all regress, for their scores to be compared.")
    folds = folds_of(cv, task, X, y, groups, seed)
    scorer = Scorer.of(scoring, task.kind, X, task.targets, task.sample_weight)

    wanted: dict[Key, set[float]] = {key: set() for key in plans}
    for key, C in places:
        wanted[key].add(C)
    results: dict[Key, dict[float, Scores]] = {}
    with watching(progress, lambda state: "{:,} of {:,} fits".format(*state)) as report:
        counter = _Counter(len(folds) * sum(map(len, wanted.values())), report, callable(progress))

        def validate(keys: list[Key]) -> None:
            stored = None
            for key in keys:
                plan = plans[key]
                own = plan.task.with_C(plan.task.settings.C)
                if stored is None and plan.stores(len(folds) * len(wanted[key]) * len(keys)):
                    own.store()
                own.stored = stored = stored or own.stored
                validator = Validator(folds, scorer, plan.trainer, seed, counter.add)
                results[key] = validator.scores(own, sorted(wanted[key]))

        kernels: dict[Any, list[Key]] = {}
        for key, plan in plans.items():
            shift = None if plan.task.shift is None else plan.task.shift.tobytes()
            kernels.setdefault((plan.task.kernel, shift), []).append(key)
        pieces = list(kernels.values())
        workers = threads.count()
        is_parallel = all(plan.trainer.backend.capabilities.parallel for plan in plans.values())
        if not is_parallel or len(pieces) < workers or not memory.fits(workers * 24 * min(task.n_rows, 8192) ** 2):
            workers = 1
        with threads.one_blas_thread() if workers > 1 else nullcontext():
            threads.spread(lambda number: validate(pieces[number]), len(pieces), workers)

    found = [results[key][C] for key, C in places]
    if all(each.error for each in found):
        raise found[0].error  # type: ignore[misc]
    search = Search(axes, [_cell(*each) for each in zip(cells, found, strict=True)], scorer.name)
    for topic, remark in search.remarks().items():
        if is_default or topic == "failed":
            warnings.warn(remark, SearchWarning, stacklevel=2)
    return replace(search, model=fit(X, y, **options | search.best, seed=seed)) if refit else search


Key = tuple[int, ...]


def _cell(options: dict[str, Any], scores: Scores) -> Cell:
    if scores.error:
        return Cell(options, np.full(len(scores.values), np.nan), str(scores.error))
    return Cell(options, scores.values)


def _plans(X: Any, y: Any, options: dict[str, Any], axes: dict[str, list[Any]]) -> Any:
    plans: dict[Key, Plan] = {}
    places = []
    for indices in product(*(range(len(values)) for values in axes.values())):
        own = options | {name: axes[name][at] for name, at in zip(axes, indices, strict=True)}
        key = tuple(at for name, at in zip(axes, indices, strict=True) if name != "C")
        if key not in plans:
            plans[key] = Plan.of(X, y, own)
        task = plans[key].task
        C = task.checked_C(own.get("C", 1.0))
        places.append((key, C if "C" in FORMULATIONS[task.formulation].options else 1.0))
    return plans, places


class Plan(NamedTuple):
    task: Task
    trainer: Trainer

    @classmethod
    def of(cls, X: Any, y: Any, options: dict[str, Any]) -> Plan:
        options = dict(options)
        take = options.pop
        request = checked_request(
            take("tol", 1e-6), take("max_iter", None), take("time_limit", None), take("refine", True)
        )
        trainer, probability = (
            Trainer(get_backend(take("backend")), request, take("precondition", True)),
            take("probability", False),
        )
        task = Task(X, y, **options)
        calibration.check(task, probability, 0)
        if task.kind == "outliers":
            raise InputError(f"{task.formulation} has no labels, so there is nothing to score its folds against.")
        return cls(task, trainer)

    def stores(self, fits: int) -> bool:
        return is_worth_storing_for_a_search(self.task.sample, fits)


class _Counter:
    def __init__(self, total: int, report: Any, spread: bool) -> None:
        self.done, self.total, self.report, self.spread, self.lock = 0, total, report, spread, threading.Lock()

    def add(self, fits: int) -> None:
        with self.lock:
            self.done += fits
            if self.report:
                self.report(self.done, self.total) if self.spread else self.report((self.done, self.total))

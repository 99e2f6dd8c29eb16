"""`tune`: the best of a grid of options, by cross-validation."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from qpsvm._util.arrays import generator
from qpsvm.errors import InputError, SearchWarning
from qpsvm.models.fitting import fit
from qpsvm.models.task import Task
from qpsvm.solving.driver import watching
from qpsvm.solving.registry import DEFAULT
from qpsvm.tuning import grid, schedule
from qpsvm.tuning.folds import Fold, folds_of
from qpsvm.tuning.plans import Plan, Planner
from qpsvm.tuning.result import Cell, Search
from qpsvm.tuning.scoring import Scorer
from qpsvm.tuning.validation import Scores, Validator

ALWAYS_FEASIBLE = 1e-9
"""A value of nu for the task that the default grid is read from."""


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
    planner, axes = Planner(X, y, options), grid.axes_of(options)
    if is_default := not axes:
        any_nu = {} if "nu" in options else {"nu": ALWAYS_FEASIBLE}
        axes = {name: values for name, values in grid.default_axes(planner.plan(**any_nu).task).items()
                if name not in options}  # fmt: skip
    places = planner.places(axes)
    plans = list(dict.fromkeys(place[0] for place in places if isinstance(place, tuple)))
    if not plans:
        raise places[0]  # type: ignore[misc]
    if len({plan.task.kind for plan in plans}) > 1:
        raise InputError("The formulations must all classify, or all regress, for their scores to be compared.")
    task = plans[0].task
    folds = folds_of(cv, task, X, y, groups, seed)
    scorer = Scorer.of(scoring, task.kind, X, task.targets, task.sample_weight)

    results, failed = _validated(plans, folds, scorer, seed, progress), np.full(len(folds), np.nan)
    found = [results[place[0]][place[1]] if isinstance(place, tuple) else Scores(failed, place) for place in places]
    if all(each.error for each in found):
        raise found[0].error  # type: ignore[misc]
    cells = [
        Cell(dict(zip(axes, values, strict=True)), *((failed, str(each.error)) if each.error else (each.values, None)))
        for values, each in zip(product(*axes.values()), found, strict=True)
    ]
    search = Search(axes, cells, scorer.name)
    for topic, remark in search.remarks().items():
        if is_default or topic == "failed":
            warnings.warn(remark, SearchWarning, stacklevel=2)
    return replace(search, model=fit(X, y, **options | search.best, seed=seed)) if refit else search


def _validated(
    plans: list[Plan], folds: list[Fold], scorer: Scorer, seed: int, progress: Any
) -> dict[Plan, dict[float, Scores]]:
    results, lock = {}, threading.Lock()
    done, total = 0, len(folds) * sum(len(plan.C) for plan in plans)
    with watching(progress, lambda state: "{:,} of {:,} fits".format(*state)) as line:

        def advance(fits: int) -> None:
            nonlocal done
            with lock:
                done += fits
                if callable(progress):
                    progress(done, total)
                elif line:
                    line((done, total))

        def validate(plan: Plan, task: Task) -> None:
            results[plan] = Validator(folds, scorer, plan.trainer, seed, advance).scores(task, sorted(plan.C))

        schedule.run(plans, len(folds), validate)
    return results

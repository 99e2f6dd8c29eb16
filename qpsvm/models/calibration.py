"""Giving a classifier probabilities: each pair's sigmoid is fitted to decision values of rows that were held out."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from qpsvm._util.arrays import generator
from qpsvm.errors import InputError, NotSeparableError
from qpsvm.models.failures import accept
from qpsvm.models.held_out import NO_FOLD, Functions, deal
from qpsvm.models.model import Model
from qpsvm.models.probability import fit_sigmoids
from qpsvm.models.task import Series, Task
from qpsvm.models.training import Trainer
from qpsvm.solving.solution import Solution
from qpsvm.solving.solutions import Solutions

FOLDS = 5
"""As in LIBSVM."""


def check(task: Task, probability: Any, seed: Any) -> None:
    if not isinstance(probability, (bool, np.bool_)):
        raise InputError(f"probability must be True or False, not {probability!r}.")
    if probability and task.classes is None:
        raise InputError(f"probability needs classes, and {task.formulation} has none.")
    if probability and isinstance(seed, (int, float, str, np.number)):  # Looking at a generator would draw from it.
        generator(seed)


def calibrated(model: Model, task: Task, trainer: Trainer, seed: Any) -> tuple[Model, Solutions]:
    """The model with its sigmoids, and the folds' solutions. Those start from the model's own."""
    sample, fold = task.sample, deal(task, FOLDS, seed)
    is_only_row = (np.bincount(task.y, task.weights > 0) == 1)[task.y]
    fold[is_only_row] = NO_FOLD
    series = Series((task.settings.C,), task.weights * (fold != np.arange(FOLDS)[:, None]))

    def check_fold(k: int, solution: Solution) -> None:
        with suppress(NotSeparableError):  # A fold of a nu-SVC that has no margin tells nothing, and gives zeros.
            accept(task.weighted(series.fold(k % FOLDS)), trainer.request, k // FOLDS, solution)

    solutions = trainer.solve(task, model.solutions.alpha, check_fold, series)
    segments, rows = sample.segments, sample.rows
    own_fold = np.maximum(fold[rows], 0)
    before = segments.each((FOLDS - 1) * segments.starts[:-1]) + own_fold * segments.each(segments.sizes)
    functions, qp = (
        Functions(task, solutions, range(FOLDS)),
        segments.each(FOLDS * np.arange(segments.count)) + own_fold,
    )
    sums = functions.sums() if solutions.sums is None else solutions.sums
    values = (sums[before + np.arange(len(rows))] + functions.bias[qp]) * functions.scale[qp]
    # Without its only row, a class would lose to every other.
    values = np.where(is_only_row[rows], -sample.y, values)
    weights = task.sample_weight * (task.weights > 0)
    weights *= np.count_nonzero(weights) / weights.sum()
    return replace(model, sigmoids=fit_sigmoids(values, sample.y, weights[rows], segments)), solutions

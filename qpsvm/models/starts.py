"""Warm starts: from models of the same rows to a guess of alpha for each of a task's QPs."""

from typing import Any

import numpy as np

from qpsvm._util.arrays import Array
from qpsvm.errors import InputError
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.model import Model
from qpsvm.models.task import Task


def starts_for(task: Task, start: Any, earlier: Model | None = None) -> list[Any]:
    """`start` is None, an alpha, a solution or a model. `earlier` is the model before that one on a path."""
    if start is None or not (isinstance(start, Model) or len(task.pairs) > 1):
        return [start] * len(task.pairs)
    if not isinstance(start, Model) or len(start.solutions) != len(task.pairs):
        raise InputError(f"start must be a model of the same rows and classes, with {len(task.pairs)} solutions.")
    bounded = all(each.C < np.inf and each.loss == "hinge" for each in (task.settings, start.settings))
    if not bounded:
        return [solution.alpha for solution in start.solutions]
    return [_at_new_C(task, pair, start, earlier) for pair in range(len(task.pairs))]


def _at_new_C(task: Task, pair: int, last: Model, earlier: Model | None) -> Array:
    C, last_C, alpha = task.settings.C, last.settings.C, last.solutions[pair].alpha
    weights = np.resize(task.weights[task.rows(pair)], len(alpha))
    bound = (alpha >= last_C * weights) & (alpha > 0)
    if not FORMULATIONS[task.formulation].start_scales(bound, C / last_C):
        return alpha
    guess = np.where(bound, C * weights, alpha * (C / last_C))
    if earlier is not None and last_C > earlier.settings.C:
        # The optimum is linear in C for as long as no variable meets or leaves a bound.
        before = earlier.solutions[pair].alpha
        free = ~bound & (alpha > 0) & (before > 0) & (before < earlier.settings.C * weights)
        ahead = alpha + (alpha - before) * ((C - last_C) / (last_C - earlier.settings.C))
        guess[free] = np.clip(ahead, 0.0, C * weights)[free]
    return guess

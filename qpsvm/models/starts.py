"""Warm starts: from models of the same rows to a guess of alpha for all of a task's QPs."""

from typing import Any

import numpy as np

from qpsvm._util.arrays import Array, as_vector
from qpsvm.errors import InputError
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.model import Model
from qpsvm.models.task import Task


def start_for(task: Task, start: Any, earlier: Model | None = None) -> Array | None:
    """`start` is None, an alpha, a solution or a model. `earlier` is the model before that one on a path."""
    if start is None:
        return None
    sizes = task.sample.segments.sizes * (2 if task.kind == "regression" else 1)
    if not isinstance(start, Model) and len(sizes) == 1:
        return as_vector(getattr(start, "alpha", start), "start", sizes[0], "variable of the QP")
    if not isinstance(start, Model) or not np.array_equal(start.solutions.segments.sizes, sizes):
        raise InputError(f"start must be a model of the same rows and classes, with {len(sizes)} solutions.")
    bounded = all(each.C < np.inf and each.loss == "hinge" for each in (task.settings, start.settings))
    return _at_new_C(task, start, earlier) if bounded else start.solutions.alpha


def _at_new_C(task: Task, last: Model, earlier: Model | None) -> Array:
    C, last_C, alpha, segments = task.settings.C, last.settings.C, last.solutions.alpha, last.solutions.segments
    weights = np.resize(task.sample.weights, len(alpha))
    bound = (alpha >= last_C * weights) & (alpha > 0)
    scales = np.full(segments.count, FORMULATIONS[task.formulation].start_scales(segments.max(bound), C / last_C))
    guess = np.where(bound, C * weights, alpha * (C / last_C))
    if earlier is not None and last_C > earlier.settings.C:
        # The optimum is linear in C for as long as no variable meets or leaves a bound.
        before = earlier.solutions.alpha
        free = ~bound & (alpha > 0) & (before > 0) & (before < earlier.settings.C * weights)
        ahead = alpha + (alpha - before) * ((C - last_C) / (last_C - earlier.settings.C))
        guess[free] = np.clip(ahead, 0.0, C * weights)[free]
    return np.where(segments.each(scales), guess, alpha)

"""Warm starts: from models of the same rows to a guess of alpha for all of a task's QPs."""

from typing import Any

import numpy as np

from qpsvm._util.arrays import Array, as_vector
from qpsvm.errors import InputError
from qpsvm.models.model import Model
from qpsvm.models.task import Task


def start_for(task: Task, start: Any) -> Array | None:
    """`start` is None, an alpha, a solution or a model."""
    if start is None:
        return None
    sizes = task.sample.segments.sizes * (2 if task.kind == "regression" else 1)
    if not isinstance(start, Model) and len(sizes) == 1:
        return as_vector(getattr(start, "alpha", start), "start", sizes[0], "variable of the QP")
    if not isinstance(start, Model) or not np.array_equal(start.solutions.segments.sizes, sizes):
        raise InputError(f"start must be a model of the same rows and classes, with {len(sizes)} solutions.")
    alpha, C, last_C = start.solutions.alpha.copy(), task.settings.C, start.settings.C
    if C != last_C and max(C, last_C) < np.inf and start.settings.loss == task.settings.loss:
        from qpsvm.qp.conditions import carry

        carry(task.batch().vectors, 0, len(sizes), C / last_C, alpha, alpha)
    return alpha

"""NuSVC on classes that are too uneven for its nu.

A pair of classes of weights m <= M allows nu <= 2m / (m + M), and `qpsvm.fit` refuses more. scikit-learn's estimator
checks require a model all the same, for any class weights and for one rare class among several. Such a pair is trained
at its largest nu. There the light class is wholly at its bound, so its multiplier is optimal all along a half-line,
whose points are the C-SVC solutions for ever smaller C. What the class weights ask beyond nu moves it along that line.
"""

from __future__ import annotations

import warnings
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm._util.arrays import Array, Matrix, number
from qpsvm.models.fitting import train
from qpsvm.models.formulations import check_nu
from qpsvm.models.labels import row_weights
from qpsvm.models.model import Model
from qpsvm.models.task import Task
from qpsvm.qp.problem import QP
from qpsvm.solving.driver import checked_request
from qpsvm.solving.protocol import BackendLike
from qpsvm.solving.registry import get_backend
from qpsvm.solving.solution import Solution


class _UnevenTask(Task):
    """A nu-SVC task in which each pair of classes has the given nu or, if that is less, its largest."""

    def __init__(self, X: Matrix, y: Any, nu: float, **options: Any) -> None:
        super().__init__(X, y, nu=np.finfo(float).tiny, **options)
        self.settings = replace(self.settings, nu=number(nu, "nu", 0, 1, "(]"))
        self.sizes = np.bincount(self.y, self.weights)
        self.nus = self.feasible(self.sizes)

    def feasible(self, sizes: NDArray[Any]) -> Array:
        """Each pair's nu, for classes of these weights."""
        pairs = sizes[np.array(self.pairs)]
        return np.minimum(self.settings.nu, 2 * pairs.min(axis=1) / pairs.sum(axis=1))

    def qp(self, pair: int = 0) -> QP:
        task = copy(self)
        task.settings = replace(self.settings, nu=self.nus[pair])
        return Task.qp(task, pair)

    def widened(self, pair: int, solution: Solution, factor: float) -> Solution:
        """The solution with its margin `factor` times as wide, all on the side of the light class."""
        if factor <= 1 or not solution.certificate.multipliers:
            return solution
        second, first = solution.certificate.multipliers
        more = (first - second) * (factor - 1)
        first_is_light = np.less(*self.sizes[list(self.pairs[pair])])
        multipliers = (second, first + more) if first_is_light else (second - more, first)
        return replace(solution, certificate=replace(solution.certificate, multipliers=multipliers))


def fit_uneven(
    X: Matrix,
    y: Any,
    backend: BackendLike,
    tol: float,
    max_iter: int | None,
    progress: bool,
    warning: type[Warning],
    **options: Any,
) -> Model:
    """`fit` for nu-SVC. An infeasible nu is an error only if there are two classes, and their rows are the cause."""
    solver, request = get_backend(backend), checked_request(tol, max_iter, None)
    task = _UnevenTask(X, y, **options)
    nu, least = task.settings.nu, task.nus.min()
    kept = row_weights(options["sample_weight"], task.n_rows) * (task.weights > 0)
    unweighted = task.feasible(np.bincount(task.y, kept))
    if least < nu * (1 - 1e-14):
        if len(task.pairs) == 1 and unweighted[0] < nu:
            check_nu(nu, *task.sizes)
        warnings.warn(
            f"nu={nu:g} is infeasible for {np.count_nonzero(task.nus < nu)} of {len(task.pairs)} pairs of classes, "
            f"which use their largest feasible value. nu <= {least:.6g} suits every pair.",
            stacklevel=5,
        )
    model = train(task, solver, request, [None] * len(task.pairs), progress, warning)
    if (factors := unweighted / task.nus).max() <= 1:
        return model
    return Model.from_solutions(task, list(map(task.widened, range(len(factors)), model.solutions, factors.tolist())))

"""Dealing rows into folds, and the decision values of many QPs on the rows that they left out."""

from functools import cached_property
from typing import Any

import numpy as np

from qpsvm._util.arrays import Array, Index, generator
from qpsvm._util.segments import Segments
from qpsvm.models.assembly import by_row
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.task import Task
from qpsvm.solving.solutions import Solutions

NO_FOLD = -1


def deal(task: Task, folds: int, seed: Any) -> Index:
    """Each row's fold, at random and with each class spread evenly. A row without weight has NO_FOLD."""
    rows, fold = generator(seed).permutation(task.weights.nonzero()[0]), np.full(task.n_rows, NO_FOLD)
    if task.classes is not None:
        rows = rows[task.y[rows].argsort(kind="stable")]
    fold[rows] = np.arange(len(rows)) % folds
    return fold


class Functions:
    """The decision functions of some QPs of a series: for each pair of classes, those at the same `places` in it."""

    def __init__(self, task: Task, solutions: Solutions, places: range) -> None:
        count, (bias, rho) = task.sample.segments.count, FORMULATIONS[task.formulation].read(solutions)
        self._task, self._solutions, self._alike = task, solutions, len(places)
        self._pairs = np.arange(count).repeat(len(places))
        self._chosen = self._pairs * (len(solutions) // count) + np.tile(places, count)
        self.bias: Array = bias[self._chosen] + task.offset
        self.rho: Array = np.full(len(solutions), rho)[self._chosen]
        """Zero for a QP that has no margin."""
        self.scale: Array = np.divide(1, self.rho, out=np.zeros(len(self.rho)), where=self.rho != 0)

    def __len__(self) -> int:
        return len(self._chosen)

    def __call__(self, targets: Index, are_judged: bool = False) -> Array:
        """QPs x targets, which are training rows. They `are_judged` if each has weight in some QP of the series."""
        solutions = self._solutions
        if are_judged and solutions.sums is not None and len(self._task.sides) == 1:
            values = solutions.sums[solutions.segments.starts[self._chosen, None] + targets]
        else:
            values = self.sums(targets)
        values += self.bias[:, None]
        values *= self.scale[:, None]
        return values

    def sums(self, targets: Index | None = None) -> Array:
        """Before the bias and the scale. Without targets, each QP's on its own rows, end to end."""
        task, (segments, own_rows, coefficients) = self._task, self._terms
        gram, rows = task.on_gram(own_rows)
        places = None if targets is None else task.on_gram(targets)[1]
        sums = gram.products(rows, segments, coefficients, self._alike, places)
        sums = sums if targets is None else sums.reshape(segments.count, -1)
        witnesses = {k: each.w for k, each in self._solutions.built.items() if each.w is not None}
        for place in np.isin(self._chosen, list(witnesses)).nonzero()[0].tolist() if witnesses else ():
            own, at = (own_rows[segments[place]], segments[place]) if targets is None else (targets, place)
            sums[at] = task.points.take(own).project(witnesses[self._chosen[place]])
        return sums

    @cached_property
    def _terms(self) -> tuple[Segments, Index, Array]:
        """Each QP's training rows, held out or not, and their coefficients."""
        task, solutions = self._task, self._solutions
        segments, entries = task.sample.segments.take(self._pairs)
        is_all = len(self) == len(solutions)
        alpha = solutions.alpha if is_all else solutions.alpha[solutions.segments.take(self._chosen)[1]]
        signs = task.sample.y[entries] if task.classes is not None else alpha
        return segments, task.sample.rows[entries], by_row(task, alpha, signs)

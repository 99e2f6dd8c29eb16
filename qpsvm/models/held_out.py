"""Dealing rows into folds, and the decision values of many QPs on the rows that they left out."""

from typing import Any

import numpy as np

from qpsvm._util.arrays import Array, Index, generator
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
        sample, (bias, rho) = task.sample, FORMULATIONS[task.formulation].read(solutions)
        pairs = np.arange(sample.segments.count).repeat(len(places))
        chosen = pairs * (len(solutions) // sample.segments.count) + np.tile(places, sample.segments.count)
        self.segments, entries = sample.segments.take(pairs)
        self.rows: Index = sample.rows[entries]
        """Each QP's training rows, held out or not."""
        self.rho: Array = np.full(len(solutions), rho)[chosen]
        """Zero for a QP that has no margin, whose decision values are then zero too."""
        is_all = len(chosen) == len(solutions)
        alpha = solutions.alpha if is_all else solutions.alpha[solutions.segments.take(chosen)[1]]
        self._coefficients = by_row(task, alpha, sample.y[entries] if task.classes is not None else alpha)
        self._task, self._alike, self._bias = task, len(places), bias[chosen] + task.offset
        witnesses = {k: each.w for k, each in solutions.built.items() if each.w is not None}
        self._witnesses = (
            {at: witnesses[k] for at, k in enumerate(chosen.tolist()) if k in witnesses} if witnesses else {}
        )

    def __call__(self, targets: Index) -> Array:
        """QPs x targets, which are training rows."""
        values = self.sums(targets)
        values += self._bias[:, None]
        values *= np.divide(1, self.rho, out=np.zeros(len(self.rho)), where=self.rho != 0)[:, None]
        return values

    def sums(self, targets: Index | None = None) -> Array:
        """Before the bias and rho. Without targets, each QP's on its own rows, end to end."""
        task, segments = self._task, self.segments
        gram, rows = task.on_gram(self.rows)
        places = None if targets is None else task.on_gram(targets)[1]
        sums = gram.products(rows, segments, self._coefficients, self._alike, places)
        sums = sums if targets is None else sums.reshape(segments.count, -1)
        for k, w in self._witnesses.items():
            own, at = (self.rows[segments[k]], segments[k]) if targets is None else (targets, k)
            sums[at] = task.points.take(own).project(w)
        return sums

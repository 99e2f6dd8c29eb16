"""Many QPs on one K, with their vectors end to end, so that Python's cost is per batch. A lone QP is a batch of one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import Array, Index, frozen
from qpsvm._util.segments import Segments
from qpsvm.kernel.gram import Gram

SMALLEST = 1e-3
"""Where an optimum is zero nothing is small against it, so scales stop at this part of the QP's units."""
_NO_RIDGE = np.empty(0)


class Vectors(NamedTuple):
    """A batch as compiled code reads it. `ridge` is empty without D, and `margin` is 0 where the solution sets it."""

    starts: Index
    p: Array
    upper: Array
    sign: Array
    group: Index
    ridge: Array
    total: Array
    margin: float
    largest_margin: Array
    unit: Array
    least_objective: Array


@dataclass(frozen=True, eq=False)
class Batch:
    """The fields are `QP`'s, and so are the properties. All its QPs have the same number of equalities."""

    gram: Gram
    rows: Index
    """Each QP's rows of K. One that has them all has them in order."""
    row_segments: Segments
    segments: Segments
    """Those of the variables."""
    place: Index
    """Each variable's entry of `rows`."""
    p: Array
    upper: Array
    sign: Array
    group: Index
    total: Array
    """QPs x equalities."""
    margin: float | None
    largest_margin: Array
    ridge: Array | None = None
    growth: tuple[float, ...] = (0.0,)
    """The QPs come in chains of this length, which differ only in C. Each entry is a C over the one before it."""
    folds: int = 1
    """So many chains in turn have the same rows, and differ in their weights."""

    @property
    def chain(self) -> int:
        return len(self.growth)

    @property
    def alike(self) -> int:
        """How many QPs in turn have the same rows."""
        return self.folds * self.chain

    def sums(self, alpha: Array, gradient: Array) -> Array:
        """Each variable's entry of K x, where x = s a, from the gradient at alpha."""
        return self.sign * (gradient - (self.p if self.ridge is None else self.p + self.ridge * alpha))

    def __len__(self) -> int:
        return self.segments.count

    @property
    def has_totals(self) -> bool:
        return bool(np.count_nonzero(self.total))

    @property
    def is_one_class(self) -> bool:
        """Whether the solution sets the margin by a single multiplier, which is as large as K unless w = 0."""
        return self.margin is None and self.total.shape[1] == 1

    @cached_property
    def row_norm(self) -> Array:
        norms = self.gram.row_norm[self.rows[self.place]]
        return norms if self.ridge is None else np.sqrt(norms**2 + self.ridge)

    @cached_property
    def curvature(self) -> Array:
        return self.segments.sum(self.row_norm**2) / self.segments.sizes

    @cached_property
    def unit(self) -> Array:
        segments = self.segments
        if self.margin is None:
            return self._mean_total()
        with np.errstate(divide="ignore", over="ignore"):
            unit = np.minimum(segments.sum(self.upper) / segments.sizes, self.margin / self.curvature)
        unit[(unit == 0) | (unit == np.inf)] = 1.0
        if not self.has_totals:
            return unit
        return np.where(segments.max(self.implied_upper) < np.inf, self._mean_total(), unit)

    def _mean_total(self) -> Array:
        mean = np.abs(self.total).sum(axis=1) / self.segments.sizes
        return mean + (mean == 0)

    @cached_property
    def implied_upper(self) -> Array:
        totals = np.zeros((len(self), self.total.shape[1] + 1))
        totals[:, :-1] = np.abs(self.total)
        equality = self.group + self.segments.each(np.arange(0, totals.size, totals.shape[1]))
        alike = np.abs(np.bincount(equality, self.sign, totals.size)) == np.bincount(equality, None, totals.size)
        return np.where(alike & (totals.ravel() > 0), 2 * totals.ravel(), np.inf)[equality]

    @cached_property
    def may_be_unbounded(self) -> Any:
        if (self.ridge is not None and self.gram.definite) or self.upper.max() < np.inf:
            return np.zeros(len(self), bool)
        return self.segments.max(self.upper == np.inf) & ~self.segments.max((self.upper > 0) & (self.upper < np.inf))

    @cached_property
    def gradient_unit(self) -> Array:
        if self.margin:
            return np.full(len(self), self.margin)
        unit = self.unit * self.segments.typical(self.row_norm * (self.upper > 0)) ** 2
        return unit + (unit == 0)

    @cached_property
    def least_objective(self) -> Array:
        return SMALLEST * self.unit * self.gradient_unit

    @cached_property
    def vectors(self) -> Vectors:
        floats = (self.p, self.upper, self.sign, _NO_RIDGE if self.ridge is None else self.ridge, self.total)
        p, upper, sign, ridge, total = map(frozen, floats)
        return Vectors(
            self.segments.starts, p, upper, sign, frozen(self.group, np.intp), ridge, total, float(self.margin or 0),
            frozen(self.largest_margin), frozen(self.unit), frozen(self.least_objective),
        )  # fmt: skip

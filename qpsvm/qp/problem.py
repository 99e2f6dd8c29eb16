"""The one QP that every model is and every backend solves.

minimise    a'Qa / 2 + p'a           Q[i, j] = s[i] s[j] K[index[i], index[j]],   s[i] = +1 or -1
subject to  0 <= a <= upper
            sum of s[i] a[i] over group g = total[g]
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Array, Index, Mask, Matrix, is_sparse, sum_by, typical
from qpsvm.kernel.gram import Gram

SMALLEST = 1e-3
"""Where an optimum is zero nothing is small against it, so scales stop at this part of the QP's units."""


@dataclass(frozen=True, eq=False, repr=False)
class QP:
    gram: Gram
    p: Array
    upper: Array
    sign: Array
    index: Index
    """Each variable's row of K."""
    group: Index
    """Each variable's equality, from 0."""
    total: Array
    margin: float | None = 1.0
    """The unit of the gradient, in which violations are measured. None where the solution itself sets it."""
    pull: float = np.inf
    """The most that the unit may then be: what one typical row adds to a gradient."""

    def __post_init__(self) -> None:
        for array in (self.p, self.upper, self.sign, self.index, self.group, self.total):
            array.flags.writeable = False

    def __repr__(self) -> str:
        return f"QP({self.n:,} variables, {self.gram.n:,} kernel rows, {len(self.total)} equalities)"

    @property
    def n(self) -> int:
        return len(self.p)

    @cached_property
    def members(self) -> list[Any]:
        """For each group, what selects its variables from a vector."""
        groups = len(self.total)
        return [slice(None)] if groups == 1 else [np.flatnonzero(self.group == g) for g in range(groups)]

    @cached_property
    def reach(self) -> Array:
        """Numbers r with |Q[i, j]| <= r[i] r[j]."""
        return self.gram.reach[self.index]

    @cached_property
    def curvature(self) -> float:
        """The typical size of Q's entries."""
        return float((self.reach**2).sum()) / self.n

    @cached_property
    def unit(self) -> float:
        """The size to expect of an alpha: one that moves the gradient by a margin, as far as the constraints allow."""
        if self.margin is None or (self.total.all() and np.isfinite(self.ceiling).all()):
            return float(np.abs(self.total).sum()) / self.n or 1.0
        unit = min(float(self.upper.sum()) / self.n, self.margin / self.curvature if self.curvature else np.inf)
        return unit if 0 < unit < np.inf else 1.0

    @cached_property
    def ceiling(self) -> Array:
        """Per group, a bound that no feasible alpha comes near: alphas of one sign cannot exceed their total."""
        alike = [np.ptp(self.sign[members]) == 0 for members in self.members]
        return np.where(alike & (self.total != 0), 2 * np.abs(self.total), np.inf)

    @cached_property
    def gradient_unit(self) -> float:
        return self.margin or self.unit * typical(self.reach[self.upper > 0]) ** 2 or 1.0

    @property
    def least_objective(self) -> float:
        """What a gap is measured against where the objective is near zero."""
        return SMALLEST * self.unit * self.gradient_unit

    def product(self, columns: Index, weights: Array, rows: Index | None = None, precision: Any = None) -> Array:
        """Q[rows, columns] @ weights. See `Gram` for `precision`."""
        result = self.kernel_product(columns, weights * self.sign[columns], rows, precision)
        return result * (self.sign if rows is None else self.sign[rows])

    def kernel_product(self, columns: Index, weights: Array, rows: Index | None, precision: Any) -> Array:
        """The same without the signs."""
        sources, targets = self.index[columns], self.index if rows is None else self.index[rows]
        if not len(sources) or not len(targets):
            return np.zeros(len(targets))
        if self.n <= self.gram.n:
            return self.gram.product(targets, sources, weights, precision)
        # Variables share kernel rows, and each row is evaluated once.
        weights = sum_by(sources, weights, self.gram.n)
        sources, distinct = weights.nonzero()[0], np.bincount(targets).nonzero()[0]
        result = np.zeros(self.gram.n)
        if len(sources):
            result[distinct] = self.gram.product(distinct, sources, weights[sources], precision)
        return result[targets]

    def gradient(self, alpha: Array, precision: Any = None) -> Array:
        """Q alpha + p."""
        support = alpha.nonzero()[0]
        return self.product(support, alpha[support], None, precision) + self.p

    def Q(self) -> Array:
        """The dense Q, as a new array that the caller may overwrite."""
        advice = 'Use backend="smo", which never forms it.'
        memory.require(16 * self.n**2, f"The dense {self.n:,} x {self.n:,} matrix Q is too large", advice)
        Q = self.gram.block(self.index, self.index)
        Q *= self.sign
        Q *= self.sign[:, None]
        return Q

    def factor(self) -> Matrix | None:
        """Z with Q = Z Z', dense or CSR as the features are, where the kernel is linear. Otherwise None."""
        if (F := self.gram.factor()) is None:
            return None
        Z = F[self.index] * self.sign[:, None]
        return Z.tocsr() if is_sparse(Z) else Z

    @property
    def rank(self) -> int | None:
        """The number of columns of `factor()`, where that is the cheaper form to solve. Otherwise None."""
        return self.gram.rank if self.gram.rank is not None and 2 * self.gram.rank <= self.n else None

    def free(self, alpha: Array) -> Mask:
        """Which variables are strictly between their bounds."""
        return (alpha > 0) & (alpha < self.upper)

    def equalities(self) -> Array:
        """The matrix A of A alpha = total."""
        return (self.group == np.arange(len(self.total))[:, None]) * self.sign

    def sums(self, alpha: Array) -> Array:
        """A alpha."""
        x = self.sign * alpha
        return np.array([x[members].sum() for members in self.members])

    def standard_form(self) -> StandardForm:
        return StandardForm(self.Q(), self.p.copy(), self.equalities(), self.total.copy(), np.zeros(self.n),
                            self.upper.copy())  # fmt: skip

    def subproblem(self, variables: Index, alpha: Array, gradient: Array) -> QP:
        """The QP in `variables` alone, with the others held where they are. The vectors are those variables' own."""
        rows, index = np.unique(self.index[variables], return_inverse=True)
        group = np.unique(self.group[variables], return_inverse=True)[1]
        sign = self.sign[variables]
        total = sum_by(group, sign * alpha)
        part = QP(self.gram.take(rows), gradient.copy(), self.upper[variables], sign, index, group, total, self.margin)
        if part.rank is None:
            part.gram.dense()
        return replace(part, p=gradient - part.product(np.arange(part.n), alpha))


@dataclass(frozen=True, eq=False)
class StandardForm:
    """minimise x'Px / 2 + q'x subject to A x = b and lb <= x <= ub. The arrays are the caller's to overwrite."""

    P: Array
    q: Array
    A: Array
    b: Array
    lb: Array
    ub: Array

    @cached_property
    def G(self) -> Array:
        """With `h`, the finite bounds as G x <= h."""
        n, bounded = len(self.q), np.flatnonzero(np.isfinite(self.ub))
        memory.require(8 * n * (n + len(bounded)), "The dense matrix G is too large", "Use lb and ub instead.")
        G = np.zeros((n + len(bounded), n))
        G[np.arange(len(G)), np.concatenate([np.arange(n), bounded])] = np.repeat([-1.0, 1.0], [n, len(bounded)])
        return G

    @cached_property
    def h(self) -> Array:
        return np.concatenate([0.0 - self.lb, self.ub[np.isfinite(self.ub)]])

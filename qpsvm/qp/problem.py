"""The one QP that every model is and every backend solves.

minimise    a'(Q + D)a / 2 + p'a     Q[i, j] = s[i] s[j] K[index[i], index[j]],   s[i] = +1 or -1
subject to  0 <= a <= upper          D is diagonal, and not negative
            sum of s[i] a[i] over group g = total[g], for each of zero or more disjoint groups
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Array, Index, Mask, Matrix, is_sparse, read_only, renumbered, sum_by
from qpsvm._util.segments import Segments
from qpsvm.kernel.gram import MATRIX_FREE, Gram
from qpsvm.qp.batch import Batch


@dataclass(frozen=True, eq=False, repr=False)
class QP:
    gram: Gram
    p: Array
    upper: Array
    sign: Array
    index: Index
    """Each variable's row of K."""
    group: Index
    """Each variable's equality, from 0. A variable that is in none has the number len(total)."""
    total: Array
    margin: float | None = 1.0
    """The unit of the gradient, in which violations are measured. None where the solution itself sets it."""
    largest_margin: float = np.inf
    """The most that the unit may then be: what one typical row adds to a gradient."""
    ridge: Array | None = None
    """The diagonal of D, or None if that is zero."""

    def __post_init__(self) -> None:
        for vector in self._vectors("index", "total").values():
            vector.flags.writeable = False

    @staticmethod
    def from_arrays(P: Any, q: Any, A: Any = None, b: Any = None, lb: Any = None, ub: Any = None) -> QP:
        """Minimise x'Px / 2 + q'x subject to A x = b and 0 <= x <= ub. InputError unless that has this class's shape.

        A bound may be one number for all. None means 0 for `lb`, and no bound for `ub`.
        """
        from qpsvm.qp.from_arrays import from_arrays

        return from_arrays(P, q, A, b, lb, ub)

    @classmethod
    def of(cls, batch: Batch, k: int) -> QP:
        """One QP of a batch."""
        own, rows = batch.segments[k], batch.row_segments[k]
        whole = rows.stop - rows.start == batch.gram.n
        return cls(
            batch.gram if whole else batch.gram.take(batch.rows[rows]), batch.p[own], batch.upper[own],
            batch.sign[own], batch.place[own] - rows.start, batch.group[own], batch.total[k], batch.margin,
            float(batch.largest_margin[k]), None if batch.ridge is None else batch.ridge[own],
        )  # fmt: skip

    @cached_property
    def batch(self) -> Batch:
        """This QP as a batch of one."""
        rows = np.arange(self.gram.n), Segments([self.gram.n])
        return Batch(
            self.gram, *rows, Segments([self.n]), self.index, self.p, self.upper, self.sign, self.group,
            self.total[None], self.margin, np.array([self.largest_margin]), self.ridge,
        )  # fmt: skip

    def __reduce__(self) -> tuple[Any, ...]:
        return QP, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return f"QP({self.n:,} variables, {self.gram.n:,} kernel rows, {len(self.total)} equalities)"

    @property
    def n(self) -> int:
        return len(self.p)

    @cached_property
    def ungrouped(self) -> bool:
        """Whether some variables are in no equality. They then count as one more group, whose multiplier is zero."""
        return bool(self.group.max() == len(self.total))

    @cached_property
    def members(self) -> tuple[Any, ...]:
        """For each group, what selects its variables from a vector."""
        groups = len(self.total) + self.ungrouped
        if groups == 1:
            return (slice(None),)
        return tuple(read_only(np.flatnonzero(self.group == g)) for g in range(groups))

    def per_variable(self, values: Any, ungrouped: float = 0.0) -> Any:
        """Each variable's entry of `values`, which has one for each equality. A scalar if all are in one group."""
        values = [*values[: len(self.total)], ungrouped]
        return values[0] if len(self.members) == 1 else np.array(values)[self.group]

    @cached_property
    def row_norm(self) -> Array:
        """Numbers r with |(Q + D)[i, j]| <= r[i] r[j]."""
        return read_only(self.batch.row_norm)

    @cached_property
    def curvature(self) -> float:
        """The typical size of Q's entries."""
        return float(self.batch.curvature[0])

    @cached_property
    def unit(self) -> float:
        """The size to expect of an alpha: one that moves the gradient by a margin, as far as the constraints allow."""
        return float(self.batch.unit[0])

    @property
    def implied_upper(self) -> Any:
        """A bound that no feasible alpha comes near: alphas of one sign cannot exceed their group's total."""
        return read_only(self.batch.implied_upper)

    @property
    def large_alpha(self) -> Array:
        """The size that an alpha may well reach: its bound or, with D, that of a slack of one margin."""
        if self.ridge is None:
            return self.upper
        slack = np.divide(self.gradient_unit, self.ridge, out=np.full(self.n, np.inf), where=self.ridge > 0)
        return np.minimum(self.upper, slack)

    @cached_property
    def may_be_unbounded(self) -> bool:
        """Whether nothing keeps alpha finite but the data's being separable, or the kernel's being definite."""
        return bool(self.batch.may_be_unbounded[0])

    @cached_property
    def gradient_unit(self) -> float:
        return self.margin or float(self.batch.gradient_unit[0])

    @property
    def least_objective(self) -> float:
        """What a gap is measured against where the objective is near zero."""
        return float(self.batch.least_objective[0])

    def times(self, vector: Array, precision: Any = np.float64) -> Array:
        """(Q + D) vector. See `Gram.product` for `precision`."""
        used = vector.nonzero()[0]
        result = self.sign * self.kernel_product(None, used, vector[used] * self.sign[used], precision)
        return result if self.ridge is None else result + self.ridge * vector

    def kernel_product(self, rows: Index | None, columns: Index, weights: Array, precision: Any = np.float64) -> Array:
        """K[index[rows], index[columns]] @ weights, without signs or D. None stands for all variables."""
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

    def gradient(self, alpha: Array, precision: Any = np.float64) -> Array:
        """(Q + D) alpha + p."""
        return self.times(alpha, precision) + self.p

    def block(self, variables: Index) -> Array:
        """K + D on some variables, without signs, as a new array."""
        rows = self.index[variables]
        K = self.gram.block(rows, rows)
        if self.ridge is not None:
            K.flat[:: len(K) + 1] += self.ridge[variables]
        return K

    def Q(self) -> Array:
        """The dense Q + D, as a new array that the caller may overwrite."""
        memory.require(16 * self.n**2, f"The dense {self.n:,} x {self.n:,} matrix Q is too large", MATRIX_FREE)
        Q = self.block(np.arange(self.n))
        Q *= self.sign
        Q *= self.sign[:, None]
        return Q

    def factor(self) -> Matrix | None:
        """Z with Q = Z Z', dense or CSR as the features are, where the kernel is linear. It leaves out D."""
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

    def coefficients(self, alpha: Array) -> Array:
        """For each row of K, the sum of its variables' s a."""
        return sum_by(self.index, self.sign * alpha, self.gram.n)

    def reduced(self, gradient: Array, multipliers: Any) -> Array:
        """The gradient of the Lagrangian: positive where alpha wants to fall."""
        return gradient + self.sign * self.per_variable(multipliers)

    def equalities(self) -> Array:
        """The matrix A of A alpha = total."""
        return (self.group == np.arange(len(self.total))[:, None]) * self.sign

    def sums(self, alpha: Array) -> Array:
        """A alpha."""
        x = self.sign * alpha
        return np.array([x[members].sum() for members in self.members[: len(self.total)]])

    def standard_form(self) -> StandardForm:
        return StandardForm(self.Q(), self.p.copy(), self.equalities(), self.total.copy(), np.zeros(self.n),
                            self.upper.copy())  # fmt: skip

    def detached(self) -> QP:
        """The same QP on copies of its vectors. Compiled libraries can write even to a read-only array."""
        return replace(self, **{name: vector.copy() for name, vector in self._vectors("index", "total").items()})

    def _vectors(self, *more: str) -> dict[str, Any]:
        names = "p", "upper", "sign", "group", "ridge", *more
        return {name: vector for name in names if (vector := getattr(self, name)) is not None}

    def stored(self) -> QP:
        """The same QP, with its dense kernel matrix at hand."""
        return replace(self, gram=self.gram.stored())

    def restricted(self, variables: Index, **changes: Any) -> QP:
        """The QP in some variables, with the others at zero. It keeps every equality, unless `changes` do not."""
        rows, index = renumbered(self.index[variables], self.gram.n)
        kept = {name: vector[variables] for name, vector in self._vectors().items()}
        return replace(self, gram=self.gram.take(rows), index=index, **(kept | changes))

    def subproblem(self, variables: Index, alpha: Array, gradient: Array) -> QP:
        """The QP in `variables` alone, with the others held where they are. The vectors are those variables' own."""
        groups, group = renumbered(self.group[variables], len(self.members))
        total = sum_by(group, self.sign[variables] * alpha)[groups < len(self.total)]
        part = self.restricted(variables, group=group, total=total)
        part = part.stored() if part.rank is None else part
        return replace(part, p=gradient - part.times(alpha))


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

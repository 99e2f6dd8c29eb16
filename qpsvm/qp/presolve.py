"""Equivalent QPs that are easier to solve: smaller, or scaled."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from qpsvm._util.arrays import Array, Index, first_equal, renumbered, sum_by
from qpsvm.kernel.gram import EXTENDED, MatrixGram, ScaledGram
from qpsvm.qp.feasibility import SPECK
from qpsvm.qp.problem import QP


@dataclass(frozen=True)
class Reduction:
    """A QP without the variables that are fixed at zero, and with each set of identical variables as one."""

    original: QP
    qp: QP
    variables: Index | None = None
    """The original variables that are not fixed. None if nothing was reduced."""
    owner: Index | None = None
    """For each of them, its variable in `qp`."""

    def shrink(self, alpha: Array) -> Array:
        return alpha if self.owner is None else sum_by(self.owner, alpha[self.variables], self.qp.n)

    def shared(self, values: Array) -> Array:
        """For each variable of `qp`, the value that the original ones in it have in common."""
        if self.owner is None:
            return values
        fewer = np.empty(self.qp.n)
        fewer[self.owner] = values[self.variables]
        return fewer

    def expand(self, merged: Array) -> Array:
        if self.owner is None or self.variables is None:
            return merged
        alpha, amount = np.zeros(self.original.n), merged[self.owner]
        if self.qp.n == len(self.variables):
            alpha[self.variables] = amount
        elif self.qp.ridge is not None and self.original.ridge is not None:
            alpha[self.variables] = amount * (self.qp.ridge[self.owner] / self.original.ridge[self.variables])
        else:
            full = amount >= self.qp.upper[self.owner]
            alpha[self.variables[full]] = self.original.upper[self.variables[full]]
            partial = np.flatnonzero(~full & (amount > 0))
            partial = partial[np.argsort(self.owner[partial], kind="stable")]
            upper = self.original.upper[self.variables[partial]]
            alpha[self.variables[partial]] = _fill_in_turn(amount[partial], upper, self.owner[partial])
        return alpha


def _fill_in_turn(amount: Array, upper: Array, owner: Index) -> Array:
    """Repeats fill up one after another, which makes the fewest support vectors. `owner` is sorted."""
    room = np.minimum(upper, amount)
    before = np.cumsum(room, dtype=np.longdouble) - room
    left = (amount - (before - before[np.searchsorted(owner, owner)])).astype(float)
    speck = SPECK * (amount + EXTENDED * room.sum())
    return np.where(left <= speck, 0.0, np.where(left >= upper - speck, upper, left))


def reduce(qp: QP, merge: bool) -> Reduction:
    # With D, identical variables keep fixed proportions, which an upper bound would break.
    mergeable = merge and (qp.ridge is None or np.isinf(qp.upper[qp.upper > 0]).all())
    twins = qp.gram.twins() if mergeable else None
    if twins is None and qp.upper.all():
        return Reduction(qp, qp)
    variables = qp.upper.nonzero()[0]
    first = np.arange(len(variables)) if twins is None else first_equal(_identities(qp, twins)[variables])
    kept, owner = renumbered(first, len(variables))
    ridge = None if qp.ridge is None else 1 / sum_by(owner, 1 / qp.ridge[variables])
    smaller = qp.restricted(variables[kept], upper=sum_by(owner, qp.upper[variables]), ridge=ridge)
    return Reduction(qp, smaller, variables, owner)


def _identities(qp: QP, twins: Index) -> Index:
    """A number that variables share if they have the same row, sign, group and linear term."""
    traits = 2 * (twins[qp.index] * len(qp.members) + qp.group) + (qp.sign > 0)
    return traits if np.ptp(qp.p) == 0 else traits * qp.n + first_equal(qp.p)


def scaled(qp: QP) -> QP:
    """The QP in u = alpha / qp.unit, with the gradient in `qp.gradient_unit`s, so that both are near 1."""
    t, unit = qp.unit, qp.gradient_unit
    gram = ScaledGram(qp.gram, t / unit)
    return replace(
        qp,
        gram=gram,
        p=qp.p / unit,
        upper=qp.upper / t,
        total=qp.total / t,
        margin=qp.margin and 1.0,
        largest_margin=qp.largest_margin / unit,
        ridge=None if qp.ridge is None else qp.ridge * (t / unit),
    )


def centred(qp: QP) -> QP:
    """The QP with K double-centred, which is positive semidefinite if K is so along the equalities.

    On feasible points the two objectives differ by a constant.
    """
    K = qp.gram.dense()
    means = K.mean(axis=1)
    K -= means[:, None] + means
    K += means.mean()
    return replace(qp, gram=MatrixGram(K, definite=True), p=qp.p + qp.total.sum() * qp.sign * means[qp.index])

"""Equivalent QPs that are easier to solve: smaller, or scaled."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from qpsvm._util.arrays import Array, Index, Mask, sum_by
from qpsvm.kernel.gram import MatrixGram, ScaledGram
from qpsvm.qp.problem import QP

MERGE_FROM = 2000
"""Variables from which a search for repeats costs little beside the solve."""
WORTH_MERGING = 0.04
"""The share of repeats from which merging saves more than it costs."""


@dataclass(frozen=True)
class Reduction:
    """A QP without the variables that are fixed at zero, and with each set of identical variables as one.

    Merging changes no gradient, gap or violation, so a certificate of the smaller QP is one of the original.
    """

    original: QP
    qp: QP
    variables: Index | None = None
    """The original variables that are not fixed, ordered by `owner`. None if nothing was reduced."""
    owner: Index | None = None
    """For each of them, its variable in `qp`."""

    def shrink(self, alpha: Array) -> Array:
        return alpha if self.owner is None else sum_by(self.owner, alpha[self.variables], self.qp.n)

    def expand(self, merged: Array) -> Array:
        if self.owner is None or self.variables is None:
            return merged
        alpha, owner, upper = np.zeros(self.original.n), self.owner, self.original.upper[self.variables]
        amount = merged[owner]
        alone = np.bincount(owner)[owner] == 1
        share = np.where(alone, amount, np.where(amount < self.qp.upper[owner], 0.0, upper))
        # Repeats fill up one after another, which makes the fewest support vectors.
        partial = (~alone & (amount > 0) & (share == 0)).nonzero()[0]
        room = np.minimum(upper[partial], amount[partial])
        before = np.cumsum(room) - room
        before -= before[np.searchsorted(owner[partial], owner[partial])]
        left = amount[partial] - before
        share[partial] = np.where(left > 1e-14 * room.sum() * (before > 0), np.minimum(left, room), 0.0)
        alpha[self.variables] = share
        return alpha


def reduce(qp: QP, merge: bool) -> Reduction:
    variables = None if qp.upper.all() else qp.upper.nonzero()[0]
    first = None
    if merge and qp.n >= MERGE_FROM and (repeats := _repeats(qp, variables)) is not None:
        variables, first = repeats
    if variables is None:
        return Reduction(qp, qp)
    first = np.ones(len(variables), bool) if first is None else first
    kept, owner = variables[first], np.cumsum(first) - 1
    rows, index = _renumbered(qp.index[kept], qp.gram.n)
    upper = sum_by(owner, qp.upper[variables])
    smaller = QP(
        qp.gram.take(rows), qp.p[kept], upper, qp.sign[kept], index, qp.group[kept], qp.total, qp.margin, qp.pull
    )
    return Reduction(qp, smaller, variables, owner)


def _renumbered(index: Index, n: int) -> tuple[Index, Index]:
    used = np.zeros(n, bool)
    used[index] = True
    return used.nonzero()[0], (np.cumsum(used) - 1)[index]


def _repeats(qp: QP, variables: Index | None) -> tuple[Index, Mask] | None:
    """The variables with identical ones side by side, and a mask of the first of each run. None if there are few."""
    if (features := qp.gram.features()) is None:
        return None
    points, places = features

    def few(keys: Array) -> bool:
        return int(np.count_nonzero(np.diff(np.sort(keys)) == 0)) < WORTH_MERGING * len(keys)

    if few(points.norms[places]):
        return None
    variables = np.arange(qp.n) if variables is None else variables
    # A key that identical variables share. Others share it only by accident, which the comparison below catches.
    probe = np.random.default_rng(0).random(points.d) / (float(points.norms.max()) ** 0.5 or 1.0)
    own = places if len(places) < points.n // 2 else slice(None)
    keys = np.zeros(points.n)
    keys[own] = points.take(own).project(probe)
    rows = places[qp.index[variables]]
    keys = keys[rows] + (np.exp(1) * qp.sign + np.pi * qp.group + qp.p / qp.gradient_unit)[variables]
    if few(keys):
        return None
    order = np.argsort(keys)
    variables, rows, keys = variables[order], rows[order], keys[order]
    same = keys[1:] == keys[:-1]
    for trait in (qp.sign, qp.group, qp.p):
        same &= np.diff(trait[variables]) == 0
    twins = same.nonzero()[0]
    same[twins] = points.equal(rows[twins], rows[twins + 1])
    first = np.concatenate([[True], ~same])
    # Back into row order: the keys' order would put similar rows together, and read memory at random.
    leader = np.minimum.reduceat(variables, first.nonzero()[0])[np.cumsum(first) - 1]
    order = np.argsort(leader * qp.n + variables)
    return variables[order], (variables == leader)[order]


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
        pull=qp.pull / unit,
    )


def centred(qp: QP) -> QP:
    """The QP with K double-centred, which is positive semidefinite if K is so along the equalities.

    On feasible points the two objectives differ by a constant.
    """
    K = qp.gram.dense()
    means = K.mean(axis=1)
    K = K - (means[:, None] + means)
    K += means.mean()
    return replace(qp, gram=MatrixGram(K, definite=True), p=qp.p + qp.total.sum() * qp.sign * means[qp.index])

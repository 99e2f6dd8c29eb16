"""Linear models on columns of very different sizes, by the proximal point method. `auto` chooses it.

A large column's weight w[k] is a tiny difference of huge terms of Z'a, which float64 alphas cannot carry. So each round
adds (1 / t[k] - 1) (w[k] - last w[k])^2 / 2 to the primal, with t[k] <= 1. The dual of that is an ordinary QP, whose
columns are shrunk by the root of t, and its solution gives w = (1 - t) last w + t Z'a with all its digits. The added
term is small beside the loss, so two or three rounds reach the optimum, and w is the answer's witness.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from qpsvm._util.arrays import Array, Mask, Matrix, is_sparse, sum_by, to_dense
from qpsvm._util.deadline import Deadline
from qpsvm.kernel import exact
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.on_rows import kernel_gram
from qpsvm.kernel.points import SAMPLE, Points
from qpsvm.qp.feasibility import is_feasible
from qpsvm.qp.judge import examine
from qpsvm.qp.problem import QP
from qpsvm.solving.driver import solve
from qpsvm.solving.protocol import Answer, Backend, Capabilities, Claim, Request
from qpsvm.solving.solution import Status

CANCELLATION = 1e6
"""The margins that a shrunk column's terms of a score may add up to. Rounding then costs some 1e-10 margins."""
UNUSED_ROWS = 1e-4
"""The part of the mean alpha that every row counts with in that sum, since the next round may bring it in."""
UNEVEN = 1e4
"""The ratio of two columns' mean squares from which the smaller one is lost in K."""
ROUNDS, IDLE_ROUNDS = 20, 3
"""In all, and in a row without gain."""
MATCHING_WORK = 1e10
"""Multiply-adds, a second or so, up to which alpha is matched to w."""
INNER, AIM = 0.1, 1e-3
"""Times the tolerance: what the first round is solved to, and where the rounds end if they keep gaining."""


@dataclass(frozen=True)
class Proximal:
    inner: Backend

    name: ClassVar[str] = "proximal"
    capabilities: ClassVar[Capabilities] = Capabilities(dense_copies=0, scaled=False, witness=True)

    def solve(self, qp: QP, request: Request) -> Answer:
        deadline, features = Deadline(request.time_limit), Points(qp.gram.factor())
        squares = Points(features.X * features.X, features.norms)
        w, alpha, shrink = np.zeros(features.d), request.start, _first_shrinkage(qp, squares)
        best, lowest, idle, iterations = Answer(None, Claim.FAILED), np.inf, 0, 0
        tol = INNER * request.tol
        for _ in range(ROUNDS):
            centre, left = (1 - shrink) * w, request.max_iter and request.max_iter - iterations
            gram = kernel_gram(Kernel("linear"), Points(_times_columns(features.X, np.sqrt(shrink))))
            part = replace(qp, gram=gram, p=qp.p + qp.sign * features.project(centre)[qp.index])
            how = {"max_iter": left, "time_limit": deadline.left, "start": alpha, "progress": request.progress}
            solution = solve(part, self.inner, tol=tol, **how)  # type: ignore[arg-type]
            alpha, iterations = solution.alpha, iterations + (solution.iterations or 0)
            if solution.status is Status.UNBOUNDED:
                return Answer(alpha, Claim.UNBOUNDED, iterations)
            of_alpha = exact.combine(features.X, sum_by(qp.index, qp.sign * alpha, qp.gram.n))
            w = centre + shrink * of_alpha
            points = alpha, _matched(qp, features, alpha, w - of_alpha, shrink < 1)
            judged = [(examine(qp, point, w).certificate, point) for point in points]
            certificate, point = min(judged, key=lambda each: each[0].violation)
            if certificate.violation < lowest / 2:
                claim = Claim.SOLVED if certificate.meets(request.tol) else Claim.INACCURATE
                best, lowest, idle = Answer(point, claim, w=w), certificate.violation, 0
            else:
                tol, idle = tol / 100, idle + 1
            if certificate.meets(AIM * request.tol) or idle >= (1 if best.claim is Claim.SOLVED else IDLE_ROUNDS):
                break
            if deadline.passed or iterations >= (request.max_iter or np.inf):
                best = replace(best, claim=Claim.TIME_LIMIT if deadline.passed else Claim.ITERATION_LIMIT)
                break
            shrink = _shrinkage(qp, squares, alpha, solution.certificate.margin)
        return replace(best, iterations=iterations)


def has_uneven_columns(qp: QP) -> bool:
    """Whether a linear kernel's largest columns would hide its smallest from a solver that sees only alpha."""
    sample = qp.gram.take(np.arange(0, qp.gram.n, qp.gram.n // SAMPLE + 1)).factor()
    if sample is None:
        return False
    sizes = (sample * sample).sum(axis=0) / np.maximum((sample != 0).sum(axis=0), 1)
    return bool(sizes.max() > UNEVEN * sizes.min(where=sizes > 0, initial=np.inf))


def _matched(qp: QP, features: Points, alpha: Array, residual: Array, shrunk: Mask) -> Array:
    """alpha after the least move of its free variables that adds `residual` to Z'a in the shrunk columns.

    A round leaves Z'a as many times further from w as its column was shrunk, and that would be most of the gap.
    """
    free = np.flatnonzero(qp.free(alpha))
    if not 0 < len(free) * np.count_nonzero(shrunk) ** 2 <= MATCHING_WORK:
        return alpha
    A = np.vstack([to_dense(features.X[qp.index[free]][:, shrunk]).T * qp.sign[free], qp.equalities()[:, free]])
    b, size = np.append(residual[shrunk], np.zeros(len(qp.total))), np.abs(A).max(axis=1).clip(1e-300)
    with np.errstate(over="ignore", invalid="ignore"):
        moved = alpha + sum_by(free, np.linalg.pinv(A / size[:, None]) @ (b / size), qp.n)
    return moved if np.isfinite(moved).all() and is_feasible(qp, moved) else alpha


def _first_shrinkage(qp: QP, squares: Points) -> Array:
    """For alphas at their bounds or, where those or the margin are unknown, down to the smallest column."""
    if qp.margin is not None and np.isfinite(largest := qp.large_alpha).all():
        return _shrinkage(qp, squares, largest, qp.margin)
    sizes = squares.combine(np.ones(squares.n))
    return np.divide(sizes.min(where=sizes > 0, initial=np.inf), sizes, out=np.ones(len(sizes)), where=sizes > 0)


def _shrinkage(qp: QP, squares: Points, alpha: Array, margin: float) -> Array:
    """t, for alphas of this size."""
    sizes = sum_by(qp.index, alpha + UNUSED_ROWS * alpha.mean(), qp.gram.n)
    terms, allowed = squares.combine(sizes), CANCELLATION * margin
    return allowed / np.maximum(terms, allowed)


def _times_columns(X: Matrix, factors: Array) -> Matrix:
    return (X * factors).tocsr() if is_sparse(X) else X * factors

"""Linear models on columns of very different sizes, by the proximal point method. `auto` chooses it.

A large column's weight is a tiny difference of huge terms of Z'a, which float64 alphas cannot carry. So each round adds
to the primal a penalty on the change of w along the large columns, which makes the whole quadratic term (B B')^-1. The
dual of that is an ordinary QP on the shrunk columns Z B, and its solution gives w = last w + B B'(Z'a - last w) with
all its digits. The penalty is small beside the loss, so a few rounds reach the optimum, and w is the answer's witness.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from qpsvm._util.arrays import EPS, Array, Index, Matrix, as_matrix, sum_by, to_dense
from qpsvm._util.deadline import Deadline
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.gram import Gram
from qpsvm.kernel.on_rows import kernel_gram
from qpsvm.kernel.points import SAMPLE, Points
from qpsvm.qp.feasibility import is_feasible
from qpsvm.qp.judge import examine
from qpsvm.qp.problem import QP
from qpsvm.qp.rounding import ROUNDED_ALPHA
from qpsvm.solving.driver import solve
from qpsvm.solving.protocol import Answer, Backend, Capabilities, Claim, Request
from qpsvm.solving.solution import Status

CANCELLATION, LONGER, MOST_CANCELLATION = 1e6, 1e3, 1e12
"""The margins that a shrunk column's terms of a score may add up to. More makes a round go further, but less precisely,
so it grows by the second figure while w creeps along an edge, and returns to the first once w has arrived."""
UNUSED_ROWS = 1e-4
"""The part of the mean alpha that every row counts with in that sum, since the next round may bring it in."""
UNEVEN = 1e4
"""The ratio of two columns' mean squares from which the smaller one is lost in K."""
ROUNDS, IDLE_ROUNDS = 30, 4
"""In all, and in a row without gain."""
DENSE_WORK = 1e10
"""Rows x columns^2, a second or so, up to which the shrunk columns are factored together."""
INNER = 0.1
"""The part of the tolerance that each round is solved to."""


@dataclass(frozen=True)
class Proximal:
    inner: Backend

    name: ClassVar[str] = "proximal"
    capabilities: ClassVar[Capabilities] = Capabilities(dense_copies=0, scaled=False, witness=True)

    def solve(self, qp: QP, request: Request) -> Answer:
        deadline, features = Deadline(request.time_limit), Points(qp.gram.factor())
        w, alpha, allowed = np.zeros(features.d), request.start, CANCELLATION
        best, lowest, idle, iterations = Answer(None, Claim.FAILED), (True, np.inf), 0, 0
        sizes, margin = _first_sizes(qp, features)
        for _ in range(ROUNDS):
            B, shrunk = _shrinkage(features, sum_by(qp.index, sizes / (allowed * margin), qp.gram.n))
            centre, columns = w - B @ (B.T @ w), Points(as_matrix(features.X @ B))
            p = qp.p + qp.sign * features.project(centre)[qp.index]
            solution = solve(
                replace(qp, gram=kernel_gram(Kernel("linear"), columns), p=p), self.inner, tol=INNER * request.tol,
                max_iter=request.max_iter and request.max_iter - iterations, time_limit=deadline.left, start=alpha,
                progress=request.progress,
            )  # fmt: skip
            alpha, iterations = solution.alpha, iterations + (solution.iterations or 0)
            if solution.status is Status.UNBOUNDED:
                return Answer(alpha, Claim.UNBOUNDED, iterations)
            w = centre + B @ columns.combine_exactly(qp.coefficients(alpha))
            matched = _matched(qp, features, alpha, w, shrunk)
            certificate = examine(qp, matched, w).certificate
            to_go = _unexplained(qp, features, matched, w) / certificate.margin
            left = max(certificate.violation, to_go)
            unmet = not certificate.meets(request.tol)
            gained = unmet < lowest[0] or (unmet == lowest[0] and left < lowest[1] / 2)
            if (unmet, left) < lowest:
                best, lowest = Answer(matched, Claim.INACCURATE if unmet else Claim.SOLVED, w=w), (unmet, left)
            idle = 0 if gained else idle + 1
            if to_go <= request.tol:
                allowed = CANCELLATION
            elif not gained:
                allowed = min(LONGER * allowed, MOST_CANCELLATION)
            if (not unmet and left <= max(request.tol, certificate.floor)) or idle >= IDLE_ROUNDS:
                break
            if deadline.passed or iterations >= (request.max_iter or np.inf):
                best = replace(best, claim=Claim.TIME_LIMIT if deadline.passed else Claim.ITERATION_LIMIT)
                break
            sizes, margin = alpha + UNUSED_ROWS * alpha.mean(), solution.certificate.margin
        return replace(best, iterations=iterations)


def has_uneven_columns(gram: Gram) -> bool:
    """Whether a linear kernel's largest columns would hide its smallest from a solver that sees only alpha."""
    sample = gram.take(np.arange(0, gram.n, gram.n // SAMPLE + 1)).factor()
    if sample is None:
        return False
    sizes = (sample * sample).sum(axis=0) / np.maximum((sample != 0).sum(axis=0), 1)
    return bool(sizes.max() > UNEVEN * sizes.min(where=sizes > 0, initial=np.inf))


def _first_sizes(qp: QP, features: Points) -> tuple[Array, float]:
    """Alphas at their bounds, and the margin. Where either is unknown, what shrinks all columns to the smallest."""
    if qp.margin is not None and np.isfinite(largest := qp.large_alpha).all():
        return largest, qp.margin
    squares = (features.X * features.X).sum(axis=0)
    return np.ones(qp.n), float(squares.min(where=squares > 0, initial=np.inf)) / CANCELLATION


def _shrinkage(features: Points, weights: Array) -> tuple[Matrix, Index]:
    """A sparse B for which the columns of X B have weighted squared norms of at most 1, and the columns it changes."""
    from scipy import linalg, sparse

    squares = Points(features.X * features.X, features.norms).combine(weights)
    shrunk, B = np.flatnonzero(squares > 1), sparse.diags_array(np.maximum(squares, 1) ** -0.5, format="lil")
    if 0 < features.n * len(shrunk) ** 2 <= DENSE_WORK:  # Shrunk one by one, two similar columns lose their difference.
        weighted = np.sqrt(weights)[:, None] * to_dense(features.X[:, shrunk])
        R = np.linalg.qr(np.vstack([weighted, np.eye(len(shrunk))]), mode="r")
        B[np.ix_(shrunk, shrunk)] = linalg.solve_triangular(R, np.eye(len(shrunk)))
    return B.tocsr(), shrunk


def _matched(qp: QP, features: Points, alpha: Array, w: Array, shrunk: Index) -> Array:
    """alpha after the least move of its free variables that makes Z'a equal w in the shrunk columns.

    A round leaves Z'a as many times further from w as its column was shrunk, and that would be most of the gap.
    """
    free = np.flatnonzero(qp.free(alpha))
    if not 0 < len(free) * len(shrunk) ** 2 <= DENSE_WORK:
        return alpha
    A = np.vstack([to_dense(features.X[qp.index[free]][:, shrunk]).T * qp.sign[free], qp.equalities()[:, free]])
    b = np.append((w - features.combine_exactly(qp.coefficients(alpha)))[shrunk], np.zeros(len(qp.total)))
    size = np.abs(A).max(axis=1).clip(1e-300)
    with np.errstate(over="ignore", invalid="ignore"):
        moved = alpha + sum_by(free, np.linalg.pinv(A / size[:, None]) @ (b / size), qp.n)
    usable = np.isfinite(moved).all() and is_feasible(qp, moved)
    return min((alpha, moved), key=lambda each: examine(qp, each, w).certificate.violation) if usable else alpha


def _unexplained(qp: QP, features: Points, alpha: Array, w: Array) -> float:
    """How far a decision value would move from w to Z'a, beyond what rounding alpha explains."""
    sizes, apart = features.absolute(), np.abs(w - features.combine_exactly(qp.coefficients(alpha)))
    beyond = apart - ROUNDED_ALPHA * EPS * sizes.combine(sum_by(qp.index, alpha, qp.gram.n))
    return float(sizes.project(np.maximum(beyond, 0.0)).max())

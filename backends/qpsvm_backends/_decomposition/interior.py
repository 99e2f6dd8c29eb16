"""Where SMO stalls: working sets solved by the interior-point method, in factored form if K has a low rank.

A stall usually means that it has: linear and polynomial kernels exactly, and wide RBF kernels to rounding.
"""

from dataclasses import replace

import numpy as np

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import Array, Index
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.gram import Gram
from qpsvm.kernel.on_rows import kernel_gram
from qpsvm.kernel.points import Points
from qpsvm.qp.problem import QP
from qpsvm_backends._decomposition.delegate import Delegate
from qpsvm_backends._decomposition.state import State
from qpsvm_backends.ipm import InteriorPoint

FRESH = 1024
"""New variables in each dense working set, or more if many are free: its cost is then mostly theirs."""
FACTORED_WORK, FACTORED_VALUES = 2e10, 2e7
"""Rows x rank^2, and rows x rank, up to which a factored working set is the whole problem."""
SAMPLE, MOST_RANK = 1024, 700
"""Rows among which pivots are sought at a time, and the rank from which a factor is not worth having."""
NEGLIGIBLE = 1e-14
"""What a factor may leave of a diagonal entry, relative to it. That is about the rounding error of finding it."""
MANY_FREE, SQUARED_WORK = 2000, 1e9
"""With D every support vector is free, and from so many SMO is slower than a factored solve of rows x rank^2."""


class Interior(Delegate):
    growth = 0.75

    def __init__(self, most: int) -> None:
        super().__init__(InteriorPoint(), most, FRESH, graded=False)
        self.factored: QP | None = None
        """The same QP, with K replaced by a factor that was found for it."""

    def wants_to_take_over(self, state: State) -> bool:
        qp = state.qp
        cheap = qp.ridge is not None and qp.rank is not None and qp.n * qp.rank**2 <= SQUARED_WORK
        return not self.rounds and state.free > MANY_FREE and cheap

    def prepare(self, qp: QP) -> None:
        if self.rounds:
            return
        rank = qp.gram.rank
        if rank is None and qp.n > FRESH / 2 and (factor := low_rank(qp.gram)) is not None:
            self.factored, rank = replace(qp, gram=kernel_gram(Kernel("linear"), Points(factor))), factor.shape[1]
        if rank is not None and 2 * rank < self.most:
            self.fresh = self.most = max(self.most, int(min(FACTORED_WORK / rank**2, FACTORED_VALUES / rank)))
        while self.most > 256 and not memory.fits(48 * min(self.most, qp.n) * min(rank or self.most, self.most, qp.n)):
            self.most //= 2

    def _subproblem(self, qp: QP, members: Index, alpha: Array, gradient: Array) -> QP:
        # The gradient is exact either way, and later rounds, with few members, make up for the factor's rounding.
        large = self.factored is not None and len(members) > 3 * (self.factored.gram.rank or 0)
        return (self.factored if large and self.factored else qp).subproblem(members, alpha, gradient)


def low_rank(gram: Gram) -> Array | None:
    """F with K = F F' to rounding, by pivoted Cholesky in batches. None unless F has few columns."""
    from scipy.linalg import blas, lapack, solve_triangular

    if not gram.definite or not memory.fits(32 * min(gram.n * MOST_RANK, FACTORED_VALUES)):
        return None
    rows = np.arange(gram.n)
    size = np.where(gram.row_norm > 0, gram.row_norm, 1.0)  # Each row is resolved relative to its own size.
    left = gram.diagonal / size**2
    F = np.zeros((gram.n, 1), order="F")
    while (worst := float(left.max())) > NEGLIGIBLE:
        threads.checkpoint()
        batch = np.union1d(np.argsort(-left)[: SAMPLE // 2], np.arange(0, gram.n, 2 * gram.n // SAMPLE + 1))
        rest = gram.block(batch, batch) / np.outer(size[batch], size[batch])
        rest -= blas.dgemm(1.0, F[batch], F[batch], trans_b=True)
        # Pivots far below the worst row's remainder would magnify the rounding errors of rows outside the batch.
        L, order, rank, _ = lapack.dpstrf(rest, tol=max(NEGLIGIBLE / 2, worst * 1e-4), lower=1)
        if F.shape[1] + rank > min(MOST_RANK, gram.n / 3, FACTORED_VALUES / gram.n):
            return None
        if not rank:
            break
        pivots = batch[order[:rank] - 1]
        cross = gram.block(pivots, rows) / np.outer(size[pivots], size)
        cross -= blas.dgemm(1.0, F[pivots], F, trans_b=True)
        new = solve_triangular(L[:rank, :rank], cross, lower=True, check_finite=False).T
        F, left = np.asfortranarray(np.column_stack([F, new])), left - (new * new).sum(axis=1)
        left[pivots] = 0.0
    return np.ascontiguousarray(F * size[:, None])

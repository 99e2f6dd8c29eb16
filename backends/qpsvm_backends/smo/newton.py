"""Where SMO stalls: working sets solved by the interior-point method, in factored form if the kernel has one."""

from collections import Counter
from dataclasses import replace
from itertools import combinations_with_replacement
from math import comb, factorial, prod

import numpy as np

from qpsvm import memory
from qpsvm.arrays import Array, Index, to_dense
from qpsvm.gram import KernelGram
from qpsvm.kernels import Kernel
from qpsvm.points import Points
from qpsvm.problem import QP
from qpsvm_backends.smo.delegate import Delegate

FRESH = 1024
"""New variables in each dense working set, and as many again as are free: its cost is mostly the free ones'."""
FACTORED_WORK = 2e10
"""Rows x features^2 up to which a factored working set is the whole problem."""


class Newton(Delegate):
    growth = 0.75

    def __init__(self, qp: QP, most: int) -> None:
        super().__init__("ipm", most, FRESH, graded=False)
        self.rank = _rank(qp)
        if self.rank is not None and 2 * self.rank < most:
            self.most = max(most, int(min(qp.n, FACTORED_WORK / self.rank**2, 2e7 / self.rank)))
            self.fresh = self.most

    def _subproblem(self, qp: QP, members: Index, alpha: Array, gradient: Array) -> QP:
        while not memory.fits(32 * self.most * (self.rank or self.most)) and self.most > 256:
            self.most //= 2
        gram = qp.gram
        if self.rank is None or gram.rank or 3 * self.rank > len(members) or not isinstance(gram, KernelGram):
            return qp.subproblem(members, alpha, gradient)
        rows, index = np.unique(qp.index[members], return_inverse=True)
        features = monomials(gram.kernel, to_dense(gram.points.X[gram.rows[rows]]))
        own = {name: getattr(qp, name)[members] for name in ("p", "upper", "sign", "group")}
        linear = replace(qp, gram=KernelGram(Kernel("linear"), Points(features)), index=index, **own)
        return linear.subproblem(np.arange(len(members)), alpha, gradient)


def _rank(qp: QP) -> int | None:
    """The number of explicit features of a linear or polynomial kernel."""
    gram = qp.gram
    if isinstance(gram, KernelGram) and gram.kernel.name == "poly" and gram.definite:
        return comb(gram.points.d + (gram.kernel.coef0 > 0) + gram.kernel.degree - 1, gram.kernel.degree)
    return gram.rank


def monomials(kernel: Kernel, X: Array) -> Array:
    """Features whose dot products are the polynomial kernel, by the multinomial theorem."""
    base = X * kernel.gamma**0.5
    if kernel.coef0:
        base = np.column_stack([base, np.full(len(X), kernel.coef0**0.5)])
    columns = []
    for factors in combinations_with_replacement(range(base.shape[1]), kernel.degree):
        orderings = factorial(kernel.degree) / prod(map(factorial, Counter(factors).values()))
        columns.append(base[:, list(factors)].prod(axis=1) * orderings**0.5)
    return np.column_stack(columns)

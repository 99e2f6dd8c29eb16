"""H = Q + D, and the systems (H + diag(barrier)) x = r that each Newton step solves.

All products go through SciPy's BLAS. NumPy has another, and the idle threads of the two would spin against each other.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.linalg.blas import dgemm, dsymv, dsyrk, dtrsv

from qpsvm._util.arrays import EPS, Array, Matrix, is_sparse, to_dense
from qpsvm.qp.problem import QP

STIFF = 1e6
"""Eliminating a variable whose Q[i, i] is this many times its barrier term would cost as many digits."""
MOST_STIFF = 1000
"""The most such variables that are kept in a dense block."""

Solver = Callable[[Array], Array]


def hessian_of(qp: QP) -> Dense | Factored:
    return Dense(qp.Q()) if qp.rank is None else Factored(qp.factor(), qp.ridge)


def _cholesky(matrix: Array, diagonal: Array) -> Any:
    """The lower factor of matrix + diag(diagonal), from its upper triangle, with the least ridge that works."""
    for ridge in EPS * 16.0 ** np.arange(10):
        H = matrix.copy()
        H.flat[:: len(H) + 1] += diagonal + ridge * np.abs(matrix.diagonal()).clip(matrix.diagonal().mean() * EPS)
        try:
            return cho_factor(H.T, lower=True, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("not positive definite")


def _times(A: Matrix, B: Array) -> Array:
    if is_sparse(A) or not (A.size and B.size):
        return A @ B
    return dgemm(1.0, A, B) if A.flags.f_contiguous else dgemm(1.0, A.T, B, trans_a=True)


def _gramian(A: Matrix) -> Array:
    """A'A, of which only the upper triangle is sure to be filled."""
    return to_dense(A.T @ A) if is_sparse(A) else dsyrk(1.0, A, trans=1)


class Dense:
    def __init__(self, Q: Array) -> None:
        self.Q = Q

    def __matmul__(self, a: Array) -> Array:
        return dsymv(1.0, self.Q.T, a)

    def solver(self, barrier: Array) -> Solver:
        """What solves (Q + diag(barrier)) x = r, for each row r."""
        L = _cholesky(self.Q, barrier)[0]  # cho_solve is tuned for many right-hand sides, and slower for a few.
        return lambda rows: np.reshape([dtrsv(L, dtrsv(L, r, lower=1), lower=1, trans=1) for r in rows], rows.shape)


class Factored:
    def __init__(self, Z: Matrix, ridge: Array | None) -> None:
        self.ridge = 0.0 if ridge is None else ridge
        self.Z = Z if is_sparse(Z) else np.asfortranarray(Z)
        self.diagonal = (Z * Z).sum(axis=1)

    def __matmul__(self, a: Array) -> Array:
        return _times(self.Z, _times(self.Z.T, a[:, None]))[:, 0] + self.ridge * a

    def solver(self, barrier: Array) -> Solver:
        """Woodbury's identity eliminates most variables. The stiff ones, which will end free, keep a dense block."""
        barrier = barrier + self.ridge
        Z, stiffness = self.Z, self.diagonal / barrier
        stiff = (stiffness > STIFF).nonzero()[0]
        if len(stiff) > MOST_STIFF:
            stiff = stiff[np.argpartition(-stiffness[stiff], MOST_STIFF)[:MOST_STIFF]]
        inverse = 1 / barrier
        inverse[stiff] = 0.0
        half = Z * np.sqrt(inverse)[:, None]
        L = _cholesky(_gramian(half), np.ones(Z.shape[1]))[0]
        B = solve_triangular(L, to_dense(Z[stiff]).T, lower=True, check_finite=False)
        block = _cholesky(_gramian(B), barrier[stiff]) if len(stiff) else None

        def solve(rows: Array) -> Array:
            h = solve_triangular(L, _times(Z.T, (rows * inverse).T), lower=True, check_finite=False)
            kept = rows[:, stiff].T - _times(B.T, h)
            kept = kept if block is None else cho_solve(block, kept, check_finite=False)
            direction = solve_triangular(L, h + _times(B, kept), lower=True, trans="T", check_finite=False)
            x = (rows - _times(Z, direction).T) * inverse
            x[:, stiff] = kept.T
            return x

        return solve

"""Q, and the systems (Q + diag(barrier)) x = r that each step of an interior-point method solves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from qpsvm.arrays import EPS, Array, Matrix, is_sparse, to_dense
from qpsvm.problem import QP

STIFF = 1e6
"""Eliminating a variable whose Q[i, i] is this many times its barrier term would cost as many digits."""
MOST_STIFF = 1000
"""The most such variables that are kept in a dense block."""

Solver = Callable[[Array], Array]


def hessian_of(qp: QP) -> Dense | Factored:
    return Dense(qp.Q()) if qp.rank is None else Factored(qp.factor())


def _cholesky(matrix: Array, diagonal: Array) -> Any:
    """The factor of matrix + diag(diagonal), with the least ridge that rounding makes necessary."""
    for ridge in EPS * 16.0 ** np.arange(10):
        H = matrix.copy()
        H.flat[:: len(H) + 1] += diagonal + ridge * np.abs(matrix.diagonal()).clip(matrix.diagonal().mean() * EPS)
        try:
            return cho_factor(H.T, lower=True, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("not positive definite")


class Dense:
    def __init__(self, Q: Array) -> None:
        self.Q = Q

    def __matmul__(self, a: Array) -> Array:
        return np.einsum("ij,j->i", self.Q, a)  # NumPy's BLAS threads would spin against SciPy's.

    def solver(self, barrier: Array) -> Solver:
        """What solves (Q + diag(barrier)) x = r, for each row r."""
        factor = _cholesky(self.Q, barrier)
        return lambda rows: cho_solve(factor, rows.T, check_finite=False).T


class Factored:
    def __init__(self, Z: Matrix) -> None:
        self.Z = Z if is_sparse(Z) else np.asfortranarray(Z)
        self.diagonal = (Z * Z).sum(axis=1)

    def __matmul__(self, a: Array) -> Array:
        return self.Z @ (self.Z.T @ a)

    def solver(self, barrier: Array) -> Solver:
        """Woodbury's identity eliminates most variables. The stiff ones, which will end free, keep a dense block."""
        Z, stiffness = self.Z, self.diagonal / barrier
        stiff = (stiffness > STIFF).nonzero()[0]
        if len(stiff) > MOST_STIFF:
            stiff = stiff[np.argpartition(-stiffness[stiff], MOST_STIFF)[:MOST_STIFF]]
        inverse = 1 / barrier
        inverse[stiff] = 0.0
        half = Z * np.sqrt(inverse)[:, None]
        L = _cholesky(to_dense(half.T @ half), np.ones(Z.shape[1]))[0]
        B = solve_triangular(L, to_dense(Z[stiff]).T, lower=True, check_finite=False)
        block = _cholesky(B.T @ B, barrier[stiff]) if len(stiff) else None

        def solve(rows: Array) -> Array:
            h = solve_triangular(L, Z.T @ (rows * inverse).T, lower=True, check_finite=False)
            kept = rows[:, stiff].T - B.T @ h
            kept = kept if block is None else cho_solve(block, kept, check_finite=False)
            direction = solve_triangular(L, h + B @ kept, lower=True, trans="T", check_finite=False)
            x = (rows - direction.T @ Z.T) * inverse
            x[:, stiff] = kept.T
            return x

        return solve

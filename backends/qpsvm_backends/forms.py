"""What several adapters need of a QP: its sparse forms, and the size against which a gap is small."""

import numpy as np
from scipy import sparse

from qpsvm.arrays import Array, Matrix
from qpsvm.feasibility import SMALLEST
from qpsvm.problem import QP


def least_objective(qp: QP) -> float:
    """The certificate measures a gap against the objective, or against this where the objective is near zero."""
    return SMALLEST * qp.unit * qp.gradient_unit


def upper_triangle(Q: Array) -> Matrix:
    """The upper triangle of a symmetric Q in CSC form, at a fraction of the time and memory of `sparse.triu`."""
    n = len(Q)
    kept = np.tri(n, dtype=bool)  # Row j of the lower triangle is column j of the upper one.
    rows = np.broadcast_to(np.arange(n, dtype=np.int32), (n, n))[kept]
    return sparse.csc_matrix((Q[kept], rows, np.arange(n + 1).cumsum()), shape=(n, n))


def lifted(qp: QP) -> tuple[Matrix, Array, Matrix, Array, Array, Array]:
    """Sparse P, q, A, b, lb, ub in the variables (alpha, w), with w = Z'alpha. The quadratic term is w'w / 2."""
    Z = sparse.csr_matrix(qp.factor())
    zeros = np.zeros(Z.shape[1])
    P = sparse.diags(np.r_[np.zeros(qp.n), zeros + 1], format="csc")
    A = sparse.bmat([[sparse.csr_matrix(qp.equalities()), None], [Z.T, -sparse.identity(len(zeros))]], format="csc")
    lb, ub = np.r_[np.zeros(qp.n), zeros - np.inf], np.r_[qp.upper, zeros + np.inf]
    return P, np.r_[qp.p, zeros], A, np.r_[qp.total, zeros], lb, ub

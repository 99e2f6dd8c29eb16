"""What several adapters need: checks of their options, the QP's sparse forms, and the terms of a request."""

from typing import Any

import numpy as np
from scipy import sparse

from qpsvm._util.arrays import Array, Matrix, number
from qpsvm._util.deadline import Deadline
from qpsvm.errors import InputError
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Claim, Request

MOST_ITERATIONS = 2**31 - 1
"""What fits in a C int."""
TIGHTEST = 1e-12
"""Below this, solvers chase rounding error until their iterations run out."""


def check_options(backend: Any, positive: str = "", flags: str = "") -> None:
    """Raise InputError unless the named fields are positive numbers or None, and True or False."""
    for name in positive.split():
        if getattr(backend, name) is not None:
            number(getattr(backend, name), name, 0)
    for name in flags.split():
        if not isinstance(value := getattr(backend, name), bool):
            raise InputError(f"{name} must be True or False, not {value!r}.")


def native_tol(qp: QP, request: Request) -> float:
    """The tolerance for a solver that measures its errors against 1 wherever the numbers themselves are smaller.

    Without a linear term the optimum can be near zero, and the certificate then measures against far less. Such a
    model states no margin, which shows even where centring K has given it a linear term.
    """
    return max(request.tol * (0.5 if qp.p.any() and qp.margin else 1e-5), TIGHTEST)


def limit_reached(request: Request, deadline: Deadline, iterations: int | None) -> Claim | None:
    """The caller's limit that is known to have ended an unfinished solve, for solvers whose status does not say."""
    if deadline.passed:
        return Claim.TIME_LIMIT
    if request.max_iter is not None and iterations is not None and iterations >= request.max_iter:
        return Claim.ITERATION_LIMIT
    return None


def upper_triangle(Q: Array) -> Matrix:
    """The upper triangle of a symmetric Q in CSC form, at a fraction of the time and memory of `sparse.triu`."""
    n = len(Q)
    kept = np.tri(n, dtype=bool)  # Row j of the lower triangle is column j of the upper one.
    rows = np.broadcast_to(np.arange(n, dtype=np.int32), (n, n))[kept]
    return sparse.csc_matrix((Q[kept], rows, np.arange(n + 1).cumsum()), shape=(n, n))


def lifted(qp: QP) -> tuple[Matrix, Array, Matrix, Array, Array, Array]:
    """Sparse P, q, A, b, lb, ub in the variables (alpha, w), with w = Z'alpha. P holds D, and 1 for each w."""
    Z = sparse.csr_matrix(qp.factor())
    zeros = np.zeros(Z.shape[1])
    P = sparse.diags(np.r_[np.zeros(qp.n) if qp.ridge is None else qp.ridge, zeros + 1], format="csc")
    A = sparse.bmat([[sparse.csr_matrix(qp.equalities()), None], [Z.T, -sparse.identity(len(zeros))]], format="csc")
    lb, ub = np.r_[np.zeros(qp.n), zeros - np.inf], np.r_[qp.upper, zeros + np.inf]
    return P, np.r_[qp.p, zeros], A, np.r_[qp.total, zeros], lb, ub

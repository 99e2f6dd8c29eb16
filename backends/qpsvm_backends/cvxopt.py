"""cvxopt's interior-point method, the reference. It gets the bounds as a sparse G, and a KKT solver made for a box."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from cvxopt import matrix, solvers, spmatrix

from qpsvm._util.arrays import Array, whole_number
from qpsvm._util.deadline import Deadline
from qpsvm._util.schur import Schur
from qpsvm.qp.hessians import hessian_of
from qpsvm.qp.problem import QP
from qpsvm.solving.interception import hand_over
from qpsvm.solving.protocol import Answer, Capabilities, Claim, Request
from qpsvm_backends._support import scripts
from qpsvm_backends._support.translation import check_options, native_tol

ITERATIONS = 100
"""cvxopt's own default."""


@dataclass(frozen=True)
class Cvxopt:
    """The options are cvxopt's. None means a value that follows from the request's tol."""

    reltol: float | None = None
    abstol: float | None = None
    feastol: float | None = None
    refinement: int = 0

    name: ClassVar[str] = "cvxopt"
    packages: ClassVar[tuple[str, ...]] = ("cvxopt", "scipy")
    reproducer_script: ClassVar[str] = scripts.CVXOPT
    capabilities: ClassVar[Capabilities] = Capabilities(
        dense_copies=3, factored=True, max_size=5000, max_iter=True, time_limit=True
    )

    def __post_init__(self) -> None:
        whole_number(self.refinement, "refinement", 0)
        check_options(self, positive="reltol abstol feastol")

    def solve(self, qp: QP, request: Request) -> Answer:
        deadline = Deadline(request.time_limit)
        system, limit = _System(qp, deadline), int(request.max_iter or ITERATIONS)
        options = {
            "show_progress": False,
            "maxiters": limit,
            "reltol": self.reltol or request.tol,  # Its relative gap is defined as the certificate's is.
            # cvxopt stops on the absolute or the relative gap, so by default a tiny objective would pass at once.
            "abstol": self.abstol or request.tol / 2 * qp.least_objective,
            "feastol": self.feastol or native_tol(qp, request),
            "refinement": int(self.refinement),
        }
        # The default start can divide by zero.
        x = np.minimum(qp.upper / 2, qp.unit)
        slack = np.maximum(system.h - system.signs * x[system.columns], 1e-12 * qp.unit)
        start = {"x": x, "s": slack, "z": np.full(len(slack), float(qp.gradient_unit))}
        hand_over(request, signs=system.signs, columns=system.columns, h=system.h, start=start, options=options)
        G = spmatrix(system.signs, range(len(slack)), matrix(system.columns), (len(slack), qp.n))
        data = system.multiply, matrix(qp.p), G, matrix(system.h), None, matrix(system.A), matrix(qp.total)
        start = {name: matrix(vector) for name, vector in start.items()}
        setup = deadline.elapsed
        try:
            with np.errstate(all="ignore"):
                result = solvers.coneqp(*data, initvals=start, kktsolver=system.factor, options=options)
        except (ArithmeticError, ValueError) as error:
            return Answer(None, Claim.FAILED, message=f"cvxopt: {error}", setup=setup)

        # The status is "optimal" or "unknown", whatever the reason, and an "unknown" point is often excellent.
        if result["status"] == "optimal":
            claim = Claim.SOLVED
        elif result["iterations"] == limit:
            claim = Claim.ITERATION_LIMIT
        else:
            claim = Claim.TIME_LIMIT if deadline.passed else Claim.INACCURATE
        counts = {"factorisations": system.steps, "products": system.products}
        return Answer(_view(result["x"]), claim, result["iterations"], result["status"], setup, counts=counts)


class _System:
    """The QP's matrices as cvxopt's callbacks. Row k of G has `signs[k]` in column `columns[k]`."""

    def __init__(self, qp: QP, deadline: Deadline) -> None:
        self.hessian = hessian_of(qp)
        bounded = np.flatnonzero(np.isfinite(qp.upper))  # An infinite bound must be left out.
        self.columns = np.r_[np.arange(qp.n), bounded]
        self.signs = np.repeat([-1.0, 1.0], [qp.n, len(bounded)])
        self.h = np.r_[np.zeros(qp.n), qp.upper[bounded]]
        self.A, self.deadline, self.steps, self.products = qp.equalities(), deadline, 0, 0

    def multiply(self, x: Any, y: Any, alpha: float = 1.0, beta: float = 0.0) -> None:
        self.products += 1
        _view(y)[:] = alpha * (self.hessian @ _view(x)) + beta * _view(y)

    def factor(self, scaling: dict[str, Any]) -> Callable[[Any, Any, Any], None]:
        """With the slacks eliminated, a step solves (Q + G'W^-2 G) x + A'y = r and A x = y0: one Cholesky factor."""
        if self.steps and self.deadline.passed:
            raise ArithmeticError("out of time")  # After its first step, cvxopt answers this with its iterate.
        self.steps += 1
        A, columns, scaled = self.A, self.columns, self.signs * _view(scaling["di"])
        try:
            inverse = self.hessian.solver(np.bincount(columns, scaled**2).astype(float, copy=False))
            schur = Schur(A, inverse(A))
        except np.linalg.LinAlgError as error:
            raise ArithmeticError(error) from error

        def solve(*vectors: Any) -> None:
            x, y, z = map(_view, vectors)
            z *= np.abs(scaled)
            x[:], y[:] = schur.constrain(inverse((x + np.bincount(columns, scaled * z))[None])[0], y)
            z[:] = scaled * x[columns] - z

        return solve


def _view(column: Any) -> Array:
    """A cvxopt column as an array that shares its memory."""
    return np.asarray(column)[:, 0]

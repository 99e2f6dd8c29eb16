"""SciPy's SLSQP, a method for general smooth problems: it sees Q only through gradients, and learns it by BFGS."""

from dataclasses import dataclass
from time import perf_counter
from typing import ClassVar

import numpy as np
from scipy.optimize import Bounds, minimize

from qpsvm.arrays import Array
from qpsvm.feasibility import project
from qpsvm.problem import QP
from qpsvm.protocol import Answer, Capabilities, Claim, Request

CLAIMS = {0: Claim.SOLVED, 8: Claim.INACCURATE, 9: Claim.ITERATION_LIMIT}


@dataclass(frozen=True)
class Slsqp:
    ftol: float | None = None

    name: ClassVar[str] = "slsqp"
    packages: ClassVar[tuple[str, ...]] = ("scipy",)
    capabilities: ClassVar[Capabilities] = Capabilities(dense_copies=12, max_size=600, warm_start=True, max_iter=True)

    def solve(self, qp: QP, request: Request) -> Answer:
        began = perf_counter()
        Q, A = qp.Q(), qp.equalities()

        def objective(alpha: Array) -> tuple[float, Array]:
            pull = np.einsum("ij,j->i", Q, alpha)  # NumPy's BLAS threads would spin against SciPy's.
            return float(alpha @ (pull / 2 + qp.p)), pull + qp.p

        start = project(qp, np.zeros(qp.n)) if request.start is None else request.start
        equalities = {"type": "eq", "fun": lambda alpha: A @ alpha - qp.total, "jac": lambda _: A}
        options = {"ftol": self.ftol or max(request.tol**2, 1e-16), "maxiter": request.max_iter or 1000}
        setup = perf_counter() - began
        result = minimize(
            objective,
            start,
            method="SLSQP",
            jac=True,
            bounds=Bounds(0, qp.upper),
            constraints=equalities,
            options=options,
        )
        return Answer(result.x, CLAIMS.get(result.status, Claim.FAILED), result.nit, result.message, setup)

"""OSQP, an ADMM method."""

from dataclasses import dataclass
from time import perf_counter
from typing import ClassVar

import numpy as np
import osqp
from scipy import sparse

from qpsvm.problem import QP
from qpsvm.protocol import Answer, Capabilities, Claim, Request
from qpsvm_backends.forms import upper_triangle

CLAIMS = {
    osqp.SolverStatus.OSQP_SOLVED: Claim.SOLVED,
    osqp.SolverStatus.OSQP_SOLVED_INACCURATE: Claim.INACCURATE,
    osqp.SolverStatus.OSQP_MAX_ITER_REACHED: Claim.ITERATION_LIMIT,
    osqp.SolverStatus.OSQP_TIME_LIMIT_REACHED: Claim.TIME_LIMIT,
}


@dataclass(frozen=True)
class Osqp:
    eps_abs: float | None = None
    eps_rel: float = 0.0
    polishing: bool = True

    name: ClassVar[str] = "osqp"
    packages: ClassVar[tuple[str, ...]] = ("osqp",)
    capabilities: ClassVar[Capabilities] = Capabilities(dense_copies=8, warm_start=True, max_iter=True, time_limit=True)

    def solve(self, qp: QP, request: Request) -> Answer:
        began = perf_counter()
        P = upper_triangle(qp.Q())
        A = sparse.vstack([sparse.csr_matrix(qp.equalities()), sparse.identity(qp.n)], format="csc")
        low, high = np.r_[qp.total, np.zeros(qp.n)], np.r_[qp.total, qp.upper]
        setup = perf_counter() - began
        solver = osqp.OSQP()
        try:
            solver.setup(P, qp.p, A, low, high, verbose=False, eps_abs=self.eps_abs or request.tol / 10,
                         eps_rel=self.eps_rel, polishing=self.polishing, max_iter=request.max_iter or 20_000,
                         time_limit=request.time_limit or 1e10)  # fmt: skip
        except osqp.OSQPException as error:
            return Answer(None, Claim.FAILED, message=f"OSQP error {error}", setup=setup)
        if request.start is not None:
            solver.warm_start(x=request.start)
        result = solver.solve(raise_error=False)
        info = result.info
        if info.status_val == osqp.SolverStatus.OSQP_SIGINT:
            raise KeyboardInterrupt
        claim = CLAIMS.get(info.status_val, Claim.FAILED)
        return Answer(None if claim is Claim.FAILED else result.x.copy(), claim, info.iter, info.status, setup)

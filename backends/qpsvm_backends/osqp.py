"""OSQP, an ADMM method. It is quick on well-conditioned QPs, and may not converge on others."""

import ctypes
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from osqp import OSQP, OSQPException, SolverStatus
from scipy import sparse

from qpsvm._util.arrays import Array
from qpsvm._util.deadline import Deadline
from qpsvm.qp.judge import examine
from qpsvm.qp.problem import QP
from qpsvm.solving.interception import hand_over
from qpsvm.solving.protocol import Answer, Capabilities, Claim, Request
from qpsvm_backends._support import guard, scripts
from qpsvm_backends._support.subsolvers import OSQP_SETTINGS
from qpsvm_backends._support.translation import MOST_ITERATIONS, check_options, limit_reached, upper_triangle

CLAIMS = {
    SolverStatus.OSQP_SOLVED: Claim.SOLVED,
    SolverStatus.OSQP_SOLVED_INACCURATE: Claim.INACCURATE,
    SolverStatus.OSQP_MAX_ITER_REACHED: Claim.ITERATION_LIMIT,
    SolverStatus.OSQP_TIME_LIMIT_REACHED: Claim.TIME_LIMIT,
    SolverStatus.OSQP_DUAL_INFEASIBLE: Claim.UNBOUNDED,
    SolverStatus.OSQP_DUAL_INFEASIBLE_INACCURATE: Claim.UNBOUNDED,
    SolverStatus.OSQP_NON_CVX: Claim.NON_CONVEX,
}


@dataclass(frozen=True)
class Osqp:
    """The options are OSQP's. None means a value that follows from the request's tol, or else OSQP's default."""

    eps_abs: float | None = None
    eps_rel: float | None = None
    rho: float | None = None
    adaptive_rho: bool = True
    polishing: bool = True

    name: ClassVar[str] = "osqp"
    packages: ClassVar[tuple[str, ...]] = ("osqp",)
    reproducer_script: ClassVar[str] = scripts.OSQP
    capabilities: ClassVar[Capabilities] = Capabilities(dense_copies=6, warm_start=True, max_iter=True, time_limit=True)

    def __post_init__(self) -> None:
        check_options(self, positive="eps_abs eps_rel rho", flags="adaptive_rho polishing")

    def solve(self, qp: QP, request: Request) -> Answer:
        deadline = Deadline(request.time_limit)
        P = upper_triangle(qp.Q())
        A = sparse.vstack([sparse.csr_matrix(qp.equalities()), sparse.identity(qp.n)], format="csc")
        low, high = np.r_[qp.total, np.zeros(qp.n)], np.r_[qp.total, qp.upper]
        settings = OSQP_SETTINGS | {"adaptive_rho": self.adaptive_rho, "polishing": self.polishing}
        chosen = {"eps_abs": self.eps_abs or request.tol / 10, "eps_rel": self.eps_rel, "rho": self.rho}
        chosen["max_iter"] = request.max_iter and min(request.max_iter, MOST_ITERATIONS)
        settings |= {name: value for name, value in chosen.items() if value}
        start = {} if request.start is None else {"x": request.start, "y": _duals(qp, request.start)}
        setup = deadline.elapsed
        with guard.alone():
            if left := deadline.left:
                settings["time_limit"] = left
            hand_over(request, P=P, A=A, low=low, high=high, start=start, settings=settings)
            solver = OSQP()
            try:
                solver.setup(P, qp.p, A, low, high, verbose=False, **settings)
            except OSQPException as error:
                return Answer(None, Claim.FAILED, message=f"OSQP's setup failed with code {error}", setup=setup)
            if start:
                solver.warm_start(**start)
            result = solver.solve(raise_error=False)
            if result.info.status_val == SolverStatus.OSQP_SIGINT or _interrupted_late(solver):
                guard.pass_on_interrupt()

        info = result.info
        claim = CLAIMS.get(info.status_val, Claim.FAILED)
        if claim is Claim.INACCURATE:  # This status stands in for either limit where the point is nearly good.
            claim = limit_reached(request, deadline, info.iter) or claim
        # Where there is no solution, x holds a large finite number that stands for NaN.
        points = {Claim.UNBOUNDED: result.dual_inf_cert, Claim.NON_CONVEX: None, Claim.FAILED: None}
        alpha = points.get(claim, result.x)
        polished = abs(info.status_polish) == 1  # With success or without.
        counts = {"factorisations": 1 + info.rho_updates + polished}
        return Answer(None if alpha is None else alpha.copy(), claim, info.iter, info.status, setup, counts=counts)


def _duals(qp: QP, alpha: Array) -> Array:
    """The multipliers that go with alpha. Without them ADMM leaves even an optimal start at its first step."""
    verdict = examine(qp, alpha)
    m = verdict.certificate.multipliers or (0.0,) * len(qp.total)
    push = -qp.reduced(verdict.gradient, m)
    return np.r_[m, push * np.where(push > 0, alpha >= qp.upper, alpha <= 0)]


def _interrupted_late(solver: Any) -> bool:
    """OSQP also catches a Ctrl-C while it polishes, and then shows it nowhere but in its C library's flag."""
    flag = getattr(ctypes.CDLL(solver.ext.__file__), "osqp_is_interrupted", None)
    return flag is not None and bool(flag())

"""PIQP, a proximal interior-point method: its dense solver on Q, or its sparse one on a linear kernel's factor."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import piqp

from qpsvm._util.deadline import Deadline
from qpsvm.qp.problem import QP
from qpsvm.solving.interception import hand_over
from qpsvm.solving.protocol import Answer, Capabilities, Claim, Request
from qpsvm_backends._support import scripts
from qpsvm_backends._support.translation import MOST_ITERATIONS, check_options, lifted, native_tol

CLAIMS = {
    piqp.PIQP_SOLVED: Claim.SOLVED,
    piqp.PIQP_MAX_ITER_REACHED: Claim.ITERATION_LIMIT,
    piqp.PIQP_DUAL_INFEASIBLE: Claim.UNBOUNDED,
}


@dataclass(frozen=True)
class Piqp:
    """The options are PIQP's. None means a value that follows from the request's tol."""

    eps_abs: float | None = None
    eps_rel: float | None = None
    eps_duality_gap_abs: float | None = None
    eps_duality_gap_rel: float | None = None

    name: ClassVar[str] = "piqp"
    packages: ClassVar[tuple[str, ...]] = ("piqp",)
    reproducer_script: ClassVar[str] = scripts.PIQP
    capabilities: ClassVar[Capabilities] = Capabilities(dense_copies=5, factored=True, max_size=5000, max_iter=True)

    def __post_init__(self) -> None:
        check_options(self, positive="eps_abs eps_rel eps_duality_gap_abs eps_duality_gap_rel")

    def solve(self, qp: QP, request: Request) -> Answer:
        deadline = Deadline(request.time_limit)
        if qp.rank is None:
            # Q is symmetric, and its transpose is in the column order that PIQP takes without a copy.
            solver, data = piqp.DenseSolver(), (qp.Q().T, qp.p, qp.equalities(), qp.total, np.zeros(qp.n), qp.upper)
        else:
            solver, data = piqp.SparseSolver(), lifted(qp)
        tol = native_tol(qp, request)
        settings = {
            "eps_abs": self.eps_abs or tol,
            "eps_rel": self.eps_rel or tol,
            "eps_duality_gap_abs": self.eps_duality_gap_abs or request.tol / 2 * qp.least_objective,
            "eps_duality_gap_rel": self.eps_duality_gap_rel or tol,
            "max_iter": min(request.max_iter or solver.settings.max_iter, MOST_ITERATIONS),
        }
        hand_over(request, kind=type(solver).__name__, data=data, settings=settings)
        for name, value in settings.items():
            setattr(solver.settings, name, value)
        setup = deadline.elapsed
        solver.setup(*data[:4], x_l=data[4], x_u=data[5])
        status = solver.solve()
        result = solver.result
        return Answer(result.x[: qp.n].copy(), CLAIMS.get(status, Claim.FAILED), result.info.iter, status.name, setup)

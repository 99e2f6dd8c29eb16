"""Any solver through CVXPY. The default is Clarabel, because CVXPY's own would be OSQP's vote again."""

from dataclasses import dataclass
from time import perf_counter
from typing import ClassVar

import cvxpy as cp
import numpy as np

from qpsvm.problem import QP
from qpsvm.protocol import Answer, Capabilities, Claim, Request

CLAIMS = {cp.OPTIMAL: Claim.SOLVED, cp.OPTIMAL_INACCURATE: Claim.INACCURATE, cp.USER_LIMIT: Claim.ITERATION_LIMIT}


@dataclass(frozen=True)
class Cvxpy:
    solver: str = "clarabel"

    packages: ClassVar[tuple[str, ...]] = ("cvxpy", "clarabel")
    capabilities: ClassVar[Capabilities] = Capabilities(dense_copies=16, factored=True)

    @property
    def name(self) -> str:
        return "cvxpy" if self.solver.lower() == "clarabel" else f"cvxpy/{self.solver.lower()}"

    def solve(self, qp: QP, request: Request) -> Answer:
        began = perf_counter()
        alpha, bounded = cp.Variable(qp.n), np.flatnonzero(np.isfinite(qp.upper))
        square = cp.quad_form(alpha, cp.psd_wrap(qp.Q())) if qp.rank is None else cp.sum_squares(qp.factor().T @ alpha)
        constraints = [qp.equalities() @ alpha == qp.total, alpha >= 0]
        if len(bounded):
            constraints.append(alpha[bounded] <= qp.upper[bounded])
        problem = cp.Problem(cp.Minimize(square / 2 + qp.p @ alpha), constraints)
        data, chain, inverse = problem.get_problem_data(self.solver.upper(), solver_opts={})
        setup = perf_counter() - began
        result = chain.invert(chain.solve_via_data(problem, data, solver_opts={}), inverse)
        claim = CLAIMS.get(result.status, Claim.FAILED)
        return Answer(
            (result.primal_vars or {}).get(alpha.id), claim, result.attr.get("num_iters"), result.status, setup
        )

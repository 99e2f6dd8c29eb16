"""Any solver through CVXPY. The default is Clarabel, because CVXPY's own would be OSQP's vote again."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np

from qpsvm._util.deadline import Deadline
from qpsvm.qp.problem import QP
from qpsvm.solving.interception import hand_over
from qpsvm.solving.protocol import Answer, Capabilities, Claim, Request
from qpsvm_backends._support import guard, scripts, subsolvers
from qpsvm_backends._support.translation import limit_reached

CLAIMS = {
    cp.OPTIMAL: Claim.SOLVED,
    cp.OPTIMAL_INACCURATE: Claim.INACCURATE,
    cp.USER_LIMIT: Claim.ITERATION_LIMIT,
    cp.UNBOUNDED: Claim.UNBOUNDED,
}
LARGEST_BOUND = 100.0
"""A larger bound is divided down to this, with its row. A right-hand side of a million can already stall Clarabel."""
LINEAR_ONLY = {"CBC", "CUOPT", "GLOP", "GLPK", "GLPK_MI", "PDLP", "SCIPY"}
# CVXPY drops the point of any solve that ends short of its tolerance, however good that point is.
OWN_OPTIONS: dict[str, dict[str, Any]] = {
    "clarabel": {"accept_unknown": True},
    "cvxopt": {"reltol": 1e-6, "abstol": 1e-7, "feastol": 1e-6},  # In CVXPY's cone form it seldom gets further.
}
ACCURACIES = {"cvxopt": 1e-4}
"""What those fixed tolerances reach."""


@dataclass(frozen=True)
class Cvxpy:
    solver: str = "clarabel"
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The solver's own options. They win over those that follow from the request."""

    reproducer_script: ClassVar[str] = scripts.CVXPY

    def __post_init__(self) -> None:
        installed = ["clarabel"] if self.solver == "clarabel" else _installed()  # Listing them imports them all.
        subsolvers.check_choice("CVXPY", self.solver, self.options, installed)
        object.__setattr__(self, "solver", self.solver.lower())

    @property
    def name(self) -> str:
        return "cvxpy" if self.solver == "clarabel" else f"cvxpy/{self.solver}"

    @property
    def packages(self) -> tuple[str, ...]:
        return "cvxpy", subsolvers.dialect(self.solver).package

    @property
    def capabilities(self) -> Capabilities:
        able = Capabilities(dense_copies=25, factored=True, accuracy=ACCURACIES.get(self.solver, 0.0))
        return subsolvers.dialect(self.solver).capabilities(able)

    def solve(self, qp: QP, request: Request) -> Answer:
        deadline = Deadline(request.time_limit)
        dialect, chosen = subsolvers.dialect(self.solver), OWN_OPTIONS.get(self.solver, {}) | dict(self.options)
        with guard.alone(), np.errstate(all="ignore"):
            # These are the three steps of problem.solve, which would also warn, and raise on failure.
            parts = _parts(qp)
            problem, alpha = _model(qp, **parts)
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Forming a nonconvex expression")  # Rounding, as in _model.
                    data, chain, inverse = problem.get_problem_data(self.solver.upper(), solver_opts=dict(chosen))
            except (cp.SolverError, ValueError) as error:
                return Answer(None, Claim.FAILED, message=str(error))
            setup, options = deadline.elapsed, dialect.options(qp, request, deadline) | chosen
            hand_over(request, **parts, solver=self.solver.upper(), options=options)
            try:
                native = chain.solve_via_data(problem, data, solver_opts=options)
            except (cp.SolverError, ArithmeticError, TypeError, ValueError) as error:
                return subsolvers.failure(self, error, setup)
            result = chain.invert(native, inverse)
        subsolvers.check_interrupt(native.get("info") if isinstance(native, dict) else getattr(native, "info", None))

        claim, iterations = CLAIMS.get(result.status, Claim.FAILED), result.attr.get("num_iters")
        if claim is not Claim.SOLVED:
            claim = limit_reached(request, deadline, iterations) or claim
        return Answer((result.primal_vars or {}).get(alpha.id), claim, iterations, result.status, setup)


def _parts(qp: QP) -> dict[str, Any]:
    bounded = np.flatnonzero(np.isfinite(qp.upper))
    size = np.maximum(qp.upper[bounded] / LARGEST_BOUND, 1.0)
    return {"Z": None if qp.rank is None else qp.factor(), "bounded": bounded, "size": size}


def _model(qp: QP, Z: Any, bounded: Any, size: Any) -> tuple[cp.Problem, cp.Variable]:
    alpha = cp.Variable(qp.n)
    if Z is not None:
        square = cp.sum_squares(Z.T @ alpha) + (0 if qp.ridge is None else qp.ridge @ cp.square(alpha))
    else:  # Rounding makes valid kernel matrices fail CVXPY's convexity test. The driver has made its own.
        square = cp.quad_form(alpha, cp.psd_wrap(qp.Q()))
    constraints = [qp.equalities() @ alpha == qp.total, alpha >= 0] if len(qp.total) else [alpha >= 0]
    if len(bounded):
        constraints.append(alpha[bounded] / size <= qp.upper[bounded] / size)
    return cp.Problem(cp.Minimize(square / 2 + qp.p @ alpha), constraints), alpha


@cache
def _installed() -> frozenset[str]:
    return frozenset(cp.installed_solvers()) - LINEAR_ONLY

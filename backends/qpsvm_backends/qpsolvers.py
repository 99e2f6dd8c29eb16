"""Any solver through qpsolvers, which reports only whether it found a solution."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import qpsolvers
from scipy import sparse

from qpsvm._util.deadline import Deadline
from qpsvm.qp.problem import QP
from qpsvm.solving.interception import hand_over
from qpsvm.solving.protocol import Answer, Capabilities, Claim, Request
from qpsvm_backends._support import guard, scripts, subsolvers
from qpsvm_backends._support.translation import limit_reached

SILENT = {"highs"}
"""qpsolvers passes on neither the status nor the iterations of these, so a limit cannot be told from a failure."""


@dataclass(frozen=True)
class Qpsolvers:
    solver: str = "piqp"
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The solver's own options. They win over those that follow from the request."""

    reproducer_script: ClassVar[str] = scripts.QPSOLVERS

    def __post_init__(self) -> None:
        subsolvers.check_choice("qpsolvers", self.solver, self.options, qpsolvers.available_solvers)
        object.__setattr__(self, "solver", self.solver.lower())

    @property
    def name(self) -> str:
        return f"qpsolvers/{self.solver}"

    @property
    def packages(self) -> tuple[str, ...]:
        return "qpsolvers", subsolvers.dialect(self.solver).package

    @property
    def capabilities(self) -> Capabilities:
        able = subsolvers.dialect(self.solver).capabilities(Capabilities(dense_copies=16, max_size=2000))
        return replace(able, max_iter=False) if self.solver in SILENT else able

    def solve(self, qp: QP, request: Request) -> Answer:
        deadline = Deadline(request.time_limit)
        form = qp.standard_form()
        matrix = np.asarray if self.solver in qpsolvers.dense_solvers else sparse.csc_matrix
        # Some solvers would get an infinite bound as a large number, which spoils their scaling.
        upper = form.ub if np.isfinite(form.ub).any() else None
        equalities = {"A": matrix(form.A), "b": form.b} if len(form.b) else {}
        arrays: dict[str, Any] = {"P": matrix(form.P), "q": form.q, "lb": form.lb, "ub": upper, **equalities}
        options = subsolvers.dialect(self.solver).options(qp, request, deadline) | dict(self.options)
        hand_over(request, arrays=arrays, solver=self.solver, options=options)
        problem = qpsolvers.Problem(**arrays)
        setup = deadline.elapsed
        try:
            with guard.alone(), np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="qpsolvers|osqp|scs")  # It warns of every unfinished solve.
                result = qpsolvers.solve_problem(problem, self.solver, **options)
        except Exception as error:  # Each solver's own exceptions come through as they are.
            return subsolvers.failure(self, error, setup)
        info = result.extras.get("info", result.extras)
        subsolvers.check_interrupt(info)

        facts = info if isinstance(info, dict) else {name: getattr(info, name, None) for name in ("iter", "status")}
        iterations = facts.get("iter", facts.get("iterations"))
        status = str(facts.get("status", ""))
        counted_out = "MaxIterations" in status
        claim = Claim.ITERATION_LIMIT if counted_out else limit_reached(request, deadline, iterations) or Claim.FAILED
        return Answer(result.x, Claim.SOLVED if result.found else claim, iterations, status, setup)

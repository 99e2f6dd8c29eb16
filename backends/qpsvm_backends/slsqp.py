"""SciPy's SLSQP, a method for general smooth problems: it sees Q only through gradients, and learns it by BFGS."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.optimize import Bounds, minimize

from qpsvm._util.arrays import EPS, Array
from qpsvm._util.deadline import Deadline
from qpsvm.qp.feasibility import project
from qpsvm.qp.problem import QP
from qpsvm.solving.interception import hand_over
from qpsvm.solving.protocol import Answer, Capabilities, Claim, Request
from qpsvm_backends._support import scripts
from qpsvm_backends._support.translation import MOST_ITERATIONS, check_options

# Status 8, a failed line search, usually means that rounding hides any further gain.
CLAIMS = {0: Claim.SOLVED, 8: Claim.INACCURATE, 9: Claim.ITERATION_LIMIT}
ITERATIONS = 2000
"""SciPy's default of 100 is too few to learn an ill-conditioned Q."""
WORK = 1e11
"""Iterations x n^3, under a minute, that the default allows. Unscaled data would otherwise take ten times as long."""
FLAT_STEPS, FLAT = 5, 1e-12
"""So many steps that each change the objective by this share are rounding noise. SLSQP would wander off from there."""


class _Stop(Exception):
    """Carries the iterate and the claim. SLSQP heeds a callback's StopIteration only in recent versions of SciPy."""


@dataclass(frozen=True)
class Slsqp:
    ftol: float | None = None
    """SciPy's absolute tolerance. None means a value that follows from the request's tol."""

    name: ClassVar[str] = "slsqp"
    packages: ClassVar[tuple[str, ...]] = ("scipy",)
    reproducer_script: ClassVar[str] = scripts.SLSQP
    capabilities: ClassVar[Capabilities] = Capabilities(
        dense_copies=14, max_size=600, warm_start=True, max_iter=True, time_limit=True, accuracy=1e-6
    )

    def __post_init__(self) -> None:
        check_options(self, positive="ftol")

    def solve(self, qp: QP, request: Request) -> Answer:
        deadline = Deadline(request.time_limit)
        values: list[float] = []
        Q, A, counts = qp.Q(), qp.equalities(), {"products": 0}

        def objective(alpha: Array) -> tuple[float, Array]:
            counts["products"] += 1
            pull = np.einsum("ij,j->i", Q, alpha)  # NumPy's BLAS threads would spin against SciPy's.
            return float(alpha @ (pull / 2 + qp.p)), pull + qp.p

        def watch(alpha: Array) -> None:
            request.record(alpha, counts)
            values.append(objective(alpha)[0])
            if deadline.passed:
                raise _Stop(alpha, Claim.TIME_LIMIT)
            if len(values) > FLAT_STEPS and np.abs(np.diff(values[-FLAT_STEPS - 1 :])).max() < FLAT * abs(values[-1]):
                raise _Stop(alpha, Claim.INACCURATE)

        start = project(qp, np.zeros(qp.n)) if request.start is None else request.start
        equalities = {"type": "eq", "fun": lambda alpha: A @ alpha - qp.total, "jac": lambda _: A}
        options = {
            # ftol bounds a step's gain in the objective, which shrinks as the square of the gap.
            "ftol": self.ftol or max((request.tol / 10) ** 2, EPS),
            "maxiter": min(request.max_iter or int(np.clip(WORK / qp.n**3, 100, ITERATIONS)), MOST_ITERATIONS),
        }
        hand_over(request, P=Q, start=start, options=options)
        setup = deadline.elapsed
        try:
            with np.errstate(all="ignore"):
                result = minimize(
                    objective,
                    start,
                    method="SLSQP",
                    jac=True,
                    bounds=Bounds(0, qp.upper),
                    constraints=equalities if len(A) else (),
                    callback=watch,
                    options=options,
                )
        except _Stop as stop:
            return Answer(stop.args[0], stop.args[1], len(values), setup=setup, counts=counts)
        claim = CLAIMS.get(result.status, Claim.FAILED)
        return Answer(result.x, claim, int(result.nit), result.message, setup, counts=counts)

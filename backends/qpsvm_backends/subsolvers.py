"""The solvers behind CVXPY and qpsolvers. Both pass options through, so a request needs each solver's own words."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from qpsvm.errors import BackendUnavailableError
from qpsvm.problem import QP
from qpsvm.protocol import Capabilities, Request
from qpsvm_backends import guard
from qpsvm_backends.translation import MOST_ITERATIONS, TIGHTEST, native_tol, time_left


@dataclass(frozen=True)
class Dialect:
    """The names of a solver's options. A solver that has no entry below runs at its own defaults."""

    package: str
    tolerances: dict[str, float] = field(default_factory=dict)
    """Each of its tolerances, as a share of `native_tol`."""
    max_iter: str | None = None
    time_limit: str | None = None
    fixed: dict[str, Any] = field(default_factory=dict)

    def options(self, qp: QP, request: Request, began: float) -> dict[str, Any]:
        tol = native_tol(qp, request)
        options = self.fixed | {name: max(share * tol, TIGHTEST) for name, share in self.tolerances.items()}
        iterations = min(request.max_iter or 0, MOST_ITERATIONS)
        limits = {self.max_iter: iterations, self.time_limit: time_left(request, began)}
        return options | {name: limit for name, limit in limits.items() if name and limit}

    def capabilities(self, base: Capabilities) -> Capabilities:
        return replace(base, max_iter=bool(self.max_iter), time_limit=bool(self.time_limit))


DIALECTS = {
    "clarabel": Dialect(
        "clarabel", {"tol_gap_rel": 0.2, "tol_gap_abs": 0.2, "tol_feas": 0.2}, "max_iter", "time_limit",
        # By default it calls a QP with a large C unbounded. Its thread pool hangs in a forked child.
        {"tol_infeas_abs": 0.0, "tol_infeas_rel": 0.0, "reduced_tol_infeas_rel": 0.0, "max_threads": 1},
    ),
    "cvxopt": Dialect("cvxopt", {"reltol": 1, "abstol": 0.1, "feastol": 1}, "maxiters"),
    "highs": Dialect(
        "highspy", {}, "qp_iteration_limit", "time_limit",
        # It can cycle, and has no limit by default. Its default ridge of 1e-7 moves the optimum where C is large.
        {"qp_iteration_limit": 100_000, "qp_regularization_value": 0.0},
    ),
    "osqp": Dialect(
        "osqp", {"eps_abs": 0.1}, "max_iter", "time_limit",
        # As in osqp.py, but a Ctrl-C during polishing would be lost here.
        {"eps_rel": 0.0, "eps_prim_inf": 1e-15, "eps_dual_inf": 1e-10, "polishing": False, "max_iter": 20_000},
    ),
    "piqp": Dialect(
        "piqp", {"eps_abs": 1, "eps_rel": 1, "eps_duality_gap_abs": 0.1, "eps_duality_gap_rel": 1}, "max_iter"
    ),
    "scs": Dialect(
        "scs", {"eps_abs": 0.01, "eps_rel": 0.001}, "max_iters", "time_limit_secs",
        {"eps_infeas": 0.0, "max_iters": 20_000},
    ),
}  # fmt: skip


def dialect(solver: str) -> Dialect:
    return DIALECTS.get(solver.lower(), Dialect(solver.lower()))


def check_installed(family: str, solver: object, installed: Iterable[str]) -> None:
    names = sorted(name.lower() for name in installed)
    if str(solver).lower() not in names:
        raise BackendUnavailableError(
            f"{family} has no QP solver {solver!r} here. Install it, or use one of: {', '.join(names)}."
        )


def check_interrupt(info: Any) -> None:
    """OSQP and SCS catch Ctrl-C, and leave only a status in their `info`."""
    status = info.get("status") if isinstance(info, dict) else getattr(info, "status", None)
    if "interrupted" in str(status):
        guard.pass_on_interrupt()

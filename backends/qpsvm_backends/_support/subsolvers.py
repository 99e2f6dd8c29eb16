"""The solvers behind CVXPY and qpsolvers. Both pass options through, so a request needs each solver's own words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qpsvm._util.deadline import Deadline
from qpsvm.errors import BackendUnavailableError, InputError
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Answer, Capabilities, Claim, Request
from qpsvm_backends._support import guard
from qpsvm_backends._support.translation import MOST_ITERATIONS, TIGHTEST, native_tol

RIDGE_ERROR, RIDGES = 1e-4, (1e-11, 1e-8)
"""The ridge times the largest bound, and its range. Clarabel's 1e-8 left gaps of 1e-3 at C = 1e8, and a ridge that
is always small made its factorisation fail on regression."""
OSQP_SETTINGS: dict[str, Any] = {
    "eps_rel": 0.0,  # A relative test lets it claim success far from the optimum.
    "eps_prim_inf": 1e-15,  # These QPs are always feasible.
    "eps_dual_inf": 1e-10,  # At the default, a narrow hard margin counts as none.
    "max_iter": 20_000,  # The default of 4,000 is too few for a linear kernel with a large C.
}


@dataclass(frozen=True)
class Dialect:
    """The names of a solver's options. A solver that has no entry below runs at its own defaults."""

    package: str
    tolerances: dict[str, float] = field(default_factory=dict)
    """Each of its tolerances, as a share of `native_tol`."""
    max_iter: str | None = None
    time_limit: str | None = None
    fixed: dict[str, Any] = field(default_factory=dict)
    ridge: str | None = None
    """What it adds to the diagonal. That leaves an error in proportion to alpha, so a large C needs less."""

    def options(self, qp: QP, request: Request, deadline: Deadline) -> dict[str, Any]:
        tol = native_tol(qp, request)
        options = self.fixed | {name: max(share * tol, TIGHTEST) for name, share in self.tolerances.items()}
        if self.ridge and (largest := float(qp.upper.max())) < np.inf:
            options[self.ridge] = float(np.clip(RIDGE_ERROR / largest, *RIDGES))
        iterations = min(request.max_iter or 0, MOST_ITERATIONS)
        limits = {self.max_iter: iterations, self.time_limit: deadline.left}
        return options | {name: limit for name, limit in limits.items() if name and limit}

    def capabilities(self, base: Capabilities) -> Capabilities:
        return replace(base, max_iter=bool(self.max_iter), time_limit=bool(self.time_limit))


DIALECTS = {
    "clarabel": Dialect(
        "clarabel", {"tol_gap_rel": 0.2, "tol_gap_abs": 0.2, "tol_feas": 0.2}, "max_iter", "time_limit",
        # By default it calls a QP with a large C unbounded. Its thread pool hangs in a forked child.
        {"tol_infeas_abs": 0.0, "tol_infeas_rel": 0.0, "reduced_tol_infeas_rel": 0.0, "max_threads": 1},
        ridge="static_regularization_constant",
    ),
    "cvxopt": Dialect("cvxopt", {"reltol": 1, "abstol": 0.1, "feastol": 1}, "maxiters"),
    "highs": Dialect(
        "highspy", {}, "qp_iteration_limit", "time_limit",
        # It can cycle, and has no limit by default. Its default ridge of 1e-7 moves the optimum where C is large.
        {"qp_iteration_limit": 100_000, "qp_regularization_value": 0.0},
    ),
    "osqp": Dialect(
        "osqp", {"eps_abs": 0.1}, "max_iter", "time_limit",
        OSQP_SETTINGS | {"polishing": False},  # A Ctrl-C during polishing would be lost here.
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


def check_choice(family: str, solver: object, options: object, installed: Iterable[str]) -> None:
    if not isinstance(options, Mapping):
        raise InputError(f"options must be a dict of the solver's own options, not {options!r}.")
    names = sorted(name.lower() for name in installed)
    if str(solver).lower() not in names:
        raise BackendUnavailableError(
            f"{family} has no QP solver {solver!r} here. Install it, or use one of: {', '.join(names)}."
        )


def failure(backend: Any, error: Exception, setup: float) -> Answer:
    """A solver's exception as an answer, unless it is the kind with which solvers refuse the caller's options."""
    cause = error.args[0] if error.args and isinstance(error.args[0], Exception) else error  # CVXPY wraps some.
    if backend.options and isinstance(cause, (AttributeError, TypeError, ValueError)):
        raise InputError(f"{backend.name} refused the options {dict(backend.options)}: {error}") from error
    return Answer(None, Claim.FAILED, message=f"{type(error).__name__}: {error}", setup=setup)


def check_interrupt(info: Any) -> None:
    """OSQP and SCS catch Ctrl-C, and leave only a status in their `info`."""
    status = info.get("status") if isinstance(info, dict) else getattr(info, "status", None)
    if "interrupted" in str(status):
        guard.pass_on_interrupt()

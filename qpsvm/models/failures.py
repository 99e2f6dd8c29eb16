"""Why a solution gives no model, and what to do about it."""

from __future__ import annotations

import numpy as np

from qpsvm._util.arrays import to_dense
from qpsvm.errors import NonConvexError, NotCertifiedError, NotSeparableError
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.task import Task
from qpsvm.qp.certificate import WORST_FLOOR
from qpsvm.qp.convexity import Convexity
from qpsvm.qp.feasibility import is_feasible
from qpsvm.qp.kkt import has_no_margin
from qpsvm.solving.protocol import Request
from qpsvm.solving.solution import Solution, Status
from qpsvm.solving.solutions import Solutions

UNEVEN_SPREADS = 30
"""The ratio of two columns' standard deviations from which a non-linear kernel all but ignores the narrower."""


def no_margin(task: Task, pair: int, solution: Solution) -> NotSeparableError:
    return NotSeparableError(
        f"nu-SVC has no margin between the classes {' and '.join(map(repr, task.labels(pair)))}: at this nu their "
        f"reduced hulls overlap, so the optimum is w = 0. {_scaling_advice(task)}Raise nu, choose a more flexible "
        'kernel, or use formulation="c_svc" (the estimator SVC).',
        solution,
    )


def _scaling_advice(task: Task) -> str:
    """Scaling cannot separate what a linear kernel does not."""
    if task.kernel.linear or task.kernel.name == "precomputed" or task.points.sparse:
        return ""
    spreads = to_dense(task.points.X).std(axis=0)
    ratio = spreads.max() / spreads.min(where=spreads > 0, initial=np.inf)
    if ratio < UNEVEN_SPREADS:
        return ""
    return f"The likely cause is that the features' spreads differ by a factor of {ratio:,.0f}, so scale them first. "


def why_unfinished(solutions: list[Solution], request: Request) -> str:
    limit = "time_limit" if solutions[0].status is Status.TIME_LIMIT else "max_iter"
    worst = max(solution.certificate.violation for solution in solutions)
    return (
        f"{limit}={getattr(request, limit):g} ended the solve at a KKT violation of {worst:.1e}, above "
        f"tol={request.tol:g}."
    )


def accept(task: Task, request: Request, pair: int, solution: Solution) -> None:
    """Raise unless the solution of that pair is certified, or was ended by the caller's own limit."""
    if solution.certified and not np.all(FORMULATIONS[task.formulation].read(Solutions.of([solution])).rho):
        raise no_margin(task, pair, solution)
    status, certificate, name = solution.status, solution.certificate, solution.backend
    limit = {Status.ITERATION_LIMIT: request.max_iter, Status.TIME_LIMIT: request.time_limit}.get(status)
    if solution.certified or limit is not None:
        return
    labels, qp = task.labels(pair), task.qp(pair)
    which = "The classes" + (" {!r} and {!r}".format(*labels) if len(task.sides) > 1 else "")
    if status is Status.UNBOUNDED and qp.ridge is None and task.kind == "regression":
        raise NotSeparableError(
            f"No function of the {task.kernel.name} kernel is within epsilon={task.settings.epsilon:g} of every "
            "target, as far as float64 can tell, and C=inf allows no more. Use a finite C, or a larger epsilon.",
            solution,
        )
    if status is Status.UNBOUNDED and qp.ridge is None:
        raise NotSeparableError(
            f"{which} are not separable with the {task.kernel.name} kernel, as far as float64 can tell, so a hard "
            f"margin (C=inf) does not exist. {_scaling_advice(task)}Use a finite C, or another kernel.",
            solution,
        )
    if (
        solution.w is None
        and is_feasible(qp, solution.alpha)
        and has_no_margin(qp, solution.alpha, certificate.objective)
    ):
        raise no_margin(task, pair, solution)
    if status is Status.NON_CONVEX:
        raise NonConvexError(
            f"The {task.kernel.name} kernel's matrix is indefinite on this data, so the QP is not convex, and {name} "
            'cannot solve it. Use a positive semidefinite kernel, or backend="smo" for a stationary point.',
            solution,
        )
    if qp.ridge is not None and solution.convexity is Convexity.INDEFINITE:
        raise NonConvexError(
            f"The {task.kernel.name} kernel's matrix is indefinite on this data, so with the squared loss the dual may "
            "be unbounded. Use a positive semidefinite kernel, a smaller C, or the hinge loss.",
            solution,
        )
    if certificate.floor >= max(WORST_FLOOR, request.tol):
        raise NotCertifiedError(
            f"float64 cannot certify this problem: rounding alone moves the KKT conditions by {certificate.floor:.1e} "
            f"margins or more, and the limit is {WORST_FLOOR:g}. "
            "Scale the features (to unit variance, say), or lower C.",
            solution,
        )
    found = f"a KKT violation of {certificate.violation:.1e} and a gap of {certificate.gap:.1e}"
    raise NotCertifiedError(
        f"{name} ended with status '{status}' and {found if certificate.answered else 'no usable answer'}, against "
        f"tol={request.tol:g} (it claimed '{solution.claim}'{': ' * bool(solution.message)}{solution.message}). "
        f"{'Scale the features, lower C, or try' if certificate.answered else 'Try'} another backend.",
        solution,
    )

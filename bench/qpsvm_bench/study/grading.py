"""What a row says of a backend's first answer, and the optimum that it is measured against."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

import qpsvm
from qpsvm.agreement import uncertainty
from qpsvm_bench.study import answers, held_out
from qpsvm_bench.study.definition import Run
from qpsvm_bench.study.problems import Problem

REFERENCE_TOL = 1e-12
REFERENCE_TIME_LIMITS = 10
"""The optimum may take so many of the study's time limits."""


class Optimum(NamedTuple):
    """The objective, and a bound on its error. None where no optimum was certified."""

    optimum: float | None = None
    optimum_error: float | None = None


def reference(problem: Problem, time_limit: float) -> Optimum:
    with suppress(qpsvm.QPSVMError):
        _, qp = problem.build()
        solution = qpsvm.solve(qp, tol=REFERENCE_TOL, time_limit=REFERENCE_TIME_LIMITS * time_limit)
        if solution.status is qpsvm.Status.OPTIMAL:
            return Optimum(solution.certificate.objective, uncertainty(qp, solution).objective)
    return Optimum()


def grade(run: Run, solution: qpsvm.Solution, reference: Optimum) -> dict[str, Any]:
    task, qp = run.problem.build()
    certificate, timings = solution.certificate, solution.timings
    suboptimality, objective_bound = None, certificate.gap
    if reference.optimum is not None and reference.optimum_error is not None:
        size = max(abs(reference.optimum), qp.least_objective)
        suboptimality = abs(certificate.objective - reference.optimum) / size
        objective_bound = min(objective_bound, suboptimality + reference.optimum_error / size)
    errors = {"gap": certificate.gap, "objective": objective_bound, "violation": certificate.violation}
    is_within = solution.raw.answered and max(errors[run.solved_by], certificate.infeasibility) <= run.tol
    status, seconds = _status(solution, is_within), timings["kernel"] + timings["setup"] + timings["solve"]
    status = "time_limit" if seconds > run.limits.time_limit and status != "failed" else status
    row = {
        "status": status,
        "solved": status == "optimal",
        "seconds": seconds,
        "gap": certificate.gap,
        "infeasibility": certificate.infeasibility,
        "violation": certificate.violation,
        "suboptimality": suboptimality,
        "claim": str(solution.claim),
        "false_success": solution.claim is qpsvm.Claim.SOLVED and not is_within,
        "attempts": len(solution.attempts),
        "iterations": solution.iterations,
        "counts": solution.counts,
        "timings": {phase: seconds for phase, seconds in timings.items() if phase != "refine"},
        "message": str(solution.message),
    }
    with np.errstate(all="ignore"):  # A diverged answer overflows.
        model = _model(task, solution)
        row |= answers.summarise(qp, solution)
        if task and model and "objective_error" in row:
            row |= answers.decisions(run.problem.X, task, qp, model)
        if model and run.problem.test:
            row |= held_out.scores(run.problem.test, model)
    return row


def _status(solution: qpsvm.Solution, is_within: bool) -> str:
    """`solve` went by the gap, and the study may have another measure."""
    if is_within:
        return "optimal" if solution.convexity.convex else "stationary"
    return "inaccurate" if solution.certified else str(solution.status)


def _model(task: qpsvm.Task | None, solution: qpsvm.Solution) -> qpsvm.Model | None:
    if task is not None and math.isfinite(solution.certificate.objective):
        with suppress(qpsvm.NotSeparableError):
            return qpsvm.Model.from_solutions(task, [solution])
    return None

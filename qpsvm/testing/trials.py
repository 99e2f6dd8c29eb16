"""One problem on one backend: reach it by its route, have every model judged, and name how it ended."""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from qpsvm import certify
from qpsvm.agreement import Reference
from qpsvm.comparing.reproducer import Reproducers
from qpsvm.errors import InputError, NotSeparableError, QPSVMError, SolveError, TooLargeError, UnfinishedWarning
from qpsvm.models.fitting import fit, path
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.model import Model
from qpsvm.qp.certificate import WORST_FLOOR
from qpsvm.qp.problem import QP
from qpsvm.solving.admission import check_capable, is_dense
from qpsvm.solving.protocol import Backend
from qpsvm.solving.registry import DEFAULT, available_backends, get_backend
from qpsvm.solving.solution import Solution, Status
from qpsvm.testing.oracle import EPS, Oracle
from qpsvm.testing.recipes import Problem

SECOND_OPINIONS = ("cvxopt", "piqp", "ipm", "smo")
"""Where the default backend certifies nothing, these try to show that it could have."""
SECOND_OPINION_SECONDS = 1.0
"""A hundred times what a small solve usually takes, and short enough not to be taken for a hang."""
PATH = (1e-3, 0.03, 0.3, 0.6)
"""The values before C on a path, as shares of it: long steps, which move many variables, and then short ones."""
HARD_PATH_END = 1e3
"""What they are shares of on the way to a hard margin."""
BRIEF, BRIEF_WITHOUT_LIMIT = 0.2, 0.1
"""The share of its `max_size` that a backend is given. At a cubic cost, a fifth takes a tenth of a second."""

SOLVED = ("optimal", "rescued")
ENDINGS = (
    *SOLVED, "stationary", "unbounded", "no margin", "non_convex", "beyond float64", "time_limit", "uncertified",
    "refused",
)  # fmt: skip
FAULTS = ("false optimal", "stale certificate", "disagreement", "missed", "hang", "exception")


class Record(NamedTuple):
    """How one trial ended: as one of ENDINGS, or as one of FAULTS, with the evidence."""

    backend: str
    outcome: str
    detail: str = ""


class Result(NamedTuple):
    """One solve on a route. `problem` has that solve's C, and `model` is None where `fit` raised an error."""

    problem: Problem
    solution: Solution
    model: Model | None
    separable: bool = True


@cache
def backend_named(name: str) -> Backend:
    """`get_backend`, where a suffix as in "smo@8" sets the working set."""
    name, _, size = name.partition("@")
    return get_backend(name, working_set=int(size)) if size else get_backend(name)


def every_backend(working_set: int = 8) -> list[str]:
    """All that are available, and the outer loop of decomposition, on a small working set, around four solvers."""
    looped = ("smo", "decomposed/cvxopt", "decomposed/osqp", "decomposed/piqp")
    return [*available_backends(), *(f"{name}@{working_set}" for name in looped)]


def suits(backend: Backend, qp: QP) -> bool:
    """Whether the backend declares that it takes this QP, and at a size that it solves in a moment."""
    able = backend.capabilities
    try:
        check_capable(backend, qp)
    except (InputError, TooLargeError):
        return False
    if able.max_size is None or (able.factored and able.time_limit and not is_dense(backend, qp)):
        return True
    return qp.n <= able.max_size * (BRIEF if able.time_limit else BRIEF_WITHOUT_LIMIT)


def reach(problem: Problem, backend: Backend, time_limit: float | None = None) -> list[Result]:
    """The solves on the problem's route, up to the first that gives no model. Without a C, a path is a warm start."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnfinishedWarning)
        if _is_path(problem):
            return _along_path(problem, backend, time_limit)
        start = None if problem.route == "fit" else _earlier_model(problem, time_limit)
        try:
            model = fit(problem.X, problem.y, backend, start=start, time_limit=time_limit, **problem.options)
        except SolveError as error:
            return [_failure(problem, error)]
        return [Result(problem, model.solution, model)]


def _is_path(problem: Problem) -> bool:
    return problem.route == "path" and "C" in FORMULATIONS[problem.formulation].options


def _path_to(C: float) -> list[float]:
    return [share * (C if C < np.inf else HARD_PATH_END) for share in PATH] + [C]


def _earlier_model(problem: Problem, time_limit: float | None) -> Model | Solution:
    try:
        return fit(problem.earlier_X, problem.y, time_limit=time_limit, **problem.options)
    except SolveError as error:
        return error.solution


def _along_path(problem: Problem, backend: Backend, time_limit: float | None) -> list[Result]:
    options = problem.options
    C = options.pop("C")
    values = _path_to(C)
    each = time_limit and 2 * time_limit / len(values)  # Together, as much as the two solves of a warm start.
    failed: list[Result] = []
    while values:  # An error takes the earlier models with it, so the path is shortened until it has none.
        try:
            models = path(problem.X, problem.y, values, backend, time_limit=each, **options)
            if each and backend.capabilities.batches and all(model.solution.certified for model in models):
                models = path(problem.X, problem.y, values, backend, **options)  # Only so are they solved together.
        except SolveError as error:
            failed = [_failure(replace(problem, C=values.pop()), error)]
        else:
            return [Result(replace(problem, C=C), m.solution, m) for C, m in zip(values, models, strict=True)] + failed
    return failed


def _failure(problem: Problem, error: SolveError) -> Result:
    return Result(problem, error.solution, None, separable=not isinstance(error, NotSeparableError))


def examine(problem: Problem, name: str, time_limit: float | None = None) -> tuple[Record, Result | None]:
    """The first fault on the problem's route or, without one, how its last solve ended."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)  # An overflow that reaches the user is a fault too.
            for result in reach(problem, backend_named(name), time_limit):
                outcome, detail = _judged(result)
                if outcome in FAULTS:
                    break
    except QPSVMError as error:
        return Record(name, "refused", str(error)), None
    except Exception:
        return Record(name, "exception", traceback.format_exc(limit=-3)), None
    if detail and result.problem.C != problem.C:
        detail += f" (at C = {result.problem.C:g})"
    return Record(name, outcome, detail), result._replace(model=None)


def save_fault(problem: Problem, record: Record, folder: Reproducers, name: str, time_limit: float | None) -> str:
    """Save the first solve on the route that is at fault, or else the last. Returns a sentence on where it is.

    Each solve is saved before it runs, so one that hangs or crashes is the one that stays.
    """
    backend, note = backend_named(record.backend), f"{record.outcome.capitalize()} on {problem}: {record.detail}"
    steps = [replace(problem, C=C) for C in _path_to(problem.options["C"])] if _is_path(problem) else [problem]
    start = None if _is_path(problem) or problem.route == "fit" else _earlier_model(problem, time_limit)
    for step in steps:
        how = {"start": start, "time_limit": time_limit, **step.options}
        saved = folder.save(name, step.X, step.y, backend, note=note, **how)
        if step is steps[-1]:
            break
        try:
            start = fit(step.X, step.y, backend, **how)
        except Exception:
            break
        if _judged(Result(step, start.solution, start))[0] in FAULTS:
            break
    return saved


def _judged(result: Result) -> tuple[str, str]:
    problem, solution, model, separable = result
    status, certificate = solution.status, solution.certificate
    if solution.certified:
        oracle = _oracle(problem)
        if objections := oracle.objections(solution) if model is None else oracle.model_objections(model):
            return "false optimal", "; ".join(objections)
        if differences := list(_differences_from_fresh(problem.qp(), solution)):
            return "stale certificate", "; ".join(differences)
        return "rescued" if solution.rescued and status is Status.OPTIMAL else str(status), ""
    if status in (Status.UNBOUNDED, Status.NON_CONVEX, Status.TIME_LIMIT):
        return str(status), ""
    if not separable and _has_no_margin(problem, solution):
        return "no margin", ""
    detail = f"{status} at a violation of {certificate.violation:.1e} and a floor of {certificate.floor:.1e}"
    return "uncertified" if _within_float64(solution) else "beyond float64", detail


def _differences_from_fresh(qp: QP, solution: Solution) -> Iterator[str]:
    """Each field of the reported certificate that is further from a new one than a floor in each score explains."""
    reported, fresh = solution.certificate, certify(qp, solution)
    noise, mass = fresh.floor * fresh.margin, float(solution.alpha.sum())
    by_ridge = 0.0 if qp.ridge is None else float((noise**2 / qp.ridge[qp.ridge > 0]).sum())
    by_bounds = noise * (qp.upper[np.isfinite(qp.upper)].sum() + 4 * mass)
    # A floor leaves out the rows that cannot set the violation, but the objective sums those too.
    terms = qp.gram.rounding * float(solution.alpha @ qp.row_norm) ** 2
    allowed: dict[str, Any] = {
        "objective": noise * mass + 4 * terms + 1e-12 * abs(fresh.objective),
        "infeasibility": 16 * EPS,
        "violation": fresh.floor,
        "floor": fresh.floor / 2,
        "absolute_gap": by_bounds + by_ridge + fresh.absolute_gap / 100,
        "margin": noise + 1e-12 * fresh.margin,
        "multipliers": noise,
    }
    for field, room in allowed.items():
        old, new = getattr(reported, field), getattr(fresh, field)
        if old != new and not (np.abs(np.subtract(old, new)) <= room).all():
            yield f"it reports {field} = {old}, and certify finds {new}"


def _has_no_margin(problem: Problem, solution: Solution) -> bool:
    """Whether w is zero against the terms that it sums."""
    oracle = _oracle(problem)
    return abs(oracle.read(solution.alpha).objective) <= 1e-12 * solution.alpha.sum() ** 2 * oracle.size


def _within_float64(solution: Solution) -> bool:
    return solution.certificate.floor < WORST_FLOOR


def examine_default(problem: Problem, time_limit: float | None = None) -> tuple[Record, Result | None]:
    """`examine` on the default backend, which must also certify the problem if that can be done."""
    record, result = examine(problem, DEFAULT, time_limit)
    if record.outcome in (*FAULTS, *SOLVED, "no margin", "time_limit"):
        return record, result
    if why := _solvable(result.problem if result else problem, record, time_limit):
        record = Record(DEFAULT, "missed", f"it ended as {record.detail or record.outcome}, but {why}")
    return record, result


def examine_against(problem: Problem, name: str, reference: Result | None, time_limit: float | None = None) -> Record:
    """`examine`, where an optimum must also agree with the reference, if there is one."""
    record, result = examine(problem, name, time_limit)
    if reference and result and record.outcome in SOLVED and result.problem == reference.problem:
        agreement = Reference(result.problem.qp(), reference.solution).agreement(result.solution)
        if not agreement.agree:
            return Record(name, "disagreement", f"against {DEFAULT}, {agreement}")
    return record


def _solvable(problem: Problem, record: Record, time_limit: float | None) -> str:
    """The evidence, if any, that a problem which was not certified is convex, bounded and within float64."""
    oracle = _oracle(problem)
    if problem.kernel == "sigmoid" and (record.outcome == "stationary" or not oracle.convex):
        return ""
    if record.outcome == "unbounded" and (np.isfinite(oracle.upper) | (oracle.D > 0)).all():
        return "only a hard margin can be unbounded"
    if record.outcome not in ("unbounded", "beyond float64"):
        return "the problem is valid and convex, and no floor above 1e-3 was shown"
    cold, qp = replace(problem, route="fit"), problem.qp()
    for name in _second_opinions():
        if suits(backend_named(name), qp):
            opinion, result = examine(cold, name, time_limit or SECOND_OPINION_SECONDS)
            if result and opinion.outcome in SOLVED and _within_float64(result.solution):
                return f"{name} certifies it, with a floor of {result.solution.certificate.floor:.1e}"
    return ""


@cache
def _second_opinions() -> list[str]:
    return [name for name in available_backends() if name in SECOND_OPINIONS]


def _oracle(problem: Problem) -> Oracle:
    return Oracle(problem.X, problem.y, **problem.options)

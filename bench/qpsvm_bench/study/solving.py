"""The steps of a study that run in the worker process."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import qpsvm
from qpsvm_bench._support import machine
from qpsvm_bench._support.timing import watched
from qpsvm_bench.study import answers, versions

WARM_UP_ROWS = 40
"""Few enough for the slowest solver. A run that still imports or compiles is noticed, and done again."""
LARGE_WARM_UP_ROWS = 2500
"""A backend that takes small QPs in batches has other code for large ones."""


@dataclass(frozen=True)
class Solver:
    """A backend with its native options, under the name that it has in the results."""

    label: str
    spec: Any
    options: dict[str, Any]
    precondition: bool
    digest: str


def survey(solvers: Sequence[Solver], names: list[str]) -> dict[str, str | None]:
    """Check that each backend loads with its options, and return the versions of `names`."""
    for solver in solvers:
        _backend(solver)
    return {name: versions.version(name) for name in names}


def setting(solver: Solver) -> dict[str, Any]:
    declared = ("qpsvm", "numpy", "scipy", *getattr(_backend(solver), "packages", ()))
    return {"versions": versions.loaded(declared), "machine": machine.describe()}


def compile_judge() -> None:
    """Every solve ends in compiled code, which is no backend's to pay for."""
    qp = qpsvm.dual(*_example(WARM_UP_ROWS), formulation="nu_svc", kernel="sigmoid", gamma=1e-9)
    qpsvm.solve(qp, lambda qp, request: qpsvm.Answer(None), refine=False)
    qpsvm.certify(qp, qp.upper / 2)


def warm_up(solver: Solver) -> None:
    solve(solver, *_example(WARM_UP_ROWS), {}, {"tol": 1e-3})
    if _backend(solver).capabilities.batches:
        solve(solver, *_example(LARGE_WARM_UP_ROWS), {}, {"tol": 1e-3})


def _example(rows: int) -> tuple[Any, Any]:
    y = np.arange(rows) % 2
    return np.random.default_rng(0).normal(size=(rows, 2)) + y[:, None], y


def solve(
    solver: Solver, X: Any, y: Any, options: dict[str, Any], request: dict[str, Any]
) -> tuple[dict[str, Any], bool]:
    """What a row holds of one solve, and whether the solve was cold."""
    try:
        task = qpsvm.Task(X, y, **options)  # A new QP each time, so that every run pays for its own kernel matrix.
        qp, backend = task.qp(), _backend(solver)
        solution, _, cold = watched(
            lambda: qpsvm.solve(qp, backend, refine=False, precondition=solver.precondition, **request)
        )
    except qpsvm.QPSVMError as error:  # The QP is too large for the backend, or of a kind that it does not take.
        return {"status": "failed", "message": str(error)}, False
    except BaseException:  # Also a solver's own sys.exit().
        return {"status": "crashed", "message": traceback.format_exc()}, False
    certificate, timings = solution.certificate, solution.timings
    outcome = {
        "status": str(solution.status),
        "seconds": timings["kernel"] + timings["setup"] + timings["solve"],
        "gap": certificate.gap,
        "infeasibility": certificate.infeasibility,
        "claim": str(solution.claim),
        "false_success": solution.claim is qpsvm.Claim.SOLVED and not solution.raw.close(request["tol"]),
        "attempts": len(solution.attempts),
        "iterations": None if solution.iterations is None else int(solution.iterations),
        "timings": {phase: seconds for phase, seconds in timings.items() if phase != "refine"},
        "message": str(solution.message),
    }
    with np.errstate(all="ignore"):  # A diverged answer overflows.
        return outcome | answers.summarise(X, task, qp, solution), cold


def _backend(solver: Solver) -> qpsvm.Backend:
    return qpsvm.get_backend(solver.spec, **solver.options)

"""The steps of a study that run in the worker process."""

import math
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import qpsvm
from qpsvm_bench._support import machine
from qpsvm_bench._support.timing import watched
from qpsvm_bench.study import programs, versions

WARM_UP_ROWS = 40
"""Few enough for the slowest solver. A run that still imports or compiles is noticed, and done again."""
LARGE_WARM_UP_ROWS = 2500
"""A backend that takes small QPs in batches has other code for large ones."""
CURVE_POINTS = 120
"""Enough for a smooth line across a panel. They add some 10 kB to a row."""


@dataclass(frozen=True)
class Solver:
    """A backend with its native options. `label` is its name in the results, and `name` that without the options."""

    label: str
    name: str
    spec: Any
    options: dict[str, Any]
    precondition: bool
    digest: str


class Call(NamedTuple):
    """All that the worker is told of a run."""

    solver: Solver
    source: qpsvm.QP | tuple[Any, Any, dict[str, Any]]
    """The QP, or its X, y and options."""
    request: dict[str, Any]

    def qp(self) -> qpsvm.QP:
        """A new one each time, so that every run pays for its own kernel matrix."""
        if isinstance(self.source, qpsvm.QP):
            return self.source
        X, y, options = self.source
        return qpsvm.Task(X, y, **options).qp()

    @property
    def keywords(self) -> dict[str, Any]:
        return self.request | {"precondition": self.solver.precondition}


class FirstAnswer(NamedTuple):
    solution: qpsvm.Solution
    cold: bool
    would_retry: bool


class Failure(NamedTuple):
    status: str
    message: str


class _Once:
    """A backend that answers only once, so that the solution, its cost and its status are those of the first answer."""

    def __init__(self, backend: Any, calls: list[str]) -> None:
        self.name, self.capabilities, self._backend, self._calls = backend.name, backend.capabilities, backend, calls

    def choices(self, qp: qpsvm.QP) -> Iterator["_Once"]:
        return (_Once(choice, self._calls) for choice in self._backend.choices(qp))

    def solve(self, qp: qpsvm.QP, request: qpsvm.Request) -> Any:
        if self._calls:
            self._calls.append(self.name)
            raise qpsvm.BackendUnavailableError(f"{self.name} has given its answer.")
        with programs.watching():
            answer = self._backend.solve(qp, request)
        self._calls.append(self.name)
        return answer


def survey(solvers: Sequence[Solver], names: list[str], folder: str) -> dict[str, str | None]:
    """Check that each backend loads with its options, and return the versions of `names`."""
    for solver in solvers:
        _backend(solver)
    return {
        name: programs.version(name, folder) if name.startswith(programs.PREFIX) else versions.version(name)
        for name in names
    }


def setting(solver: Solver) -> dict[str, Any]:
    declared = ("qpsvm", "numpy", "scipy", *getattr(_backend(solver), "packages", ()))
    programs.note_loaded()
    return {"versions": versions.loaded(declared), "machine": machine.describe()}


def compile_judge() -> None:
    """Every solve ends in compiled code, which is no backend's to pay for."""
    qp = qpsvm.dual(*_example(WARM_UP_ROWS), formulation="nu_svc", kernel="sigmoid", gamma=1e-9)
    qpsvm.solve(qp, lambda qp, request: qpsvm.Answer(None), refine=False)
    qpsvm.certify(qp, qp.upper / 2)


def warm_up(solver: Solver) -> None:
    for rows in [WARM_UP_ROWS] + [LARGE_WARM_UP_ROWS] * _backend(solver).capabilities.batches:
        first_answer(Call(solver, (*_example(rows), {}), {"tol": 1e-3}))


def _example(rows: int) -> tuple[Any, Any]:
    y = np.arange(rows) % 2
    return np.random.default_rng(0).normal(size=(rows, 2)) + y[:, None], y


def first_answer(call: Call) -> FirstAnswer | Failure:
    calls: list[str] = []
    try:
        qp, backend = call.qp(), _Once(_backend(call.solver), calls)
        solution, _, cold = watched(lambda: qpsvm.solve(qp, backend, refine=False, **call.keywords))
    except qpsvm.QPSVMError as error:  # The QP is too large for the backend, or of a kind that it does not take.
        return Failure("failed", str(error))
    except BaseException:  # Also a solver's own sys.exit().
        return Failure("crashed", traceback.format_exc())
    return FirstAnswer(solution, cold, len(calls) > 1)


def retries(call: Call) -> dict[str, Any]:
    """What comes of asking again, as `fit` would. It earns the backend nothing."""
    try:
        solution = qpsvm.solve(call.qp(), _backend(call.solver), refine=False, **call.keywords)
    except BaseException:
        return {}
    return {"attempts": max(len(solution.attempts), 2), "rescued": solution.certified}


def curve(call: Call, optimum: float | None) -> dict[str, Any] | str:
    """The curve as a row holds it, or why there is none."""
    reference = math.nan if optimum is None else optimum
    try:
        qp, backend = call.qp(), _backend(call.solver)
        traced = qpsvm.trace(qp, backend, reference=reference, points=CURVE_POINTS, **call.keywords)
    except BaseException as error:
        return f"{type(error).__name__}: {error}"
    columns = {name: [float(f"{value:.6g}") for value in column] for name, column in traced.columns.items()}
    del columns["objective"]
    kept = {"iterations": columns.pop("iteration"), "suboptimality": columns.pop("objective_error")}
    kept |= {name: columns.pop(name) for name in ("seconds", "gap", "infeasibility", "violation")}
    return kept | {"counts": columns}


def save_reproducer(call: Call, folder: Path, note: str) -> Path:
    backend = _backend(call.solver)
    return qpsvm.save_reproducer(folder, call.qp(), backend=backend, refine=False, note=note, **call.keywords)


def _backend(solver: Solver) -> qpsvm.Backend:
    with programs.watching():
        return qpsvm.get_backend(solver.spec, **solver.options)

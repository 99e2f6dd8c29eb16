"""Turning runs into rows, in a worker process that may hang or die."""

import math
import time
from collections.abc import Generator, Sequence
from datetime import UTC, datetime
from typing import Any

from qpsvm import BackendUnavailableError
from qpsvm._util.worker import Stopped, TimedOut, Worker
from qpsvm_bench.study import answers, solving
from qpsvm_bench.study.definition import Run
from qpsvm_bench.study.results import FORMAT, ResultRow
from qpsvm_bench.study.solving import Solver

GRACE_SECONDS, GRACE_SHARE = 1.0, 0.2
"""The kill comes this long after the time limit, so that a solver which stops in time can have its answer certified."""
COMPILE_SECONDS = 120
"""For the judge, and again for a backend that uses Numba. `smo` takes half a minute on a slow machine."""
IMPORT_SECONDS = 120
"""The heaviest solver imports take a few seconds from a cold disk."""


def survey(solvers: Sequence[Solver], path: list[str], names: list[str]) -> dict[str, str | None]:
    """`solving.survey`, in a new process: this one may hold a plug-in as it was before its last edit."""
    try:
        with Worker(1, path=path) as worker:
            return worker.call(solving.survey, solvers, names, limit=IMPORT_SECONDS)
    except Stopped as error:
        raise BackendUnavailableError(f"Importing the study's backends did not finish. {error}") from None


def blank_row(run: Run) -> ResultRow:
    row: ResultRow = {"format": FORMAT, "problem": run.problem.name, "backend": run.solver.label, "tol": run.tol}
    row |= {"repeat": run.repeat, "status": None, "seconds": 0.0, "gap": None, "infeasibility": None, "claim": None}
    row |= {"false_success": False, "attempts": 0, "iterations": None, "timings": {}, "peak_mib": None, "message": ""}
    row |= {"size": run.problem.size, "time_limit": run.limits.time_limit, "threads": run.limits.threads}
    row |= {"key": run.key, "data": run.problem.digest, "started": datetime.now(UTC).isoformat(timespec="seconds")}
    return row | {"versions": {}, "machine": None} | dict.fromkeys(answers.FIELDS)


class Runner:
    """Keeps one warm process for as long as the backend stays the same. No two backends share a process."""

    def __init__(self, path: list[str], solvers: Sequence[Solver] = ()) -> None:
        self._path, self._solvers = path, solvers
        self._workers: dict[str, Worker] = {}
        self._never_warm: set[str] = set()

    def survey(self, names: list[str]) -> list[dict[str, str | None]]:
        return [survey(self._solvers, self._path, names)]

    def rows(self, runs: list[Run]) -> Generator[ResultRow, None, None]:
        for run in runs:
            yield self.row(run)

    def row(self, run: Run) -> ResultRow:
        limits, problem, row = run.limits, run.problem, blank_row(run)
        if run.solver.digest not in self._workers:
            self.close()
            memory = limits.memory_limit and limits.memory_limit * 2**30
            self._workers[run.solver.digest] = Worker(limits.threads, memory=memory, path=self._path)
        worker = self._workers[run.solver.digest]
        request = {"tol": run.tol, "max_iter": limits.max_iter, "time_limit": limits.time_limit}
        arguments = run.solver, problem.X, problem.y, problem.options, request
        limit = limits.time_limit * (1 + GRACE_SHARE) + GRACE_SECONDS
        start = 0.0
        try:
            self._warm(worker, run)
            row |= worker.call(solving.setting, run.solver, limit=IMPORT_SECONDS)
            for _ in range(2):
                start = time.perf_counter()
                outcome, cold = worker.call(solving.solve, *arguments, limit=limit)
                if not cold:
                    break
            row |= {"seconds": time.perf_counter() - start, "peak_mib": worker.peak / 2**20} | outcome
            row |= worker.call(solving.setting, run.solver, limit=IMPORT_SECONDS)  # With what the solve imported.
            if row["seconds"] > limits.time_limit and row["status"] not in ("crashed", "failed"):
                row["status"] = "time_limit"
        except Stopped as error:
            row |= {"status": "time_limit" if isinstance(error, TimedOut) else "crashed", "message": str(error)}
            row |= {"seconds": time.perf_counter() - start if start else 0.0, "peak_mib": worker.peak / 2**20}
        return {key: _finite(value) for key, value in row.items()}

    def _warm(self, worker: Worker, run: Run) -> None:
        if worker.running or run.solver.digest in self._never_warm:
            return
        compiles = "numba" in worker.call(solving.setting, run.solver, limit=IMPORT_SECONDS)["versions"]
        limit = max(run.limits.warm_up_limit, run.limits.time_limit) + compiles * COMPILE_SECONDS
        try:
            worker.call(solving.compile_judge, limit=COMPILE_SECONDS)
            worker.call(solving.warm_up, run.solver, limit=limit)
        except Stopped:  # The run itself will show the fault. Do not wait for it twice each time.
            self._never_warm.add(run.solver.digest)

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return None if isinstance(value, list) and not all(map(math.isfinite, value)) else value

"""Turning runs into rows, in a worker process that may hang or die."""

import math
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from qpsvm import BackendUnavailableError
from qpsvm._util.worker import Stopped, TimedOut, Worker
from qpsvm_bench.study import answers, grading, programs, solving
from qpsvm_bench.study.definition import Run
from qpsvm_bench.study.fields import NO_CURVE, SINCE_FORMAT_2, stored
from qpsvm_bench.study.grading import Optimum
from qpsvm_bench.study.problems import Problem
from qpsvm_bench.study.results import FORMAT, ResultRow
from qpsvm_bench.study.solving import Solver

GRACE_SECONDS, GRACE_SHARE = 1.0, 0.2
"""The kill comes this long after the time limit, so that a solver which stops in time can have its answer certified."""
COMPILE_SECONDS = 120
"""For the judge, and again for a backend that uses Numba. `smo` takes half a minute on a slow machine."""
IMPORT_SECONDS = 120
"""The heaviest solver imports take a few seconds from a cold disk."""
CURVE_SOLVES = 30
"""A curve may take as long as so many solves: it can need a rerun for each point, and every point is judged."""


def survey(solvers: Sequence[Solver], path: list[str], names: list[str]) -> dict[str, str | None]:
    """`solving.survey`, in a new process: this one may hold a plug-in as it was before its last edit."""
    try:
        with Worker(1, path=path) as worker:
            return worker.call(solving.survey, solvers, names, path[0], limit=IMPORT_SECONDS)
    except Stopped as error:
        raise BackendUnavailableError(f"Importing the study's backends did not finish. {error}") from None


def blank_row(run: Run) -> ResultRow:
    problem, solver = run.problem, run.solver
    options = {name: stored(value) for name, value in solver.options.items()} | {"precondition": solver.precondition}
    row: ResultRow = {"format": FORMAT, "problem": problem.name, "backend": solver.label, "tol": run.tol}
    row |= {"repeat": run.repeat, "status": None, "seconds": 0.0, "gap": None, "infeasibility": None, "claim": None}
    row |= {"false_success": False, "attempts": 0, "iterations": None, "timings": {}, "peak_mib": None, "message": ""}
    row |= {"dataset": problem.dataset, "settings": problem.settings, "solver": solver.name, "options": options}
    row |= SINCE_FORMAT_2 | {"solved_by": run.solved_by}
    row |= {"size": problem.size, "time_limit": run.limits.time_limit, "threads": run.limits.threads}
    row |= {"key": run.key, "data": problem.digest, "started": datetime.now(UTC).isoformat(timespec="seconds")}
    return row | {"versions": {}, "machine": None} | dict.fromkeys(answers.FIELDS)


class _Process:
    """One backend's worker, which is started again whenever it has died."""

    def __init__(self, run: Run, path: list[str]) -> None:
        memory = run.limits.memory_limit and run.limits.memory_limit * 2**30
        self.solver, self.exits, self._can_warm = run.solver, ExitStack(), True
        self.journal = programs.Journal(Path(self.exits.enter_context(TemporaryDirectory()), "journal"), path[0])
        self.worker = self.exits.enter_context(Worker(run.limits.threads, memory=memory, path=path, children=True))

    def setting(self) -> dict[str, Any]:
        if not self.worker.running:
            self.worker.call(programs.keep_journal, self.journal.path)
        setting = self.worker.call(solving.setting, self.solver, limit=IMPORT_SECONDS)
        return setting | {"versions": setting["versions"] | self.journal.versions()}

    def warm(self, limit: float) -> None:
        if self.worker.running or not self._can_warm:
            return
        compiles = "numba" in self.setting()["versions"]
        try:
            self.worker.call(solving.compile_judge, limit=COMPILE_SECONDS)
            self.worker.call(solving.warm_up, self.solver, limit=limit + compiles * COMPILE_SECONDS)
        except Stopped:  # The run itself will show the fault. Do not wait for it twice each time.
            self._can_warm = False


class Runner:
    """Keeps one warm process for as long as the backend stays the same. No two backends share a process."""

    def __init__(self, path: list[str], solvers: Sequence[Solver] = ()) -> None:
        self._path, self._solvers = path, solvers
        self._processes: dict[str, _Process] = {}

    def survey(self, names: list[str]) -> list[dict[str, str | None]]:
        return [survey(self._solvers, self._path, names)]

    def references(self, problems: list[Problem], time_limit: float) -> list[Optimum]:
        return [grading.reference(problem, time_limit) for problem in problems]

    def rows(self, runs: list[Run], optima: Mapping[str, Optimum]) -> Generator[ResultRow, None, None]:
        for run in runs:
            yield self.row(run, optima[run.problem.digest])

    def row(self, run: Run, reference: Optimum) -> ResultRow:
        if run.solver.digest not in self._processes:
            self.close()
            self._processes[run.solver.digest] = _Process(run, self._path)
        process, limits = self._processes[run.solver.digest], run.limits
        worker, row = process.worker, blank_row(run) | reference._asdict()
        limit = limits.time_limit * (1 + GRACE_SHARE) + GRACE_SECONDS
        start = 0.0
        try:
            process.warm(max(limits.warm_up_limit, limits.time_limit))
            row |= process.setting()
            for _ in range(2):
                start = time.perf_counter()
                first = worker.call(solving.first_answer, run.call, limit=limit)
                if isinstance(first, solving.Failure) or not first.cold:
                    break
            row |= {"seconds": time.perf_counter() - start, "peak_mib": worker.peak / 2**20}
            row |= process.setting()  # With what the solve loaded.
        except Stopped as error:
            row |= {"status": "time_limit" if isinstance(error, TimedOut) else "crashed", "message": str(error)}
            row |= {"seconds": time.perf_counter() - start if start else 0.0, "peak_mib": worker.peak / 2**20}
            return _finite(row | {"versions": row["versions"] | process.journal.versions()})
        if isinstance(first, solving.Failure):
            return _finite(row | first._asdict())

        row |= grading.grade(run, first.solution, reference)
        # Neither of these is timed, and neither can take the first answer's grade away.
        if run.traced and row["attempts"]:
            try:
                curve = worker.call(solving.curve, run.call, reference.optimum, limit=CURVE_SOLVES * limit)
            except Stopped as error:
                curve = str(error)
            if isinstance(curve, str):
                row["message"] = f"{NO_CURVE} {curve} {row['message']}".strip()
            else:
                row["curve"] = curve
        if first.would_retry and row["status"] not in ("optimal", "time_limit"):
            row |= {"attempts": 2, "rescued": False}
            with suppress(Stopped):
                process.warm(max(limits.warm_up_limit, limits.time_limit))
                process.setting()
                row |= worker.call(solving.retries, run.call, limit=limit)
        return _finite(row)

    def close(self) -> None:
        while self._processes:
            self._processes.popitem()[1].exits.close()


def _finite(value: Any, field: str = "") -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(each, key) for key, each in value.items()}
    if isinstance(value, list):
        values = list(map(_finite, value))
        return None if field == "decisions" and None in values else values
    return (float(value) if math.isfinite(value) else None) if isinstance(value, float) else value

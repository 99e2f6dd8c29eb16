"""Running a study on Dask distributed. Each Dask thread keeps a `Runner`, so the limits are the local ones."""

import logging
import threading
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from typing import Any
from uuid import uuid4

import qpsvm
from qpsvm_bench.study.definition import Run, Study
from qpsvm_bench.study.grading import Optimum, reference
from qpsvm_bench.study.problems import Problem
from qpsvm_bench.study.results import ResultRow
from qpsvm_bench.study.runner import Runner, blank_row, survey

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
"""How long to wait for a cluster's first worker."""

_runners: dict[tuple[str, int], Runner] = {}
_ended: set[str] = set()


class Cluster:
    def __init__(self, client: Any, study: Study) -> None:
        self._client, self._study = client, study

    def survey(self, names: list[str]) -> list[dict[str, str | None]]:
        arguments = self._study.solvers, self._study.path, names
        futures = [
            self._client.submit(survey, *arguments, workers=[worker], allow_other_workers=True, pure=False)
            for worker in self._client.nthreads()
        ]
        return [future.result() for future in futures]

    def references(self, problems: list[Problem], time_limit: float) -> list[Optimum]:
        futures = [self._client.submit(reference, problem, time_limit, pure=False) for problem in problems]
        return [future.result() for future in futures]

    def rows(self, runs: list[Run], optima: Mapping[str, Optimum]) -> Generator[ResultRow, None, None]:
        # One backend at a time: given all, Dask interleaves them, and each switch costs a new process and a warm-up.
        for _, batch in groupby(runs, lambda run: run.solver.label):
            yield from self._rows(list(batch), optima)

    def _rows(self, runs: list[Run], optima: Mapping[str, Optimum]) -> Generator[ResultRow, None, None]:
        from distributed import KilledWorker, as_completed

        # Data goes as a task and is not scattered: the scheduler can then replace what a dead worker held.
        problems = {run.problem.name: run.problem for run in runs}
        sent = {name: self._client.submit(_same, problem, pure=False) for name, problem in problems.items()}
        futures, run_id = {}, uuid4().hex
        for order, run in enumerate(runs):
            rest = {name: value for name, value in vars(run).items() if name != "problem"}
            arguments = sent[run.problem.name], rest, optima[run.problem.digest]
            futures[self._client.submit(_row, run_id, self._study.path, *arguments, pure=False, priority=-order)] = run
        try:
            for future in as_completed(futures, loop=self._client.loop):
                try:
                    yield future.result()
                except KilledWorker as error:
                    yield blank_row(futures[future]) | {"status": "crashed", "message": str(error)}
                future.release()
        finally:
            if self._client.status == "running":  # Otherwise each call would wait for a scheduler that is gone.
                with suppress(OSError):
                    self._client.cancel(list(futures))
                    self._client.run(_close, run_id, on_error="ignore")


@contextmanager
def connected(scheduler: Any, study: Study) -> Iterator[Cluster]:
    """`scheduler` is an address, or a client, which stays open."""
    try:
        from distributed import Client
        from distributed.comm import CommClosedError, resolve_address
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise qpsvm.InputError("A scheduler needs Dask distributed. Install qpsvm's 'dask' extra.") from None
    with ExitStack() as stack:
        try:
            if not isinstance(client := scheduler, Client):
                address = resolve_address(scheduler)
                stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # It logs tracebacks as it reconnects.
                client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise qpsvm.InputError(f"There is no Dask scheduler with a worker at {scheduler}: {error}") from None
        try:
            yield Cluster(client, study)
        except Exception as error:
            if client.status == "running" and not isinstance(error, (CancelledError, CommClosedError)):
                raise
            raise qpsvm.QPSVMError(
                "The Dask scheduler went away. The finished runs are saved: run the study again to do the rest."
            ) from None


def _same(value: Any) -> Any:
    return value


def _row(run_id: str, path: list[str], problem: Problem, rest: dict[str, Any], optimum: Optimum) -> ResultRow:
    runner = _runners.setdefault((run_id, threading.get_ident()), Runner(path))
    try:
        return runner.row(Run(problem, **rest), optimum)
    finally:
        if run_id in _ended:  # Dask cannot cancel a task that has started, and this one may have begun a new process.
            runner.close()


def _close(run_id: str) -> None:
    _ended.add(run_id)
    for key in [key for key in list(_runners) if key[0] == run_id]:
        _runners.pop(key).close()

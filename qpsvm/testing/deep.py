"""The deep run: drawn problems on every backend, each judged by the oracle. `python -m qpsvm.testing.deep --help`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from time import perf_counter
from typing import Any

import click

from qpsvm._util.display import Table
from qpsvm._util.worker import Stopped, TimedOut, Worker
from qpsvm.comparing.reproducer import Reproducers
from qpsvm.errors import QPSVMError
from qpsvm.solving.registry import DEFAULT
from qpsvm.testing.oracle import EXTENDED
from qpsvm.testing.recipes import LARGE, WILD, Problem
from qpsvm.testing.shortcuts import lowered
from qpsvm.testing.trials import (
    ENDINGS,
    FAULTS,
    SOLVED,
    Record,
    backend_named,
    every_backend,
    examine,
    examine_against,
    examine_default,
    save_fault,
    suits,
)

LARGE_SECONDS = 0.25
"""The time limit of a large solve, at which 2,000 problems take about 15 minutes on two cores."""
LARGE_WORKING_SET = 128
"""Under half of the smallest large problem, so that the outer loop always goes round."""


@dataclass(frozen=True)
class Run:
    names: Sequence[str]
    """The backends that take turns beside the default one."""
    large: bool
    lower: bool
    time_limit: float | None
    hang_limit: float
    reproducers: Reproducers | None = None

    def problem(self, seed: int) -> Problem:
        return Problem.drawn(seed, LARGE if self.large else WILD)

    def trials(self, seeds: range, count: int) -> Generator[tuple[int, list[Record]], None, None]:
        """Each seed in order with its records, from `count` worker processes. One that hangs or dies is replaced."""
        workers, pool = [Worker(threads=1) for _ in range(count)], ThreadPoolExecutor(count)
        idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in workers:
            idle.put(worker)

        def on_idle_worker(seed: int) -> tuple[int, list[Record]]:
            worker = idle.get()
            try:
                return seed, [self._saved(worker, seed, record) for record in self._records(worker, seed)]
            finally:
                idle.put(worker)

        try:
            yield from pool.map(on_idle_worker, seeds)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.close()

    def _records(self, worker: Worker, seed: int) -> list[Record]:
        problem = self.problem(seed)
        try:
            record, result = self._call(worker, examine_default, problem)
        except Stopped as error:
            record, result = _stopped(DEFAULT, error), None
        if (name := self._turn(seed)) is None:
            return [record]
        try:
            reference = result if record.outcome in SOLVED else None
            return [record, self._call(worker, examine_against, problem, name, reference)]
        except Stopped as error:
            return [record, _stopped(name, error)]

    def _saved(self, worker: Worker, seed: int, record: Record) -> Record:
        """The record, which for a fault then says where its reproducer is."""
        if self.reproducers is None or record.outcome not in FAULTS:
            return record
        name = f"{record.backend} seed {seed}"
        try:
            saved = self._call(worker, save_fault, self.problem(seed), record, self.reproducers, name)
        except Stopped:
            saved = f"It stopped again. The last call that was saved is in {self.reproducers.place(name)}"
        return record._replace(detail=f"{record.detail}\n  {saved}")

    def _turn(self, seed: int) -> str | None:
        """The backend whose turn it is or, if the problem does not suit that one, another's."""
        with suppress(QPSVMError):
            qp = self.problem(seed).qp()
            if able := [name for name in self.names if suits(backend_named(name), qp)]:
                return able[seed % len(able)]
        return None

    def _call(self, worker: Worker, function: Callable[..., Any], *args: Any) -> Any:
        if not worker.running:
            worker.call(_warm_up, self.names)
        return worker.call(_in_worker, self.lower, function, *args, self.time_limit, limit=self.hang_limit)


def _warm_up(names: Sequence[str]) -> None:
    """Import and compile before any limit runs."""
    for name in names:
        backend_named(name)
    with lowered():
        for sparse in (False, True):
            examine(Problem(kernel="rbf", sparse=sparse, route="path"), DEFAULT)


def _in_worker(lower: bool, function: Callable[..., Any], *args: Any) -> Any:
    with lowered() if lower else nullcontext():
        return function(*args)


def _stopped(name: str, error: Stopped) -> Record:
    return Record(name, "hang" if isinstance(error, TimedOut) else "exception", str(error))


def _table(counts: dict[str, Counter[str]]) -> Table:
    outcomes = (*ENDINGS, *FAULTS)
    rows = [[name, count.total(), *(count[outcome] for outcome in outcomes)] for name, count in counts.items()]
    return Table("", ["backend", "problems", *outcomes], rows)


@click.command()
@click.option("--problems", default=1000, type=click.IntRange(1), show_default=True, help="How many to generate.")
@click.option("--seed", default=0, type=click.IntRange(0), show_default=True, help="The first problem's seed.")
@click.option("--backend", "names", multiple=True, help="Only this backend; repeatable. NAME@8 sets a working set.")
@click.option("--large", is_flag=True, help="Draw 300 to 8,000 rows, not 2 to 30.")
@click.option("--lowered", "lower", is_flag=True, help="Lower every size threshold, so that all shortcuts are taken.")
@click.option("--workers", default=1, type=click.IntRange(1), show_default=True, help="Worker processes.")
@click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    help=f"Seconds for each solve.  [default: none, or {LARGE_SECONDS} with --large]",
)
@click.option("--limit", default=60.0, show_default=True, help="Seconds on one problem that count as a hang.")
@click.option("--reproducers", metavar="FOLDER", help="For each fault, save a script that repeats the solve.")
def main(
    problems: int, seed: int, names: Sequence[str], large: bool, lower: bool, workers: int, time_limit: float | None,
    limit: float, reproducers: str | None,
) -> None:  # fmt: skip
    """Solve drawn problems with `auto` and with each other backend in turn. Exits 1 if it finds a fault."""
    names = names or (every_backend(LARGE_WORKING_SET) if large else every_backend())
    try:
        others = [name for name in names if backend_named(name) is not backend_named(DEFAULT)]
        saved = None if reproducers is None else Reproducers(reproducers)
    except (QPSVMError, ValueError) as error:
        raise click.UsageError(str(error)) from error
    if not EXTENDED:
        click.echo("Long double is float64 on this platform, so the oracle has no extra precision.", err=True)
    run = Run(others, large, lower, time_limit or (LARGE_SECONDS if large else None), limit, saved)
    flags = " --large" * large + " --lowered" * lower + (f" --time-limit {time_limit:g}" if time_limit else "")
    counts: dict[str, Counter[str]] = {name: Counter() for name in (DEFAULT, *others)}
    began, faults = perf_counter(), 0
    with (
        closing(run.trials(range(seed, seed + problems), workers)) as trials,
        click.progressbar(trials, problems, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar,
    ):
        for at, records in bar:
            for name, outcome, detail in records:
                counts[name][outcome] += 1
                if outcome in FAULTS:
                    faults += 1
                    click.echo(f"\n{outcome.upper()}, {name}: {detail}\n  {run.problem(at)}")
                    click.echo(f"  python -m qpsvm.testing.deep --problems 1 --seed {at} --backend {name}{flags}")
    click.echo(f"\n{_table(counts).markdown()}")
    click.echo(f"{problems:,} problems in {perf_counter() - began:.0f} s; faults: {faults:,}.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()

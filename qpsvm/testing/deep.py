"""The deep run: wild problems on every backend, each judged by the oracle. `python -m qpsvm.testing.deep --help`."""

from __future__ import annotations

import sys
import traceback
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import TimeoutError as Hang
from contextlib import suppress
from functools import cache
from time import perf_counter
from typing import NamedTuple

import click
import numpy as np

from qpsvm.agreement import Reference
from qpsvm.errors import NotSeparableError, QPSVMError
from qpsvm.models.model import Model
from qpsvm.models.task import Task
from qpsvm.qp.certificate import WORST_FLOOR
from qpsvm.solving.driver import solve
from qpsvm.solving.protocol import Backend
from qpsvm.solving.registry import available_backends, get_backend
from qpsvm.solving.solution import Solution, Status
from qpsvm.testing.oracle import EXTENDED, Oracle
from qpsvm.testing.recipes import Problem

SMALL_SET = 8
"""A working set that makes the outer loop go round on a few dozen rows."""
WITNESSES = ("cvxopt", "piqp", "ipm", "smo")
"""Where `auto` certifies nothing, these try to show that it could have."""
WITNESS_SECONDS = 1.0
"""A hundred times what a solve usually takes, and short enough that a slow witness is not taken for a hang."""
ENDINGS = ("optimal", "rescued", "stationary", "unbounded", "non_convex", "beyond float64", "uncertified", "refused")
FAULTS = ("false optimal", "disagreement", "missed", "hang", "exception")


class Record(NamedTuple):
    """How one solve ended: as one of ENDINGS, or as one of FAULTS, with the evidence."""

    backend: str
    outcome: str
    detail: str = ""


@cache
def backend_named(name: str) -> Backend:
    """`get_backend`, where a suffix as in "smo@8" sets the working set."""
    name, _, size = name.partition("@")
    return get_backend(name, working_set=int(size)) if size else get_backend(name)


def every_backend() -> list[str]:
    """All that are available, and the outer loop of decomposition with three kinds of solver inside."""
    looped = ("smo", "decomposed/cvxopt", "decomposed/osqp", "decomposed/piqp")
    return [*available_backends(), *(f"{name}@{SMALL_SET}" for name in looped)]


def examine(problem: Problem, name: str, time_limit: float | None = None) -> tuple[Record, Solution | None]:
    """Solve the problem, build its model, and have the oracle judge whatever is certified."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)  # An overflow that reaches the user is a fault too.
            task = Task(problem.X, problem.y, **problem.options)
            solution = solve(task.qp(), backend_named(name), time_limit=time_limit)
            return _judged(problem, task, solution, name), solution
    except QPSVMError as error:
        return Record(name, "refused", str(error)), None
    except Exception:
        return Record(name, "exception", traceback.format_exc(limit=-3)), None


def _judged(problem: Problem, task: Task, solution: Solution, name: str) -> Record:
    status, certificate = solution.status, solution.certificate
    if solution.certified:
        oracle = _oracle(problem)
        try:
            objections = oracle.model_objections(Model.from_solutions(task, [solution]))
        except NotSeparableError:
            objections = oracle.objections(solution)
        if objections:
            return Record(name, "false optimal", "; ".join(objections))
        return Record(name, "rescued" if solution.rescued and status is Status.OPTIMAL else str(status))
    if status in (Status.UNBOUNDED, Status.NON_CONVEX):
        return Record(name, str(status))
    detail = f"{status} at a violation of {certificate.violation:.1e} and a floor of {certificate.floor:.1e}"
    return Record(name, "uncertified" if _within_float64(solution) else "beyond float64", detail)


def _within_float64(solution: Solution) -> bool:
    # A floor at the limit was cut down to it, and comes back from a division by the margin.
    return solution.certificate.floor < WORST_FLOOR * (1 - 1e-9)


def trial(problem: Problem, name: str) -> list[Record]:
    """The problem on `auto`, which must certify it if that can be done, and on the named backend."""
    record, solution = examine(problem, "auto")
    if record.outcome not in (*FAULTS, "optimal", "rescued") and (why := _solvable(problem, record)):
        record = Record("auto", "missed", f"it ended as {record.detail or record.outcome}, but {why}")
    if name == "auto":
        return [record]
    other, theirs = examine(problem, name)
    if solution and theirs and {record.outcome, other.outcome} <= {"optimal", "rescued"}:
        agreement = Reference(problem.qp(), solution).agreement(theirs)
        other = other if agreement.agree else Record(name, "disagreement", f"against auto, {agreement}")
    return [record, other]


def _solvable(problem: Problem, record: Record) -> str:
    """The evidence, if any, that a problem which `auto` did not certify is convex, bounded and within float64."""
    if problem.kernel == "sigmoid" and (record.outcome == "stationary" or not _oracle(problem).convex):
        return ""
    if record.outcome == "unbounded" and np.isfinite(problem.qp().upper).all():
        return "every variable is bounded"
    if record.outcome not in ("unbounded", "beyond float64"):
        return "the problem is valid and convex, and no floor above 1e-3 was shown"
    for name in WITNESSES:
        witness, solution = examine(problem, name, WITNESS_SECONDS)
        if solution and witness.outcome in ("optimal", "rescued") and _within_float64(solution):
            return f"{name} certifies it, with a floor of {solution.certificate.floor:.1e}"
    return ""


def _oracle(problem: Problem) -> Oracle:
    return Oracle(problem.X, problem.y, **problem.options)


def _prepare(names: Sequence[str]) -> None:
    """Import and compile before the hang limit runs, and leave the other cores to the other workers."""
    from threadpoolctl import threadpool_limits

    for name in ("smo", "auto"):
        for sparse in (False, True):
            examine(Problem(kernel="rbf", sparse=sparse), name)
    for name in names:
        with suppress(QPSVMError):
            backend_named(name)
    threadpool_limits(1)


def run(seeds: range, names: Sequence[str], workers: int, limit: float) -> Iterator[tuple[int, str, list[Record]]]:
    """Each seed, the backend whose turn it was, and the records. A worker that hangs or dies is replaced."""
    from pebble import ProcessExpired, ProcessPool

    turns = [names[seed % len(names)] for seed in seeds]
    pool = ProcessPool(workers, initializer=_prepare, initargs=[names])
    try:
        results = pool.map(trial, map(Problem.drawn, seeds), turns, timeout=limit).result()
        for seed, name in zip(seeds, turns, strict=True):
            try:
                records = next(results)
            except (Hang, ProcessExpired) as error:
                # `auto` ran in the same call, so it runs again alone to see whose fault this is.
                records = [] if name == "auto" else next(run(range(seed, seed + 1), ["auto"], 1, limit))[2]
                if not records or records[0].outcome not in ("hang", "exception"):
                    died = Record(name, "exception", f"the worker died: {error}")
                    records.append(Record(name, "hang", f"no end in {limit:g} s") if isinstance(error, Hang) else died)
            yield seed, name, records
    finally:
        pool.stop()
        pool.join()


def markdown(counts: dict[str, Counter[str]]) -> str:
    columns = (*ENDINGS, *FAULTS)
    rows = [["backend", "solves", *columns], ["---", *["---:"] * (len(columns) + 1)]]
    for name, count in counts.items():
        rows.append([f"`{name}`", *(f"{n:,}" for n in (count.total(), *(count[column] for column in columns)))])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


@click.command()
@click.option("--problems", default=1000, type=click.IntRange(1), show_default=True, help="How many to generate.")
@click.option("--seed", default=0, type=click.IntRange(0), show_default=True, help="The first problem's seed.")
@click.option("--backend", "names", multiple=True, help="Only this backend; repeatable. NAME@8 sets a working set.")
@click.option("--workers", default=1, type=click.IntRange(1), show_default=True, help="Worker processes.")
@click.option("--limit", default=60.0, show_default=True, help="Seconds on one problem that count as a hang.")
def main(problems: int, seed: int, names: Sequence[str], workers: int, limit: float) -> None:
    """Solve wild problems with `auto` and with each other backend in turn. Exits 1 if it finds a fault."""
    names = names or [name for name in every_backend() if name != "auto"]
    try:
        for name in names:
            backend_named(name)
    except (QPSVMError, ValueError) as error:
        raise click.UsageError(str(error)) from error
    if not EXTENDED:
        click.echo("Long double is float64 on this platform, so the oracle has no extra precision.", err=True)
    counts: dict[str, Counter[str]] = defaultdict(Counter, {name: Counter() for name in ("auto", *names)})
    began, faults = perf_counter(), 0
    turns = run(range(seed, seed + problems), names, workers, limit)
    with click.progressbar(turns, problems, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        for at, turn, records in bar:
            for record in records:
                counts[record.backend][record.outcome] += 1
                if record.outcome in FAULTS:
                    faults += 1
                    click.echo(f"\n{record.outcome.upper()}, {record.backend}: {record.detail}\n  {Problem.drawn(at)}")
                    click.echo(f"  python -m qpsvm.testing.deep --problems 1 --seed {at} --backend {turn}")
    click.echo(f"\n{markdown(counts)}\n\n{problems:,} problems in {perf_counter() - began:.0f} s; faults: {faults:,}.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()

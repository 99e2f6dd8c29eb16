"""Running a study: what is already done, where the rest runs, and the progress shown."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from qpsvm._util.display import counted, plain
from qpsvm_bench.study import cluster, results
from qpsvm_bench.study.definition import Run, Study, as_study
from qpsvm_bench.study.grading import Optimum
from qpsvm_bench.study.results import ResultRow, Results
from qpsvm_bench.study.runner import Runner


def run(
    study: Study | Mapping[str, Any] | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    scheduler: Any = None,
    progress: bool = True,
    force: bool = False,
) -> Results:
    """Run what `out` does not hold yet, or with `force` everything, and return all of the study's rows.

    `study` is a Study, its settings, a study file or a shipped study's name. `scheduler` is a Dask address or client.
    """
    study = as_study(study)
    console = Console(stderr=True, quiet=not progress, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    place = closing(Runner(study.path, study.solvers)) if scheduler is None else cluster.connected(scheduler, study)
    with place as runner:
        runner.survey([])  # A faulty backend ends the study here, before the folder is touched.
        with results.writing(Path(out)) as store:
            names = sorted({name for row in store.old for name in row["versions"]})
            if force:
                _retire(study, store.old)
            rows = _current(study, store.old, runner.survey(names) if names and not force else [])
            for row in rows.values():
                row["planned"] = len(study.runs)
            store.keep(list(rows.values()))
            study.keep_in(Path(out))
            todo = [run for run in study.runs if run.key not in rows]
            console.print(f"{counted(len(study.runs), 'run')}: {len(rows):,} already done, {len(todo):,} to do.")
            if aside := len(store.old) - len(rows):
                console.print(f"Set aside in {results.SUPERSEDED}: {counted(aside, 'earlier row')}.")
            optima = _optima(runner, todo, [] if force else store.old, console)
            with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
                task = bar.add_task("", total=len(study.runs), completed=len(rows))
                said: set[tuple[str, str]] = set()
                with closing(runner.rows(todo, optima)) as arriving:
                    for row in arriving:
                        row["planned"] = len(study.runs)
                        store.append(row)
                        rows[row["key"]] = row
                        line = plain(f"{row['backend']} on {row['problem']}, tol {row['tol']:g}: {row['status']}")
                        bar.update(task, advance=1, description=line)
                        if row["status"] != "optimal" or not console.is_terminal:
                            console.print(f"[{len(rows)}/{len(study.runs)}] {line}")
                        fault = row["backend"], row["message"]
                        if row["status"] in ("crashed", "failed") and fault not in said:
                            said.add(fault)
                            console.print("\n".join(f"    {plain(part)}" for part in row["message"].splitlines()))
    return Results(rows[run.key] for run in study.runs)


def _retire(study: Study, old: list[ResultRow]) -> None:
    """These rows must not come back, even if the study is stopped before it has replaced them."""
    keys = {run.key for run in study.runs}
    for row in old:
        row["key"] += " (redone)" * (row["key"] in keys)


def _optima(runner: Any, todo: list[Run], old: list[ResultRow], console: Console) -> dict[str, Optimum]:
    """By each problem's digest. Any earlier row of a problem holds its optimum, which is then not solved again."""
    optima = {row["data"]: Optimum(row["optimum"], row["optimum_error"]) for row in old if row["optimum"] is not None}
    if new := {run.problem.digest: run.problem for run in todo if run.problem.digest not in optima}:
        console.print(f"Finding the optimum of {counted(len(new), 'problem')}.")
        optima |= zip(new, runner.references(list(new.values()), todo[0].limits.time_limit), strict=True)
    return optima


def _current(study: Study, old: list[ResultRow], surveys: list[dict[str, str | None]]) -> dict[str, ResultRow]:
    """The old rows that this study would make again, with the versions that every worker has now."""
    keys = {run.key for run in study.runs}
    return {
        row["key"]: row
        for row in old
        if row["key"] in keys and all(row["versions"].items() <= versions.items() for versions in surveys)
    }


def tally(rows: list[ResultRow]) -> list[tuple[str, str]]:
    """Each backend, and how many of its runs ended in each way."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        counts[row["backend"]][row["status"]] += 1
    return [(name, ", ".join(f"{n} {status}" for status, n in ends.most_common())) for name, ends in counts.items()]

"""Running one case of a study again, by itself."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from qpsvm import InputError, QPSVMError
from qpsvm._util.display import listed
from qpsvm._util.worker import Stopped, Worker
from qpsvm_bench.study import grading, solving
from qpsvm_bench.study.definition import Run, Study, as_study
from qpsvm_bench.study.results import ResultRow
from qpsvm_bench.study.runner import Runner


def replay(
    study: Study | Mapping[str, Any] | str | os.PathLike[str],
    *,
    problem: str | None = None,
    backend: str | None = None,
    tol: float | None = None,
    save: str | os.PathLike[str] | None = None,
) -> ResultRow:
    """Solve one case with today's code, and return its row, which is stored nowhere.

    `study` is as for `run`, or a folder of results. The case goes by its names in the results, where there is a
    choice. `save` is a folder for a reproducer.
    """
    is_results = isinstance(study, str | os.PathLike) and Path(study).is_dir()
    study = Study.kept_in(Path(str(study))) if is_results else as_study(study)
    run = _chosen(study.runs, {"problem": problem, "backend": backend, "tol": tol})
    with closing(Runner(study.path, [run.solver])) as runner:
        runner.survey([])
        row = runner.row(run, grading.reference(run.problem, run.limits.time_limit))
    if save is not None:
        note = f"On {row['problem']}, its answer was {row['status']}."
        try:
            with Worker(1, path=study.path) as worker:
                worker.call(solving.save_reproducer, run.call, Path(save).absolute(), note)
        except Stopped as error:
            raise QPSVMError(f"No reproducer was saved. {error}") from None
    return row


def _chosen(runs: list[Run], wanted: dict[str, Any]) -> Run:
    for place, (what, value) in enumerate(wanted.items()):
        choices = list(dict.fromkeys(run.case[place] for run in runs))
        if value not in choices and (value is not None or len(choices) > 1):
            fault = f"Choose a {what}" if value is None else f"The study has no {what} {value!r}. Choose one"
            raise InputError(f"{fault} of these: {listed(map(repr, choices), 20)}.")
        runs = [run for run in runs if value in (None, run.case[place])]
    return replace(runs[0], traced=False)

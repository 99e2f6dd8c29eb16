"""Rows of results for the tests, made without a worker process."""

import json
from pathlib import Path

import qpsvm_bench
from qpsvm_bench.study import grading, solving
from qpsvm_bench.study.runner import blank_row

STORED = Path(__file__).with_name("results-format-1.jsonl")
"""Written by `qpsvm-bench run stored.toml`, and never to be written again: later versions must still read it."""


def row(**fields):
    solved = {"solved": fields["status"] == "optimal"} if "status" in fields else {}
    return qpsvm_bench.read(STORED)[0] | solved | fields


def save(folder, rows):
    folder.mkdir(exist_ok=True)
    (folder / "results.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def graded(backend, problem, **settings):
    """The row of a study of one run, as far as the first answer decides it."""
    (run,) = qpsvm_bench.Study(backends=[{"name": backend, "label": "mine"}], problem=problem, **settings).runs
    reference = grading.reference(run.problem, 60)
    found = grading.grade(run, solving.first_answer(run.call).solution, reference)
    return blank_row(run) | reference._asdict() | found | {"planned": 1}

import csv
import re
import shlex
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from qpsvm_bench.cli import main

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", TUTORIAL)


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    solver, conformance = blocks("python")

    def check(source):
        Path("pg.py").write_text(source)
        return subprocess.run([sys.executable, "-B", "-c", conformance], capture_output=True, text=True)

    passing, failing = (block.splitlines()[0] for block in blocks("text"))
    assert failing in check(re.sub(r".*brentq\(.*\n", "", solver)).stderr
    assert passing in check(solver).stdout

    Path("study.toml").write_text(*blocks("toml"))
    for command in blocks("sh")[0].splitlines():
        result = CliRunner().invoke(main, shlex.split(command)[1:])
        assert result.exit_code == 0, result.output
    summary = list(csv.DictReader(Path("results/summary.csv").read_text().splitlines()))
    assert len(summary) == 8
    assert all(float(line["solved"]) >= 0.5 for line in summary)
    assert all(Path("results", name).exists() for name in re.findall(r"\w+\.(?:pdf|tex|html)", TUTORIAL))

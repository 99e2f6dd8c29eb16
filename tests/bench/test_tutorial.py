import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from paper import assert_compiles, assert_fit

import qpsvm_bench
from qpsvm_bench.cli import main

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", TUTORIAL)


@pytest.mark.usefixtures("one_thread")
def test_the_tutorial_runs_as_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    solver, conformance, frame = blocks("python")

    def check(source):
        Path("agm.py").write_text(source)
        return subprocess.run([sys.executable, "-B", "-c", conformance], capture_output=True, text=True)

    complaint = ".*".join(map(re.escape, blocks("text")[0].strip().split("...")))
    assert re.search(complaint, check(solver.replace("request.tol", "0.01")).stderr)
    assert " 0 failed" in check(solver).stdout

    Path("study.toml").write_text(*blocks("toml"))
    for command in "".join(blocks("sh")).splitlines():
        result = CliRunner().invoke(main, shlex.split(command)[1:])
        assert result.exit_code == 0, result.output
    assert all(Path("results", name).exists() for name in re.findall(r"\w+\.(?:pdf|tex|html)", TUTORIAL))
    assert_fit(Path("results"))
    if shutil.which("pdflatex"):
        assert_compiles(tmp_path, *blocks("latex"))

    rows = qpsvm_bench.read("results")
    short = {(row["backend"], row["settings"]["C"], row["tol"]) for row in rows if not row["solved"]}
    assert short == {("libsvm", 100, 1e-6)}
    assert all(row["suboptimality"] < 1e-10 for row in rows if not row["solved"])
    curves = [row for row in rows if row["curve"]]
    assert len({(row["backend"], row["problem"]) for row in curves}) == len(curves) == 15
    for row in curves[:3]:
        assert row["curve"]["counts"]["products"][-1] == row["counts"]["products"]
        assert row["curve"]["gap"][-1] == pytest.approx(row["gap"], rel=1e-5)
        assert row["curve"]["suboptimality"][0] > 0.1
    exec(frame)
    assert "breast-cancer" in capsys.readouterr().out

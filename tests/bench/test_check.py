"""`check` finds what got worse, says by how much, and gives a command that shows it again."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from stored_rows import STORED, graded, row, save

import qpsvm
import qpsvm_bench
from qpsvm_bench._support.synthetic import Synthetic
from qpsvm_bench.cli import main
from qpsvm_bench.study import answers

MOONS = {"data": "moons", "rows": 60}


def shrunk(factor):
    return lambda qp, request: factor * qpsvm.solve(qp, tol=1e-12).alpha


def findings(folder, old, new, **factors):
    verdict = qpsvm_bench.check(save(folder / "new", [new]), save(folder / "old", [old]), **factors)
    return {finding.what: finding.detail for finding in verdict.regressions}


def test_todays_results_pass_against_the_stored_baseline_and_its_folder_resumes_with_nothing_lost(tmp_path):
    (tmp_path / "results.jsonl").write_bytes(STORED.read_bytes())
    qpsvm_bench.run(STORED.with_name("stored.toml"), tmp_path)
    assert qpsvm_bench.read(tmp_path / "superseded.jsonl") == qpsvm_bench.read(STORED)
    result = CliRunner().invoke(main, ["check", str(tmp_path), "--baseline", str(STORED)])
    assert result.exit_code == 0, result.output
    assert "None of the baseline's 4 cases regressed" in result.output


def test_zeros_that_a_retry_would_hide_are_a_regression_which_its_command_replays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    solver = "def solve(qp, request):\n    return [(request.tol < {}) * -qp.p.sum() / qp.Q().sum()] * 4\n"
    Path("study.toml").write_text(
        "backends = 'mine:solve'\n[[problem]]\nname = \"it's $x\"\nX = [[-2, 2], [2, -2], [-2, -2], [2, 2]]\n"
        "y = [1, 1, -1, -1]\nkernel = 'poly'\ndegree = 2\ngamma = 1\ncoef0 = 1"
    )
    for out, below in (("old", "1"), ("new", "1e-6")):
        Path("mine.py").write_text(solver.format(below))
        (last,) = qpsvm_bench.run("study.toml", out, progress=False)
    assert (last["status"], last["attempts"], last["rescued"], last["objective"]) == ("inaccurate", 2, True, 0)

    checked = CliRunner().invoke(main, ["check", "new", "--baseline", "old"])
    assert checked.exit_code == 1
    assert "attempts: 1 -> 2" in checked.output
    assert "objective: -0.015625 -> 0" in checked.output
    (command,) = re.findall(r"Replay: qpsvm-bench (.*)", checked.output)
    replayed = CliRunner().invoke(main, [*shlex.split(command), "--save", "bug"])
    assert replayed.exit_code == 1, replayed.output
    assert set(re.findall(r"mine:solve on .*: \w+: .*", checked.output)) <= set(replayed.output.splitlines())
    script = subprocess.run(
        [sys.executable, "bug/reproduce.py"], capture_output=True, text=True, env={"PYTHONPATH": "."}
    )
    assert "Traceback" not in script.stderr
    assert script.stdout

    with pytest.raises(qpsvm.InputError, match=r"no backend 'other'.*'mine:solve'"):
        qpsvm_bench.replay("new", backend="other")


@pytest.mark.parametrize("worse", [0, 0.99, 0.9999])
def test_a_new_answer_is_held_to_the_baselines_accuracy_and_not_its_own(tmp_path, worse):
    old, new = graded(shrunk(0.99999), MOONS), graded(shrunk(worse), MOONS)
    assert old["status"] == new["status"] == "inaccurate"
    assert f"gap {old['gap']:.2g} -> {new['gap']:.2g}" in findings(tmp_path, old, new)["accuracy"]
    assert findings(tmp_path, new, old) == findings(tmp_path, old, old) == {}


def test_an_answer_may_use_the_tolerance_that_the_baseline_was_asked_for(tmp_path):
    exact, within, beyond = (graded(shrunk(factor), MOONS, tol=1e-3) for factor in (1, 0.9999, 0.9))
    assert findings(tmp_path, exact, within) == {}
    assert findings(tmp_path, exact, beyond).keys() == {"status", "accuracy", "objective", "b", "predictions"}


def test_more_iterations_counts_or_attempts_are_regressions_on_any_machine(tmp_path):
    old = row(iterations=100, counts={"products": 400, "restarts": 1})
    assert findings(tmp_path, old, old | {"iterations": 350}) == {"iterations": "100 -> 350, 3.5 times as much"}
    assert findings(tmp_path, old, old | {"iterations": 350}, more_work=4) == {}
    assert findings(tmp_path, old, old | {"iterations": None}) == {"iterations": "100 -> not reported"}
    more = {"iterations": 110, "counts": {"products": 1400, "restarts": 2}}
    assert findings(tmp_path, old, old | more) == {"counts": "products 400 -> 1,400, 3.5 times as much"}
    assert findings(tmp_path, old | more, old) == {}
    retried = row(status="inaccurate", attempts=2, rescued=True)
    assert findings(tmp_path, retried, retried | {"attempts": 3}) == {"attempts": "2 -> 3"}
    assert "no retry succeeds" in findings(tmp_path, retried, retried | {"rescued": False})["attempts"]


def test_a_retried_run_of_format_1_is_no_solved_baseline(tmp_path):
    old = row(format=1, attempts=2, false_success=True)
    assert findings(tmp_path, old, row(status="inaccurate", attempts=2, rescued=True, gap=0.1, iterations=99)) == {}
    assert findings(tmp_path, row(), old).keys() == {"status", "attempts"}


@pytest.mark.parametrize(
    ("what", "change"),
    [
        ("status", lambda row: {"status": "inaccurate", "solved": False}),
        ("objective", lambda row: {"objective": row["objective"] * 1.0001}),
        ("b", lambda row: {"b": row["b"] + 0.1}),
        ("predictions", lambda row: {"decisions": [-row["decisions"][0], *row["decisions"][1:]]}),
        ("missing", lambda row: {"problem": "another"}),
    ],
)
def test_each_kind_of_regression_is_named_with_the_versions_that_changed(tmp_path, what, change):
    *rows, last = qpsvm_bench.read(STORED)
    rows = [each | {"versions": each["versions"] | {"numpy": "99"}} for each in (*rows, last | change(last))]
    result = CliRunner().invoke(main, ["check", str(save(tmp_path, rows)), "--baseline", str(STORED)])
    assert result.exit_code == 1
    assert re.findall(r"(\S+) on (.*), tol \S+: (\w+):", result.output) == [(last["backend"], last["problem"], what)]
    assert f"numpy: {last['versions']['numpy']} -> 99" in result.output


def test_time_is_judged_only_on_request_and_an_improvement_passes(tmp_path):
    old = save(tmp_path / "old", [row(seconds=1), row(problem="tiny", seconds=1e-3), row(problem="p", status="failed")])
    new = save(tmp_path / "new", [row(seconds=3), row(problem="tiny", seconds=5e-3), row(problem="p")])
    verdict = qpsvm_bench.check(new, old)
    assert verdict.ok
    assert [finding.detail for finding in verdict.improvements] == ["failed -> optimal (gap 0 -> 0)"]
    assert qpsvm_bench.check(new, old, slowdown=4).ok
    assert [finding.what for finding in qpsvm_bench.check(new, old, slowdown=2).regressions] == ["time"]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("formulation", ["c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"])
def test_the_bounds_admit_every_honest_answer_and_no_other_problems(formulation, kernel):
    X, y = Synthetic(rows=60, features=3, offset=50).generate(regression="svr" in formulation)

    def answer(backend, tol, **options):
        problem = {"X": X, "y": y, "formulation": formulation, "kernel": kernel, "nu": 0.8} | options
        return graded(backend, problem, tol=tol, precondition=False)

    exact = answer("smo", 1e-11)
    for backend, tols in {"smo": (1e-1, 1e-3), "osqp": (1e-2, 1e-4), "cvxopt": (1e-2,), "piqp": (1e-6,)}.items():
        for tol in tols:
            assert (found := answer(backend, tol))["decisions"]
            assert answers.differences(exact, found) == {}
    assert {"objective", "predictions"} <= set(answers.differences(exact, answer("smo", 1e-11, C=0.05, nu=0.95)))

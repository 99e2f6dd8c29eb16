import csv
import json
import math
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import qpsvm
import qpsvm_bench
from qpsvm_bench._support.synthetic import Synthetic
from qpsvm_bench.cli import main
from qpsvm_bench.reporting import figures
from qpsvm_bench.reporting.measures import Measures
from qpsvm_bench.study import answers
from qpsvm_bench.study.runner import blank_row
from qpsvm_bench.study.solving import Solver, solve

STORED = Path(__file__).with_name("results-format-1.jsonl")
"""Written by `qpsvm-bench run stored.toml`, and never to be written again: later versions must still read it."""


def row(**fields):
    return qpsvm_bench.read(STORED)[0] | fields


def save(folder, rows):
    folder.mkdir(exist_ok=True)
    (folder / "results.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


@pytest.fixture
def two_backends():
    """`a` takes 10, 30 and 70 ms. `b` takes 20 and 10, and claims a success that it has not earned on the third."""
    rows = [row(backend="a", problem=p, seconds=s) for p, s in zip("pqr", (0.01, 0.03, 0.07), strict=True)]
    rows += [row(backend="b", problem="p", seconds=s, repeat=k) for k, s in enumerate((0.001, 0.02, 5))]
    rows += [row(backend="b", problem="q", seconds=0.01), row(backend="b", problem="r", seconds=1e-5)]
    rows += [row(backend="b", problem="r", seconds=1e-5, repeat=1, status="inaccurate", false_success=True)]
    return [each | {"time_limit": 1.99} for each in rows]


def test_the_profile_is_dolan_and_mores(two_backends):
    a, b = (line.get_xydata() for line in figures.profile(Measures(two_backends)).axes[0].lines)
    for curve, steps in ((a, {1: 2, 2.99: 2, 3.01: 3}), (b, {1: 1, 1.99: 1, 2.01: 2, 1e9: 2})):
        assert {ratio: round(3 * curve[curve[:, 0] <= ratio][-1, 1]) for ratio in steps} == steps


def test_the_shifted_mean_charges_a_failure_the_time_limit(two_backends):
    a, b = Measures(two_backends).tables()["summary"].rows
    assert a[1:] == ["a", 1, 0, 0, pytest.approx(math.cbrt(20 * 40 * 80) - 10), 1]
    assert b[1:6] == ["b", pytest.approx(2 / 3), pytest.approx(1 / 3), 0, pytest.approx(math.cbrt(30 * 20 * 2000) - 10)]


def test_neither_a_failed_answer_nor_a_distant_one_agrees(two_backends):
    assert Measures(two_backends).agreement()[0].tolist() == [[3, 2], [2, 2]]
    two_backends[1]["b"] += 1
    agree, both = Measures(two_backends).agreement()
    assert (agree[0, 1], both[0, 1]) == (1, 3)


def test_an_unfinished_study_compares_only_what_every_backend_ran(two_backends):
    assert Measures(two_backends[:-2]).problems == ["p", "q"]


def test_a_stored_study_gives_a_self_contained_page_in_which_names_stay_text(tmp_path):
    name = "=<b>$x_1^{2}$ & 5%"
    rows = [each | {"backend": name} if each["backend"] == "smo" else each for each in qpsvm_bench.read(STORED)]
    result = CliRunner().invoke(main, ["report", str(save(tmp_path, rows))])
    assert result.exit_code == 0, result.output
    page = (tmp_path / "report.html").read_text()
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert page.count("<img") == 4
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    for figure in ("profile", "accuracy", "size", "agreement"):
        assert (tmp_path / f"{figure}.pdf").read_bytes().startswith(b"%PDF")
    latex = (tmp_path / "summary.tex").read_text()
    assert r"\toprule" in latex
    assert r"=\textless{}b\textgreater{}\$x\_1\textasciicircum{}\{2\}\$ \& 5\%" in latex
    assert f"'{name}" in [
        line["backend"] for line in csv.DictReader((tmp_path / "summary.csv").read_text().splitlines())
    ]


def test_a_study_in_which_nothing_was_solved_still_has_a_report(tmp_path):
    study = qpsvm_bench.Study(backends=["osqp", "smo"], problem={"data": "xor"})
    rows = [blank_row(run) | {"status": "crashed", "planned": 2, "message": "It died."} for run in study.runs]
    assert "It died." in qpsvm_bench.report(save(tmp_path, rows)).read_text()


def test_another_format_or_a_damaged_line_is_refused(tmp_path):
    with pytest.raises(qpsvm.InputError, match="has format 2"):
        qpsvm_bench.read(save(tmp_path, [row(format=2)]))
    with pytest.raises(qpsvm.InputError, match="has no 'backend'"):
        qpsvm_bench.read(save(tmp_path, [{"format": 1}]))
    with pytest.raises(qpsvm.InputError, match="is a study"):
        qpsvm_bench.read(STORED.with_name("stored.toml"))
    (tmp_path / "results.jsonl").write_text("{damaged\n" + STORED.read_text())
    with pytest.raises(qpsvm.InputError, match=r"Line 1 .* is not JSON"):
        qpsvm_bench.read(tmp_path)


def test_each_missing_or_mistyped_field_is_named_with_its_line(tmp_path):
    whole = row()
    for field in whole.keys() - {"format"}:
        absent = {name: value for name, value in whole.items() if name != field}
        wrong = 1 if isinstance(whole[field], str) else "1"
        for faulty in (absent, whole | {field: wrong}, whole | {field: [[]]}):
            with pytest.raises(qpsvm.InputError, match=rf"Line 2 of .* has (no ')?{field}\b"):
                qpsvm_bench.read(save(tmp_path, [whole, faulty]))


def test_todays_results_pass_against_the_stored_baseline(tmp_path):
    qpsvm_bench.run(STORED.with_name("stored.toml"), tmp_path)
    result = CliRunner().invoke(main, ["check", str(tmp_path), "--baseline", str(STORED)])
    assert result.exit_code == 0, result.output
    assert "None of the baseline's 4 cases regressed" in result.output


@pytest.mark.parametrize(
    ("what", "change"),
    [
        ("status", lambda row: {"status": "inaccurate"}),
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
    assert [finding.detail for finding in verdict.improvements] == ["failed -> optimal"]
    assert qpsvm_bench.check(new, old, slowdown=4).ok
    assert [finding.what for finding in qpsvm_bench.check(new, old, slowdown=2).regressions] == ["time"]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("formulation", ["c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"])
def test_the_bounds_admit_every_honest_answer_and_no_other_problems(formulation, kernel):
    X, y = Synthetic(rows=60, features=3, offset=50).generate(regression="svr" in formulation)

    def answer(backend, tol, **options):
        options = {"formulation": formulation, "kernel": kernel, "nu": 0.8} | options
        outcome, _ = solve(Solver(backend, backend, {}, False, ""), X, y, options, {"tol": tol})
        return {field: outcome[field] for field in answers.FIELDS}

    exact = answer("smo", 1e-11)
    for backend, tol in (
        ("smo", 1e-1),
        ("smo", 1e-3),
        ("osqp", 1e-2),
        ("osqp", 1e-4),
        ("cvxopt", 1e-2),
        ("piqp", 1e-6),
    ):
        assert answers.differences(exact, answer(backend, tol)) == {}
    assert {"objective", "predictions"} <= set(answers.differences(exact, answer("smo", 1e-11, C=0.05, nu=0.95)))

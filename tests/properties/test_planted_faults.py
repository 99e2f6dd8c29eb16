"""The tests can fail: each planted fault is caught, by every tool that should catch it."""

from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import Phase, given, settings

import faulty
import qpsvm
from claims import agrees_with_the_reference, raw_answer_is_close
from qpsvm.testing import Problem, assert_backends_agree, check_backend, deep, trials
from qpsvm.testing.strategies import problems

pytestmark = pytest.mark.usefixtures("one_thread")
each_fault = pytest.mark.parametrize("backend", faulty.WRONG)
PROBLEM = Problem(kernel="rbf", shape="imbalanced", rows=30)


def search(claim, backend):
    @settings(max_examples=50, phases=[Phase.generate], report_multiple_bugs=False)
    @given(problems())
    def run(problem):
        claim(problem, backend)

    run()


@each_fault
def test_a_repaired_answer_is_optimal_but_does_not_count_as_agreeing(backend):
    report = qpsvm.compare(PROBLEM.qp(), backends=["cvxopt", backend])
    row = report.rows[1]
    assert (row.status, row.rescued, row.verdict, report.agree) == ("optimal", True, "rescued", False)
    with pytest.raises(AssertionError, match="rescued"):
        assert_backends_agree(PROBLEM.X, PROBLEM.y, [backend], **PROBLEM.options)


@each_fault
@pytest.mark.parametrize("claim", [agrees_with_the_reference, raw_answer_is_close])
def test_the_property_tests_find_the_fault(claim, backend):
    with pytest.raises(AssertionError):
        search(claim, backend)


def test_an_error_too_small_to_count_as_rescued_is_still_found():
    assert_backends_agree(PROBLEM.qp(), backends=[faulty.is_slightly_off])
    with pytest.raises(AssertionError, match="raw answer of is_slightly_off"):
        assert_backends_agree(PROBLEM.qp(), backends=[faulty.is_slightly_off], accuracy=1e-5)
    with pytest.raises(AssertionError):
        search(raw_answer_is_close, faulty.is_slightly_off)


@pytest.mark.parametrize(
    ("backend", "hint"),
    [
        (faulty.returns_zeros, "all zeros"),
        (faulty.ignores_c, "above its bound"),
        (faulty.drops_the_equality, "A alpha is"),
        (faulty.claims_success_early, "stops too early"),
        (faulty.is_two_percent_off, "the gap is"),
        (faulty.forgets_the_half, "minimises something other"),
        (lambda qp, request: qp.sign * faulty.optimum(qp), "product with qp.sign"),
        (lambda qp, request: faulty.optimum(qp)[1:], "no usable alpha"),
    ],
)
def test_the_conformance_suite_names_the_fault(backend, hint):
    with pytest.raises(AssertionError, match=hint):
        check_backend(backend)


def test_the_deep_run_finds_a_certificate_that_passes_everything(monkeypatch):
    monkeypatch.setattr("qpsvm.qp.judge.Verdict.reaches", lambda self, tol: True)
    record, _ = trials.examine(Problem(rows=250, kernel="rbf"), "faulty:returns_zeros", time_limit=1e-6)
    assert record.outcome == "false optimal"


def test_the_deep_run_finds_a_model_with_a_wrong_intercept(monkeypatch):
    build = qpsvm.Model.from_solutions

    def shifted(task, solutions):
        model = build(task, solutions)
        return replace(model, expansion=replace(model.expansion, bias=model.expansion.bias + 1e-3))

    monkeypatch.setattr(qpsvm.Model, "from_solutions", shifted)
    assert "decision values are off" in trials.examine(PROBLEM, "auto")[0].detail


def with_certificates_changed(monkeypatch, change):
    """Every model that is built from now on reports `change(task, certificate)`."""
    build = qpsvm.Model.from_solutions

    def changed(task, solutions):
        return build(task, [replace(each, certificate=change(task, each.certificate)) for each in solutions])

    monkeypatch.setattr(qpsvm.Model, "from_solutions", changed)


@pytest.mark.parametrize("route", ["fit", "warm", "path"])
@pytest.mark.parametrize("field", ["objective", "violation", "absolute_gap"])
def test_the_deep_run_finds_a_certificate_that_is_not_the_answers_own(monkeypatch, route, field):
    with_certificates_changed(monkeypatch, lambda task, c: replace(c, **{field: getattr(c, field) + 5e-7}))
    record, _ = trials.examine(replace(PROBLEM, route=route), "auto")
    assert record.outcome == "stale certificate"
    assert field in record.detail


def test_the_deep_run_judges_the_models_in_the_middle_of_a_path(monkeypatch):
    with_certificates_changed(monkeypatch, lambda task, c: replace(c, objective=0.0) if task.settings.C == 0.3 else c)
    assert "(at C = 0.3)" in trials.examine(replace(PROBLEM, route="path"), "auto")[0].detail


def test_the_deep_run_finds_a_default_backend_that_gives_up(monkeypatch):
    gives_up = qpsvm.get_backend(lambda qp, request: None)
    monkeypatch.setattr(type(qpsvm.get_backend("auto")), "choices", lambda self, qp: [gives_up])
    monkeypatch.setattr(type(qpsvm.get_backend("auto")), "solve_all", lambda self, batch, request: None)
    assert trials.examine_default(PROBLEM)[0].outcome == "missed"


@pytest.mark.parametrize(("name", "fault"), [("hangs", "HANG"), ("dies", "EXCEPTION"), ("raises", "EXCEPTION")])
def test_the_deep_run_survives_a_backend_and_says_how_to_replay_it(name, fault):
    result = CliRunner().invoke(deep.main, f"--problems 1 --seed 1 --backend faulty:{name} --limit 3")
    assert result.exit_code == 1
    assert f"{fault}, faulty:{name}" in result.output
    assert f"--problems 1 --seed 1 --backend faulty:{name}" in result.output
    assert "faults: 1." in result.output


def test_the_deep_run_counts_each_solve_once():
    result = CliRunner().invoke(deep.main, "--problems 6 --backend piqp --backend ipm")
    assert result.exit_code == 0, result.output
    for row in ("| auto | 6 |", "| piqp | 3 |", "| ipm | 3 |"):
        assert row in result.output

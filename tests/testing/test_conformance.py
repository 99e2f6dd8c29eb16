"""`check_backend`, `assert_backends_agree` and the strategies, as a plug-in's author meets them."""

import runpy
import subprocess
import sys
import threading
from dataclasses import dataclass, field

import numpy as np
import pytest

import faulty
import qpsvm
from claims import on_every_backend
from faulty import declaring
from qpsvm.testing import Problem, assert_backends_agree, check_backend
from qpsvm.testing.deep import backend_named
from qpsvm.testing.strategies import problems

pytestmark = pytest.mark.usefixtures("one_thread")
PRIMAL_OPTIONS = ["no intercept", "squared loss", "linear squared loss", "squared SVR, no intercept"]


@on_every_backend
def test_every_built_in_backend_conforms(name):
    backend = backend_named(name)
    report, able = check_backend(backend), backend.capabilities
    skipped = [check.name for check in report.checks if check.outcome == "skipped" and check.detail != "not declared"]
    assert report.accuracy <= 1e-5
    assert skipped == ([] if able.ridge and able.ungrouped else PRIMAL_OPTIONS)


@pytest.mark.parametrize("name", ["cvxpy/cvxopt", "decomposed/slsqp"])
def test_a_backend_around_a_solver_of_limited_accuracy_declares_it(name):
    assert check_backend(name, tol=1e-8).accuracy > 0


def test_an_accuracy_that_is_declared_or_given_is_granted_and_shown():
    coarse = declaring(faulty.stops_at_5e_4, accuracy=1e-3)
    assert check_backend(coarse, tol=1e-8).title.endswith("0 failed, 5 skipped, to a declared accuracy of 0.001")
    assert "accuracy of 0.002" in check_backend(faulty.stops_at_5e_4, tol=1e-6, accuracy=2e-3).title
    report = qpsvm.compare(Problem(kernel="rbf").qp(), backends=["piqp", coarse])
    assert report.agree
    assert "mine declares an accuracy of 0.001" in str(report)


@pytest.mark.parametrize("options", [{"tol": []}, {"tol": [1e-3, 0]}, {"accuracy": np.nan}, {"reproducers": __file__}])
def test_a_bad_option_is_refused_before_any_solve(options):
    with pytest.raises(qpsvm.InputError, match=next(iter(options))):
        check_backend(faulty.raises, **options)


def test_each_failed_check_is_saved_as_it_was_asked(tmp_path):
    with pytest.raises(AssertionError, match=r"Reproducer: .*adds_an_equality-no-intercept.reproduce.py"):
        check_backend(faulty.adds_an_equality, reproducers=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
    assert runpy.run_path(tmp_path / "adds_an_equality-no-intercept" / "reproduce.py")["found"].gap > 5e-3


def test_a_backend_is_not_asked_for_what_it_does_not_declare():
    def limited(qp, request):
        return faulty.optimum(qp) if len(qp.total) <= 1 and np.isfinite(qp.upper).all() else None

    with pytest.raises(AssertionError, match="hard_margin=False"):
        check_backend(limited)
    report = check_backend(declaring(limited, hard_margin=False, max_groups=1))
    skipped = [check.name for check in report.checks if check.detail == "beyond its declared capabilities"]
    assert skipped == ["hard margin", "nu-SVC", "nu-SVR", *PRIMAL_OPTIONS[1:]]


def test_a_backend_that_takes_no_equality_gets_each_problem_without_its_intercept():
    def box_only(qp, request):
        return None if len(qp.total) else faulty.optimum(qp)

    report = check_backend(declaring(box_only, max_groups=0, warm_start=True), tol=1e-6)
    skipped = [check.name for check in report.checks if check.detail == "beyond its declared capabilities"]
    assert skipped == ["nu-SVC", "one-class", "precomputed one-class", "nu-SVR"]


def ignores_max_iter(qp, request):
    return qpsvm.Answer(faulty.optimum(qp), iterations=9)


def hides_the_limit(qp, request):
    return faulty.optimum(qp) / (2 if request.max_iter or request.time_limit else 1)


def trusts_the_start(qp, request):
    return faulty.optimum(qp) if request.start is None else request.start


def only_convex_and_bounded(qp, request):
    solution = qpsvm.solve(qp, "cvxopt")
    return solution.alpha * solution.certified


@pytest.mark.parametrize(
    ("function", "capability", "hint"),
    [
        (ignores_max_iter, "max_iter", "took 9 iterations"),
        (hides_the_limit, "max_iter", "Claim.ITERATION_LIMIT"),
        (hides_the_limit, "time_limit", "Claim.TIME_LIMIT"),
        (trusts_the_start, "warm_start", "the gap is"),
        (only_convex_and_bounded, "indefinite", "all zeros"),
        (only_convex_and_bounded, "rays", "rays=False"),
    ],
)
def test_a_declared_capability_must_be_real(function, capability, hint):
    check_backend(function, tol=1e-6)
    with pytest.raises(AssertionError, match=f"1 failed.*\n  {capability}: .*{hint}"):
        check_backend(declaring(function, **{capability: True}), tol=1e-6)


def test_a_backend_must_pickle():
    @dataclass
    class Locked:
        lock: object = field(default_factory=threading.Lock)

        def solve(self, qp, request):
            return faulty.optimum(qp)

    with pytest.raises(AssertionError, match="does not pickle"):
        check_backend(Locked(), tol=1e-6)


def test_a_plug_ins_exception_reaches_its_author_with_the_case():
    with pytest.raises(ZeroDivisionError) as caught:
        check_backend(faulty.raises)
    assert caught.traceback[-1].name == "raises"
    assert "'C-SVC'" in caught.value.__notes__[0]


def test_the_line_that_repeats_a_failure_runs():
    with pytest.raises(AssertionError) as caught:
        check_backend(faulty.returns_zeros)
    line = str(caught.value).partition("To repeat it: ")[2]
    assert eval(line, {"qpsvm": qpsvm, "backend": faulty.returns_zeros}).status == "inaccurate"


def test_a_skipped_backend_does_not_pass_an_assertion_of_agreement():
    qp = Problem(formulation="nu_svr").qp()
    with pytest.raises(AssertionError, match="Not every backend ran"):
        assert_backends_agree(qp, backends=["cvxopt", "piqp", declaring(faulty.returns_zeros, max_groups=1)])


def test_a_problems_repr_rebuilds_it():
    for seed in range(50):
        assert eval(repr(Problem.drawn(seed))) == Problem.drawn(seed)


def test_a_strategy_names_its_fields_when_given_another():
    with pytest.raises(qpsvm.InputError, match=r"no field 'n'.*rows"):
        problems(n=3)


def test_conformance_needs_neither_hypothesis_nor_pytest():
    code = (
        "import sys; sys.modules.update(hypothesis=None, pytest=None, pebble=None)\n"
        "from qpsvm.testing import check_backend, assert_backends_agree; check_backend('piqp')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

"""`compare`, and the rules on agreement and uniqueness."""

import json
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_moons

import faulty
import qpsvm
from claims import on_every_formulation
from qpsvm.agreement import Reference
from qpsvm.comparing.grading import conditioning
from qpsvm.solving.registry import FunctionBackend
from qpsvm.testing import Problem

pytestmark = pytest.mark.usefixtures("one_thread")
PROBLEM = Problem(kernel="rbf", rows=30)
X, y = PROBLEM.X, PROBLEM.y


def right(**capabilities):
    return FunctionBackend("right", lambda qp, request: faulty.optimum(qp), qpsvm.Capabilities(**capabilities))


def verdicts(report):
    return {row.backend: row.verdict for row in report.rows}


@on_every_formulation
def test_all_backends_but_auto_vote_by_default_and_agree(formulation):
    problem = replace(PROBLEM, formulation=formulation)
    report = qpsvm.compare(problem.X, problem.y, **problem.options)
    voters = [name for name in qpsvm.available_backends() if name != "auto"]
    assert verdicts(report) == dict.fromkeys(voters, "agrees") | {"cvxopt": "reference"}
    assert report.agree
    assert list(report.models) == voters


def test_a_row_shows_the_answer_that_is_known_by_hand():
    report = qpsvm.compare([[0], [1], [2], [10]], [-1, -1, 1, 1], ["osqp", "cvxopt"], kernel="linear", C=1e-3)
    assert verdicts(report) == {"osqp": "agrees", "cvxopt": "reference"}
    for row in report.rows:  # Every alpha is C, so w = 0.011, and b is the middle of [-1, 0.89].
        assert (row.b, row.n_support, row.objective) == pytest.approx((-0.055, 4, 0.011**2 / 2 - 4e-3))


def test_multiclass_data_is_compared_pair_by_pair():
    X, y = load_iris(return_X_y=True)

    def wrong_on_one_pair(qp, request):
        return faulty.optimum(qp) * (qp.n < 100)

    report = qpsvm.compare(X[5:], y[5:], ["cvxopt", "smo", wrong_on_one_pair])
    assert verdicts(report) == {"cvxopt": "reference", "smo": "agrees", "wrong_on_one_pair": "rescued"}
    assert [solution.rescued for solution in report.solutions["wrong_on_one_pair"]] == [False, False, True]
    assert report.rows[1].b == pytest.approx(qpsvm.fit(X[5:], y[5:]).b, abs=1e-5)


def test_a_wrong_reference_is_passed_over():
    report = qpsvm.compare(X, y, [faulty.returns_zeros, lambda qp, request: None, "piqp", "smo"])
    assert list(verdicts(report).values()) == ["rescued", "failed", "reference", "agrees"]
    assert not report.agree


def test_a_retry_counts_against_a_backend_however_near_its_first_answer_was():
    def nearly(qp, request):
        return faulty.at_a_gap(qp, 4 * request.tol)

    assert qpsvm.compare(X, y, ["piqp", nearly]).agree
    row = qpsvm.compare(X, y, [nearly, "piqp"], refine=False).rows[0]
    assert (row.status, row.verdict) == ("optimal", "inexact")
    assert "it took 2 calls" in row.note


def test_libsvms_single_precision_is_allowed_for_where_a_large_c_magnifies_it():
    report = qpsvm.compare(*make_moons(200, noise=0.2, random_state=0), ["piqp", "libsvm"], C=1000)
    assert report.agree
    assert report.rows[1].raw_gap > 1e-5


def test_conditioning_is_the_cancellation_known_by_hand():
    qp = qpsvm.dual([[-0.1, 1], [0.1, 1]], [-1, 1], kernel="linear", C=np.inf, intercept=False)
    # Both alphas are 50, and the entries of K are 1.01 and 0.99.
    assert conditioning(qp, qpsvm.solve(qp)) == pytest.approx(2 * (50 * 1.01 + 50 * 0.99 + 1))


def test_only_a_backends_own_failure_is_saved(tmp_path):
    locked = faulty.declaring(lambda qp, request, lock=threading.Lock(): None)  # noqa: B008
    report = qpsvm.compare(X, y, ["piqp", faulty.stops_at_5e_4, locked], reproducers=tmp_path)
    qpsvm.compare([[0], [1], [2]], [1, -1, 1], ["cvxopt", "smo"], kernel="linear", C=np.inf, reproducers=tmp_path)
    with pytest.raises(ZeroDivisionError, match=r"Reproducer: .*raises"):
        qpsvm.compare(X, y, [faulty.raises], reproducers=tmp_path)
    assert sorted(folder.name for folder in tmp_path.iterdir()) == ["raises", "stops_at_5e_4"]
    assert report.rows[2].reproducer.startswith("No reproducer was saved: mine or the kernel does not pickle")


def test_backends_that_all_fail_alike_do_not_agree():
    report = qpsvm.compare([[0], [1], [2]], [1, -1, 1], ["cvxopt", "smo"], kernel="linear", C=np.inf)
    assert ([row.status for row in report.rows], report.agree, report.models) == (["unbounded"] * 2, False, {})
    assert "not separable" in str(report)


def test_a_large_problem_skips_a_backend_unless_it_is_named(monkeypatch):
    monkeypatch.setattr("qpsvm.comparing.entrants.available_backends", lambda: ["piqp", "smo", right(max_size=10)])
    report = qpsvm.compare(X, y)
    assert (verdicts(report)["right"], report.agree) == ("skipped", True)
    assert "right: 30 variables are beyond its usual 10" in str(report)
    assert verdicts(qpsvm.compare(X, y, ["piqp", right(max_size=10)]))["right"] == "agrees"


def test_a_backend_is_skipped_where_it_lacks_the_memory_or_the_capability():
    report = qpsvm.compare(X, y, ["piqp", right(dense_copies=1e12), right(max_groups=1)], formulation="nu_svc")
    assert verdicts(report) == {"piqp": "reference", "right": "skipped", "right#2": "skipped"}
    assert all(words in str(report) for words in ("dense 30 x 30 matrix", "takes 1 equality", "Only piqp ran"))
    with pytest.raises(qpsvm.TooLargeError):
        qpsvm.compare(X, y, [right(dense_copies=1e12)])


@pytest.mark.parametrize("zero_weights", [0, 7])
def test_the_dense_kernel_matrix_is_computed_once(zero_weights):
    problem, shapes = Problem(rows=150), []

    def kernel(A, B):
        shapes.append((len(A), len(B)))
        return (A @ B.T + 1) ** 2

    weights = np.arange(150) >= zero_weights
    assert qpsvm.compare(problem.X, problem.y, ["cvxopt", "piqp", "ipm"], kernel=kernel, sample_weight=weights).agree
    assert shapes == [(150, 150)]


def test_a_backends_first_call_is_not_in_its_time(monkeypatch):
    lost = []
    monkeypatch.setattr("qpsvm.solving.attempts.perf_counter", lambda: time.perf_counter() + sum(lost))

    def compiles_for_a_day(qp, request):
        lost[:] = [86_400]
        return qpsvm.get_backend("piqp").solve(qp, request)

    assert qpsvm.compare(X, y, [compiles_for_a_day]).rows[0].seconds < 86_400


def test_the_report_fits_the_terminal_and_keeps_names_as_text():
    name = "\x1b[31m<b>" + "long" * 30
    loud = FunctionBackend(name, lambda qp, request: qpsvm.Answer(None, "failed", 10**7, name), qpsvm.Capabilities())
    report = qpsvm.compare(X, y, ["cvxopt", "osqp", "smo", loud], max_iter=3)
    assert max(map(len, str(report).splitlines())) <= 110
    assert "\x1b" not in str(report)
    assert "<b>" not in report._repr_html_()


def test_the_report_converts_to_strict_json_and_to_a_frame():
    report = qpsvm.compare(PROBLEM.qp(), backends=["piqp", lambda qp, request: None])
    plain = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (plain["agree"], [row["agrees"] for row in plain["rows"]]) == (False, [True, False])
    assert report.to_frame()["status"].tolist() == ["optimal", "failed"]


def test_a_plug_ins_exception_is_not_swallowed():
    with pytest.raises(ZeroDivisionError):
        qpsvm.compare(X, y, ["piqp", faulty.raises])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"backends": []}, "empty"),
        ({"backends": ["cvxop"]}, "Unknown backend"),
        ({"tol": -1}, "tol"),
        ({"C": 3}, "already built"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(qpsvm.InputError, match=cause):
        qpsvm.compare(PROBLEM.qp(), **arguments)


@pytest.mark.parametrize("how", [{"refine": False}, {"tol": 1e-3}, {"precondition": False}])
def test_looser_answers_agree_within_their_looser_certificates(how):
    assert qpsvm.compare(X, y, ["cvxopt", "osqp", "piqp", "ipm"], **how).agree


def test_a_kernel_that_is_definite_only_when_centred_is_compared():
    assert qpsvm.compare(-np.abs(X - X[:, None]).sum(axis=2), y, kernel="precomputed").agree


@pytest.mark.parametrize(
    ("x", "unique"),
    [
        ([[-1, 0], [1, 0], [3, 0], [-3, 0]], True),  # Q has rank 1, but only two rows touch the margin.
        ([[-1, 0], [1, 0], [1, 0], [-3, 0]], False),  # A support vector is repeated.
        ([[-1, 1], [1, 1], [1, -1], [-1, -1]], False),  # Four distinct support vectors in a plane.
    ],
)
def test_alphas_are_compared_exactly_where_the_optimum_is_unique(x, unique):
    report = qpsvm.compare(x, [-1, 1, 1, -1], ["cvxopt", "smo"], kernel="linear", C=10)
    assert (report.agree, report.unique) == (True, unique)
    assert ("Q alpha was compared" in str(report)) != unique


def test_two_optima_with_different_alphas_agree():
    qp = qpsvm.dual([[-1], [1], [1]], [-1, 1, 1], kernel="linear", C=10)
    first, second = (replace(qpsvm.solve(qp), alpha=np.array(alpha)) for alpha in ([0.5, 0.5, 0], [0.5, 0, 0.5]))
    agreement = Reference(qp, first).agreement(second)
    assert (agreement.agree, agreement.unique, agreement.distance) == (True, False, 0)


def test_an_answer_that_its_certificate_does_not_cover_differs():
    qp = PROBLEM.qp()
    good = qpsvm.solve(qp, "cvxopt")
    reference, certificate = Reference(qp, good), good.certificate

    def faults(**changes):
        return {each.what for each in reference.agreement(replace(good, **changes)).differences if not each.within}

    assert faults() == set()
    assert faults(alpha=good.alpha * 0.999) == {"alpha", "Q alpha", "a decision value"}
    assert faults(certificate=replace(certificate, objective=certificate.objective + 1e-8)) == {"the objective"}
    moved = replace(certificate, multipliers=(certificate.multipliers[0] + 1e-4,))
    assert faults(certificate=moved) == {"b", "a decision value"}

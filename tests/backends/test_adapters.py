"""Each adapter's own answer, claim and options. Refinement is off wherever accuracy is graded."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC
from solver_cases import ADAPTERS, DIRECT, FORMULATIONS, data, qp_of

import qpsvm
from qpsvm import Claim, Request
from qpsvm.kernel.gram import MatrixGram
from qpsvm.testing import Problem
from qpsvm_backends._support.translation import upper_triangle

pytestmark = pytest.mark.usefixtures("one_thread")
INTERIOR = ["cvxopt", "piqp", "cvxpy"]


def able(capability):
    return [name for name in ADAPTERS if getattr(qpsvm.get_backend(name).capabilities, capability)]


def first_answer(qp, backend, **request):
    """The backend's first attempt, before any retry or refinement."""
    return qpsvm.solve(qp, backend, refine=False, **request).attempts[0]


@pytest.mark.parametrize("backend", ADAPTERS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_the_first_answer_meets_the_tolerance(backend, kernel, formulation):
    attempt = first_answer(qp_of(formulation, kernel=kernel), backend, tol=1e-5)
    assert max(attempt.gap, attempt.infeasibility) <= 1e-5


@pytest.mark.parametrize("backend", [*INTERIOR, "osqp"])
@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_the_gap_follows_the_tolerance(backend, tol, formulation):
    attempt = first_answer(qp_of(formulation), backend, tol=tol)
    assert attempt.claim is Claim.SOLVED
    assert max(attempt.gap, attempt.infeasibility) <= tol


@pytest.mark.parametrize("backend", DIRECT)
def test_a_looser_tolerance_takes_fewer_iterations(backend):
    loose, tight = (qpsvm.get_backend(backend).solve(qp_of(), Request(tol)) for tol in (1e-2, 1e-8))
    assert loose.iterations < tight.iterations


@pytest.mark.parametrize("backend", INTERIOR)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("C", [1e-8, 1e-4, 1e4, 1e8])
def test_interior_point_methods_are_accurate_at_any_C(backend, kernel, C):
    attempt = first_answer(qp_of(kernel=kernel, C=C), backend)
    assert max(attempt.gap, attempt.infeasibility) <= 1e-5


@pytest.mark.parametrize(
    ("backend", "problem"),
    [
        ("cvxopt", Problem("nu_svc", "poly", "low_rank", rows=22, gamma=3.0, nu=0.9, seed=206)),
        ("cvxopt", Problem("nu_svr", "poly", "imbalanced", 30, 5, 100.0, 3.0, 0.1, weights="whole", seed=1247)),
        ("slsqp", Problem("one_class", "precomputed", "repeated", 28, 5, gamma=3.0, nu=0.9, seed=1255)),
    ],
)
def test_a_solver_does_not_drift_off_from_an_optimum_where_Q_is_singular(backend, problem):
    attempt = first_answer(problem.qp(), backend)
    assert max(attempt.gap, attempt.infeasibility) <= 1e-6


@pytest.mark.parametrize("backend", ADAPTERS)
def test_infinite_bounds_give_the_widest_margin(backend):
    qp = qpsvm.dual([[0.0], [1.0], [3.0], [7.0]], [0, 0, 1, 1], kernel="linear", C=np.inf)
    assert qpsvm.solve(qp, backend, refine=False).alpha == pytest.approx([0, 0.5, 0.5, 0], abs=1e-5)


@pytest.mark.parametrize("backend", DIRECT)
@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_variables_fixed_at_zero_stay_there_without_the_presolve(backend, formulation):
    weights = np.arange(40) % 3
    qp = qp_of(formulation, sample_weight=weights)
    solution = qpsvm.solve(qp, backend, refine=False, precondition=False)
    assert solution.raw.close(1e-5)
    assert np.abs(solution.alpha[qp.upper == 0]).max() < 1e-5


@pytest.mark.parametrize("backend", able("factored"))
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_factored_backend_never_forms_the_matrix(backend, form, monkeypatch):
    X, y = data()
    monkeypatch.setattr(qpsvm.QP, "Q", lambda qp: pytest.fail("Q was formed"))
    alpha = qpsvm.solve(qpsvm.dual(form(X), y, kernel="linear"), backend, refine=False).alpha
    assert (alpha * y) @ X == pytest.approx(SVC(kernel="linear", tol=1e-9).fit(X, y).coef_[0], abs=1e-3)


@pytest.mark.parametrize("backend", able("max_iter"))
def test_max_iter_ends_the_solve_and_is_named_as_the_reason(backend):
    solution = qpsvm.solve(qp_of(C=100), backend, max_iter=2)
    assert solution.status == "iteration_limit"
    assert solution.iterations is None or solution.iterations <= 2


@pytest.mark.parametrize("backend", ADAPTERS)
def test_a_huge_max_iter_is_no_limit(backend):
    assert first_answer(qp_of(), backend, max_iter=10**12).gap <= 1e-6


@pytest.mark.parametrize("backend", able("time_limit"))
def test_a_time_limit_that_has_passed_ends_the_solve(backend):
    answer = qpsvm.get_backend(backend).solve(qp_of(n=100, C=100), Request(time_limit=1e-9))
    assert answer.claim is Claim.TIME_LIMIT


@pytest.mark.parametrize("backend", able("warm_start"))
@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_an_optimal_start_is_kept(backend, formulation):
    qp = qp_of(formulation)
    assert first_answer(qp, backend, max_iter=1, start=qpsvm.solve(qp, "cvxopt")).gap < 1e-6
    assert first_answer(qp, backend, max_iter=1).gap > 1e-2


def test_osqp_answers_an_unbounded_qp_with_its_ray():
    qp = qpsvm.dual([[0.0], [1.0], [2.0]], [1, 0, 1], kernel="linear", C=np.inf)
    answer = qpsvm.get_backend("osqp").solve(qp, Request())
    assert answer.claim is Claim.UNBOUNDED
    assert answer.alpha / answer.alpha[1] == pytest.approx([0.5, 1, 0.5])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", [*ADAPTERS, "cvxpy/cvxopt"])
def test_numerical_trouble_is_an_answer_and_makes_no_noise(backend, capfd):
    """The driver would refuse these QPs, so the backend is called directly."""
    qp = qp_of(n=10)
    indefinite = replace(qp, gram=MatrixGram(qp.gram.dense() - 5 * np.eye(10)))
    unbounded = qp_of(n=20, apart=0, kernel="linear", C=np.inf)
    huge = qp_of(n=10, kernel="poly", gamma=1e20, C=1e30)
    for trouble in (indefinite, unbounded, huge):
        assert isinstance(qpsvm.get_backend(backend).solve(trouble, Request(max_iter=200)), qpsvm.Answer)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("backend", ADAPTERS)
def test_a_backend_survives_pickling_and_reports_its_setup(backend):
    original = qpsvm.get_backend(backend)
    copy = pickle.loads(pickle.dumps(original))
    assert (copy, hash(copy), copy.name) == (original, hash(original), backend)
    assert copy.solve(qp_of(), Request()).setup > 0


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("cvxopt", {"reltol": 0.1, "feastol": 0.1}),
        ("piqp", {"eps_abs": 0.1, "eps_duality_gap_rel": 0.1}),
        ("osqp", {"eps_abs": 0.1, "polishing": False}),
        ("slsqp", {"ftol": 0.1}),
        ("cvxpy", {"options": {"tol_gap_rel": 0.1, "tol_feas": 0.1}}),
        ("qpsolvers/osqp", {"options": {"eps_abs": 0.1}}),
    ],
)
def test_native_tolerances_win_over_the_request(backend, options):
    assert first_answer(qp_of(C=10), qpsvm.get_backend(backend, **options), tol=1e-8).gap > 1e-5


@pytest.mark.parametrize(
    ("backend", "options", "cause"),
    [
        ("cvxopt", {"reltol": -1}, "reltol"),
        ("piqp", {"eps_abs": "small"}, "eps_abs"),
        ("osqp", {"polishing": "no"}, "polishing"),
        ("osqp", {"polish": True}, "polishing"),
        ("libsvm", {"cache_size": None}, "cache_size"),
        ("cvxpy", {"options": "fast"}, "options"),
        ("cvxpy", {"options": {"colour": 1}}, "colour"),
        ("cvxpy/osqp", {"options": {"colour": 1}}, "colour"),
        ("qpsolvers/clarabel", {"options": {"colour": 1}}, "colour"),
    ],
)
def test_a_bad_option_is_named(backend, options, cause):
    with pytest.raises(qpsvm.InputError, match=cause):
        qpsvm.solve(qp_of(), qpsvm.get_backend(backend, **options))


@pytest.mark.parametrize("name", ["cvxpy/nonesuch", "cvxpy/scipy", "qpsolvers/nonesuch"])
def test_a_missing_solver_gets_a_list_of_the_installed_ones(name):
    with pytest.raises(qpsvm.BackendUnavailableError, match=r"clarabel, .*osqp, piqp"):
        qpsvm.get_backend(name)


@pytest.mark.parametrize("family", ["cvxpy", "qpsolvers"])
def test_a_solver_is_named_in_any_case(family):
    assert qpsvm.get_backend(f"{family}/OSQP") == qpsvm.get_backend(f"{family}/osqp")


def test_the_upper_triangle_is_numpys():
    Q = qp_of().Q()
    assert np.array_equal(upper_triangle(Q).toarray(), np.triu(Q))

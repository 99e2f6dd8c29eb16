"""A verdict depends on the caller's QP and the returned answer, and on nothing that a solver did on the way."""

from dataclasses import fields
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg.blas import daxpy
from scipy.sparse import csr_array
from sklearn.datasets import load_breast_cancer, make_moons

import qpsvm
from qpsvm.kernel.points import Points
from qpsvm.qp import kkt, rounding
from qpsvm.testing import LARGE, Oracle, Problem
from qpsvm.testing.oracle import EXTENDED
from support import real

pytestmark = [pytest.mark.usefixtures("one_thread"), pytest.mark.skipif(not EXTENDED, reason="no extended precision")]


def assert_true(model, X, y, **options):
    """The model is optimal by its alpha alone, by a new certificate, and by the oracle."""
    assert model.status == "optimal"
    qp = qpsvm.dual(X, y, **options)
    fresh, reported = qpsvm.certify(qp, model.solution), model.solution.certificate
    assert fresh.violation == pytest.approx(reported.violation, abs=reported.floor)
    assert fresh.objective == pytest.approx(reported.objective, abs=fresh.floor * fresh.margin * model.alpha.sum())
    assert fresh.floor == pytest.approx(reported.floor)
    assert qpsvm.certify(qp, model.solution.alpha).meets(1e-6)
    assert Oracle(X, y, **options).model_objections(model) == []


@pytest.mark.parametrize("seed", range(3))
def test_merged_repeats_are_judged_after_they_are_split_again(seed):
    rng = np.random.default_rng(seed)
    X, y = (rng.normal(size=(40, 17)) * 1000)[rng.integers(40, size=8000)], rng.integers(2, size=8000)
    assert_true(qpsvm.fit(X, y, kernel="linear", C=0.1), X, y, kernel="linear", C=0.1)


def test_a_quarter_of_a_million_repeated_rows_with_class_weights_pass_a_new_certificate():
    X, y = real("skin")
    options = {"kernel": "linear", "class_weight": "balanced", "C": 100}
    solution = qpsvm.fit(X, y, **options).solution
    assert qpsvm.certify(qpsvm.dual(X, y, **options), solution.alpha).meets(1e-6)


@pytest.mark.parametrize("factor", [50, 200])
def test_a_warm_start_after_one_row_grew_gives_the_cold_fit(factor):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(800, 17))
    y, options = X[:, 0] + rng.normal(size=800) > 0, {"kernel": "poly", "gamma": 1 / 17}
    before = qpsvm.fit(X, y, **options)
    X[33] *= factor
    warm = qpsvm.fit(X, y, start=before, **options)
    assert_true(warm, X, y, **options)
    assert warm.objective == pytest.approx(qpsvm.fit(X, y, **options).objective, rel=1e-8)


def test_a_long_path_on_a_low_rank_kernel_with_an_outlier_stays_true():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4)) @ rng.normal(size=(4, 130)) / 2
    X[7] *= 30
    y, values = X[:, 0] + rng.normal(size=400), np.geomspace(0.01, 1e4, 25)
    options = {"formulation": "nu_svr", "kernel": "poly", "gamma": 1 / 130}
    for C, model in zip(values, qpsvm.path(X, y, values, **options), strict=True):
        assert_true(model, X, y, C=C, **options)


def test_the_floor_covers_near_twins_in_any_row_order():
    rng = np.random.default_rng(6)
    X, y = rng.normal(size=(600, 33)), rng.integers(2, size=600)
    X[-5:], y[-5:] = X[-10:-5] + 1e-5 * rng.normal(size=(5, 33)), 1 - y[-10:-5]
    model = qpsvm.fit(X, y, gamma=0.3, C=1e9)
    assert_true(model, X, y, gamma=0.3, C=1e9)
    ours = model.solution.certificate
    for order in (np.arange(600)[::-1], rng.permutation(600)):
        theirs = qpsvm.certify(qpsvm.dual(X[order], y[order], gamma=0.3, C=1e9), model.alpha[order])
        assert (theirs.floor, theirs.violation) == pytest.approx((ours.floor, ours.violation), rel=1e-2)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian", "sigmoid", "precomputed"])
@pytest.mark.parametrize("shape", ["overlapping", "heavy_repeats", "near_twins", "outlying", "uneven"])
def test_each_bound_on_rounding_holds_at_a_point_that_is_all_cancellation(kernel, shape):
    problem = Problem.drawn(0, LARGE | {"rows": (400,), "features": (17,), "formulation": ("c_svc",)})
    problem = Problem(**{f.name: getattr(problem, f.name) for f in fields(problem)} | {
        "kernel": kernel, "shape": shape, "C": 1e9, "weights": "equal", "loss": "hinge", "intercept": False,
    })  # fmt: skip
    qp, alpha = problem.qp(), np.random.default_rng(0).random(400) * 1e9
    truth = Oracle(problem.X, problem.y, **problem.options).read(alpha)
    errors = []
    for gradient in rounding.from_alpha(qp, alpha):
        found = np.subtract(*kkt.extremes(qp, -qp.sign * gradient.values, *kkt.movable(qp, alpha)))
        assert abs(found - truth.violation) <= gradient.error + truth.rounding
        errors.append(gradient.error)
    assert errors[2] < errors[1] <= errors[0]


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_a_sum_that_cancels_is_rounded_once(layout):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 3)) * [1e-3, 1, 1e9], rng.normal(size=300) * 1000
    weights -= X[:, 2] * (weights @ X[:, 2]) / (X[:, 2] @ X[:, 2])
    truth = [float(sum(Fraction(a) * Fraction(b) for a, b in zip(column, weights, strict=True))) for column in X.T]
    assert abs(weights @ X[:, 2] / truth[2] - 1) > 1e-6
    assert_allclose(Points(layout(X)).combine_exactly(weights), truth, rtol=1e-11)


@pytest.mark.parametrize("precondition", [True, False])
def test_a_plug_in_can_reach_neither_the_judge_nor_the_qp(precondition):
    X, y = make_moons(300, noise=0.2, random_state=0)
    kept = []

    def meddles(qp, request):
        assert not hasattr(request, "judge")
        for array in (qp.p, qp.upper, qp.sign, qp.total, qp.row_norm, qp.gram.diagonal):
            with pytest.raises(ValueError, match="read-only"):
                array[...] = 0
        qp.Q()[...] = qp.gram.dense()[...] = 0
        kept.append(qpsvm.solve(qp).alpha.copy())
        daxpy(np.ones(qp.n), qp.p)  # It overwrites even a read-only array.
        return kept[-1]

    solution = qpsvm.solve(qp := qpsvm.dual(X, y), meddles, precondition=precondition, refine=False)
    kept[-1][:] = 9.0
    assert (solution.status, solution.certificate) == ("optimal", qpsvm.certify(qp, solution))
    assert (qp.p == -1).all()


def test_a_failure_with_no_count_of_iterations_is_not_taken_for_the_callers_limit(monkeypatch):
    qpsolvers = pytest.importorskip("qpsolvers")

    def fails(problem, solver, **options):
        return qpsolvers.Solution(problem, found=False, x=np.full(len(problem.q), 1e9))

    monkeypatch.setattr(qpsolvers, "solve_problem", fails)
    X, y = load_breast_cancer(return_X_y=True)
    options = {"formulation": "nu_svr", "kernel": "linear", "C": 100, "max_iter": 100_000, "refine": False}
    with pytest.raises(qpsvm.NotCertifiedError):
        qpsvm.fit(X[:150], y[:150], "qpsolvers/piqp", **options)


def test_a_backends_own_smaller_limit_is_not_the_callers():
    def gives_up(qp, request):
        return qpsvm.Answer(np.zeros(qp.n), qpsvm.Claim.ITERATION_LIMIT, iterations=50)

    with pytest.raises(qpsvm.NotCertifiedError):
        qpsvm.fit(*make_moons(50), gives_up, max_iter=1000, refine=False)


def test_an_unfinished_solve_is_not_rescued():
    solution = qpsvm.solve(qpsvm.dual(*make_moons(200, noise=0.2, random_state=0), C=30), "cvxopt", max_iter=1)
    assert (solution.status, solution.rescued) == ("iteration_limit", False)


def test_a_retry_gets_the_model_but_the_first_answer_is_graded():
    def right_only_when_pressed(qp, request):
        return qpsvm.solve(qp, "piqp").alpha * (request.tol < 1e-6)

    solution = qpsvm.solve(qpsvm.dual(*make_moons(50)), right_only_when_pressed, refine=False)
    assert (solution.status, solution.rescued, len(solution.attempts)) == ("optimal", True, 2)
    assert solution.raw.objective == 0
    with pytest.raises(AssertionError):
        qpsvm.testing.check_backend(right_only_when_pressed)
    assert not qpsvm.compare(*make_moons(50), ["piqp", right_only_when_pressed]).agree


def test_a_kernel_function_with_noise_gives_the_model_of_its_matrix():
    X, y = make_moons(300, noise=0.2, random_state=0)
    rng, matrices = np.random.default_rng(0), []

    def sampled(A, B):
        noise = 1e-3 * rng.normal(size=(len(A), len(B)))
        matrices.append((A @ B.T + 1) ** 2 + (noise + noise.T))
        return matrices[-1]

    model = qpsvm.fit(X, y, kernel=sampled)
    [K] = matrices
    assert_allclose(model.alpha, qpsvm.fit(K, y, kernel="precomputed").alpha)


@pytest.mark.parametrize("call", [qpsvm.fit, qpsvm.compare, lambda X, y, **how: qpsvm.path(X, y, [1, 2], **how)])
def test_a_progress_function_is_called(call):
    seen = []
    call(*make_moons(100, noise=0.2, random_state=0), progress=seen.append)
    assert seen[0].violation > seen[0].target

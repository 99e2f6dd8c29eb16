"""The oracle itself, against closed forms, LIBLINEAR and a plain sum over the whole of K. No qpsvm solver runs here."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import LinearSVC, LinearSVR

from qpsvm.testing import Oracle, Problem, oracle
from qpsvm.testing.oracle import EXTENDED

pytestmark = pytest.mark.usefixtures("one_thread")
PAIR = [[-1.0], [1.0]], [-1, 1]


def claimed(alpha, w=None, violation=0.0, floor=1e-15):
    """A solution that claims to be optimal."""
    certificate = SimpleNamespace(violation=violation, floor=floor, margin=1.0)
    return SimpleNamespace(alpha=np.array(alpha, float), w=w, status="optimal", certificate=certificate)


def test_the_squared_loss_of_two_points_is_solved_by_hand():
    # w^2 / 2 + 2 C (1 - w)^2 at C = 1 is least at w = 4/5, where it is 2/5. Each alpha is 2 C x slack = 2/5.
    judge = Oracle(*PAIR, kernel="linear", loss="squared")
    assert_allclose([judge.read([0.4, 0.4]).objective, judge.read([0.4, 0.4]).violation], [-0.4, 0], atol=1e-15)
    assert judge.objections(claimed([0.4, 0.4], [0.8])) == []
    assert (judge.read([0.5, 0.5]).violation, judge.read([5, 5]).box) == (0.5, 0)


def test_the_squared_loss_keeps_weightless_rows_at_zero_and_has_a_hard_margin():
    judge = Oracle([*PAIR[0], [5.0]], [-1, 1, -1], kernel="linear", loss="squared", C=np.inf, sample_weight=[1, 1, 0])
    assert judge.objections(claimed([0.5, 0.5, 0], [1.0])) == []
    assert judge.read([0.5, 0.5, 0.25]).box == 0.25


def test_a_model_without_an_intercept_is_solved_by_hand():
    # x = -1, 2: the constraints are w >= 1 and 2 w >= 1, so w = 1. With an intercept, w = 2/3 and b = -1/3.
    data = {"X": [[-1.0], [2.0]], "y": [-1, 1], "kernel": "linear", "C": 10}
    judge = Oracle(**data, intercept=False)
    best = judge.read([1, 0])
    assert (best.objective, best.violation, best.equality, best.b) == (-0.5, 0, 0, (0, 0))
    assert Oracle(**data).objections(claimed([2 / 9, 2 / 9])) == []
    assert judge.read([2 / 9, 2 / 9]).violation == pytest.approx(1 / 3)


def test_regression_without_an_intercept_keeps_its_targets_where_they_are():
    # One row x = 1 with y = 3 and epsilon = 1: w^2 / 2 + (2 - w)^2 is least at w = 4/3, where it is 4/3.
    judge = Oracle(
        [[1.0]], [3.0], formulation="epsilon_svr", kernel="linear", epsilon=1, intercept=False, loss="squared"
    )
    assert_allclose([judge.read([4 / 3, 0]).objective, judge.read([4 / 3, 0]).violation], [-4 / 3, 0], atol=1e-15)


@pytest.mark.parametrize("loss", ["hinge", "squared"])
@pytest.mark.parametrize("formulation", ["c_svc", "epsilon_svr"])
def test_the_optimum_without_an_intercept_is_liblinears(formulation, loss):
    problem = Problem(formulation, rows=40, features=3, C=0.5, offset=0.5, target_offset=1.0)
    X, y, C, weights = problem.X, problem.y, problem.C, np.resize([1.0, 2.0, 0.5], 40)
    common = {"C": C, "fit_intercept": False, "tol": 1e-11, "max_iter": 10**6, "dual": True, "random_state": 0}
    prefix = "squared_" * (loss == "squared")
    if formulation == "c_svc":
        w = LinearSVC(loss=prefix + "hinge", **common).fit(X, y, weights).coef_[0]
        Z, slack = X * y[:, None], 1 - y * (X @ w)
    else:
        w = LinearSVR(loss=prefix + "epsilon_insensitive", epsilon=0.1, **common).fit(X, y, weights).coef_
        Z, slack = np.r_[X, -X], np.r_[y - X @ w, X @ w - y] - 0.1
    # LIBLINEAR keeps its alphas to itself, but they follow from its w.
    cost = C * np.resize(weights, len(Z))
    if loss == "squared":
        alpha, primal = 2 * cost * slack.clip(0), w @ w / 2 + cost @ slack.clip(0) ** 2
    else:
        alpha, primal, free = cost * (slack > 1e-7), w @ w / 2 + cost @ slack.clip(0), np.abs(slack) <= 1e-7
        alpha[free] = np.linalg.lstsq(Z[free].T, w - alpha @ Z)[0]
    options = {"formulation": formulation, "kernel": "linear", "C": C, "sample_weight": weights, "loss": loss}
    judge = Oracle(X, y, intercept=False, **options)
    assert judge.read(alpha).objective == pytest.approx(-primal, rel=1e-8)
    assert judge.objections(claimed(alpha, alpha @ Z, floor=1e-7)) == []
    assert Oracle(X, y, intercept=False, **options | {"C": 1.01 * C}).objections(claimed(alpha, floor=1e-7))
    assert Oracle(X, y, **options).objections(claimed(alpha, floor=1e-7))


def test_a_violation_within_the_tolerance_must_still_be_the_stated_one():
    judge, alpha = Oracle(*PAIR, kernel="linear", C=10), [0.5 - 1e-7] * 2
    assert judge.objections(claimed(alpha, violation=3e-7, floor=2e-7)) == []
    assert "above the stated one" in judge.objections(claimed(alpha, violation=1e-7, floor=2e-7))[0]


def test_a_witness_carries_the_digits_that_alpha_cannot():
    # The last two rows cancel in w, with terms of 5e8 for a w of 1e-9. The first two are on the margin.
    X, y, w = [[-1e9], [1e9], [5e8], [5e8]], [-1, 1, -1, 1], [1e-9]
    judge, alpha = Oracle(X, y, kernel="linear"), [1e-17, 1e-17, 1, 1]
    assert "KKT conditions are violated" in judge.objections(claimed(alpha))[0]
    assert judge.objections(claimed(alpha, w)) == []
    assert "KKT conditions are violated" in judge.objections(claimed(alpha, [1.001e-9]))[0]


def test_a_witness_must_belong_to_its_alpha():
    # Any free alpha has the scores of w = 1 in balance, but only alpha = 1/2 is optimal.
    found = Oracle(*PAIR, kernel="linear", C=10).objections(claimed([0.4, 0.4], [1.0]))
    assert [text[:10] for text in found] == ["w[0] is 2.", "the primal"]


def test_a_witness_within_rounding_of_its_alpha_must_still_close_the_gap():
    # An error of 1e-13 in two alphas gives their w a second entry of 2, which lowers the dual objective by 2.
    judge = Oracle([[-1.0, 0], [1.0, 0], [1, 1e13], [-1, 1e13]], [-1, 1, 1, -1], kernel="linear", intercept=False)
    assert "primal" in judge.objections(claimed([0.25, 0.25, 0.25 + 1e-13, 0.25 - 1e-13], [1.0, 0.0]))[0]


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian", "sigmoid"])
@pytest.mark.parametrize("shape", ["heavy_repeats", "outlying"])
def test_the_sums_in_blocks_are_those_of_the_whole_matrix(kernel, shape):
    problem = Problem("nu_svr", kernel, shape, rows=700, features=5)
    alpha = np.random.default_rng(0).random(1400).round(1).clip(0.2, 0.8) - 0.2
    K = pairwise_kernels(problem.X, metric=kernel, filter_params=True, **problem.options)
    h = Oracle(problem.X, problem.y, **problem.options).read(alpha).h
    assert_allclose(h.astype(float), K @ (alpha[:700] - alpha[700:]), rtol=1e-9, atol=1e-9)


@pytest.mark.skipif(not EXTENDED, reason="no extended precision")
@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "sigmoid", "precomputed"])
def test_screening_in_float64_changes_no_violation(kernel, monkeypatch):
    # The targets are h itself, rounded: every variable is tight, and float64 cannot tell which are the tightest.
    problem = Problem("epsilon_svr", kernel, rows=200, features=3, C=1e8, epsilon=0.0)
    c = np.random.default_rng(0).normal(size=200) * 1e6
    alpha = np.r_[c.clip(0), (-c).clip(0)]
    y = Oracle(problem.X, problem.y, **problem.options).read(alpha).h.astype(float)
    judge = Oracle(problem.X, y, **problem.options)
    screened = judge.read(alpha).violation
    monkeypatch.setattr(oracle, "SCREENED_FROM", np.inf)
    assert screened == pytest.approx(judge.read(alpha).violation, rel=1e-2)


def test_eight_thousand_rows_take_little_memory():
    problem = Problem(kernel="rbf", rows=8000, features=8)
    data, alpha = (problem.X, problem.y), 0.5 * (np.arange(8000) % 4 == 0)
    tracemalloc.start()
    try:
        assert Oracle(*data, **problem.options).objections(claimed(alpha))
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()

"""The shortcuts that only large problems take, each checked against the KKT conditions in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import pairwise_kernels

import qpsvm
from qpsvm.qp import presolve
from qpsvm_backends._decomposition import pivots, refresh

TOL = 1e-6

pytestmark = pytest.mark.usefixtures("one_thread")
every_formulation = pytest.mark.parametrize("formulation", ["c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"])


def data(formulation, n, d, distinct=None):
    """Noisy targets of rows that are drawn, with repeats, from `distinct` different ones."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(distinct or n, d))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * rng.normal(size=len(X))
    if distinct:
        drawn = rng.integers(distinct, size=n)
        X, y = X[drawn], y[drawn]
        y[::50] *= -1  # Equal rows with other targets must stay apart.
    return X, y if formulation.endswith("svr") else np.sign(y)


def kernel_matrix(X, kernel="rbf", **options):
    return pairwise_kernels(X, metric=kernel, **options)


def textbook_qp(formulation, y, weights, C=1.0, nu=0.5, epsilon=0.1):
    """The signs, p, upper bounds, and each equality's members and total, as in Chang and Lin's LIBSVM paper."""
    n, mass, both = len(y), nu * weights.sum(), np.repeat([1.0, -1.0], len(y))
    return {
        "c_svc": (y, -np.ones(n), C * weights, [(y != 0, 0)]),
        "nu_svc": (y, np.zeros(n), weights, [(y > 0, mass / 2), (y < 0, -mass / 2)]),
        "one_class": (np.ones(n), np.zeros(n), weights, [(np.ones(n, bool), mass)]),
        "epsilon_svr": (both, epsilon - np.r_[y, -y], np.tile(C * weights, 2), [(both != 0, 0)]),
        "nu_svr": (both, np.r_[-y, y], np.tile(C * weights, 2), [(both > 0, C * mass / 2), (both < 0, -C * mass / 2)]),
    }[formulation]


def kkt(K, problem, alpha):
    """The largest violating pair, the objective, and the middle of each equality's multipliers."""
    sign, p, upper, equalities = problem
    assert ((alpha >= 0) & (alpha <= upper)).all()
    Qa = sign * np.resize(K @ (sign * alpha).reshape(-1, len(K)).sum(axis=0), len(alpha))
    score = -sign * (Qa + p)
    rises, falls = np.where(sign > 0, alpha < upper, alpha > 0), np.where(sign > 0, alpha > 0, alpha < upper)
    ends = []
    for members, total in equalities:
        assert abs((sign * alpha)[members].sum() - total) <= 1e-12 * alpha.sum()
        ends.append((score[members & rises].max(), score[members & falls].min()))
    return max(0.0, *(high - low for high, low in ends)), alpha @ (Qa / 2 + p), np.mean(ends, axis=1)


def assert_true_certificate(K, problem, alpha, certificate):
    violation, objective, multipliers = kkt(K, problem, alpha)
    rounding = 4 * certificate.floor + 1e-11
    assert violation / certificate.margin == pytest.approx(certificate.violation, rel=1e-9, abs=rounding)
    assert objective == pytest.approx(certificate.objective, rel=1e-9)
    assert_allclose(certificate.multipliers, multipliers, rtol=0, atol=violation + rounding * certificate.margin)
    return violation / certificate.margin


def assert_optimal(model, X, K, problem):
    """The certificate is true and within the tolerance, and the model's values are those of its alpha and b."""
    solution = model.solution
    assert solution.status == "optimal"
    assert not solution.rescued
    violation = assert_true_certificate(K, problem, solution.alpha, solution.certificate)
    assert violation <= max(TOL, solution.certificate.floor)
    coefficients = (problem[0] * model.alpha).reshape(-1, len(K)).sum(axis=0)
    size = (np.abs(K[::10]) @ np.abs(coefficients)).max()
    assert_allclose(model.decision_function(X[::10]), K[::10] @ coefficients + model.b, rtol=0, atol=1e-13 * size)


def calls_of(monkeypatch, owner, name):
    """A list that gets each result of a function, so that a test can tell that its shortcut was taken."""
    function, results = getattr(owner, name), []

    def recorded(*arguments):
        results.append(result := function(*arguments))
        return result

    monkeypatch.setattr(owner, name, recorded)
    return results


@every_formulation
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_merged_repeats_with_weights_give_an_optimum_of_the_unmerged_problem(formulation, layout, monkeypatch):
    X, y = data(formulation, 2400, 5, distinct=500)
    weights = np.random.default_rng(1).choice([0.0, 0.1, 1.0, 3.7], len(y))
    reductions = calls_of(monkeypatch, presolve, "reduce")
    model = qpsvm.fit(layout(X), y, formulation=formulation, gamma=0.3, sample_weight=weights)
    assert reductions[0].qp.n < len(model.alpha) / 4
    assert_optimal(model, X, kernel_matrix(X, gamma=0.3), textbook_qp(formulation, y, weights))
    unmerged = qpsvm.dual(layout(X), y, formulation=formulation, gamma=0.3, sample_weight=weights)
    assert qpsvm.certify(unmerged, model.solution.alpha).meets(TOL)


def test_rows_that_share_only_their_norm_are_not_merged():
    X = np.random.default_rng(0).choice([-1.0, 1.0], (2400, 10))
    y = np.sign(X[:, :3].sum(axis=1) * X[:, 3])
    model = qpsvm.fit(X, y, gamma=0.1)
    assert_optimal(model, X, kernel_matrix(X, gamma=0.1), textbook_qp("c_svc", y, np.ones(len(y))))


@every_formulation
@pytest.mark.parametrize("most_uncertain", [np.inf, -1])
def test_a_solver_that_updates_its_scores_ends_at_the_optimum_by_itself(formulation, most_uncertain, monkeypatch):
    monkeypatch.setattr(refresh, "MOST_UNCERTAIN", most_uncertain)
    X, y = data(formulation, 3000, 4)
    anchorings = calls_of(monkeypatch, refresh, "_anchored")
    updates = calls_of(monkeypatch, refresh, "_from_anchor")
    model = qpsvm.fit(X, y, qpsvm.get_backend("smo", newton=False), formulation=formulation, gamma=0.5)
    assert anchorings[0].rough.any()
    assert updates
    assert all(update is None for update in updates) == (most_uncertain < 0)
    assert model.solution.raw.violation <= TOL
    assert_optimal(model, X, kernel_matrix(X, gamma=0.5), textbook_qp(formulation, y, np.ones(len(y))))


@pytest.mark.parametrize("formulation", ["c_svc", "epsilon_svr", "nu_svr"])
def test_a_low_rank_kernel_that_stalls_smo_is_solved_for_the_true_kernel(formulation, monkeypatch):
    X, y = data(formulation, 2100, 3)
    options = {"kernel": "poly", "degree": 3, "gamma": 1.0, "coef0": 1.0}
    rounds = calls_of(monkeypatch, pivots.Pivots, "improve")
    model, K = qpsvm.fit(X, y, "smo", formulation=formulation, C=1000, **options), kernel_matrix(X, **options)
    assert rounds
    assert_optimal(model, X, K, textbook_qp(formulation, y, np.ones(len(y)), C=1000))


@pytest.mark.parametrize("formulation", ["c_svc", "epsilon_svr", "nu_svr"])
@pytest.mark.parametrize("d", [5, 131])
def test_each_model_of_a_path_is_optimal(formulation, d):
    X, y = data(formulation, 2100, d)
    weights, values = np.random.default_rng(1).choice([0.0, 0.5, 1.0, 2.0], len(y)), [3.0, 0.01, 0.1, 0.11, 1.0, 1.0]
    models = qpsvm.path(X, y, values, formulation=formulation, gamma=1 / d, sample_weight=weights)
    K = kernel_matrix(X, gamma=1 / d)
    for C, model in zip(values, models, strict=True):
        assert_optimal(model, X, K, textbook_qp(formulation, y, weights, C))


def test_each_pair_of_a_multiclass_path_is_optimal():
    X, target = data("epsilon_svr", 2400, 131)
    y, values = np.argsort(np.argsort(target)) // 800, [0.1, 1.0, 10.0]  # Equal classes, so equal shapes.
    K = kernel_matrix(X, gamma=0.01)
    for C, model in zip(values, qpsvm.path(X, y, values, gamma=0.01), strict=True):
        for (first, second), solution in zip([(0, 1), (0, 2), (1, 2)], model.solutions, strict=True):
            rows = np.flatnonzero((y == first) | (y == second))
            problem = textbook_qp("c_svc", np.where(y[rows] == second, 1.0, -1.0), np.ones(len(rows)), C)
            assert assert_true_certificate(K[np.ix_(rows, rows)], problem, solution.alpha, solution.certificate) <= TOL

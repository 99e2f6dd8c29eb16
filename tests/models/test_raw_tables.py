"""Linear models on columns of very different sizes, where w is the witness."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import qpsvm
from qpsvm.estimators import SVC
from qpsvm.qp.feasibility import feasible_start
from qpsvm.solving.protocol import Answers
from qpsvm_backends.smo import Smo
from support import real

pytestmark = pytest.mark.usefixtures("one_thread")


def age_and_salary():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(18, 61, 300), rng.integers(15, 151, 300) * 1000.0]
    return X, X[:, 0] / 10 + X[:, 1] / 5e4 + rng.normal(size=300) > 5.5


def table(seed, n=400):
    """Columns from 1e-3 to 1e9, one of them mostly zeros, and a noisy target that needs them all."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, 7)) + rng.uniform(0, 10, 7)
    Z[:, 4] *= rng.random(n) < 0.1
    target = (Z - Z.mean(axis=0)) @ rng.normal(size=7) + rng.normal(size=n)
    return Z * np.geomspace(1e-3, 1e9, 7), target


def assert_primal_meets_dual(model, X, y):
    """Weak duality, from the data: no w and b can do better than the dual's objective."""
    f, settings = X.astype(np.longdouble) @ model.w + model.b, model.settings
    slack = 1 - np.where(y, f, -f) if model.kind == "classification" else np.abs(y - f) - settings.epsilon
    primal = model.w @ model.w / 2 + settings.C * (slack.clip(0) ** (2 if settings.loss == "squared" else 1)).sum()
    signed = (
        np.where(y, 1, -1) * model.alpha if model.kind == "classification" else np.subtract(*model.alpha.reshape(2, -1))
    )
    w = signed.astype(np.longdouble) @ (X - X[0] * settings.intercept)
    linear = model.alpha.sum() if model.kind == "classification" else signed @ y - settings.epsilon * model.alpha.sum()
    ridge = model.alpha @ model.alpha / (4 * settings.C) * (settings.loss == "squared")
    assert primal == pytest.approx(linear - w @ w / 2 - ridge, rel=1e-6)


def test_age_beside_salary_has_its_known_weights():
    X, y = age_and_salary()
    assert_allclose(qpsvm.fit(X, y, kernel="linear", C=10).w, [0.119565, 1.95652e-5], rtol=1e-5)
    assert_allclose(SVC(kernel="linear", C=10).fit(X, y).coef_, [[0.119565, 1.95652e-5]], rtol=1e-5)


@pytest.mark.parametrize("C", [0.01, 1, 1000])
@pytest.mark.parametrize("formulation", ["c_svc", "epsilon_svr"])
@pytest.mark.parametrize("form", [{}, {"intercept": False}, {"loss": "squared"}], ids=str)
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_the_primal_objective_meets_the_dual(C, formulation, form, layout):
    X, target = table(seed=int(C))
    y, options = target > 0 if formulation == "c_svc" else target, {"formulation": formulation, "C": C, **form}
    model = qpsvm.fit(layout(X), y, kernel="linear", **options)
    solution = model.solution
    assert (solution.status, solution.rescued) == ("optimal", False)
    assert qpsvm.certify(qpsvm.dual(layout(X), y, kernel="linear", **options), solution) == solution.certificate
    assert_primal_meets_dual(model, X, y)


def test_regression_on_raw_machine_statistics_is_certified():
    X, y = real("cpusmall")
    assert_primal_meets_dual(qpsvm.fit(X, y, formulation="epsilon_svr", kernel="linear"), X, y)


def test_a_wrong_witness_is_not_certified():
    X, y = age_and_salary()
    solution = qpsvm.solve(qp := qpsvm.dual(X, y, kernel="linear", C=10))
    assert qpsvm.certify(qp, solution).meets(1e-6)
    assert not qpsvm.certify(qp, replace(solution, w=solution.w * 1.0001)).meets(1e-6)
    # This alpha has the same variables at their bounds, and so the same scores from w, but it makes another w.
    free = np.flatnonzero(qp.free(solution.alpha))[:2]
    alpha = solution.alpha.copy()
    alpha[free] += 1e-4 * qp.sign[free] * [1, -1]
    assert not qpsvm.certify(qp, replace(solution, alpha=alpha)).meets(1e-6)
    with pytest.raises(qpsvm.InputError, match="only a linear kernel"):
        qpsvm.certify(qpsvm.dual(X, y), solution)


def test_a_plug_in_may_bring_a_witness_for_the_scaled_qp():
    def with_w(qp, request):
        solution = qpsvm.solve(qp)
        return qpsvm.Answer(solution.alpha, w=solution.w)

    model = qpsvm.fit(*age_and_salary(), with_w, kernel="linear", C=10)
    assert_allclose(model.w, [0.119565, 1.95652e-5], rtol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_stored_model_keeps_its_witnesses(classes, tmp_path):
    X, target = table(0)
    y = np.argsort(np.argsort(target)) * classes // len(X)
    model = qpsvm.fit(X, y, kernel="linear")
    model.save(tmp_path / "model.qpsvm")
    for copy in (qpsvm.load(tmp_path / "model.qpsvm"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.decision_function(X), model.decision_function(X))
        assert_array_equal([each.w for each in copy.solutions], model.w.reshape(-1, 7))


@pytest.mark.parametrize("C", [0.01, 1000])
def test_the_small_difference_of_two_large_columns_is_learnt(C):
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.integers(0, 30_000_000, 300), rng.integers(10, 600, 300)
    X, y = np.c_[start, start + duration, rng.integers(18, 61, 300)], duration + 50 * rng.normal(size=300) > 300
    model = qpsvm.fit(X, y, kernel="linear", C=C)
    assert_primal_meets_dual(model, X, y)
    assert model.score(X, y) >= ((duration > 300) == y).mean() - 0.02


@pytest.mark.parametrize("formulation", ["epsilon_svr", "nu_svr"])
@pytest.mark.parametrize("decades", [3, 5])
def test_a_wide_table_that_can_be_fitted_exactly_gets_the_shortest_w(formulation, decades):
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(20, 30)) * np.logspace(0, decades, 30), rng.normal(size=20)
    options = {"formulation": formulation, "kernel": "linear", "C": 1, "epsilon": 0}
    model, shortest = qpsvm.fit(X, y, **options), np.linalg.pinv(X - X.mean(axis=0)) @ (y - y.mean())
    assert np.linalg.norm(model.w - shortest) <= 1e-4 * np.linalg.norm(shortest)
    # This w fits every row as well, and its objective is far below the sum of the alphas, but it is longer.
    idle = np.linalg.svd(X - X.mean(axis=0))[2][-1] * np.linalg.norm(shortest)
    qp = qpsvm.dual(X, y, **options)
    assert not qpsvm.certify(qp, replace(model.solution, w=shortest + idle / 100)).meets(1e-6)


@pytest.mark.parametrize("n", [400, 600])
@pytest.mark.parametrize("seed", range(3))
def test_a_nu_svc_has_a_margin_on_raw_columns_if_it_has_one_on_scaled_ones(seed, n):
    X, target = table(seed, n)
    y, options = target > np.median(target), {"formulation": "nu_svc", "kernel": "linear", "nu": 0.5}
    assert qpsvm.fit((X - X.mean(axis=0)) / X.std(axis=0), y, **options).solution.certified
    model = qpsvm.fit(X, y, **options)
    margins = np.where(y, 1, -1) * model.decision_function(X)
    assert np.mean(margins < 1 - 1e-4) <= 0.5 <= np.mean(margins <= 1 + 1e-4)


def test_a_wrong_answer_that_a_witness_replaces_is_still_graded(monkeypatch):
    def claims_success(smo, batch, request):
        monkeypatch.undo()
        return Answers(smo, feasible_start(batch), np.ones(len(batch), bool), np.zeros(len(batch), np.intp))

    monkeypatch.setattr(Smo, "solve_all", claims_success)
    X, target = table(0, 200)
    solution = qpsvm.fit(X, target > np.median(target), formulation="nu_svc", kernel="linear").solution
    assert [attempt.backend for attempt in solution.attempts] == ["smo", "proximal"]
    assert solution.rescued

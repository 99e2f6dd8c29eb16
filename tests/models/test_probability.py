"""Platt's sigmoids, pairwise coupling, and the classifiers that have them."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

import qpsvm
from cases import problem
from qpsvm._util.segments import Segments
from qpsvm.models.probability import fit_sigmoids, probabilities
from support import peak_of, python

pytestmark = pytest.mark.usefixtures("one_thread")
SIGNS = np.repeat([-1.0, 1.0], [30, 70])


def sigmoid_of(values, signs=SIGNS, weights=None):
    return fit_sigmoids(values, signs, np.ones(len(signs)) if weights is None else weights, Segments([len(signs)]))[0]


def test_each_sigmoid_minimises_its_pairs_cross_entropy():
    rng, segments = np.random.default_rng(0), Segments([40, 7, 300])
    signs, weights = rng.choice([-1.0, 1.0], 347), rng.uniform(0, 2, 347)
    values = signs + rng.normal(size=347)
    for pair, found in enumerate(fit_sigmoids(values, signs, weights, segments)):
        f, y, w = (each[segments[pair]] for each in (values, signs, weights))
        target = np.where(y > 0, 1 - 1 / (w[y > 0].sum() + 2), 1 / (w[y < 0].sum() + 2))

        def loss(x, f=f, w=w, target=target):
            return w @ (target * np.logaddexp(0, x[0] * f + x[1]) + (1 - target) * np.logaddexp(0, -x[0] * f - x[1]))

        np.testing.assert_allclose(found, minimize(loss, [0, 0]).x, atol=1e-4)


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e-4, 1), (1e-5, 0), (1e308, 0)])
def test_separated_values_of_any_size_get_platts_targets(size, offset):
    A, B = sigmoid_of(values := SIGNS * size + offset)
    np.testing.assert_allclose(expit(-A * values[[0, -1]] - B), [1 / 32, 71 / 72], rtol=1e-6)


@pytest.mark.parametrize("value", [0.0, 0.3, -1e200])
def test_constant_values_give_a_flat_sigmoid_at_the_mean_target(value):
    A, B = sigmoid_of(np.full(100, value))
    np.testing.assert_allclose(expit(-A * np.array([0, value]) - B), 0.3 / 32 + 0.7 * 71 / 72, rtol=1e-6)


def test_a_weight_counts_as_so_many_rows():
    values, weights = SIGNS + np.random.default_rng(0).normal(size=100), np.arange(100) % 3
    values[weights == 0] = np.nan
    repeated = sigmoid_of(values.repeat(weights), SIGNS.repeat(weights))
    np.testing.assert_allclose(sigmoid_of(values, weights=weights), repeated, rtol=1e-8)


@pytest.mark.parametrize("k", [2, 3, 10, 100])
def test_coupling_recovers_the_probabilities_that_the_pairs_came_from(k):
    p, (first, second) = np.random.default_rng(0).dirichlet(np.full(k, 3), 60), np.triu_indices(k, 1)
    values, sigmoids = np.log(p[:, second] / p[:, first]), np.tile([-1.0, 0], (len(first), 1))
    found = probabilities(values, sigmoids, range(k))
    np.testing.assert_allclose(found, p, rtol=0, atol=1e-12 if k == 2 else 0.005)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_allclose(probabilities(values[-2:], sigmoids, range(k)), found[-2:], rtol=1e-9)


@pytest.mark.parametrize("k", [2, 4])
def test_huge_decision_values_leave_every_class_some_probability(k):
    values = np.random.default_rng(0).choice([-1e308, 1e308], (50, k * (k - 1) // 2))
    found = probabilities(values, np.full((values.shape[1], 2), -5.0), range(k))
    assert (found > 0).all()
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_memory_does_not_grow_with_rows_times_pairs():
    model = qpsvm.fit(*problem("c_svc", n=120, classes=40), kernel="linear")
    model, X = replace(model, sigmoids=np.tile([-1.0, 0], (780, 1))), np.zeros((12_000, 4))
    assert peak_of(lambda: model.predict_proba(X)) < 8 * len(X) * 780


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_log_loss_on_digits_is_that_of_scikit_learn():
    X, new, y, truth = train_test_split(*load_digits(return_X_y=True), train_size=700, random_state=0)
    ours, theirs = qpsvm.fit(X, y, probability=True), SVC(probability=True, random_state=0).fit(X, y)
    expected = log_loss(truth, theirs.predict_proba(new))
    assert log_loss(truth, ours.predict_proba(new)) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("options", [{}, {"formulation": "nu_svc", "nu": 0.8}, {"kernel": "linear"}])
def test_probabilities_approach_those_that_drew_the_labels(options):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.5, 1.5, (1500, 1))
    y = np.where(rng.random(1500) < expit(1.5 * X[:, 0]), "yes", "no")
    found = qpsvm.fit(X, y, gamma=0.05, probability=True, **options).predict_proba(X)
    assert np.abs(found[:, 1] - expit(1.5 * X[:, 0])).mean() < 0.04


def test_a_model_that_memorised_noise_claims_no_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 10)), np.arange(400) % 2
    model = qpsvm.fit(X, y, C=100, probability=True)
    assert model.score(X, y) == 1
    assert np.abs(model.predict_proba(X) - 0.5).mean() < 0.1


def test_the_seed_decides_the_sigmoids_and_nothing_else():
    X, y = problem("c_svc", classes=3)
    first, again, other = (qpsvm.fit(X, y, probability=True, seed=seed) for seed in (1, 1, 2))
    assert (first.sigmoids == again.sigmoids).all()
    assert (first.sigmoids != other.sigmoids).all()
    np.testing.assert_allclose(other.decision_function(X), qpsvm.fit(X, y).decision_function(X), atol=1e-5)


def test_sparse_rows_and_a_precomputed_kernel_give_the_same_probabilities():
    X, y = problem("c_svc", classes=3)
    expected = qpsvm.fit(X, y, kernel="linear", probability=True).predict_proba(X)
    for rows, kernel in ((csr_array(X), "linear"), (X @ X.T, "precomputed")):
        found = qpsvm.fit(rows, y, kernel=kernel, probability=True).predict_proba(rows)
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_class_of_one_row_has_a_probability():
    X, y = problem("c_svc")
    found = qpsvm.fit(X, np.append(y[:-1], 2), probability=True).predict_proba(X)
    assert (found[:, 2] > 0).all()
    assert found[:, 2].mean() < 0.1


def test_probabilities_are_saved_and_need_no_numba(tmp_path):
    X, y = problem("c_svc", classes=3)
    (model := qpsvm.fit(X, y, probability=True)).save(path := tmp_path / "model")
    for copy in (qpsvm.load(path), pickle.loads(pickle.dumps(model))):
        assert (copy.predict_proba(X) == model.predict_proba(X)).all()
        assert "probabilities" in repr(copy)
    python(f"import sys, qpsvm; qpsvm.load({str(path)!r}).predict_proba([[0] * 4]); assert 'numba' not in sys.modules")


@pytest.mark.parametrize(
    ("formulation", "sigmoids"), [("c_svc", [[np.nan, 0]]), ("c_svc", [[1.0, 0]] * 2), ("one_class", [[1.0, 0]])]
)
def test_a_file_with_sigmoids_that_do_not_fit_is_refused(formulation, sigmoids, tmp_path):
    model = qpsvm.fit(*problem(formulation), formulation=formulation)
    replace(model, sigmoids=np.array(sigmoids)).save(tmp_path / "model")
    with pytest.raises(qpsvm.InputError, match="do not fit together"):
        qpsvm.load(tmp_path / "model")


def test_a_model_without_probabilities_says_how_to_get_them():
    X, y = problem("c_svc")
    for model in (qpsvm.fit(X, y), qpsvm.load(Path(__file__).parents[1] / "data" / "iris-v1.qpsvm")):
        with pytest.raises(qpsvm.InputError, match="probability=True"):
            model.predict_proba(X)
    with pytest.raises(qpsvm.InputError, match="Only a classifier"):
        qpsvm.fit(X, formulation="one_class").predict_proba(X)

"""A search's scores are those of separate fits, whatever it shares between them."""

from contextlib import nullcontext
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, StratifiedKFold
from sklearn.svm import SVC

import qpsvm
from qpsvm.testing.shortcuts import lowered

pytestmark = pytest.mark.usefixtures("one_thread")

UNDECIDED = 1e-4
"""Two certified models may put a row that is this near to a boundary on different sides."""


def separate_range(X, y, weights, train, test, options):
    """The least and the most that a fit of the training rows alone could score."""
    model = qpsvm.fit(X[train], y[train], sample_weight=weights[train], **options)
    if "svr" in options.get("formulation", ""):
        score = r2_score(y[test], model.predict(X[test]), sample_weight=weights[test])
        return score - UNDECIDED * (2 - score), score + UNDECIDED * (2 - score)
    right = model.predict(X[test]) == y[test]
    unsure = (np.abs(model.decision_function(X[test])).reshape(len(test), -1) < UNDECIDED).any(axis=1)
    return tuple(np.average(each, weights=weights[test]) for each in (right & ~unsure, right | unsure))


def assert_scores_are_of_separate_fits(X, y, folds, axes, weights=None, **options):
    """A cell has no score exactly if a separate fit of one of its folds has no margin."""
    ranges, given = [], np.ones(len(y)) if weights is None else weights
    for values in product(*axes.values()):
        cell = options | dict(zip(axes, values, strict=True))
        try:
            ranges.append(np.array([separate_range(X, y, given, *fold, cell) for fold in folds]).T)
        except (qpsvm.NotSeparableError, qpsvm.InfeasibleError):
            ranges.append(None)
    none = all(each is None for each in ranges)
    with pytest.raises((qpsvm.NotSeparableError, qpsvm.InfeasibleError)) if none else nullcontext():
        search = qpsvm.tune(X, y, cv=folds, sample_weight=weights, refit=False, **axes, **options)
        for cell, allowed in zip(search.cells, ranges, strict=True):
            assert (cell.error is None) == (allowed is not None), cell
            assert cell.error or ((allowed[0] - 1e-12 <= cell.scores) & (cell.scores <= allowed[1] + 1e-12)).all(), cell


def blobs(seed=0, n=60, classes=2, d=4):
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(n) % classes)
    return random.normal(size=(n, d)) + 1.5 * random.normal(size=(classes, d))[y], y


def folds_of(y, count=3):
    return list(StratifiedKFold(count).split(y, y))


@st.composite
def searches(draw):
    random = np.random.default_rng(seed := draw(st.integers(0, 1 << 30)))
    formulation = draw(st.sampled_from(["c_svc", "nu_svc", "epsilon_svr", "nu_svr"]))
    X, y = blobs(seed, draw(st.integers(36, 90)), draw(st.integers(2, 4)))
    folds = folds_of(y, draw(st.integers(2, 4)))
    if draw(st.booleans()):  # Twins, some of them with other labels.
        X[:8] = X[-8:]
    kernel = draw(st.sampled_from(["rbf", "laplacian", "linear", "poly"]))
    options = {"formulation": formulation, "kernel": kernel, "coef0": 1.0}
    axes = {"gamma": [0.02, 0.5]}
    if formulation == "nu_svc":
        axes["nu"] = [0.1, 0.4, 0.8]
    else:
        axes["C"] = draw(st.lists(st.sampled_from([1e-3, 0.03, 0.5, 1, 7, 64, 1e3]), min_size=1, max_size=5))
    if formulation in ("c_svc", "epsilon_svr"):
        options |= {"intercept": draw(st.booleans()), "loss": draw(st.sampled_from(["hinge", "squared"]))}
    if formulation == "c_svc":
        options["class_weight"] = draw(st.sampled_from([None, "balanced", {0: 3.0}]))
    y = np.sin(X[:, 0]) + 0.3 * y if "svr" in formulation else y
    weights = draw(st.sampled_from([None, random.choice([0.0, 1.0, 1.0, 1.0, 1.5, 2.0], len(y))]))
    X = sparse.csr_array(X * (np.abs(X) > 0.3)) if draw(st.booleans()) else X + draw(st.sampled_from([0, 3]))
    return X, y, folds, axes, weights, options


@pytest.mark.filterwarnings("ignore::qpsvm.SearchWarning")
@pytest.mark.parametrize("thresholds", [nullcontext, lowered])
@settings(max_examples=2 * settings.default.max_examples)
@given(search=searches())
def test_scores_equal_those_of_separate_fits(search, thresholds):
    *arguments, options = search
    with thresholds():
        assert_scores_are_of_separate_fits(*arguments, **options)


@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
def test_scores_are_the_same_beyond_the_size_of_a_dense_matrix(classes, as_given, monkeypatch):
    X, y = blobs(n=450, classes=classes)
    with lowered():
        monkeypatch.setattr("qpsvm.tuning.schedule.MOST_ROWS", 10)
        monkeypatch.setattr("qpsvm.models.task.Task.store", None)
        search = qpsvm.tune(as_given(X), y, C=[0.1, 1, 30], gamma=[0.1, 1], cv=folds_of(y), refit=False)
    monkeypatch.undo()
    stored = qpsvm.tune(X, y, C=[0.1, 1, 30], gamma=[0.1, 1], cv=folds_of(y), refit=False)
    assert [cell.score for cell in search.cells] == [cell.score for cell in stored.cells]


@pytest.mark.parametrize("backend", ["cvxopt", "osqp", "decomposed/piqp", "smo"])
def test_any_backend_gives_those_scores(backend):
    X, y = blobs(classes=3, n=36)
    assert_scores_are_of_separate_fits(X, y, folds_of(y, 2), {"C": [0.1, 10]}, gamma=0.3, backend=backend)


def test_kernels_and_losses_can_be_axes():
    X, y = blobs()
    axes = {"kernel": ["rbf", "laplacian", "linear", "sigmoid"], "loss": ["hinge", "squared"], "C": [0.3, 1]}
    assert_scores_are_of_separate_fits(X + 100 * (np.arange(4) == 0), y, folds_of(y), axes, gamma=1e-5)


def test_a_chain_over_twelve_decades_of_c_is_certified_throughout():
    X, y = blobs(n=300)
    assert_scores_are_of_separate_fits(X, y, folds_of(y, 2), {"C": [10.0**k for k in range(-6, 7)]}, gamma=0.5)


def test_a_fold_may_lack_a_class_or_repeat_rows():
    X, y = blobs(classes=3)
    bootstrap = np.random.default_rng(0).integers(0, 40, 60)
    folds = [((y != 1).nonzero()[0][:30], np.arange(45, 60)), (bootstrap, np.arange(40, 60)), *folds_of(y, 2)]
    assert_scores_are_of_separate_fits(X, y, folds, {"C": [0.1, 1, 10]}, gamma=0.3)


def test_a_precomputed_kernel_and_a_function_score_as_the_built_in_one():
    (X, y), calls = blobs(classes=3), []

    def function(A, B):
        calls.append(len(A))
        return rbf_kernel(A, B, gamma=0.3)

    def scores(X, **options):
        search = qpsvm.tune(X, y, C=[0.1, 10], tol=[1e-6, 1e-8], scoring="f1_macro", refit=False, **options)
        return [cell.score for cell in search.cells]

    assert scores(X, gamma=0.3) == scores(rbf_kernel(X, gamma=0.3), kernel="precomputed") == scores(X, kernel=function)
    assert calls.count(len(X)) == 1


@pytest.mark.parametrize(
    ("scoring", "classes", "cv"),
    [
        (None, 10, StratifiedKFold(3)),
        ("balanced_accuracy", 3, KFold(3, shuffle=True, random_state=1)),
        ("roc_auc", 2, ShuffleSplit(2, random_state=0)),
        (lambda estimator, X, y: np.mean(estimator.predict(X + 0.5) == y), 2, KFold(2)),
    ],
)
def test_scores_and_choice_are_those_of_scikit_learns_search(scoring, classes, cv):
    X, y = load_digits(n_class=classes, return_X_y=True)
    X, y, grid = X[:240], y[:240], {"C": [0.5, 2, 8], "gamma": [1e-4, 4e-3]}
    ours = qpsvm.tune(X, y, cv=cv, scoring=scoring, **grid)
    theirs = GridSearchCV(SVC(tol=1e-8), grid, cv=cv, scoring=scoring).fit(X, y)
    assert [cell.score for cell in ours.cells] == pytest.approx(theirs.cv_results_["mean_test_score"], abs=1e-9)
    assert ours.best == theirs.best_params_


def test_log_loss_is_that_of_separate_fits_with_probabilities():
    X, y = make_classification(150, 6, random_state=0)
    train, test = np.arange(100), np.arange(100, 150)
    search = qpsvm.tune(X, y, C=[1], gamma=0.1, cv=[(train, test)], scoring="neg_log_loss", seed=3)
    chances = qpsvm.fit(X[train], y[train], gamma=0.1, probability=True, seed=3).predict_proba(X[test])
    assert search.score == pytest.approx(np.log(chances[np.arange(50), y[test]]).mean(), rel=1e-5)

"""SVCCV and SVRCV, against GridSearchCV over the plain estimators."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import qpsvm
from cases import column
from qpsvm.estimators import SVC, SVCCV, SVR, SVRCV

pytestmark = pytest.mark.usefixtures("one_thread")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 4))
TARGETS = X[:, 0] + X[:, 1] ** 2 + 0.5 * RANDOM.normal(size=90)
LABELS = np.array(list("bca"))[np.digitize(TARGETS, [0, 1.2])]
FOLDS = KFold(3, shuffle=True, random_state=1)
GRID = {"C": [0.3, 3, 30], "gamma": [0.03, 0.4]}
SMALL = [SVCCV(C=[1, 10], cv=2), SVRCV(C=[1, 10], cv=2)]


def assert_same_results(ours, theirs):
    expected = {key: value for key, value in theirs.cv_results_.items() if not key.endswith("_time")}
    assert list(ours.cv_results_) == list(expected)
    for key, found in ours.cv_results_.items():
        assert (type(found), getattr(found, "dtype", None)) == (
            type(expected[key]),
            getattr(expected[key], "dtype", None),
        )
        if key.startswith("param"):
            assert list(found) == list(expected[key]), key
        else:
            assert_allclose(found, expected[key], atol=1e-4, err_msg=key)
    assert ours.n_splits_ == theirs.n_splits_
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-4)
    assert ours.cv_results_["rank_test_score"][ours.best_index_] == 1
    assert ours.cv_results_["params"][ours.best_index_] == ours.best_params_


@parametrize_with_checks(SMALL)
@pytest.mark.filterwarnings("ignore::qpsvm.UnfinishedWarning")
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", SMALL, ids=repr)
def test_column_names_are_checked_as_scikit_learn_does(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    ("grid", "fixed", "scoring", "rows"),
    [
        (GRID, {}, None, X),
        (GRID, {}, "f1_macro", csr_matrix(X)),
        (GRID, {"probability": True, "random_state": 3}, "neg_log_loss", X),
        ({"kernel": ["rbf", "poly"], "C": np.array([0.5, 5]), "degree": range(2, 4)}, {"gamma": 0.3}, None, X),
        ({"class_weight": [None, "balanced", {"a": 4}]}, {"gamma": 0.3}, "balanced_accuracy", X),
        ({"backend": ["smo", "piqp"], "C": [0.3, 3, 30], "max_iter": [-1, 10**6]}, {"gamma": 0.3}, None, X),
        ({"C": [0.3, 3]}, {"kernel": "precomputed"}, None, rbf_kernel(X)),
        ({"C": [0.3, 3]}, {"kernel": rbf_kernel}, None, X),
    ],
    ids=["plain", "sparse", "log-loss", "kernels", "class weights", "backends", "precomputed", "function"],
)
def test_a_classifiers_results_are_those_of_a_grid_search(grid, fixed, scoring, rows):
    ours = SVCCV(**grid, **fixed, cv=FOLDS, scoring=scoring).fit(rows, LABELS)
    assert_same_results(ours, GridSearchCV(SVC(**fixed), grid, cv=FOLDS, scoring=scoring).fit(rows, LABELS))
    alone = SVC(**fixed, **ours.best_params_).fit(rows, LABELS)
    for fitted in (ours, ours.best_estimator_, pickle.loads(pickle.dumps(ours))):
        assert_allclose(fitted.decision_function(rows), alone.decision_function(rows), atol=1e-4)
        assert_allclose(fitted.class_weight_, alone.class_weight_)


@pytest.mark.parametrize("scoring", [None, "neg_median_absolute_error"])
def test_a_regressors_results_by_groups_are_those_of_a_grid_search(scoring):
    grid, search = GRID | {"epsilon": [0.05, 0.5]}, {"cv": GroupKFold(3), "scoring": scoring}
    ours, theirs = (
        each.fit(X, TARGETS, groups=np.arange(90) // 7)
        for each in (SVRCV(**grid, **search), GridSearchCV(SVR(), grid, **search))
    )
    assert_same_results(ours, theirs)
    assert ours.best_params_ == theirs.best_params_
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("search", "y"), [(SVCCV(**GRID, probability=True), LABELS), (SVRCV(C=[1, 9], kernel="linear"), TARGETS)]
)
def test_the_search_and_its_best_estimator_are_the_plain_estimator_fitted_at_the_best_cell(search, y):
    frame, weights = pd.DataFrame(X, columns=list("abcd")), 1 + np.arange(90) % 3
    search = clone(search).fit(frame, y, weights)
    alone = clone(search.best_estimator_).fit(frame, y, weights)
    assert type(alone) in (SVC, SVR)
    assert search.best_estimator_.model_ is search.model_ is search.search_.model
    assert vars(search.best_estimator_).keys() == vars(alone).keys()
    for fitted in (search, search.best_estimator_):
        for name in ("support_", "dual_coef_", "intercept_", "coef_", "probA_", "probB_", "n_features_in_"):
            if hasattr(alone, name):
                assert_allclose(getattr(fitted, name), getattr(alone, name), atol=1e-4, err_msg=name)
        method = "predict_proba" if hasattr(alone, "predict_proba") else "predict"
        assert_allclose(getattr(fitted, method)(frame), getattr(alone, method)(frame), atol=1e-4)


@pytest.mark.filterwarnings("ignore::qpsvm.SearchWarning")
@pytest.mark.parametrize(
    ("given", "axes"),
    [({}, ["C", "gamma"]), ({"C": 2}, ["gamma"]), ({"C": [1, 2]}, ["C"]), ({"C": 2, "gamma": "scale"}, [])],
)
def test_the_default_grid_is_for_what_was_not_given_and_only_without_a_list(given, axes):
    search = SVCCV(**given).fit(X, LABELS)
    assert sorted(search.best_params_) == axes
    assert search.best_score_ == qpsvm.tune(X, LABELS, **given, refit=False).score
    assert search.best_estimator_.get_params() == SVC(random_state=0, **given | search.best_params_).get_params()


def test_the_folds_are_the_same_each_time_unless_random_state_changes():
    first, again, other = (
        SVRCV(C=[1, 3], **each).fit(X, TARGETS).best_score_ for each in ({}, {}, {"random_state": 1})
    )
    assert first == again != other


def test_a_search_in_a_pipeline_can_itself_be_cross_validated():
    ours, theirs = (
        cross_val_score(make_pipeline(StandardScaler(), each), X * [1, 10, 100, 1000], TARGETS, cv=2)
        for each in (SVRCV(**GRID, cv=FOLDS), GridSearchCV(SVR(), GRID, cv=FOLDS))
    )
    assert_allclose(ours, theirs, atol=1e-4)


def test_groups_are_routed_through_a_pipeline():
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), SVCCV(C=[1, 3], cv=GroupKFold(3)).set_fit_request(groups=True))
        assert pipeline.fit(X, LABELS, groups=np.arange(90) % 3)[-1].n_splits_ == 3


def test_a_kernel_function_may_take_texts():
    words, y = ["cab", "abba", "bad", "dab", "zoo", "ooze", "fizz", "fez"], np.repeat([0, 1], 4)
    search = SVCCV(C=[0.5, 5], cv=2, kernel=lambda A, B: [[len(set(a) & set(b)) for b in B] for a in A]).fit(words, y)
    assert_array_equal(search.best_estimator_.predict(["cad", "oz"]), [0, 1])


def test_a_cell_that_fails_warns_once_and_scores_nan_as_in_a_grid_search():
    grid, fixed = {"C": [np.inf, 1, 0.01]}, {"kernel": "linear"}
    with pytest.warns(FitFailedWarning, match="1 of 3 cells .* not separable") as caught:
        ours = SVCCV(**grid, **fixed, cv=FOLDS).fit(X, LABELS)
    assert [(each.filename, isinstance(each.message, qpsvm.SearchWarning)) for each in caught] == [(__file__, True)]
    with warnings.catch_warnings(action="ignore"):
        assert_same_results(ours, GridSearchCV(SVC(**fixed), grid, cv=FOLDS).fit(X, LABELS))


def test_an_edge_of_the_default_grid_warns_and_one_of_a_given_grid_is_only_recorded():
    rows, y = column(*range(-20, -10), *range(10, 20)), np.repeat([0, 1], 10)
    with pytest.warns(qpsvm.SearchWarning, match="edge of the grid, at the smallest C") as caught:
        SVCCV(kernel="linear").fit(rows, y)
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        assert SVCCV(kernel="linear", C=[1, 2, 3]).fit(rows, y).search_.edges == {"C": "smallest"}


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"shrinking": [True, False]}, "shrinking does not change"),
        ({"C": []}, "C is an empty list"),
        ({"C": [1, -1]}, "C must"),
        ({"cv": 1}, "cv"),
        ({"scoring": "best"}, "Unknown scoring"),
        ({"C": [np.inf], "kernel": "linear"}, "not separable"),
    ],
)
def test_a_search_that_fails_names_the_cause_and_leaves_nothing_of_the_last(parameters, cause):
    search = SVCCV(C=[1, 2]).fit(X, LABELS)
    with pytest.raises(ValueError, match=cause):
        search.set_params(**parameters).fit(X, LABELS)
    assert not hasattr(search, "best_params_")
    with pytest.raises(NotFittedError):
        search.predict(X)

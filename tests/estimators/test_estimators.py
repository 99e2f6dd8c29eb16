"""The estimators, against scikit-learn's own and inside its tools."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix, issparse
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, minmax_scale
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
    parametrize_with_checks,
)

import qpsvm
from cases import blob, column, every_backend, problem
from qpsvm import estimators
from qpsvm.estimators import SVC, SVR, NuSVC, expected_failed_checks
from support import real

pytestmark = pytest.mark.usefixtures("one_thread")

NAMES = {"SVC": "c_svc", "NuSVC": "nu_svc", "SVR": "epsilon_svr", "NuSVR": "nu_svr", "OneClassSVM": "one_class"}
every_estimator = pytest.mark.parametrize("name", NAMES)


def both(name, backend="auto", **parameters):
    """Ours, and scikit-learn's at a tight tolerance."""
    return getattr(estimators, name)(backend=backend, **parameters), getattr(svm, name)(tol=1e-9, **parameters)


def values(estimator, X):
    return getattr(estimator, "decision_function", estimator.predict)(X)


@parametrize_with_checks([getattr(estimators, name)() for name in NAMES], expected_failed_checks=expected_failed_checks)
@pytest.mark.filterwarnings("ignore::qpsvm.UnfinishedWarning")
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::qpsvm.UnfinishedWarning")
def test_each_expected_failure_is_an_infeasible_nu():
    assert [name for name in NAMES if expected_failed_checks(getattr(estimators, name)())] == ["NuSVC"]
    expected = expected_failed_checks(NuSVC())
    results = check_estimator(NuSVC(), expected_failed_checks=expected, on_skip=None)
    declared = [result for result in results if result["expected_to_fail"]]
    assert {result["check_name"] for result in declared} == set(expected)
    for result in declared:
        assert type(result["exception"]) is qpsvm.InfeasibleError, result["check_name"]
        assert str(result["exception"]).startswith("nu=0.5 is infeasible"), result["check_name"]


@every_estimator
def test_column_names_are_checked_as_scikit_learn_does(name):
    check_dataframe_column_names_consistency(name, both(name)[0])


@every_estimator
def test_the_parameters_are_scikit_learns_and_backend(name):
    expected = getattr(svm, name)().get_params() | {"backend": "auto", "tol": 1e-6}
    expected |= {"probability": False} if "probability" in expected else {}
    assert getattr(estimators, name)().get_params() == expected


@pytest.mark.parametrize("container", [np.asarray, csr_matrix], ids=["dense", "sparse"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("name", "classes"), [*((name, 2) for name in NAMES), ("SVC", 4), ("NuSVC", 4)])
@pytest.mark.filterwarnings("ignore:Attribute `prob:FutureWarning")
def test_fitted_attributes_have_scikit_learns_types_shapes_order_and_signs(name, classes, kernel, container):
    X, y = problem(NAMES[name], n=80, d=6, classes=classes)
    X = container(X + np.array([30, 0, 0, 0, 0, 0]) * (name != "OneClassSVM") + 1)
    ours, theirs = (each.fit(X, y) for each in both(name, kernel=kernel, gamma=0.1))
    public = {a for a in dir(theirs) if a.endswith("_") and a[0] != "_"}
    for attribute in sorted(public):
        assert hasattr(ours, attribute) == hasattr(theirs, attribute), attribute
        if hasattr(theirs, attribute):
            mine, expected = getattr(ours, attribute), getattr(theirs, attribute)
            assert (type(mine), np.shape(mine)) == (type(expected), np.shape(expected)), attribute
            assert getattr(mine, "dtype", None) == getattr(expected, "dtype", None), attribute
            mine, expected = (each.toarray() if issparse(each) else each for each in (mine, expected))
            if attribute != "n_iter_":  # LIBSVM keeps kernel values in float32, and the offset column magnifies that.
                assert_allclose(mine, expected, atol=5e-3 * np.abs(expected).max(initial=0), err_msg=attribute)
    assert ours.certificate_.violation == max(each.violation for each in ours.certificates_) <= 1e-6


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize(("shape", "break_ties"), [("ovr", False), ("ovr", True), ("ovo", False)])
def test_multiclass_votes_as_scikit_learn_does(name, shape, break_ties):
    X, y = problem("c_svc", n=150, classes=6)
    labels, new = np.array(list("fcadeb"))[y], np.random.default_rng(1).normal(size=(1500, 4)) * 2
    ours, theirs = (each.fit(X, labels) for each in both(name, decision_function_shape=shape, break_ties=break_ties))
    new = new[np.abs(ours.model_.decision_function(new, "ovo")).min(axis=1) > 1e-4]
    assert (ours.model_.predict(new) != ours.model_.predict(new, break_ties=True)).any(), "the rows must have ties"
    assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-4)
    assert_array_equal(ours.predict(new), theirs.predict(new))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 2: 0.5}])
def test_class_weights_are_scikit_learns(class_weight):
    X, y = problem("c_svc", classes=5)
    ours, theirs = (each.fit(X, y % 3) for each in both("SVC", class_weight=class_weight))
    assert_allclose(ours.class_weight_, theirs.class_weight_)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


def test_one_class_scores_are_scikit_learns():
    X, _ = problem("one_class")
    ours, theirs = (each.fit(X) for each in both("OneClassSVM"))
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-5)


@pytest.mark.parametrize("backend", ["auto", "cvxopt", "osqp"])
@pytest.mark.parametrize(
    ("data", "name"),
    [
        *(("heart_scale", name) for name in NAMES),
        *(("satimage", name) for name in ("SVC", "NuSVC", "OneClassSVM")),
        *(("abalone", name) for name in ("SVR", "NuSVR", "OneClassSVM")),
    ],
)
def test_decision_values_on_real_data_are_scikit_learns(data, name, backend):
    X, y = real(data)
    X = minmax_scale(X, (-1, 1)) if data == "abalone" else X
    if backend != "auto" and not os.environ.get("QPSVM_SLOW_TESTS"):
        rows = np.argsort(y, kind="stable")[:: len(X) // 250]  # A sample with the classes' own proportions.
        X, y = X[rows], y[rows]
    parameters = {"decision_function_shape": "ovo"} if name.endswith("SVC") else {}
    ours, theirs = both(name, backend, **parameters)
    assert_allclose(values(ours.fit(X, y), X), values(theirs.fit(X, y), X), atol=1e-4, rtol=0)
    assert not any(solution.rescued for solution in ours.model_.solutions)


@every_estimator
def test_a_parallel_grid_search_over_a_pipeline_finds_what_scikit_learn_does(name):
    X, y = problem(NAMES[name], classes=3)
    scoring = (lambda search, X, y=None: search.score_samples(X).mean()) if y is None else None
    grid = {f"{name.lower()}__gamma": [0.01, 0.3, 3]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), each), grid, scoring=scoring, cv=3, n_jobs=2, error_score="raise")
        for each in both(name)
    )
    scores = [search.fit(X, y).cv_results_["mean_test_score"] for search in (ours, theirs)]
    assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("classes", [2, 3])
def test_calibrated_probabilities_are_scikit_learns(name, classes):
    X, y = problem("c_svc", n=90, classes=classes)
    ours, theirs = (CalibratedClassifierCV(each, ensemble=False).fit(X, y) for each in both(name))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@every_estimator
def test_a_precomputed_kernel_cross_validates_as_its_features_do(name):
    X, y = problem(NAMES[name], classes=3)
    method = "predict" if name.endswith("SVR") else "decision_function"
    ours = cross_val_predict(both(name, kernel="precomputed")[0], rbf_kernel(X, gamma=0.2), y, cv=3, method=method)
    assert_allclose(ours, cross_val_predict(both(name, gamma=0.2)[1], X, y, cv=3, method=method), atol=1e-4)


def shared_letters(A, B):
    return np.array([[len(set(a) & set(b)) for b in B] for a in A], float)


def test_a_kernel_function_may_take_texts():
    words, y = ["cab", "abba", "bad", "zoo", "ooze", "fizz", "tin", "nit", "into"], np.repeat([0, 1, 2], 3)
    ours, theirs = (each.fit(words, y) for each in both("SVC", kernel=shared_letters))
    new = ["dab", "oz", "tint"]
    assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-5)


TABLE, CLASSES = problem("c_svc", classes=3)
GRAM, WITH_NAN = rbf_kernel(TABLE, gamma=0.2), np.where(TABLE > 1.5, np.nan, TABLE)
AS_PASSED = {
    "NaN": (WITH_NAN, lambda A, B: np.nan_to_num(A) @ np.nan_to_num(B).T),
    "NaN in new rows only": (np.r_[TABLE[:40], WITH_NAN[40:]], lambda A, B: np.nan_to_num(A) @ np.nan_to_num(B).T),
    "frame": (pd.DataFrame(TABLE, columns=list("abcd")), lambda A, B: rbf_kernel(A[["a", "c"]], B[["a", "c"]])),
    "frame with text": (
        pd.DataFrame({"x": TABLE[:, 0], "word": np.where(TABLE[:, 1] > 0, "cab", "bad")}),
        lambda A, B: shared_letters(A["word"], B["word"]) + np.outer(A["x"], B["x"]),
    ),
    "row numbers": (np.arange(60)[:, None], lambda A, B: GRAM[np.ix_(A[:, 0], B[:, 0])]),
    "flat row numbers": (np.arange(60), lambda A, B: GRAM[np.ix_(A, B)]),
    "lists of row numbers": ([[i] for i in range(60)], lambda A, B: [[GRAM[a][b] for (b,) in B] for (a,) in A]),
    "sparse matrix": (csr_matrix(TABLE), lambda A, B: A * B.T),
}


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
@pytest.mark.parametrize(("X", "kernel"), AS_PASSED.values(), ids=AS_PASSED)
def test_a_kernel_function_gets_X_as_it_was_passed(name, X, kernel):
    train, new, calls = X[:40], X[40:], []
    ours = both(name, kernel=lambda A, B: calls.append((A, B)) or kernel(A, B))[0].fit(train, CLASSES[:40])
    theirs = getattr(svm, name)(kernel=kernel, tol=1e-7).fit(train, CLASSES[:40])
    assert_allclose(values(ours, new), values(theirs, new), atol=1e-4)
    assert [id(each) for each in (*calls[0], calls[1][0])] == [id(train), id(train), id(new)]
    assert ours.shape_fit_ == theirs.shape_fit_


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, pd.DataFrame])
def test_a_kernel_function_for_arrays_takes_any_table_and_leaves_a_model_of_features(container):
    def kernel(A, B):
        return A[:, :2] @ B[:, :2].T

    ours, theirs = SVC(kernel=kernel).fit(container(TABLE), CLASSES), both("SVC", kernel=kernel)[1].fit(TABLE, CLASSES)
    assert_allclose(ours.decision_function(container(TABLE)), theirs.decision_function(TABLE), atol=1e-4)
    assert_array_equal(ours.model_.predict(TABLE), theirs.predict(TABLE))
    assert_array_equal(ours.support_vectors_, TABLE[ours.support_])
    assert ours.n_features_in_ == 4


def test_a_kernel_function_whose_matrix_does_not_fit_gets_blocks_of_the_same_type(monkeypatch):
    X, y = blob(1000)
    sizes = []

    def kernel(A, B):
        sizes.append(len(A) * len(B))
        return rbf_kernel(X[A["row"]], X[B["row"]], gamma=0.5)

    rows = pd.DataFrame({"row": range(1000)})
    monkeypatch.setenv("QPSVM_MEMORY_GIB", "0.02")
    found = SVC(kernel=kernel).fit(rows, y).decision_function(rows)
    assert_allclose(found, both("SVC", gamma=0.5)[1].fit(X, y).decision_function(X), atol=1e-4)
    assert max(sizes) < 1000**2


def test_a_kernel_functions_own_error_and_a_frame_in_another_order_are_reported():
    frame = pd.DataFrame(WITH_NAN, columns=list("abcd"))
    with pytest.raises(KeyError, match="absent"):
        SVC(kernel=lambda A, B: A["absent"]).fit(frame, CLASSES)
    fitted = SVC(kernel=AS_PASSED["NaN"][1]).fit(frame, CLASSES)
    with pytest.raises(qpsvm.InputError, match="in that order"):
        fitted.predict(frame[list("badc")])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_infinite_C_keeps_every_target_within_the_tube_as_in_scikit_learn(kernel):
    y, weights = TABLE[:, 0] + 0.09 * np.sin(np.arange(60)), np.arange(60) % 5 > 0
    ours, theirs = both("SVR", C=np.inf, kernel=kernel, gamma=0.5)
    found = ours.fit(TABLE, y, weights).predict(TABLE)
    assert_allclose(found, theirs.fit(TABLE[weights], y[weights]).predict(TABLE), atol=1e-4)
    assert np.abs(found - y)[weights].max() == pytest.approx(0.1, abs=1e-5)


def test_an_infinite_C_is_refused_where_no_tube_holds_the_targets():
    with pytest.raises(qpsvm.NotSeparableError, match=r"within epsilon=0\.1 of every target"):
        SVR(C=np.inf, kernel="linear").fit(column(0, 1, 2), [0, 1, 0])


@pytest.mark.parametrize("dtype", [str, object])
def test_an_integer_key_weighs_the_label_with_its_digits(dtype):
    labels = np.array(["-1", "02", "10"], dtype)[CLASSES]
    ours = SVC(class_weight={-1: 3, 2: 0.5}).fit(TABLE, labels)
    theirs = both("SVC", class_weight={0: 3, 1: 0.5})[1].fit(TABLE, CLASSES)
    assert ours.class_weight_.tolist() == [3, 0.5, 1]
    assert_allclose(ours.decision_function(TABLE), theirs.decision_function(TABLE), atol=1e-4)
    with pytest.raises(qpsvm.InputError, match=r"names \[7\]"):
        SVC(class_weight={7: 3}).fit(TABLE, labels)


@every_backend
def test_the_backend_is_used_and_survives_cloning_and_pickling(backend):
    X, y = blob(40)
    estimator = pickle.loads(pickle.dumps(clone(SVC(backend=backend)).fit(X, y)))
    assert estimator.model_.solution.backend == ("smo" if backend == "auto" else qpsvm.get_backend(backend).name)
    assert_allclose(estimator.decision_function(X), both("SVC")[1].fit(X, y).decision_function(X), atol=1e-5)


def test_a_pickle_holds_only_the_support_vectors_even_after_attributes_are_read():
    X, y = problem("c_svc", n=1000, d=100)
    estimator = SVC(kernel="linear").fit(X, y)
    assert len(estimator.support_vectors_) < 100
    assert len(pickle.dumps(estimator)) < estimator.support_vectors_.nbytes + 20_000


@pytest.mark.parametrize("estimator", [SVC, NuSVC, SVR])
def test_max_iter_warns_once_with_scikit_learns_warning(estimator):
    with pytest.warns(ConvergenceWarning, match="max_iter=3") as caught:
        fitted = estimator(max_iter=3).fit(*blob(300))
    assert len(caught) == fitted.fit_status_ == 1
    assert isinstance(caught[0].message, qpsvm.UnfinishedWarning)
    assert fitted.certificate_.violation > 1e-6


def test_a_second_fit_leaves_nothing_of_the_first():
    X, y = problem("c_svc", classes=3)
    estimator = SVC(kernel="linear").fit(pd.DataFrame(X, columns=list("abcd")), y)
    assert estimator.coef_.shape == (3, 4)
    assert estimator.model_.feature_names == tuple("abcd")
    assert estimator.fit(*blob(20)).coef_.shape == (1, 2)
    assert not hasattr(estimator, "feature_names_in_")
    with pytest.raises(qpsvm.InputError, match="one class"):
        estimator.fit(X, np.zeros(60))
    with pytest.raises(NotFittedError):
        estimator.predict(X)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"probability": "yes"}, "probability"),
        ({"probability": True, "random_state": "now"}, "seed"),
        ({"decision_function_shape": "all"}, "decision_function_shape"),
        ({"decision_function_shape": "ovo", "break_ties": True}, "break_ties"),
        ({"max_iter": -2}, "max_iter"),
        ({"C": 0}, "C must"),
        ({"backend": "nothing"}, "cvxopt"),
    ],
)
def test_a_bad_parameter_is_named(parameters, cause):
    X, y = blob(20)
    with pytest.raises(qpsvm.InputError, match=cause):
        SVC(**parameters).fit(X, y).predict(X)


def test_an_unknown_or_positional_parameter_is_refused():
    with pytest.raises(TypeError, match="nu"):
        SVC(nu=0.5)
    with pytest.raises(TypeError, match="positional"):
        SVC(1.0)


def test_dask_tells_two_fits_with_the_same_parameters_apart():
    tokenize = pytest.importorskip("dask.base").tokenize
    assert tokenize(SVC().fit(*blob(20))) != tokenize(SVC().fit(*blob(30)))


def test_masked_values_are_not_used():
    X, y = blob(20)
    with pytest.raises(qpsvm.InputError, match="NaN"):
        SVC().fit(np.ma.masked_greater(X, 1), y)


@pytest.mark.parametrize("class_weight", [None, {1: 2}])
def test_two_classes_too_uneven_for_nu_are_refused(class_weight):
    with pytest.raises(qpsvm.InputError, match=r"nu <= 0\.[23]"):
        NuSVC(class_weight=class_weight).fit(column(*range(10)), [0] * 9 + [1])


def assert_refused_as_by_fit(X, y, largest, **options):
    with pytest.raises(qpsvm.InputError, match=f"largest feasible value is {largest}") as by_fit:
        qpsvm.fit(X, y, formulation="nu_svc", nu=0.5, **options)
    with pytest.raises(qpsvm.InputError) as by_estimator:
        NuSVC(nu=0.5, **options).fit(X, y)
    assert str(by_estimator.value) == str(by_fit.value)


def test_one_rare_class_among_three_makes_nu_infeasible():
    X, y = problem("c_svc", n=108, classes=3)
    X, y = X[np.argsort(y)][:76], np.sort(y)[:76]  # 36, 36 and 4 rows
    assert_refused_as_by_fit(X, y, 2 * 4 / 40)
    assert NuSVC(nu=0.2, gamma=0.3).fit(X, y).fit_status_ == 0


@pytest.mark.parametrize("heavy", [-1, 1])
def test_strong_class_weights_make_nu_infeasible(heavy):
    X, y = blob(60)
    assert_refused_as_by_fit(X, y, 2 * 30 / (30 + 7 * 30), class_weight={heavy: 7, -heavy: 1})

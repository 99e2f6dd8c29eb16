"""The forms that data comes in, and the errors for data that is wrong."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score

import qpsvm
from cases import blob, every_backend, every_formulation, problem

pytestmark = pytest.mark.usefixtures("one_thread")

X, Y = blob(20)


def with_value(array, value):
    array = np.array(array, type(value) if isinstance(value, float) else object)
    array[3] = value
    return array


BAD = {
    "NaN in X": ({"X": with_value(X, np.nan)}, "NaN at row 3"),
    "infinity in X": ({"X": with_value(X, -np.inf)}, "infinity at row 3"),
    "huge X": ({"X": with_value(X, 1e200)}, r"1e\+200"),
    "None in X": ({"X": with_value(X, None)}, "NaN at row 3"),
    "NA in a frame": ({"X": pd.DataFrame(with_value(X, np.nan)).convert_dtypes()}, "missing|NaN"),
    "NaN in sparse X": ({"X": sparse.csr_array(with_value(X, np.nan))}, "NaN at row 3"),
    "text in X": ({"X": with_value(X, "red")}, "red"),
    "complex X": ({"X": X * 1j}, "Complex"),
    "ragged X": ({"X": [[1, 2], [3]], "y": [0, 1]}, "rectangular"),
    "flat X": ({"X": X[:, 0]}, "reshape"),
    "no rows": ({"X": X[:0], "y": []}, "empty"),
    "no features": ({"X": X[:, :0]}, "empty"),
    "no y": ({"y": None}, "y is None"),
    "short y": ({"y": Y[1:]}, r"\(19,\).*20"),
    "wide y": ({"y": np.c_[Y, Y]}, r"\(20, 2\)"),
    "NaN in y": ({"y": with_value(Y, np.nan)}, "NaN at position 3"),
    "None in y": ({"y": with_value(Y, None)}, "missing"),
    "NaN among words": ({"y": ["a", "b", np.nan, "a"] * 5}, "missing"),
    "NA among words": ({"y": pd.array(["a", "b", None, "a"] * 5, dtype="string")}, "missing"),
    "NaN among objects": ({"y": np.array([0, 1, np.nan, 0] * 5, object)}, "missing"),
    "mixed labels": ({"y": [1, "1", "b", 2] * 5}, "mixed"),
    "one class": ({"y": np.ones(20)}, "one class"),
    "one weighted class": ({"sample_weight": Y > 0}, "one class with positive weight"),
    "continuous y": ({"y": X[:, 0]}, "epsilon_svr"),
    "continuous objects": ({"y": X[:, 0].astype(object)}, "epsilon_svr"),
    "NaN target": ({"y": with_value(Y, np.nan), "formulation": "nu_svr"}, "NaN at position 3"),
    "text target": ({"y": ["a", "b"] * 10, "formulation": "nu_svr"}, "real numbers"),
    "zero C": ({"C": 0}, "C must be a positive"),
    "negative C": ({"C": -1}, "C must be a positive"),
    "NaN C": ({"C": np.nan}, "C must"),
    "infinite C in nu-SVR": ({"C": np.inf, "formulation": "nu_svr"}, "C must"),
    "large nu": ({"nu": 1.5, "formulation": "one_class"}, "nu must"),
    "negative epsilon": ({"epsilon": -1, "formulation": "epsilon_svr"}, "epsilon must"),
    "negative gamma": ({"gamma": -1}, "gamma must"),
    "unknown gamma": ({"gamma": "best"}, "scale.*auto"),
    "fractional degree": ({"degree": 2.5}, "degree must"),
    "zero tol": ({"tol": 0}, "tol must"),
    "zero max_iter": ({"max_iter": 0}, "max_iter must"),
    "negative time_limit": ({"time_limit": -1}, "time_limit must"),
    "unknown kernel": ({"kernel": "gauss"}, "gauss.*linear, poly, rbf"),
    "unknown formulation": ({"formulation": "svr"}, "c_svc.*epsilon_svr"),
    "unknown option": ({"gama": 1}, "gama.*gamma"),
    "unknown backend": ({"backend": "cvxop"}, "cvxop.*cvxopt, cvxpy, osqp"),
    "oblong kernel matrix": ({"kernel": "precomputed"}, "square"),
    "wrong kernel result": ({"kernel": lambda A, B: A}, "shape"),
    "NaN kernel result": ({"kernel": lambda A, B: A @ B.T * np.nan}, "NaN"),
    "negative weight": ({"sample_weight": -np.ones(20)}, "negative"),
    "zero weights": ({"sample_weight": np.zeros(20)}, "zero"),
    "short weights": ({"sample_weight": [1, 2]}, "sample_weight has shape"),
    "NaN weight": ({"sample_weight": with_value(np.ones(20), np.nan)}, "sample_weight contains NaN"),
    "huge weights": ({"sample_weight": np.full(20, 1e308)}, "sample_weight"),
    "unknown class": ({"class_weight": {"1": 2}}, "not among the labels"),
    "negative class weight": ({"class_weight": {1: -2}}, "class weight must"),
    "unknown class_weight": ({"class_weight": "auto"}, "balanced"),
    "class_weight in regression": ({"class_weight": "balanced", "formulation": "nu_svr"}, "needs classes"),
    "short start": ({"start": [0, 0]}, "start has shape"),
}


@pytest.mark.parametrize(("change", "cause"), BAD.values(), ids=BAD)
@pytest.mark.filterwarnings("error")
def test_bad_input_is_refused_with_its_cause(change, cause):
    with pytest.raises(qpsvm.InputError, match=cause):
        qpsvm.fit(**{"X": X, "y": Y} | change)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("rows", "cause"), [(X[:, :1], "1 features.*2"), (X[0], "reshape"), (with_value(X, np.nan), "NaN at row 3")]
)
def test_bad_rows_are_refused_in_prediction(kernel, rows, cause):
    with pytest.raises(qpsvm.InputError, match=cause):
        qpsvm.fit(X, Y, kernel=kernel).predict(rows)


def test_a_bad_row_in_a_late_block_is_named_by_its_place_in_X():
    model = qpsvm.fit(*problem("c_svc", n=60, classes=20))
    rows = np.zeros((9000, 4))
    rows[8000] = np.nan
    with pytest.raises(qpsvm.InputError, match="row 8000"):
        model.predict(rows)


LABELS = {
    "text": ["no", "yes"],
    "bytes": np.array([b"no", b"yes"]),
    "booleans": [False, True],
    "fractions": [0.25, 0.5],
    "beyond float64": [2**60, 2**60 + 1],
    "dates": np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    "pandas text": pd.array(["no", "yes"], dtype="string"),
    "categories": pd.Categorical(["no", "yes"]),
    "NumPy text": np.array(["no", "yes"], np.dtypes.StringDType()),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_any_two_labels_come_back_as_they_went_in(labels, tmp_path):
    labels = np.array(labels) if isinstance(labels, list) else labels
    model = qpsvm.fit(X, labels[(Y > 0) * 1])
    expected = np.asarray(labels)[(qpsvm.fit(X, Y).predict(X) > 0) * 1].tolist()
    assert model.predict(X).tolist() == expected
    model.save(tmp_path / "model")
    assert qpsvm.load(tmp_path / "model").predict(X).tolist() == expected


def test_a_frames_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["height", "width"], index=np.arange(20)[::-1])
    model = qpsvm.fit(frame, pd.Series(Y), sample_weight=pd.Series(np.ones(20)))
    expected = qpsvm.fit(X, Y).decision_function(X)
    for rows in (frame, frame[["width", "height"]], frame.assign(note="x"), X):
        assert_array_equal(model.decision_function(rows), expected)
    with pytest.raises(qpsvm.InputError, match="width"):
        model.predict(frame.rename(columns={"width": "depth"}))


def test_scores_are_weighted_accuracy_and_r_squared():
    weights = np.arange(20)
    model = qpsvm.fit(X, Y)
    assert model.score(X, Y, weights) == pytest.approx(accuracy_score(Y, model.predict(X), sample_weight=weights))
    model = qpsvm.fit(X, Y, formulation="nu_svr")
    assert model.score(X, Y, weights) == pytest.approx(r2_score(Y, model.predict(X), sample_weight=weights))


def test_scoring_against_labels_of_another_type_is_refused():
    with pytest.raises(qpsvm.InputError, match="text"):
        qpsvm.fit(X, Y).score(X, Y.astype(str))


@every_formulation
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian"])
def test_sparse_and_dense_rows_give_one_model(formulation, kernel):
    X, y = problem(formulation, n=90, d=40, classes=3)
    X = np.maximum(X - 1, 0)
    X[0] *= formulation == "one_class"  # An empty row is the origin, from which one-class could not separate the rest.
    options = {"formulation": formulation, "kernel": kernel}
    expected = qpsvm.fit(X, y, "cvxopt", **options)
    model = qpsvm.fit(sparse.csr_array(X), y, **options)
    assert sparse.issparse(model.support_vectors)
    for predictor, rows in [(model, sparse.csr_array(X)), (model, X), (expected, sparse.csr_array(X))]:
        assert_allclose(predictor.decision_function(rows, "ovo"), expected.decision_function(X, "ovo"), atol=1e-5)


@pytest.mark.parametrize("form", ["csr_matrix", "csc_array", "coo_matrix", "lil_array", "dok_array", "bsr_array"])
def test_every_sparse_format_is_read(form):
    rows = getattr(sparse, form)((X * 3).astype(np.int16))
    expected = qpsvm.fit(rows.toarray(), Y).decision_function(rows.toarray())
    assert_allclose(qpsvm.fit(rows, Y).decision_function(rows), expected, atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
def test_wide_sparse_rows_are_never_made_dense(kernel):
    X = sparse.random_array((600, 200_000), density=2e-4, format="csr", rng=0)  # 960 MB if dense
    y = np.arange(600) % 3
    qpsvm.fit(X[:30], y[:30], kernel=kernel)
    tracemalloc.start()
    try:
        assert qpsvm.fit(X, y, kernel=kernel, C=100).score(X, y) == 1
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@every_backend
@every_formulation
def test_read_only_and_strided_inputs_give_the_same_model(backend, formulation):
    X, y = problem(formulation, n=24)
    X, weights = X + np.array([100, 0, 0, 0]), np.linspace(1, 2, 24)
    expected = qpsvm.fit(X, y, backend, formulation=formulation, sample_weight=weights).decision_function(X)
    for lay_out in (np.array, np.asfortranarray, lambda a: a.repeat(2, axis=0)[::2], lambda a: a[::-1].copy()[::-1]):
        given = {
            name: lay_out(a.copy()) for name, a in [("X", X), ("y", y), ("sample_weight", weights)] if a is not None
        }
        for array in given.values():
            array.flags.writeable = False
        model = qpsvm.fit(**given, backend=backend, formulation=formulation)
        assert_array_equal(model.decision_function(given["X"]), expected)


@every_backend
@pytest.mark.parametrize("kernel", ["linear", "laplacian", "precomputed", "callable"])
def test_inputs_are_left_as_they_were_and_the_model_does_not_depend_on_them(backend, kernel):
    rows = X @ X.T if kernel == "precomputed" else X.copy()
    given = {"X": rows, "y": Y.copy(), "sample_weight": np.linspace(0, 2, 20), "start": np.full(20, 5.0)}
    before = {name: array.copy() for name, array in given.items()}
    function = (lambda A, B: A @ B.T) if kernel == "callable" else kernel
    model = qpsvm.fit(**given, backend=backend, kernel=function, class_weight="balanced")
    expected = model.predict(rows)
    for name, array in given.items():
        assert_array_equal(array, before[name])
        array[...] = 0  # It is still writable, too.
    assert_array_equal(model.predict(before["X"]), expected)


@every_backend
def test_unsorted_and_repeated_sparse_entries_are_summed_but_not_touched(backend):
    parts = np.c_[X[:, 1] / 2, X[:, 0], X[:, 1] / 2].ravel(), np.tile([1, 0, 1], 20), np.arange(0, 61, 3)
    rows = sparse.csr_array(tuple(part.copy() for part in parts), shape=X.shape)
    got = qpsvm.fit(rows, Y, backend).decision_function(rows)
    assert_allclose(got, qpsvm.fit(X, Y).decision_function(X), atol=1e-5)
    for now, before in zip((rows.data, rows.indices, rows.indptr), parts, strict=True):
        assert_array_equal(now, before)

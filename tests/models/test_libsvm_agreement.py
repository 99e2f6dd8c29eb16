"""Model files go both ways between qpsvm and LIBSVM itself."""

import pickle
from ctypes import c_double
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import qpsvm
from cases import problem

svm, svmutil = pytest.importorskip("libsvm.svm"), pytest.importorskip("libsvm.svmutil")
pytestmark = pytest.mark.usefixtures("one_thread")

TYPES = ["c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"]
KERNELS = ["linear", "poly", "rbf", "sigmoid", "precomputed"]
CASES = [(formulation, k) for formulation in TYPES for k in ((2, 4) if "svc" in formulation else (2,))]


def data(formulation, classes, kernel):
    """Training rows with a third of their values zero, labels that appear out of order, and new rows."""
    X, y = problem(formulation, n=80, classes=classes)
    X, new = X * (np.abs(X) > 0.5), np.random.default_rng(1).normal(size=(60, 4))
    y = np.array([7, -3, 20, 0])[y] if "svc" in formulation else y
    return (X @ X.T, y, new @ X.T) if kernel == "precomputed" else (X, y, new)


def nodes(X, kernel):
    if kernel != "precomputed":
        return [{j: value for j, value in enumerate(row, 1) if value} for row in csr_array(X).toarray().tolist()]
    return [dict(enumerate([number, *row])) for number, row in enumerate(X.tolist(), 1)]


def answers(function, model, rows, count):
    """`svm_predict` is of no use: for nu-SVC it makes room for one decision value, however many LIBSVM writes."""
    is_kernel, values = model.param.kernel_type == KERNELS.index("precomputed"), (c_double * count)()
    both = [(function(model, svm.gen_svm_nodearray(row, isKernel=is_kernel)[0], values), values[:]) for row in rows]
    return zip(*both, strict=True)


def assert_same_answers(model, path, X, atol=1e-9):
    theirs, rows = svmutil.svm_load_model(str(path)), nodes(X, model.kernel.name)
    k = theirs.get_nr_class()
    predicted, values = answers(svm.libsvm.svm_predict_values, theirs, rows, k * (k - 1) // 2)
    np.testing.assert_allclose(model.predict(X), predicted, rtol=0, atol=atol)
    ours = model.decision_function(X, shape="ovo").reshape(len(values), -1)
    if model.classes is not None:
        places = model.classes.searchsorted(theirs.get_labels())
        pairs = [(a, b) for at, a in enumerate(places) for b in places[at + 1 :]]
        ours = np.column_stack([ours[:, model.pairs.index((min(a, b), max(a, b)))] * np.sign(a - b) for a, b in pairs])
    np.testing.assert_allclose(ours, values, rtol=0, atol=atol)
    if model.classes is not None and (model.sigmoids is not None or theirs.is_probability_model()):
        _, expected = answers(svm.libsvm.svm_predict_probability, theirs, rows, k)
        np.testing.assert_allclose(model.predict_proba(X)[:, places], expected, rtol=0, atol=atol)


def trained_by_libsvm(path, X, y, options, kernel="rbf"):
    task = svmutil.svm_problem(np.ones(len(X)) if y is None else y, nodes(X, kernel), isKernel=kernel == "precomputed")
    svmutil.svm_save_model(str(path), svmutil.svm_train(task, f"-q -t {KERNELS.index(kernel)} {options}"))
    return qpsvm.load(path)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("formulation", "classes"), CASES)
def test_libsvm_gives_the_answers_of_a_model_that_we_wrote(formulation, classes, kernel, tmp_path):
    X, y, new = data(formulation, classes, kernel)
    model = qpsvm.fit(X, y, formulation=formulation, kernel=kernel, gamma=0.05, coef0=0.3, degree=2, nu=0.7)
    if model.classes is not None:
        model = replace(model, sigmoids=np.random.default_rng(0).normal([-2, 0], 0.5, (len(model.pairs), 2)))
    model.save(path := tmp_path / "model", format="libsvm")
    assert_same_answers(model, path, new)
    assert_same_answers(qpsvm.load(path), path, new)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("formulation", "classes"), CASES)
def test_we_give_the_answers_of_a_model_that_libsvm_wrote(formulation, classes, kernel, tmp_path):
    X, y, new = data(formulation, classes, kernel)
    options = f"-s {TYPES.index(formulation)} -g 0.05 -r 0.3 -d 2 -n 0.7 -b 1"
    model = trained_by_libsvm(path := tmp_path / "theirs", X, y, options, kernel)
    assert_same_answers(model, path, new)
    assert_same_answers(model, path, new[:1])

    model.save(tmp_path / "ours")
    pickle.loads(pickle.dumps(qpsvm.load(tmp_path / "ours"))).save(again := tmp_path / "again", format="libsvm")
    svmutil.svm_save_model(str(again), svmutil.svm_load_model(str(again)))
    assert again.read_text().replace("-0 ", "0 ") == path.read_text().replace("-0 ", "0 ")


def test_tied_votes_go_to_the_label_that_libsvm_saw_first(tmp_path):
    rng = np.random.default_rng(0)
    X, y, new = rng.normal(size=(60, 3)), np.tile([3, 1, 4, 2], 15), rng.normal(size=(500, 3))
    model = trained_by_libsvm(path := tmp_path / "model", X, y, "-c 10")
    votes = model.decision_function(new).round()
    assert (model.classes[votes.argmax(axis=1)] != model.predict(new)).any()
    assert_same_answers(model, path, new)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_decision_value_of_zero_gives_the_same_label(classes, tmp_path):
    model = qpsvm.fit(*problem("c_svc", classes=classes), kernel="linear", intercept=False)
    model.save(path := tmp_path / "model", format="libsvm")
    assert_same_answers(model, path, np.zeros((1, 4)))


@pytest.mark.parametrize("kernel", KERNELS[:4])
@pytest.mark.parametrize("width", [2, 7])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_rows_may_be_narrower_or_wider_than_the_support_vectors(kernel, width, form, tmp_path):
    X, y, _ = data("c_svc", 3, kernel)
    model = trained_by_libsvm(path := tmp_path / "model", X * [1, 0, 1, 1], y, "-b 1", kernel)
    assert_same_answers(model, path, form(np.random.default_rng(0).normal(size=(20, width))))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("kernel", "scale", "offset"), [("rbf", 1, 1e7), ("linear", 1, 1e7), ("linear", [1, 1e4, 1e8, 1], 0)]
)
def test_far_off_and_unscaled_columns_keep_their_digits(kernel, scale, offset, form, classes, tmp_path):
    X, y = problem("c_svc", classes=classes)
    model = qpsvm.fit(X := form(X * scale + offset), y, kernel=kernel, gamma=0.3)
    assert model.expansion.shift is not None or model.expansion.weights is not None
    model.save(path := tmp_path / "model", format="libsvm")
    assert_same_answers(model, path, X, atol=1e-7)
    assert_same_answers(qpsvm.load(path), path, X, atol=1e-7)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_model_without_support_vectors_goes_both_ways(kernel, tmp_path):
    X, y, new = data("epsilon_svr", 2, kernel)
    ours = qpsvm.fit(X, y, formulation="epsilon_svr", kernel=kernel, epsilon=100)
    ours.save(tmp_path / "ours", format="libsvm")
    assert_same_answers(ours, tmp_path / "ours", new)
    theirs = trained_by_libsvm(tmp_path / "theirs", X, y, "-s 3 -p 100", kernel)
    assert ours.support_vectors.shape[0] == theirs.support_vectors.shape[0] == 0
    theirs.save(tmp_path / "saved")
    assert_same_answers(qpsvm.load(tmp_path / "saved"), tmp_path / "theirs", new)


@pytest.mark.parametrize(("kernel", "first"), [("rbf", 0), ("rbf", 1), ("precomputed", 0)])
def test_a_data_file_means_the_same_to_libsvm_and_to_both_models(kernel, first, tmp_path):
    X, y = problem("c_svc", n=30, classes=3)
    if kernel == "precomputed":  # Ids in any order, and with gaps.
        ids, K = np.random.default_rng(0).permutation(40)[:30] + 1, np.zeros((30, 41))
        K[:, 0], K[:, ids] = ids, X @ X.T
        X = K
    rows = [dict(enumerate(row, first)) for row in X.tolist()]
    lines = [f"{label} " + " ".join(f"{j}:{v}" for j, v in row.items()) for label, row in zip(y, rows, strict=True)]
    (source := tmp_path / "data").write_text("\n".join(lines))
    model = qpsvm.files.read(source).fit(kernel=kernel)
    model.save(path := tmp_path / "model", format="libsvm")
    expected = svmutil.svm_predict([], rows, svmutil.svm_load_model(str(path)), "-q")[0]
    assert len(set(expected)) == 3
    for each in (model, qpsvm.load(path)):
        assert qpsvm.files.predict(each, source).values.tolist() == expected

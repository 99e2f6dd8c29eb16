"""Inputs on which other SVM and QP tools go wrong silently, each with its known answer, on every backend."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import load_breast_cancer
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel

import qpsvm
from cases import blob, column, every_backend, every_formulation, problem

pytestmark = pytest.mark.usefixtures("one_thread")

Y = [-1, -1, 1, 1]
XOR = np.array([[-2, 2], [2, -2], [-2, -2], [2, 2]]), np.array([1, 1, -1, -1])


def linear(X, y, backend, **options):
    model = qpsvm.fit(X, y, backend, kernel="linear", **options)
    assert model.status == "optimal"
    return model


@every_backend
@pytest.mark.parametrize(
    ("kernel", "alpha", "value"),
    [
        ({"kernel": "poly", "degree": 2, "gamma": 1, "coef0": 1}, 1 / 128, 1),
        ({"kernel": "rbf", "gamma": 0.5}, 1, (1 - np.exp(-8)) ** 2),
    ],
    ids=["poly", "rbf"],
)
def test_xor_has_its_textbook_answer(backend, kernel, alpha, value):
    X, y = XOR
    model = qpsvm.fit(X, y, backend, **kernel)
    assert not model.solution.rescued
    assert_allclose(model.alpha, alpha, rtol=1e-8)
    assert model.b == pytest.approx(0, abs=1e-8)
    assert_allclose(model.decision_function(X), value * y, rtol=1e-8)


@every_backend
def test_w_has_every_feature_and_b_counts_once(backend):
    # The hard margin between u and -u, moved by c, is w = u / |u|^2 and b = -w'c.
    u, c = np.array([1.0, -2, 3, 0.5, 4]), np.arange(5.0)
    model = linear(np.array([-2 * u, -u, u, 3 * u]) + c, Y, backend, C=100)
    assert_allclose(model.w, u / (u @ u), rtol=1e-7)
    assert model.b == pytest.approx(-(u @ c) / (u @ u), rel=1e-7)


@every_backend
def test_a_decision_value_of_zero_still_gives_a_label(backend):
    assert linear(column(-1, 1), ["no", "yes"], backend).predict([[0]])[0] in ("no", "yes")


@every_backend
@pytest.mark.parametrize(("scale", "C"), [(1e4, 1), (1e6, 1), (1e8, 1), (3e7, 50), (1e-4, 1e9), (1e-8, np.inf)])
def test_a_separable_line_has_one_answer_at_any_scale(backend, scale, C):
    X = column(1, 2, 3, 4) * scale
    model = linear(X, Y, backend, C=C)
    assert_allclose(model.decision_function(X), [-3, -1, 1, 3], atol=1e-6)
    assert model.b == pytest.approx(-5, abs=1e-6)


@every_backend
@pytest.mark.parametrize("offset", [1e4, -1e6, 1e9])
def test_a_separable_line_has_one_answer_at_any_offset(backend, offset):
    X = column(0, 1, 2, 3) + offset
    model = linear(X, Y, backend, C=10)
    assert_allclose(model.decision_function(X), [-3, -1, 1, 3], atol=1e-6)
    assert model.b == pytest.approx(-3 - 2 * offset, rel=1e-7)


@every_backend
@pytest.mark.parametrize("C", [1e-4, 1e-8])
def test_a_tiny_C_puts_the_nearest_pair_at_the_bound(backend, C):
    assert_allclose(linear(column(0, 1, 2, 3), [-1, -1, -1, 1], backend, C=C).alpha / C, [0, 0, 1, 1], atol=1e-6)


@every_backend
def test_bounded_vectors_have_no_say_in_b(backend):
    model = linear(column(-1, 1, 3, -3, 4), [-1, 1, 1, -1, -1], backend)
    assert (model.w[0], model.b) == pytest.approx((0.5, -0.5), abs=1e-6)


@every_backend
@pytest.mark.parametrize(("last", "C"), [(10, 1e-3), (30, 1e-6)])
def test_without_a_free_vector_b_is_the_middle_of_its_interval(backend, last, C):
    model, w = linear(column(0, 1, 2, last), Y, backend, C=C), C * (last + 1)
    assert_array_equal(model.alpha, C)
    assert model.w[0] == pytest.approx(w, rel=1e-9)
    assert model.b == pytest.approx((-1 + 1 - w * last) / 2, rel=1e-7)


@every_backend
def test_unscaled_breast_cancer_data_has_its_known_optimum(backend):
    if backend == "slsqp" and not os.environ.get("QPSVM_SLOW_TESTS"):
        pytest.skip("It takes over a minute. Set QPSVM_SLOW_TESTS=1.")
    model = linear(*load_breast_cancer(return_X_y=True), backend)
    assert model.objective == pytest.approx(-48.875726, abs=1e-6)
    assert model.b == pytest.approx(7.9603, abs=1e-4)


@every_backend
def test_large_overlapping_features_have_their_known_optimum(backend):
    X, y = blob(100)
    assert linear(X * 1e3, y, backend).objective == pytest.approx(-63.237746, abs=1e-5)


@every_backend
def test_a_polynomial_kernel_of_huge_values_has_its_known_optimum(backend):
    model = qpsvm.fit(*blob(40), backend, kernel="poly", degree=3, gamma=100)
    assert model.status == "optimal"
    assert model.objective == pytest.approx(-12.200548, abs=1e-5)


@every_backend
@pytest.mark.parametrize(
    ("X", "y", "kernel"),
    [
        (column(0, 1, 2), [1, -1, 1], "linear"),
        (column(0, 1, 2) * 1e6 + 1e9, [1, -1, 1], "linear"),
        (*XOR, "linear"),
        (*blob(100), "linear"),
        (*blob(60), "poly"),
        (column(0, 1, 1, 2), Y, "rbf"),
    ],
    ids=["line", "far line", "xor", "blob", "blob poly", "contradiction"],
)
def test_a_hard_margin_between_overlapping_classes_is_refused(backend, X, y, kernel):
    with pytest.raises(qpsvm.NotSeparableError, match="finite C"):
        qpsvm.fit(X, y, backend, kernel=kernel, C=np.inf)


def _sigmoid(A, B):
    return sigmoid_kernel(A, B, gamma=1, coef0=-1)


@every_backend
@pytest.mark.parametrize("form", ["sigmoid", "precomputed", "callable", "poly"])
def test_an_indefinite_kernel_is_stationary_or_refused_but_never_optimal(backend, form):
    X, y = blob(60)
    K = (X @ X.T - 1) ** 2 if form == "poly" else _sigmoid(X, X)
    options = {"kernel": _sigmoid if form == "callable" else form, "gamma": 1, "coef0": -1, "degree": 2}
    X = K if form == "precomputed" else X
    if not qpsvm.get_backend(backend).capabilities.indefinite:
        assert backend not in ("smo", "auto")
        with pytest.raises(qpsvm.NonConvexError, match="indefinite"):
            qpsvm.fit(X, y, backend, **options)
        return
    model = qpsvm.fit(X, y, backend, **options)
    assert model.status == "stationary"
    assert "indefinite" in str(model.solution)
    margins = y * (K @ (model.alpha * y) + model.b)
    assert margins[model.alpha < 1].min() >= 1 - 1e-6
    assert margins[model.alpha > 0].max() <= 1 + 1e-6


@pytest.mark.parametrize("backend", ["auto", "smo"])
def test_one_negative_direction_among_many_rows_is_found(backend):
    X, y = blob(700)
    K = rbf_kernel(X)
    K[[301, 500], [500, 301]] = 1.5
    assert qpsvm.fit(K, y, backend, kernel="precomputed").status == "stationary"


@every_backend
def test_a_kernel_that_is_definite_only_along_the_equality_is_solved(backend):
    # -|x - z|^2 / 2 is the linear kernel plus terms that the equality cancels.
    X, y = blob(40)
    K = -((X[:, None] - X) ** 2).sum(axis=2) / 2
    model = qpsvm.fit(K, y, backend, kernel="precomputed")
    assert model.status == "optimal"
    assert "verified" in str(model.solution)
    assert_allclose(model.decision_function(K), linear(X, y, "cvxopt").decision_function(X), atol=1e-5)


@every_backend
@pytest.mark.parametrize("form", ["precomputed", "callable"])
def test_a_kernel_that_is_not_symmetric_is_refused(backend, form):
    def skewed(A, B):
        return A @ np.array([[1, 0.5], [0, 1]]) @ B.T

    X, y = blob(30)
    with pytest.raises(qpsvm.InputError, match="not symmetric"):
        qpsvm.fit(X if form == "callable" else skewed(X, X), y, backend, kernel=skewed if form == "callable" else form)


@pytest.mark.parametrize("form", ["precomputed", "callable"])
def test_one_asymmetric_entry_among_many_rows_is_found(form):
    X, y = blob(700)
    K = rbf_kernel(X)
    K[3, 690] += 0.1

    def looked_up(A, B):
        return K[np.ix_(A[:, 0].astype(int), B[:, 0].astype(int))]

    with pytest.raises(qpsvm.InputError, match="not symmetric"):
        qpsvm.fit(K, y, kernel=form) if form == "precomputed" else qpsvm.fit(column(*range(700)), y, kernel=looked_up)


@every_backend
def test_other_number_types_give_the_float64_model(backend):
    X, y = blob(40)
    X = (X * 4).round()
    expected = qpsvm.fit(X, y.astype(float), backend).decision_function(X)
    for rows, labels in [(X.astype(np.int8), y), (X.astype(np.float32), y > 0), (X.tolist(), y.tolist())]:
        assert_array_equal(qpsvm.fit(rows, labels, backend).decision_function(rows), expected)


@every_backend
@pytest.mark.parametrize("kernel", [rbf_kernel, lambda X: X @ X.T], ids=["rbf", "linear"])
def test_a_float32_kernel_matrix_gives_the_float64_model(backend, kernel):
    X, y = blob(60)
    K = kernel(X)
    single = qpsvm.fit(K.astype(np.float32), y, backend, kernel="precomputed")
    assert single.status == "optimal"
    expected = qpsvm.fit(K, y, "cvxopt", kernel="precomputed").decision_function(K)
    assert_allclose(single.decision_function(K.astype(np.float32)), expected, atol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
@pytest.mark.parametrize("formulation", ["c_svc", "nu_svc", "epsilon_svr", "nu_svr"])
def test_an_offset_changes_no_prediction(formulation, kernel, container):
    X, y = problem(formulation, n=90, classes=3)
    # Both sets are exact at either offset. One row and many rows are predicted by different code.
    X, new = (X * 1024).round() / 1024, np.random.default_rng(1).integers(-3000, 3000, (4000, 4)) / 1024
    offset, options = np.array([1e9, 0, -1e6, 1e4]), {"formulation": formulation, "kernel": kernel, "gamma": 0.3}
    expected = qpsvm.fit(X, y, **options).decision_function(new, "ovo")
    far = qpsvm.fit(container(X + offset), y, **options)
    for rows in (slice(1), slice(None)):
        assert_allclose(far.decision_function(container(new[rows] + offset), "ovo"), expected[rows], atol=1e-5)


@every_formulation
def test_two_groups_far_apart_are_each_predicted_exactly(formulation):
    # No one shift brings both near zero, so distances cannot come from norms.
    X, y = problem(formulation, n=120)
    near, far = X.copy(), X.copy()
    near[::2, 0] = far[::2, 0] = (X[::2, 0] * 1024).round() / 1024
    near[::2, 0] += 64
    far[::2, 0] += 1e9
    expected = qpsvm.fit(near, y, formulation=formulation, gamma=0.3).decision_function(near)
    model = qpsvm.fit(far, y, formulation=formulation, gamma=0.3)
    for copies in (1, 50):
        assert_allclose(model.decision_function(np.tile(far, (copies, 1)))[:120], expected, atol=1e-5)


@every_backend
@pytest.mark.parametrize("formulation", ["epsilon_svr", "nu_svr"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_regression_follows_the_units_of_its_targets(backend, formulation, scale, offset):
    X, y = problem(formulation, n=30)
    expected = qpsvm.fit(X, y, "cvxopt", formulation=formulation).predict(X)
    model = qpsvm.fit(X, y * scale + offset, backend, formulation=formulation, C=scale, epsilon=0.1 * scale)
    assert_allclose((model.predict(X) - offset) / scale, expected, atol=1e-5)

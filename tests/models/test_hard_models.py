"""Weights, nu, one-class boundaries and row order: where other SVM tools give another model than was asked for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import qpsvm
from cases import blob, column, every_backend, every_formulation, problem

pytestmark = pytest.mark.usefixtures("one_thread")


def assert_same_function(model, expected, X):
    assert_allclose(model.decision_function(X, "ovo"), expected.decision_function(X, "ovo"), atol=1e-5)


@every_backend
@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_a_zero_weight_keeps_the_other_rows_numbers(backend, kernel):
    X = column(9, -1, 1)
    X = X @ X.T if kernel == "precomputed" else X
    model = qpsvm.fit(X, [1, 0, 1], backend, kernel=kernel, sample_weight=[0, 1, 1])
    assert_array_equal(model.support, [1, 2])
    assert_allclose(model.decision_function(X), [9, -1, 1], atol=1e-6)


@every_backend
@pytest.mark.parametrize("weights", [{"sample_weight": [0, 0, 1, 1, 1, 1]}, {"class_weight": {0: 0}}])
def test_a_class_without_weight_is_never_predicted(backend, weights):
    X = column(*range(6))
    model = qpsvm.fit(X, [0, 0, 1, 1, 2, 2], backend, kernel="linear", **weights)
    assert_array_equal(model.predict(X), [1, 1, 1, 1, 2, 2])


@every_backend
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_weight_of_five_equals_five_copies(backend, class_weight):
    X, y, weights = column(0, 1, 2, 5), np.array([-1, -1, 1, 1]), [1, 1, 1, 5]
    weighted = qpsvm.fit(X, y, backend, sample_weight=weights, class_weight=class_weight)
    copied = qpsvm.fit(X.repeat(weights, axis=0), y.repeat(weights), backend, class_weight=class_weight)
    assert weighted.kernel.gamma == pytest.approx(1 / X.repeat(weights).var())
    assert_same_function(weighted, copied, X)


@every_backend
@every_formulation
def test_weights_equal_copies_in_every_model(backend, formulation):
    X, y = problem(formulation, n=24, classes=3)
    weights = np.random.default_rng(1).integers(0, 4, 24)
    options = {"formulation": formulation, "nu": 0.3}
    weighted = qpsvm.fit(X, y, backend, sample_weight=weights, **options)
    copied = qpsvm.fit(X.repeat(weights, axis=0), None if y is None else y.repeat(weights), "cvxopt", **options)
    assert_same_function(weighted, copied, X)
    assert weights[weighted.support].all()
    assert not any(solution.rescued for solution in weighted.solutions)


@every_formulation
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_a_wild_row_without_weight_changes_nothing(formulation, kernel):
    X, y = problem(formulation)
    X, options = X + 1, {"formulation": formulation, "kernel": kernel, "nu": 0.9}
    wild_y = None if y is None else np.r_[10**12, y]
    weighted = qpsvm.fit(np.r_[[[1e12] * 4], X], wild_y, sample_weight=np.r_[0, np.ones(60)], **options)
    assert_same_function(weighted, qpsvm.fit(X, y, **options), X)


@every_backend
def test_class_weights_count_as_copies_in_nu_svc(backend):
    X, y = blob(60)
    copies, options = np.where(y > 0, 3, 1), {"formulation": "nu_svc", "nu": 0.3, "gamma": 2}
    weighted = qpsvm.fit(X, y, backend, class_weight={-1: 1, 1: 3}, **options)
    assert_same_function(weighted, qpsvm.fit(X.repeat(copies, axis=0), y.repeat(copies), **options), X)


@every_backend
def test_class_weights_change_a_nu_svc_model(backend):
    X, y = blob(60)
    plain, weighted = (
        qpsvm.fit(X, y, backend, formulation="nu_svc", nu=0.3, class_weight=weights)
        for weights in (None, {-1: 1, 1: 3})
    )
    assert np.abs(plain.decision_function(X) - weighted.decision_function(X)).max() > 0.1


@every_backend
@pytest.mark.parametrize(
    ("y", "weights", "bound"),
    [([0] * 9 + [1], None, "0.2"), ([0] * 5 + [1] * 5, [7] * 5 + [1] * 5, "0.25"), ([0] * 7 + [1, 1, 2], None, "0.25")],
)
def test_an_infeasible_nu_is_refused_with_its_bound_before_any_kernel_work(backend, y, weights, bound):
    def kernel(A, B):
        raise AssertionError("the kernel was called")

    with pytest.raises(qpsvm.InputError, match=rf"nu <= {bound}\b"):
        qpsvm.fit(column(*range(10)), y, backend, formulation="nu_svc", kernel=kernel, sample_weight=weights)


@every_backend
def test_the_largest_feasible_nu_fits(backend):
    X, y = column(*range(9), 20), [0] * 9 + [1]
    assert_array_equal(qpsvm.fit(X, y, backend, formulation="nu_svc", nu=0.2, kernel="linear").predict(X), y)


@every_backend
@pytest.mark.parametrize("nu", [1e-6, 0.01, 0.3, 1])
def test_nu_bounds_the_share_of_outliers_and_of_support_vectors(backend, nu):
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = qpsvm.fit(X, backend=backend, formulation="one_class", nu=nu)
    assert (model.predict(X) == -1).sum() <= nu * 200 <= len(model.support)


@every_backend
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
def test_a_point_on_the_one_class_boundary_is_an_inlier(backend, kernel):
    X = np.random.default_rng(2).normal(size=(50, 3)) + 4
    model = qpsvm.fit(X, backend=backend, formulation="one_class", nu=0.21, kernel=kernel)
    boundary = X[(model.alpha > 0) & (model.alpha < 1)]
    assert_allclose(model.decision_function(boundary) / model.b, 0, atol=1e-5)
    assert all(model.predict(row[None]) == 1 for row in boundary)
    assert (model.predict(np.tile(boundary, (3000, 1))) == 1).all()


@every_backend
def test_identical_points_are_all_inliers(backend):
    X = np.full((7, 2), 3.3)
    assert (qpsvm.fit(X, backend=backend, formulation="one_class").predict(X) == 1).all()


@every_backend
def test_sparse_input_with_int64_indices_fits(backend):
    X, y = blob(40)
    X[np.abs(X) < 0.5] = 0
    sparse = csr_array(X)
    sparse.indices, sparse.indptr = sparse.indices.astype(np.int64), sparse.indptr.astype(np.int64)
    expected = qpsvm.fit(X, y, "cvxopt").decision_function(X)
    assert_allclose(qpsvm.fit(sparse, y, backend).decision_function(sparse), expected, atol=1e-5)


@every_backend
@every_formulation
def test_the_order_of_rows_does_not_matter(backend, formulation):
    X, y = problem(formulation, n=36, classes=3)
    order = np.arange(36) if y is None else np.argsort(y)
    forward, backward = (
        qpsvm.fit(X[rows], None if y is None else y[rows], backend, formulation=formulation)
        for rows in (order, order[::-1])
    )
    assert_same_function(forward, backward, X)


@every_backend
def test_a_nu_svc_without_a_margin_is_refused_with_its_pair(backend):
    X, y = column(-9, -8, -7, -6, 0, 1, 2, 3, 0.5, 1.5, 2.5, 1.2), list("aaaabbbbcccc")
    error, cause = qpsvm.NotSeparableError, "'b' and 'c'.*Raise nu"
    if backend == "libsvm":  # It divides alpha by the margin itself, and so has no answer to certify.
        error, cause = qpsvm.NotCertifiedError, "not finite"
    with pytest.raises(error, match=cause):
        qpsvm.fit(X, y, backend, formulation="nu_svc", nu=0.3, kernel="linear")

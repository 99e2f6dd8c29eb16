"""Reading a QP back into one of LIBSVM's models."""

from dataclasses import replace

import numpy as np
import pytest
import sklearn.svm
from scipy import sparse
from solver_cases import FORMULATIONS, data, qp_of

import qpsvm

pytestmark = pytest.mark.usefixtures("one_thread")


def assert_raw_objective_is_the_references(qp):
    solution = qpsvm.solve(qp, "libsvm", refine=False)
    assert solution.raw.infeasibility < 1e-9
    assert solution.raw.objective == pytest.approx(qpsvm.solve(qp, "cvxopt").certificate.objective, rel=1e-6)


@pytest.mark.parametrize("formulation", FORMULATIONS)
@pytest.mark.parametrize("kernel", ["poly", "laplacian", lambda A, B: (A @ B.T + 1) ** 2])
def test_weights_and_kernels_are_carried_over(formulation, kernel):
    weights = np.arange(40) % 3 * 0.7
    assert_raw_objective_is_the_references(qp_of(formulation, kernel=kernel, coef0=1, nu=0.3, sample_weight=weights))


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_sparse_rows_with_long_indices_are_taken(formulation):
    X, y = data(formulation)
    X = sparse.csr_array(X * (np.random.default_rng(0).random((40, 3)) < 0.5) @ np.eye(3, 200))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert_raw_objective_is_the_references(qpsvm.dual(X, y, formulation=formulation, gamma=0.5))


@pytest.mark.parametrize("formulation", ["nu_svc", "one_class", "nu_svr"])
def test_the_largest_nu_is_taken(formulation):
    assert_raw_objective_is_the_references(qp_of(formulation, nu=1, C=100, sample_weight=np.full(40, 0.1)))


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_any_other_linear_term_is_refused(formulation):
    qp = qp_of(formulation)
    with pytest.raises(qpsvm.InputError, match="none of them"):
        qpsvm.solve(replace(qp, p=qp.p + np.linspace(0, 0.01, qp.n)), "libsvm")


def test_any_other_total_is_refused():
    with pytest.raises(qpsvm.InputError, match=r"totals \[1.5\]"):
        qpsvm.solve(replace(qp_of(), total=np.array([1.5])), "libsvm")


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_a_library_that_patches_scikit_learn_does_not_replace_libsvm(formulation, monkeypatch):
    for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):  # As sklearnex.patch_sklearn does.
        monkeypatch.setattr(sklearn.svm, name, lambda **options: pytest.fail("the replacement was used"))
    assert_raw_objective_is_the_references(qp_of(formulation))

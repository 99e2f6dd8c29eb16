"""A pytest plug-in that puts our estimators in the place of scikit-learn's, to run its own tests on them.

    PYTHONPATH=tests/estimators pytest -p swap --pyargs sklearn.svm.tests -rx

Each test that makes one of them gets the property `uses_qpsvm` in a JUnit report.
"""

import pytest
from sklearn import svm

from qpsvm import estimators
from qpsvm.estimators.base import BaseSVM

LISTED_FOR = "1.9."
"""The releases of scikit-learn whose tests are named below."""
EXPECTED_FAILURES = {
    "It uses a private name.": ["test_tweak_params", "test_svc_raises_error_internal_representation"],
    "It expects scikit-learn's wording.": [
        "test_libsvm_convergence_warnings",
        "test_timeout",
        "test_svc_nonfinite_params",
        "test_negative_sample_weights_mask_all_samples[weights-are-zero",
    ],
    # The rest are rows of "Deliberate differences" in docs/estimators.md.
    "A negative weight is refused.": [
        "test_negative_sample_weights_mask_all_samples[weights-are-negative",
        "test_negative_weights_svc_leave_just_one_label",
        "test_negative_weights_svc_leave_two_labels[partial-mask-label-1",
        "test_negative_weight_equal_coeffs[partial-mask-label-1",
    ],
    "Probabilities are not deprecated.": [
        "test_probability_raises_futurewarning",
        "test_svc_nusvc_probA_probB_deprecated",
    ],
    "Sparse input is accepted everywhere.": ["test_bad_input", "test_sparse_precomputed"],
    "A decision value of exactly 0 is a vote for the first class.": ["test_svc_ovr_tie_breaking"],
    "A kernel function's result of the wrong shape is refused in fit.": ["test_svr_errors"],
    "A kernel function gets only the support vectors, and this one is right only for a square matrix.": [
        "test_custom_kernel_not_array_input[SVC]"
    ],
    "A nu-SVC whose optimum is w = 0 is an error.": ["test_n_iter_libsvm[42-4-NuSVC"],
}
MAY_FAIL = {"Identical rows may share their alpha in any way, and iris has two.": ["-rbf-X_train3-None-X_test3]"]}


def pytest_configure():
    for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
        setattr(svm, name, getattr(estimators, name))


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, names in EXPECTED_FAILURES.items():
            if item.name.startswith(tuple(names)):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
        for reason, endings in MAY_FAIL.items():
            if item.name.endswith(tuple(endings)):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=False))


@pytest.fixture(autouse=True)
def _note_use(monkeypatch, request):
    def new(cls, *arguments, **parameters):
        request.node.user_properties.append(("uses_qpsvm", cls.__name__))
        return object.__new__(cls)

    monkeypatch.setattr(BaseSVM, "__new__", new)

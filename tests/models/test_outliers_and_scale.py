"""Inputs whose scale is set by one row, or by a tiny C, must not loosen the certificate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import qpsvm


@pytest.mark.parametrize("backend", ["auto", "cvxopt"])
@pytest.mark.parametrize("formulation", ["one_class", "nu_svc", "c_svc"])
def test_moving_a_row_that_is_no_support_vector_further_out_changes_nothing(formulation, backend):
    X = np.random.default_rng(0).normal(size=(500, 5)) + 3
    y = X[:, 0] + X[:, 1] / 2 > 4.5
    y[7] = True
    models = []
    for far in (100, 999_999):
        X[7, 0] = far
        models.append(qpsvm.fit(X, y, backend, formulation=formulation, kernel="poly", gamma=0.2))
    assert 7 not in models[0].support
    assert models[1].objective == pytest.approx(models[0].objective, rel=1e-6)
    near, far = (model.decision_function(X[8:]) for model in models)
    assert_allclose(far, near, atol=1e-4 * np.abs(near).max())


@pytest.mark.parametrize("scale", [1e-3, 1e-5])
def test_w_keeps_its_digits_where_all_of_f_is_far_below_a_margin(scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 5))
    y = X[:, 0] + rng.normal(size=400) / 2 > 0.5
    ours, reference = (qpsvm.fit(X * scale, y, backend, kernel="linear").w for backend in ("smo", "cvxopt"))
    assert_allclose(ours, reference, atol=1e-3 * np.abs(reference).max())


def test_rows_without_weight_do_not_loosen_the_certificate():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    qp = qpsvm.dual(X, formulation="one_class", nu=0.3, sample_weight=np.arange(5000) % 10 == 0)
    assert qpsvm.certify(qp, qpsvm.solve(qp).alpha).violation <= 1e-6


@pytest.mark.parametrize("scale", [1e-45, 1e40])
def test_regression_scales_with_its_targets_beyond_the_range_of_float32(scale):
    X = np.random.default_rng(0).normal(size=(1500, 3))
    y = np.sin(X[:, 0])
    plain, scaled = (qpsvm.fit(X, y * k, formulation="epsilon_svr", C=k, epsilon=0.1 * k) for k in (1, scale))
    assert_allclose(scaled.predict(X) / scale, plain.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    "options", [{"C": 1e-200, "sample_weight": 1e-200}, {"formulation": "one_class", "nu": 1e-300}], ids=str
)
def test_alphas_that_would_underflow_are_refused(options):
    with pytest.raises(qpsvm.InputError, match="too small for float64"):
        qpsvm.fit(np.eye(4), [0, 0, 1, 1], **options)


@pytest.mark.parametrize(
    "y", [np.ma.array([0, 0, 1, 1], mask=[0, 1, 0, 0]), np.array(["2020", "NaT", "2021", "2021"], "datetime64[Y]")]
)
def test_masked_labels_and_missing_dates_are_refused(y):
    with pytest.raises(qpsvm.InputError, match="missing labels"):
        qpsvm.fit(np.eye(4), y)


def test_how_wild_one_target_is_does_not_matter_among_mostly_zeros():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    y, predictions = np.maximum(X[:, 0] - 1, 0), []
    for wild in (100, 1e8):
        y[3] = wild
        predictions.append(qpsvm.fit(X, y, formulation="epsilon_svr").predict(X))
    assert_allclose(*predictions, atol=1e-5)


def test_a_nu_below_the_noise_level_is_refused_without_solving_to_the_floor():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    with pytest.raises(qpsvm.NotSeparableError, match="no margin"):
        qpsvm.fit(X, X[:, 0] + rng.normal(size=1500) / 2 > 0, formulation="nu_svc", nu=0.01, time_limit=120)

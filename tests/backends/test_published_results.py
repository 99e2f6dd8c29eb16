"""The figures are LIBSVM's: published ones, or scikit-learn's at a tolerance of 1e-9."""

import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler
from solver_cases import ADAPTERS, INDIRECT

import qpsvm
from support import real

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.mark.parametrize("backend", [*qpsvm.available_backends(), *INDIRECT, "decomposed/osqp"])
def test_heart_scale_has_its_known_solution(backend):
    model = qpsvm.fit(*real("heart_scale"), C=1, gamma=1 / 13, backend=backend)
    assert model.solution.raw.objective == pytest.approx(-100.877292, rel=1e-6)
    assert model.objective == pytest.approx(-100.877292, abs=1e-6)
    assert model.b == pytest.approx(-0.424508, abs=2e-6)
    assert (len(model.support), np.count_nonzero(model.alpha == 1)) == (132, 107)


@pytest.mark.parametrize("backend", ["cvxopt", "piqp", "smo"])
@pytest.mark.parametrize(
    ("scaled", "C", "gamma", "objective", "right"),
    [(False, 1, 0.25, -1061.528967, 2677), (True, 1, 0.25, -507.306990, 3845), (True, 2, 2, -595.595659, 3875)],
)
def test_svmguide1_has_its_known_results(backend, scaled, C, gamma, objective, right):
    (X, y), (X_test, y_test) = real("svmguide1"), real("svmguide1.t")
    if scaled:
        scaler = MinMaxScaler((-1, 1)).fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    model = qpsvm.fit(X, y, C=C, gamma=gamma, backend=backend)
    assert model.solution.raw.objective == pytest.approx(objective, rel=1e-6)
    assert np.count_nonzero(model.predict(X_test) == y_test) == right


@pytest.mark.parametrize("backend", [*ADAPTERS, "cvxpy/cvxopt"])
def test_the_raw_answer_to_xor_is_the_textbook_one(backend):
    X, y = [[-2, 2], [2, -2], [-2, -2], [2, 2]], [1, 1, -1, -1]
    qp = qpsvm.dual(X, y, kernel="poly", degree=2, gamma=1, coef0=1)
    assert qpsvm.solve(qp, backend, refine=False).alpha == pytest.approx([1 / 128] * 4, rel=1e-3)

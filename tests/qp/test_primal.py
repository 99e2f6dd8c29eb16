"""The primal side of a solution, against the primal problem as CVXPY solves it."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import qpsvm

N, C, NU, EPSILON = 30, 3.0, 0.6, 0.2
Y = np.tile([-1.0, 1.0], N // 2)
X = np.random.default_rng(0).normal(size=(N, 3)) + 0.7 * Y[:, None] + 1
TARGETS, WEIGHTS = np.sin(X[:, 0]) + X[:, 1], np.random.default_rng(1).uniform(0.5, 2, N) * (np.arange(N) % 7 > 0)
FEATURES = np.linalg.cholesky(rbf_kernel(X, gamma=0.5))


def solved_primal(formulation, loss="hinge", intercept=True, C=C):
    """The objective, and by how much each row clears its margin or its side of the tube."""
    w, b, free = cp.Variable(N), cp.Variable() if intercept else 0, cp.Variable()
    f, reward, weights = FEATURES @ w + b, 0, WEIGHTS * (1 if formulation in ("nu_svc", "one_class") else min(C, 1e3))
    if formulation == "c_svc":
        surplus = cp.multiply(Y, f) - 1
    elif formulation == "nu_svc":
        surplus, reward = cp.multiply(Y, f) - free, NU * weights.sum() * free
    elif formulation == "one_class":
        surplus, reward = FEATURES @ w - free, NU * weights.sum() * free
    else:
        tube, reward = (EPSILON, 0) if formulation == "epsilon_svr" else (free, -NU * weights.sum() * free)
        surplus, weights = cp.hstack([tube - (TARGETS - f), tube - (f - TARGETS)]), np.tile(weights, 2)
    costs = cp.neg(surplus) if loss == "hinge" else cp.square(cp.neg(surplus))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 - reward + weights @ costs))
    return problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10), surplus.value


@pytest.mark.parametrize(
    "options",
    [
        *({"formulation": formulation} for formulation in qpsvm.FORMULATIONS),
        *(
            {"formulation": formulation, **more}
            for formulation in ("c_svc", "epsilon_svr")
            for more in ({"loss": "squared"}, {"intercept": False}, {"loss": "squared", "intercept": False})
        ),
        {"formulation": "c_svc", "C": np.inf},  # No alpha comes near the 1e3 that stands in for it above.
    ],
)
def test_objective_slacks_and_multipliers_are_those_of_the_primal_problem(options):
    y = TARGETS if options["formulation"].endswith("svr") else Y
    qp = qpsvm.dual(X, y, gamma=0.5, nu=NU, epsilon=EPSILON, sample_weight=WEIGHTS, **{"C": C} | options)
    primal, (objective, surplus) = qpsvm.solve(qp).primal(qp), solved_primal(**options)
    assert primal.objective == pytest.approx(objective, rel=1e-7)
    assert primal.slacks == pytest.approx(np.maximum(-surplus, 0), abs=1e-5)
    assert primal.lower_multipliers == pytest.approx(np.maximum(surplus, 0), abs=1e-5)
    assert primal.upper_multipliers == pytest.approx(np.maximum(-surplus, 0) * np.isfinite(qp.upper), abs=1e-5)


def test_a_loaded_model_with_a_witness_gives_the_primal_objective_of_its_own_predictions(tmp_path):
    uneven = X * [1e9, 1, 1e-2]
    qpsvm.fit(uneven, Y, kernel="linear").save(tmp_path / "model")
    model = qpsvm.load(tmp_path / "model")
    primal = model.solution.primal(qpsvm.dual(uneven, Y, kernel="linear"))
    slacks = np.maximum(1 - Y * model.decision_function(uneven), 0)
    assert model.solution.w is not None
    assert primal.slacks == pytest.approx(slacks, abs=1e-9)
    assert primal.objective == pytest.approx(model.w @ model.w / 2 + slacks.sum())


@pytest.mark.parametrize("other", [{"C": 2}, {"C": 0.5}, {"gamma": 1}, {"loss": "squared"}])
def test_another_qp_than_the_one_that_was_solved_is_refused(other):
    with pytest.raises(qpsvm.InputError, match="not the QP that was solved"):
        qpsvm.fit(X, Y).solution.primal(qpsvm.dual(X, Y, **other))


def test_a_solve_without_an_answer_has_no_primal_point():
    qp = qpsvm.dual(X, Y)
    with pytest.raises(qpsvm.InputError, match="no answer"):
        qpsvm.solve(qp, lambda qp, request: qpsvm.Answer(None)).primal(qp)

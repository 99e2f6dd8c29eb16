"""Every formulation on every backend, on well-scaled problems that hypothesis draws."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qpsvm
from claims import (
    agrees_with_the_reference,
    between_rows,
    capable,
    decisions,
    on_every_backend,
    on_every_formulation,
    raw_answer_is_close,
    times,
    tolerances,
)
from qpsvm.testing import Oracle
from qpsvm.testing.strategies import problems

pytestmark = pytest.mark.usefixtures("one_thread")


@on_every_backend
@on_every_formulation
@given(data=st.data())
def test_the_kkt_conditions_hold_on_the_data_itself(name, formulation, data):
    problem = data.draw(problems(formulation=formulation))
    oracle = Oracle(problem.X, problem.y, **problem.options)
    try:
        model = qpsvm.fit(problem.X, problem.y, capable(name, problem), **problem.options)
        solution, objections = model.solution, oracle.model_objections(model)
    except qpsvm.NotSeparableError as error:  # nu-SVC's optimum is w = 0, which is no model but is an optimum.
        solution, objections = error.solution, oracle.objections(error.solution)
    assert (solution.status, objections) == ("optimal", [])


@on_every_backend
@on_every_formulation
@given(data=st.data())
def test_alpha_and_b_agree_with_the_reference(name, formulation, data):
    problem = data.draw(problems(formulation=formulation))
    agrees_with_the_reference(problem, capable(name, problem))


@on_every_backend
@on_every_formulation
@given(data=st.data())
def test_the_first_answer_meets_the_tolerance_before_any_refinement(name, formulation, data):
    problem = data.draw(problems(formulation=formulation))
    raw_answer_is_close(problem, capable(name, problem), data.draw(tolerances))


@on_every_backend
@given(problems())
def test_predictions_on_new_points_agree_with_the_reference(name, problem):
    at = between_rows(problem.X)
    fits = [decisions(problem.X, problem.y, problem.options, b, at) for b in ("cvxopt", capable(name, problem))]
    if all(fits):
        (reference, expected, doubt), (model, values, error) = fits
        np.testing.assert_allclose(values, expected, rtol=0, atol=doubt + error)
        if model.kind != "regression":
            clear = np.abs(expected) > doubt + error
            np.testing.assert_array_equal(model.predict(at)[clear], reference.predict(at)[clear])


@on_every_backend
@given(problems(formulation="c_svc", shape="separable", kernel=["linear", "laplacian", "poly"], C=np.inf))
def test_a_hard_margin_separates_and_agrees_with_the_reference(name, problem):
    backend = capable(name, problem)
    model = qpsvm.fit(problem.X, problem.y, backend, **problem.options)
    oracle = Oracle(problem.X, problem.y, **problem.options)
    assert (problem.y * model.decision_function(problem.X))[oracle.used].min() == pytest.approx(1, abs=2e-6)
    assert oracle.model_objections(model) == []
    agrees_with_the_reference(problem, backend)
    raw_answer_is_close(problem, backend)


@on_every_backend
@given(problems(formulation="c_svc", C=np.inf, weights="equal"))
def test_a_row_with_both_labels_has_no_hard_margin(name, problem):
    rows = np.r_[np.arange(problem.rows), 0]
    X = problem.X[np.ix_(rows, rows)] if problem.kernel == "precomputed" else problem.X[rows]
    backend = capable(name, problem)
    with pytest.raises(qpsvm.NotSeparableError):
        qpsvm.fit(X, np.r_[problem.y, -problem.y[0]], backend, **problem.options)


@times(30)
@given(problems())
def test_the_default_backend_needs_no_rescue_at_any_conditioning(problem):
    solution = qpsvm.solve(problem.qp())
    assert (solution.status, solution.rescued) == ("optimal", False)

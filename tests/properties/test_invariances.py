"""Changes to a problem that change its model as theory says, and no further."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import qpsvm
from claims import between_rows, capable, decisions, on_every_backend
from qpsvm.agreement import Reference
from qpsvm.testing.strategies import problems

pytestmark = pytest.mark.usefixtures("one_thread")


def check_change(name, problem, X, y, options, *, at=lambda X: X, factor=1.0, alpha_back):
    """The changed problem's f, at the changed points, is `factor` times the old, and its alpha maps back to the old."""
    points, backend = between_rows(problem.X), capable(name, problem)
    before = decisions(problem.X, problem.y, problem.options, backend, points)
    after = decisions(X, y, problem.options | options, backend, at(points))
    assume(before and after)
    (old, expected, doubt), (new, values, error) = before, after
    np.testing.assert_allclose(values, factor * expected, rtol=0, atol=abs(factor) * doubt + error)

    qp = problem.qp()
    alpha = alpha_back(new.solution.alpha)
    mapped = replace(new.solution, alpha=alpha, w=None, certificate=qpsvm.certify(qp, alpha))
    assert mapped.certificate.meets(2e-6)
    agreement = Reference(qp, old.solution).agreement(mapped)
    assert agreement.agree, str(agreement)


def check_rows(name, problem, rows, weights):
    """`check_change` for a choice of the problem's rows."""
    square = problem.kernel == "precomputed"
    check_change(
        name,
        problem,
        problem.X[np.ix_(rows, rows)] if square else problem.X[rows],
        None if problem.y is None else problem.y[rows],
        {"sample_weight": weights},
        at=lambda X: X[:, rows] if square else X,
        alpha_back=lambda alpha: np.concatenate(
            [np.bincount(rows, half, problem.rows) for half in alpha.reshape(-1, len(rows))]
        ),
    )


@on_every_backend
@given(problems(), st.integers(0, 99))
def test_permuting_the_rows_permutes_alpha(name, problem, seed):
    rows, weights = np.random.default_rng(seed).permutation(problem.rows), problem.options["sample_weight"]
    check_rows(name, problem, rows, None if weights is None else weights[rows])


@on_every_backend
@given(problems(weights="whole", rows=range(6, 16)))
def test_a_weight_of_k_is_k_copies_of_the_row(name, problem):
    check_rows(name, problem, np.repeat(np.arange(problem.rows), problem.options["sample_weight"].astype(int)), None)


@on_every_backend
@given(problems(formulation=["c_svc", "nu_svc", "epsilon_svr", "nu_svr"]))
def test_swapping_the_labels_negates_the_decision_function(name, problem):
    def back(alpha):  # In regression, the two halves of alpha trade places.
        return np.roll(alpha, problem.rows)

    check_change(name, problem, problem.X, -problem.y, {}, factor=-1.0, alpha_back=back)


@on_every_backend
@given(problems(kernel="linear"), st.sampled_from([2.0**-20, 2.0**-3, 2.0**7, 2.0**20]))
def test_scaling_features_by_s_and_c_by_its_inverse_square_changes_only_alpha(name, problem, s):
    formulation = qpsvm.FORMULATIONS[problem.formulation]
    has_c = "C" in formulation.options
    check_change(
        name,
        problem,
        problem.X * s,
        problem.y,
        {"C": problem.C / s**2},
        at=lambda X: X * s,
        factor=s**2 if formulation.kind == "outliers" else 1.0,
        alpha_back=lambda alpha: alpha * s**2 if has_c else alpha,
    )

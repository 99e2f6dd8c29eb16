"""What the property tests claim of a backend. The planted faults are run through the same functions."""

import numpy as np
import pytest
from hypothesis import settings

import qpsvm
from qpsvm.agreement import uncertainty
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.testing import assert_backends_agree
from qpsvm.testing.deep import every_backend

EPS = np.finfo(float).eps
WELL_CONDITIONED = 300
"""From about 800, first-order solvers were seen to run out of iterations on low-rank regression."""

on_every_backend = pytest.mark.parametrize("name", every_backend())
on_every_formulation = pytest.mark.parametrize("formulation", FORMULATIONS)


def times(factor):
    """More examples than the profile's, for a test that is cheap."""
    return settings(max_examples=factor * settings().max_examples)


def conditioning(problem):
    """How much the problem magnifies a solver's error, read from the reference's optimum.

    That is the factor by which the sums in the decision values cancel, which is the floor in units of eps. In
    regression it is at least the gap of an error of one margin in every row, since the primal charges C for each.
    """
    qp = problem.qp()
    certificate = qpsvm.solve(qp, "cvxopt").certificate
    leverage = qp.upper.sum() / 2 * certificate.margin / max(abs(certificate.objective), qp.least_objective)
    return max(certificate.floor / EPS, leverage if problem.formulation.endswith("svr") else 0)


def raw_answer_is_close(problem, backend):
    """Asked for 1e-6, a solver may lose one digit, and those that the problem magnifies.

    Beyond WELL_CONDITIONED it may instead say that it did not finish.
    """
    solution, k = qpsvm.solve(problem.qp(), backend), conditioning(problem)
    if k <= WELL_CONDITIONED or solution.claim == "solved":
        raw = solution.raw
        assert max(raw.infeasibility, min(raw.gap, raw.violation)) <= 1e-5 + 1e-6 * k


def agrees_with_the_reference(problem, backend):
    """Beyond WELL_CONDITIONED a solver may need rescue, but it must reach the same optimum all the same."""
    if conditioning(problem) <= WELL_CONDITIONED:
        assert_backends_agree(problem.X, problem.y, ["cvxopt", backend], **problem.options)
    else:
        qp = problem.qp()
        reference, solution = qpsvm.solve(qp, "cvxopt"), qpsvm.solve(qp, backend)
        assert (reference.status, solution.status) == ("optimal", "optimal")
        agreement = qpsvm.agreement.Reference(qp, reference).agreement(solution)
        assert agreement.agree, str(agreement)


def between_rows(X):
    """Points that no model was trained on. None is longer in feature space than the longest row."""
    return (X + np.roll(X, 1, axis=0)) / 2


def decisions(X, y, options, backend, at):
    """A fitted model, its decision values at some points, and how far its certificate lets them be from the optimum's.

    None if nu-SVC has too little margin for a model.
    """
    try:
        model = qpsvm.fit(X, y, backend, **options)
    except qpsvm.NotSeparableError:
        assert options["formulation"] == "nu_svc"
        return None
    qp, solution, values = qpsvm.dual(X, y, **options), model.solution, model.decision_function(at)
    doubt, certificate = uncertainty(qp, solution), solution.certificate
    error = 2 * doubt.b + 1e-13 * np.abs(values).max()
    if model.formulation == "one_class":  # Its boundary moves out by what is uncertain about it.
        error += (certificate.violation + 8 * certificate.floor) * certificate.margin
    if model.formulation == "nu_svc":  # Its values are divided by rho, which is uncertain too.
        rho = solution.alpha.sum() / model.alpha.sum()
        if rho < 2 * error:
            return None
        error *= (1 + np.abs(values).max()) / (rho - error)
    return model, values, error

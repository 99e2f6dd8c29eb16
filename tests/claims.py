"""What the property tests claim of a backend. The planted faults are run through the same functions."""

from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import reject, settings
from hypothesis import strategies as st

import qpsvm
from qpsvm.agreement import uncertainty
from qpsvm.comparing.grading import conditioning, shortfall
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.solving.admission import check_capable
from qpsvm.testing import assert_backends_agree
from qpsvm.testing.shortcuts import lowered
from qpsvm.testing.trials import backend_named, every_backend

EPS = np.finfo(float).eps
WELL_CONDITIONED = 300
"""From about 800, first-order solvers were seen to run out of iterations on low-rank regression."""

tolerances = st.sampled_from([2e-8, 1e-3, 1e-6])
"""Where C is far above every alpha, the judge does not sharpen a gap below 1e-7, which is five times the first."""
on_every_backend = pytest.mark.parametrize("name", every_backend())
on_every_formulation = pytest.mark.parametrize("formulation", FORMULATIONS)
at_both_thresholds = pytest.mark.parametrize("thresholds", [nullcontext, lowered], ids=["usual", "lowered"])


def times(factor):
    """More examples than the profile's, for a test that is cheap."""
    return settings(max_examples=factor * settings().max_examples)


def capable(name, problem):
    """The named backend. Hypothesis draws another problem if the backend declares that it cannot take this one."""
    backend, qp = backend_named(name), problem.qp()
    try:
        check_capable(backend, qp)
    except qpsvm.InputError:
        reject()
    return backend


def is_well_conditioned(qp):
    return conditioning(qp, qpsvm.solve(qp, "cvxopt")) <= WELL_CONDITIONED


def raw_answer_is_close(problem, backend, tol=1e-6):
    """Below the default tolerance, or beyond WELL_CONDITIONED, a solver may instead say that it did not finish."""
    qp, backend = problem.qp(), qpsvm.get_backend(backend)
    solution = qpsvm.solve(qp, backend, tol=tol)
    if missed := shortfall(qp, backend, solution, tol, refined=True) if solution.certified else solution.status:
        assert solution.claim != "solved", missed
        assert tol < 1e-6 or not is_well_conditioned(qp), missed


def agrees_with_the_reference(problem, backend):
    """Beyond WELL_CONDITIONED a solver may need rescue, but it must reach the same optimum all the same."""
    if is_well_conditioned(problem.qp()):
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
    has_c = "C" in FORMULATIONS[options["formulation"]].options
    try:
        model = qpsvm.fit(X, y, backend, **options)
    except qpsvm.NotSeparableError:
        assert not has_c
        return None
    qp, solution, values = qpsvm.dual(X, y, **options), model.solution, model.decision_function(at)
    doubt, certificate = uncertainty(qp, solution), solution.certificate
    error = 2 * doubt.b + 1e-13 * np.abs(values).max()
    if model.kind == "outliers":  # Its boundary moves out by what is uncertain about it.
        error += (certificate.violation + 8 * certificate.floor) * certificate.margin
    if model.kind == "classification" and not has_c:  # Its values are divided by rho, which is uncertain too.
        rho = solution.alpha.sum() / model.alpha.sum()
        if rho < 2 * error:
            return None
        error *= (1 + np.abs(values).max()) / (rho - error)
    return model, values, error

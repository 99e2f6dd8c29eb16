"""What the property tests claim of a backend. The planted faults are run through the same functions."""

from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import reject, settings

import qpsvm
from qpsvm.agreement import uncertainty
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.solving.admission import check_capable
from qpsvm.testing import assert_backends_agree
from qpsvm.testing.shortcuts import lowered
from qpsvm.testing.trials import backend_named, every_backend

EPS = np.finfo(float).eps
WELL_CONDITIONED = 300
"""From about 800, first-order solvers were seen to run out of iterations on low-rank regression."""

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


def conditioning(problem):
    """How much the problem magnifies a solver's error, read from the reference's optimum.

    That is the factor by which the sums in the decision values cancel: twice the largest |Q| a + |p| among the rows
    nearest to the multiplier, in margins. In regression it is at least the gap of an error of one margin in every
    row, since the primal charges C for each.
    """
    qp, options = problem.qp(), problem.options
    solution = qpsvm.solve(qp, "cvxopt")
    alpha, certificate = solution.alpha, solution.certificate
    margin, multipliers = certificate.margin, np.array(certificate.multipliers)
    distance = np.abs(qp.sign * qp.gradient(alpha) + (multipliers[qp.group] if len(multipliers) else 0.0))
    distance[qp.upper == 0] = np.inf
    nearest = np.array([distance[qp.group == group].min() for group in qp.group])
    terms = np.abs(qp.Q()) @ alpha + np.abs(qp.p)
    cancellation = 2 * terms[distance <= nearest + 1e-9 * margin].max() / margin
    if FORMULATIONS[problem.formulation].kind != "regression":
        return cancellation
    weight = problem.rows if options["sample_weight"] is None else options["sample_weight"].sum()
    charge = options["C"] * weight * (margin**2 if options.get("loss") == "squared" else margin)
    return max(cancellation, charge / max(abs(certificate.objective), qp.least_objective))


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

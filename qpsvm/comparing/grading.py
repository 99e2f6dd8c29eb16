"""Whether a backend's first answer is as accurate as it was asked to be. docs/compare.md gives the reasons."""

from __future__ import annotations

import numpy as np

from qpsvm.qp.certificate import Certificate
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Backend
from qpsvm.solving.solution import POOR, Solution

SLACK = 5.0
"""The factor by which an answer may miss `tol`. A stop on the length of a projected gradient step needs about 3."""
MILD = 100.0
"""The conditioning up to which nothing more is allowed. A float32 kernel leaves up to 1e-7 times the conditioning."""


def raw_error(raw: Certificate, refined: bool) -> float:
    """What `tol` is held against, as `Request.refined` tells the backend.

    A point inside the box can only show a small gap, and one on its faces may stop at a small violation instead.
    """
    return max(raw.infeasibility, min(raw.gap, raw.violation) if refined else raw.gap)


def declared_accuracy(backend: Backend) -> float:
    """A declaration beyond what counts as a wrong answer excuses nothing."""
    accuracy = backend.capabilities.accuracy
    return accuracy if 0 <= accuracy <= POOR else 0.0


def shortfall(qp: QP, backend: Backend, solution: Solution, tol: float, refined: bool) -> str:
    """How the first answer of a certified solution falls short of the request, or nothing if it does not."""
    error, accuracy = raw_error(solution.raw, refined), declared_accuracy(backend)
    allowed = max(SLACK * tol, accuracy, SLACK * solution.certificate.floor)
    if error > allowed:  # The conditioning costs a pass over K, which few answers need.
        allowed *= max(conditioning(qp, solution) / MILD, 1.0)
    asked = f"asked for {tol:g}" + f" and declaring {accuracy:g}" * (accuracy > tol)
    if error > allowed:
        return f"{asked}, its first answer was off by {error:.1e}, where {allowed:.1e} is allowed"
    if len(solution.attempts) > 1:
        return f"{asked}, its first answer was off by {error:.1e}, and it took {len(solution.attempts)} calls"
    return ""


def conditioning(qp: QP, optimum: Solution) -> float:
    """How much the problem magnifies a solver's error.

    That is the factor by which the sums in the decision values cancel: twice the largest |Q| a + |p| among the rows
    nearest to the multiplier, in margins. In regression it is at least the gap of an error of one margin in every
    row, since the primal charges C for each.
    """
    alpha, certificate = optimum.alpha, optimum.certificate
    margin = certificate.margin
    distance = np.where(qp.upper > 0, np.abs(qp.reduced(qp.gradient(alpha), certificate.multipliers)), np.inf)
    least = np.array([distance[members].min() for members in qp.members])
    nearest, support = np.flatnonzero(distance <= least[qp.group] + 1e-9 * margin), alpha.nonzero()[0]
    terms = np.abs(qp.p[nearest]) + (0.0 if qp.ridge is None else (qp.ridge * alpha)[nearest])
    if len(support):
        terms = terms + qp.gram.magnitudes(qp.index[nearest], qp.index[support], np.abs(alpha[support]))
    cancellation = 2 * float(terms.max()) / margin
    is_regression = qp.n > qp.gram.n
    if not is_regression or qp.may_be_unbounded:
        return cancellation
    charge = float(qp.large_alpha.sum()) * margin / (2 if qp.ridge is None else 4)
    return max(cancellation, charge / max(abs(certificate.objective), qp.least_objective))

"""The judge. A verdict is a pure function of a QP and an answer: nothing is kept, and nothing comes from a solver."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import Array, Mask, as_vector, dot, frozen
from qpsvm.errors import InputError
from qpsvm.qp import rounding
from qpsvm.qp.batch import Batch
from qpsvm.qp.certificate import LEAST_MARGIN, NO_ANSWER, WORST_FLOOR, Certificate, Certificates
from qpsvm.qp.feasibility import FEASIBLE, infeasibility, project
from qpsvm.qp.problem import QP

HARMLESS_FLOOR = 5e-7
"""A worst-case floor above this, which is half the default tolerance, is sharpened."""
HARMLESS_AT_ZERO = WORST_FLOOR / 2
"""The same for a one-class model with w = 0, whose unit is itself only a multiple of the rounding error."""
_NO_BOUNDS = np.empty(0)


class Verdict(NamedTuple):
    """A certificate, and what a method that goes on from the answer needs beside it."""

    certificate: Certificate
    point: Array
    """The feasible alpha that was judged: the answer, or the point nearest to it."""
    gradient: Array
    resolution: float
    """The violation, in margins, below which float64 steps gain nothing. The floor may be far above it."""

    def reaches(self, tol: float) -> bool:
        """Whether the answer meets `tol`, and not merely by a loose floor."""
        return self.certificate.meets(tol) and self.certificate.violation <= max(tol, self.resolution)


def certify(qp: QP, answer: Any) -> Certificate:
    """Judge an alpha, or a `Solution` or `Answer`, of which only alpha and any witness w are read."""
    if not isinstance(qp, QP):
        raise InputError(f"certify takes the QP from qpsvm.dual, not a {type(qp).__name__}.")
    alpha, w = (answer.alpha, answer.w) if hasattr(answer, "alpha") else (answer, None)
    return examine(qp, *checked_answer(qp, alpha, w)).certificate


def checked_answer(qp: QP, alpha: Any, w: Any, whose: str = "") -> tuple[Array, Array | None]:
    alpha = as_vector(alpha, f"alpha{whose}", qp.n, "variable of the QP")
    if w is not None and qp.gram.rank is None:
        raise InputError(f"w{whose} is given, but only a linear kernel can have such a witness.")
    return alpha, None if w is None else as_vector(w, f"w{whose}", qp.gram.rank or 0, "feature")


def examine(qp: QP, alpha: Array, w: Array | None = None) -> Verdict:
    with np.errstate(all="ignore"):  # A diverged answer overflows, and then simply fails every test.
        error = float(infeasibility(qp.batch, alpha)[0])
        verdict = _of_feasible(qp, alpha if error <= FEASIBLE else project(qp, alpha), w, error)
        certificate = verdict.certificate
        if not error <= FEASIBLE:
            objective = dot(alpha, qp.gradient(alpha) + qp.p) / 2
            apart = abs(objective - certificate.objective)
            size = max(min(abs(objective), abs(certificate.objective)), qp.least_objective)
            gap, absolute_gap = certificate.gap + apart / size, certificate.absolute_gap + apart
            certificate = replace(certificate, objective=objective, gap=gap, absolute_gap=absolute_gap)
        finite = np.isfinite(certificate.objective + certificate.gap + certificate.violation + certificate.floor)
    return verdict._replace(certificate=certificate if finite else NO_ANSWER)


def examine_all(batch: Batch, alpha: Array, tol: float) -> tuple[Certificates, Mask, Array]:
    """The certificates by one pass, which are final and within `tol`, and the gradient. The rest need `examine`."""
    with np.errstate(all="ignore"):
        gradient = rounding.first_pass(batch, alpha)[0]
        certificates = assess(batch, alpha, gradient, infeasibility(batch, alpha))
        final = _is_sharp_enough(batch, certificates, gradient) & np.isfinite(certificates.objective + certificates.gap)
    return certificates, final & certificates.meet(tol) & (certificates.violation <= tol), gradient.values


def _of_feasible(qp: QP, alpha: Array, w: Array | None, error: float) -> Verdict:
    for gradient in rounding.from_alpha(qp, alpha) if w is None else rounding.from_witness(qp, alpha, w):
        certificates = assess(qp.batch, alpha, gradient, error)
        if _is_sharp_enough(qp.batch, certificates, gradient)[0]:
            break
    certificate = certificates[0]
    noise = gradient.noise / certificate.margin
    if not gradient.tight:
        return Verdict(certificate, alpha, gradient.values, min(certificate.floor, noise))
    floor = max(certificate.floor, min(noise, WORST_FLOOR))  # A solver gets the room that it needs, up to the limit.
    return Verdict(replace(certificate, floor=floor), alpha, gradient.values, floor)


def _is_sharp_enough(batch: Batch, certificates: Certificates, gradient: rounding.Gradient) -> Mask:
    harmless: Any = HARMLESS_FLOOR
    if batch.is_one_class:
        is_zero = certificates.margin * np.abs(batch.total[:, 0]) <= 2 * LEAST_MARGIN * gradient.terms
        harmless = np.where(is_zero, HARMLESS_AT_ZERO, HARMLESS_FLOOR)
    return ~(certificates.floor > harmless)


def assess(batch: Batch, alpha: Array, gradient: rounding.Gradient, infeasibility: Any) -> Certificates:
    from qpsvm.qp import conditions

    certificates, facts = Certificates.blank(*batch.total.shape), np.empty((len(gradient) - 2, len(batch)))
    certificates.infeasibility[:] = infeasibility
    for row, fact in enumerate(gradient[1:-1]):
        facts[row] = fact
    is_implied = batch.has_totals and batch.upper.max() > 2 * np.abs(batch.total).min()
    implied_upper = batch.implied_upper if is_implied else _NO_BOUNDS
    work = np.empty((8, batch.segments.longest + batch.total.shape[1]))
    conditions.assess(
        batch.vectors, implied_upper, frozen(alpha), gradient.values, facts, certificates.figures,
        certificates.multipliers, work,
    )  # fmt: skip
    return certificates

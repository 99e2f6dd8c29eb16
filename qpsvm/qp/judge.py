"""The judge. A verdict is a pure function of a QP and an answer: nothing is kept, and nothing comes from a solver."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import Array, as_vector, dot
from qpsvm.errors import InputError
from qpsvm.qp import kkt, rounding
from qpsvm.qp.certificate import NO_ANSWER, WORST_FLOOR, Certificate
from qpsvm.qp.feasibility import FEASIBLE, infeasibility, project
from qpsvm.qp.problem import QP

HARMLESS_FLOOR = 5e-7
"""A worst-case floor above this, which is half the default tolerance, is sharpened."""
LARGE_GAP, NOTICEABLE_GAP = 1e-4, 1e-7
"""Relative gaps from which a second primal point is tried: always, and where the bounds are far above the alphas."""
FAR_BOUND = 100
"""How far that is."""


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
        error = infeasibility(qp, alpha)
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


def _of_feasible(qp: QP, alpha: Array, w: Array | None, error: float) -> Verdict:
    room = kkt.rooms(qp, alpha)
    gradients = rounding.from_alpha(qp, alpha, room) if w is None else rounding.from_witness(qp, alpha, w, room)
    for gradient in gradients:
        certificate = _assess(qp, alpha, room, gradient, error)
        if not certificate.floor > HARMLESS_FLOOR:
            break
    noise = gradient.noise / certificate.margin
    if not gradient.tight:
        return Verdict(certificate, alpha, gradient.values, min(certificate.floor, noise))
    floor = max(certificate.floor, min(noise, WORST_FLOOR))  # A solver gets the room that it needs, up to the limit.
    return Verdict(replace(certificate, floor=floor), alpha, gradient.values, floor)


def _assess(qp: QP, alpha: Array, room: kkt.Rooms, gradient: rounding.Gradient, error: float) -> Certificate:
    objective, mass = gradient.quadratic + dot(alpha, qp.p), float(alpha.sum())
    if qp.total.any():
        room = kkt.Rooms(*np.minimum(room, qp.implied_upper))
    multipliers, violation, gap = _conditions(qp, gradient.values, room, mass)
    margin = kkt.margin_at(qp, multipliers, gradient.terms)
    violation, floor = max(violation / margin, gradient.distance), gradient.error / margin + gradient.least_distance
    gap += gradient.mismatch

    size = abs(objective)
    far_bounds = gap > NOTICEABLE_GAP * size and qp.upper.max() * np.count_nonzero(alpha) > FAR_BOUND * mass
    if gap > LARGE_GAP * size or far_bounds:
        gap = min(gap, _gap_of_longer_w(qp, alpha, room, gradient, margin))
    # The optimum lies in [objective - gap, objective]; measure against the least size that it can have.
    relative = gap / max(-objective, objective - gap, qp.least_objective)
    if gap == np.inf:
        relative = 1 + max(objective, 0.0) / qp.least_objective
    return Certificate(objective, error, relative, violation, floor, gap, margin, multipliers)


def _conditions(qp: QP, gradient: Array, room: kkt.Rooms, mass: float) -> tuple[tuple[float, ...], float, float]:
    """The multipliers, the violation and the gap."""
    score = -qp.sign * gradient
    high, low = kkt.extremes(qp, score, room.rise > 0, room.fall > 0)
    multipliers = kkt.best_multipliers(qp, score, room, high, low, mass)
    return multipliers, kkt.violation_of(high, low), kkt.gap_at(qp, score, room, multipliers)


def _gap_of_longer_w(qp: QP, alpha: Array, room: kkt.Rooms, gradient: rounding.Gradient, margin: float) -> float:
    """A large bound multiplies every small violation. A slightly longer w has none, and is a primal point too."""
    roomy = qp.upper > 2 * alpha
    ends = kkt.extremes(qp, -qp.sign * gradient.values, roomy & (qp.sign > 0), roomy & (qp.sign < 0))
    short = (kkt.violation_of(*ends) + min(gradient.noise, gradient.error)) / margin
    # With an intercept, b takes up half of the shortfall.
    lost = short if qp.ungrouped else short / 2
    if qp.ridge is not None or not lost < 1:
        return np.inf
    stretch = (1 + 1e-3 * short) / (1 - lost)
    gap = _conditions(qp, stretch * (gradient.values - qp.p) + qp.p, room, float(alpha.sum()))[2]
    return gap + ((stretch - 1) * abs(gradient.quadratic) ** 0.5 + gradient.mismatch**0.5) ** 2

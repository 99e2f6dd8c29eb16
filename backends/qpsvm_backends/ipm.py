"""Our interior-point method: Mehrotra's predictor-corrector, written for a box and a few equalities.

Its cost does not depend on conditioning, so it takes over where SMO stalls. With a factor Q = Z Z' a step costs
rows x features^2. The letters: a + v = upper, with duals z for a >= 0, w for v >= 0 and m for A a = total.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from qpsvm._util import threads
from qpsvm._util.arrays import EPS, Array, dot, mix
from qpsvm._util.deadline import Deadline
from qpsvm._util.schur import Schur
from qpsvm.qp.feasibility import project
from qpsvm.qp.kkt import is_ray
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Answer, Capabilities, Claim, Progress, Request

if TYPE_CHECKING:
    from qpsvm.qp.hessians import Dense, Factored

ITERATIONS = 200
LARGEST_START = 1e14
"""The first alpha's sum, in units. The middle of the box is best, unless rounding swamps the gradient there."""
STEP = 0.995
"""How much of the way to the boundary a step goes."""


@dataclass(frozen=True)
class InteriorPoint:
    name: ClassVar[str] = "ipm"
    packages: ClassVar[tuple[str, ...]] = ("qpsvm", "scipy")
    capabilities: ClassVar[Capabilities] = Capabilities(
        dense_copies=4, factored=True, max_size=6000, rays=True, max_iter=True, time_limit=True
    )

    def solve(self, qp: QP, request: Request) -> Answer:
        from qpsvm.qp.hessians import hessian_of  # `auto` imports this module, and seldom needs scipy.linalg.

        deadline = Deadline(request.time_limit)
        hessian = hessian_of(qp)
        setup = deadline.elapsed
        with np.errstate(all="ignore"):
            alpha, claim, iterations = _iterate(qp, hessian, request, deadline)
        return Answer(alpha, claim, iterations, setup=setup, counts={"factorisations": iterations})


def _iterate(qp: QP, hessian: Dense | Factored, request: Request, deadline: Deadline) -> tuple[Array, Claim, int]:
    A, bounded = qp.equalities(), np.isfinite(qp.upper)
    upper = np.where(bounded, np.maximum(qp.upper, 1e-12 * qp.unit), 0.0)
    upper = np.minimum(upper, qp.implied_upper)
    large = np.where(bounded, upper, qp.large_alpha)
    a = np.where(np.isfinite(large), np.minimum(large / 2, LARGEST_START * qp.unit / qp.n), qp.unit)
    v, m = np.where(bounded, upper - a, 1.0), np.zeros(len(A))
    gradient = hessian @ a + qp.p
    size = np.abs(gradient).mean() + qp.gradient_unit
    z, w = np.maximum(gradient, 0) + size, (np.maximum(-gradient, 0) + size) * bounded * a / v
    target, best, lowest, stuck, mass = max(request.tol * 1e-4, 1e-14), a, np.inf, 0, 0.0

    for iteration in range(request.max_iter or ITERATIONS):
        threads.checkpoint()
        request.record(a, {"factorisations": iteration}, iteration)
        gradient = hessian @ a + qp.p
        residual, missing = gradient + (tilt := mix(m, A)) - z + w, qp.total - qp.sums(a)
        slack = dot(a, z) + dot(v, w)
        # A subproblem's objective is mostly a constant, so the slack must be small in margins too.
        scale = max(min(abs(dot(a, gradient + qp.p)) / 2, qp.gradient_unit * a.sum()), 1e-3 * qp.least_objective)
        # The residual counts only as far as it is more than the gradient's rounding error.
        rounding = 8 * EPS * dot(a, qp.row_norm) * qp.row_norm
        beyond = np.maximum(np.abs(residual) - rounding, 0.0)
        error = (slack + dot(a, beyond)) / scale + np.abs(missing).max(initial=0.0) / max(a.sum(), qp.unit)
        if request.progress:
            request.progress(Progress(iteration, error, target, int(np.count_nonzero(a > z))))
        if qp.may_be_unbounded and a.max() > 1e6 * qp.unit and is_ray(qp, ray := project(qp, a), hessian @ ray + qp.p):
            return ray, Claim.UNBOUNDED, iteration
        # Far from the end the error need not fall, unless rounding swamps the gradient and alpha has settled.
        blind = rounding.max() > 100 * qp.gradient_unit and abs(a.sum() - mass) < 0.01 * mass
        stuck = 0 if error < 0.9 * lowest or (lowest > 1e-4 and error < np.inf and not blind) else stuck + 1
        mass = a.sum()
        if error < lowest or 1e-4 < lowest <= error < np.inf:
            best, lowest = a, error
        if error <= target or stuck >= 4 or not slack > 0:
            return best, Claim.SOLVED if lowest <= max(target, request.tol) else Claim.INACCURATE, iteration
        if deadline.passed:
            return best, Claim.TIME_LIMIT, iteration

        try:
            solve = hessian.solver(z / a + w / v)
            first = solve(np.vstack([-gradient - tilt, A]))
            schur = Schur(A, first[1:])
        except np.linalg.LinAlgError:
            return best, Claim.INACCURATE, iteration
        pull_z = pull_w = 0.0
        for free in (first[0], None):
            if free is None:
                free = solve((-gradient - tilt + pull_z - pull_w)[None])[0]
            da, dm = schur.constrain(free, missing)
            dv, dz, dw = -da * bounded, pull_z - z - z / a * da, pull_w - w + w / v * da
            length = 1 / max(1e-300, (-da / a).max(), (-dv / v).max(), (-dz / z).max(), (-dw / (w + ~bounded)).max())
            if np.isscalar(pull_z):
                t = min(length, 1.0)
                after = dot(a + t * da, z + t * dz) + dot(v + t * dv, w + t * dw)
                centre = (after / slack) ** 3 * slack / (qp.n + bounded.sum())
                # After a short predictor, its second-order term is a poor guess of the corrector's.
                trust = 1.0 if t > 0.1 else t
                pull_z, pull_w = (centre - trust * da * dz) / a, (centre - trust * dv * dw) / v * bounded
        t = min(STEP * length, 1.0)
        # In a QP the slack is convex along the step, and going past its minimum can make the method cycle.
        falling, bending = dot(a, dz) + dot(z, da) + dot(v, dw) + dot(w, dv), dot(da, dz) + dot(dv, dw)
        if falling < 0 < bending:
            t = min(t, max(-falling / (2 * bending), t / 2))
        a, v, z, w, m = a + t * da, v + t * dv, z + t * dz, w + t * dw, m + t * dm
    return best, Claim.ITERATION_LIMIT, request.max_iter or ITERATIONS

"""Planted faults. Refinement repairs each of these answers, so only a test of the raw answer can catch them."""

import os
import time
from dataclasses import replace

import numpy as np

import qpsvm
from qpsvm.qp.feasibility import project
from qpsvm.solving.registry import FunctionBackend


def optimum(qp):
    return qpsvm.solve(qp, "ipm").alpha


def returns_zeros(qp, request):
    return np.zeros(qp.n)


def ignores_c(qp, request):
    return optimum(replace(qp, upper=100 * qp.upper))


def drops_the_equality(qp, request):
    Q, alpha = qp.Q(), np.zeros(qp.n)
    for _ in range(100):
        for i in range(qp.n):
            alpha[i] = min(max(alpha[i] - (Q[i] @ alpha + qp.p[i]) / (Q[i, i] or 1.0), 0.0), qp.upper[i])
    return alpha


def claims_success_early(qp, request):
    return qpsvm.Answer(qpsvm.solve(qp, "ipm", max_iter=1, refine=False).alpha, qpsvm.Claim.SOLVED)


def is_two_percent_off(qp, request):
    return 0.98 * optimum(qp)


def forgets_the_half(qp, request):
    return optimum(replace(qp, p=qp.p / 2))


def is_slightly_off(qp, request):
    """Too close to count as rescued."""
    return 0.9999 * optimum(qp)


def at_a_gap(qp, gap):
    """A feasible point on the way to the optimum, whose gap is within a factor of two below `gap`."""
    best = optimum(qp)
    away = project(qp, np.zeros(qp.n)) - best
    while qpsvm.certify(qp, best + away).gap > gap and np.abs(away).max() > 1e-16 * best.max():
        away /= 2
    return best + away


def is_right_only_when_pressed(qp, request):
    return optimum(qp) * (request.tol < 1e-6)


def answers_only_when_pressed(qp, request):
    return optimum(qp) if request.tol < 1e-6 else None


def stops_at_100_tol(qp, request):
    return at_a_gap(qp, 100 * request.tol)


def stops_at_5e_4(qp, request):
    return at_a_gap(qp, 5e-4)


def is_lazy_before_refinement(qp, request):
    return at_a_gap(qp, 5e-4) if request.refined else optimum(qp)


def osqp_at_a_fixed_tolerance(qp, request):
    """OSQP's polishing makes most of these answers exact."""
    return qpsvm.get_backend("osqp").solve(qp, replace(request, tol=1e-3))


def forgets_the_ridge(qp, request):
    return optimum(qp if qp.ridge is None else replace(qp, ridge=qp.ridge / 2))


def adds_an_equality(qp, request):
    return optimum(qp if len(qp.total) else replace(qp, total=np.zeros(1)))


def takes_the_margin_for_1(qp, request):
    """True of every scaled QP."""
    return optimum(replace(qp, p=qp.p / (qp.margin or 1.0)))


def declaring(function, **capabilities):
    return FunctionBackend("mine", function, qpsvm.Capabilities(**capabilities))


def hangs(qp, request):
    time.sleep(600)


def dies(qp, request):
    os._exit(3)


def raises(qp, request):
    raise ZeroDivisionError("the plug-in's own bug")

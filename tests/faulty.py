"""Planted faults. Refinement repairs each of these answers, so only a test of the raw answer can catch them."""

import os
import time
from dataclasses import replace

import numpy as np

import qpsvm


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


def hangs(qp, request):
    time.sleep(600)


def dies(qp, request):
    os._exit(3)


def raises(qp, request):
    raise ZeroDivisionError("the plug-in's own bug")


WRONG = [returns_zeros, ignores_c, drops_the_equality, claims_success_early, is_two_percent_off, forgets_the_half]

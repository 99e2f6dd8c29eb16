"""Platt's sigmoid 1 / (1 + exp(A f + B)), fitted by Newton's method with backtracking. Importing this loads Numba.

H.-T. Lin, C.-J. Lin and R. C. Weng (2007), "A note on Platt's probabilistic outputs for support vector machines".
"""

from math import exp, log, log1p

from qpsvm._util.arrays import Array, Index
from qpsvm._util.jit import compiled, nested

MOST_STEPS, SHORTEST_STEP, SUFFICIENT_DECREASE, RIDGE = 100, 1e-10, 1e-4, 1e-12
"""As in the paper."""
CONVERGED = 1e-10
"""The share of the loss that a step must promise to save, for another to follow it."""


@compiled
def fit_each(values: Array, signs: Array, weights: Array, starts: Index, sigmoids: Array) -> None:
    for pair in range(len(sigmoids)):
        own = slice(starts[pair], starts[pair + 1])
        sigmoids[pair, 0], sigmoids[pair, 1] = _fit(values[own], signs[own], weights[own])


@nested
def _fit(values: Array, signs: Array, weights: Array) -> tuple[float, float]:
    positive, negative, unit, center = 0.0, 0.0, 1.0, 0.0
    for i in range(len(values)):
        if weights[i] > 0:
            positive += weights[i] * (signs[i] > 0)
            negative += weights[i] * (signs[i] < 0)
            unit = max(unit, abs(values[i]))
    for i in range(len(values)):
        if weights[i] > 0:
            center += values[i] / unit * weights[i] / (positive + negative)
    # The fit is to f / unit - center, so that huge values do not overflow and constant ones give A = 0.
    data = values, signs, weights, unit, center, (positive + 1) / (positive + 2), 1 / (negative + 2)

    A, B = 0.0, log((negative + 1) / (positive + 1))
    loss, dA, dB, decrease = _newton_step(data, A, B)
    for _ in range(MOST_STEPS):
        if decrease <= CONVERGED * loss:
            A, B = A + dA, B + dB
            break
        length, trial = 1.0, _newton_step(data, A + dA, B + dB)
        while length >= SHORTEST_STEP and not trial[0] < loss - SUFFICIENT_DECREASE * length * decrease:
            length /= 2
            trial = _newton_step(data, A + length * dA, B + length * dB)
        if length < SHORTEST_STEP:
            break
        A, B = A + length * dA, B + length * dB
        loss, dA, dB, decrease = trial
    return A / unit, B - A * center


@nested
def _newton_step(data: tuple, A: float, B: float) -> tuple[float, float, float, float]:
    """The cross-entropy at (A, B), the Newton step from there, and the rate at which that step lowers it."""
    values, signs, weights, unit, center, high_target, low_target = data
    loss, gA, gB, hAA, hAB, hBB = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(len(values)):
        if weights[i] > 0:
            f, target = values[i] / unit - center, high_target if signs[i] > 0 else low_target
            z = A * f + B
            odds = exp(-abs(z))
            likelier = 1 / (1 + odds)
            loss += weights[i] * (target * z - min(z, 0.0) + log1p(odds))
            slope = weights[i] * (target - (odds * likelier if z >= 0 else likelier))
            curvature = weights[i] * odds * likelier * likelier
            gA, gB = gA + slope * f, gB + slope
            hAA, hAB, hBB = hAA + curvature * f * f, hAB + curvature * f, hBB + curvature
    # B is eliminated first. Rounding could leave the curvature that remains for A below zero.
    hBB += RIDGE
    dA = (gB * hAB / hBB - gA) / (max(hAA - hAB * hAB / hBB, 0.0) + RIDGE)
    dB = -(gB + hAB * dA) / hBB
    return loss, dA, dB, -(gA * dA + gB * dB)

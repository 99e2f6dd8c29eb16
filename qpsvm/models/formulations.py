"""The five models. Each is one record: its options, its reduction to the QP, and how to read a solution.

Every decision function is f(x) = (sum_i s[i] a[i] K(x_i, x) + bias) / rho.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import EPS, Array, Index
from qpsvm._util.segments import Segments
from qpsvm.errors import InfeasibleError, InputError
from qpsvm.kernel.gram import Gram
from qpsvm.kernel.points import FAR
from qpsvm.qp.batch import Batch
from qpsvm.qp.certificate import WORST_FLOOR
from qpsvm.solving.solutions import Solutions

LOSSES = ("hinge", "squared")
SMALLEST_BOUND = 1e-100
"""The objective has products of two alphas, which must stay within float64."""
HALF = 0.5 - 1e-9
"""A sum of weights that is half of the total counts as that however they are scaled, and so rounded."""
CLEAR_OF_VIOLATION, CLEAR_OF_FLOOR = 100, 1000
"""How many times its own uncertainty rho must be, for nu-SVC to have a margin."""


@dataclass(frozen=True)
class Settings:
    C: float
    nu: float
    epsilon: float
    intercept: bool = True
    loss: str = "hinge"


class Sample(NamedTuple):
    """The rows of some QPs, end to end, with their signs or targets and their weights."""

    gram: Gram
    rows: Index
    segments: Segments
    y: Array
    weights: Array
    growth: tuple[float, ...] = (0.0,)
    folds: int = 1
    """These two are `Batch`'s."""


class Reading(NamedTuple):
    """For each QP. A rho of zero means that there is no margin, and so no model."""

    bias: Array
    rho: Any = 1.0


def _batch(
    sample: Sample, p: Array, upper: Array, sign: Array, totals: list[Any], margin: float | None, loss: str = "hinge"
) -> Batch:
    """Variables take the rows in turn, twice over in a regression. Two totals are one for each sign, + first."""
    gram, rows, segments, count = sample.gram, sample.rows, sample.segments, sample.segments.count
    place, total = np.arange(len(rows)), np.empty((count, len(totals)))
    if len(p) > len(rows):
        segments, place = Segments(2 * segments.sizes), _twice(place, place, count)
    for equality, each in enumerate(totals):
        total[:, equality] = each
    sizes = np.concatenate([segments.max(upper), np.abs(total[total != 0])])
    size = float(sizes[sizes.argmin()])
    if size < SMALLEST_BOUND:
        raise InputError(f"C, nu and the weights leave alpha at most {size:g}, too small for float64. Scale them up.")
    group = (sign < 0).astype(np.intp) if len(totals) == 2 else np.zeros(len(p), np.intp)
    largest_margin = np.full(count, np.inf)
    if margin is None:
        largest_margin = segments.typical(upper) * segments.typical(gram.row_norm[rows] * (upper > 0)) ** 2
    ridge = None
    if loss == "squared" and size < np.inf:  # The cost of a slack moves from the bound to the diagonal.
        used = upper > 0
        ridge, upper = np.divide(0.5, upper, out=np.zeros(len(p)), where=used), np.where(used, np.inf, 0.0)
    return Batch(
        gram, rows, sample.segments, segments, place, p, upper, sign, group, total, margin, largest_margin, ridge,
        sample.growth, sample.folds,
    )  # fmt: skip


def _twice(first: Any, second: Any, count: int) -> Any:
    """For each of `count` QPs of one size, its part of `first` and then its part of `second`."""
    return np.concatenate([first.reshape(count, -1), second.reshape(count, -1)], axis=1).ravel()


def _bounds(sample: Sample, settings: Settings) -> Array:
    with np.errstate(over="ignore"):
        return settings.C * sample.weights if settings.C < np.inf else np.where(sample.weights > 0, np.inf, 0.0)


def _c_svc(sample: Sample, settings: Settings) -> Batch:
    upper = _bounds(sample, settings)
    totals = [0.0] if settings.intercept else []
    return _batch(sample, np.full(len(upper), -1.0), upper, sample.y, totals, 1.0, settings.loss)


def _nu_svc(sample: Sample, settings: Settings) -> Batch:
    segments, y, weights = sample.segments, sample.y, sample.weights
    positive, negative = segments.sum(weights * (y > 0)), segments.sum(weights * (y < 0))
    half = np.minimum(settings.nu * (positive + negative) / 2, np.minimum(positive, negative))
    return _batch(sample, np.zeros(len(y)), weights.copy(), y, [half, -half], None)


def _one_class(sample: Sample, settings: Settings) -> Batch:
    n, weights = len(sample.rows), sample.weights
    return _batch(sample, np.zeros(n), weights.copy(), np.ones(n), [settings.nu * sample.segments.sum(weights)], None)


def _epsilon_svr(sample: Sample, settings: Settings) -> Batch:
    return _regression(sample, settings, settings.epsilon, [0.0] if settings.intercept else [])


def _nu_svr(sample: Sample, settings: Settings) -> Batch:
    half = settings.C * settings.nu * sample.segments.sum(sample.weights) / 2
    return _regression(sample, settings, 0.0, [half, -half])


def _regression(sample: Sample, settings: Settings, epsilon: float, totals: list[Any]) -> Batch:
    y, upper, count = sample.y, _bounds(sample, settings), sample.segments.count
    p, sign = _twice(epsilon - y, epsilon + y, count), _twice(ones := np.ones(len(y)), -ones, count)
    folds = map(sample.segments.__getitem__, range(0, count, len(sample.growth)))
    figures = (median_and_spread(y[fold], sample.weights[fold]) for fold in folds)
    margin = min(spread or epsilon or abs(median) or 1.0 for median, spread in figures)
    return _batch(sample, p, _twice(upper, upper, count), sign, totals, margin, settings.loss)


def _check_nu(settings: Settings, class_sizes: Array) -> None:
    """Each class of a pair must hold half of the total nu x n."""
    small, large = class_sizes.min(), class_sizes.max()
    if settings.nu > (largest := 2 * small / (small + large)) * (1 + 1e-14):
        raise InfeasibleError(
            f"nu={settings.nu:g} is infeasible for classes of {large:g} and {small:g} rows (by weight): the largest "
            f"feasible value is {largest:.6g}. Use nu <= {largest:.6g}, or balance the classes."
        )


def _read(solutions: Solutions) -> Reading:
    multipliers = solutions.certificates.multipliers
    return Reading(multipliers.sum(axis=1) / (multipliers.shape[1] or 1))


def _read_nu_svc(solutions: Solutions) -> Reading:
    """It is divided by its margin, so that its support vectors lie at +1 and -1."""
    each = solutions.certificates
    rho = (each.multipliers[:, -1:] - each.multipliers[:, :1]).sum(axis=1) / 2
    clear = rho > np.maximum(CLEAR_OF_VIOLATION * each.violation, CLEAR_OF_FLOOR * each.floor) * each.margin
    unknown = ~solutions.certified | (each.violation > WORST_FLOOR)  # Unfinished or unrefined.
    return Reading(_read(solutions).bias, np.where(clear, rho, (np.abs(rho) + (rho == 0)) * unknown))


def _read_one_class(solutions: Solutions) -> Reading:
    """A point on the boundary is an inlier, so the boundary moves out by all that is uncertain about it."""
    each, bias = solutions.certificates, _read(solutions).bias
    doubt = np.minimum(each.violation, WORST_FLOOR) + 8 * each.floor
    return Reading(bias + solutions.certified * (doubt * each.margin + 64 * EPS * np.abs(bias)))


@dataclass(frozen=True)
class Formulation:
    kind: str
    """"classification", "regression" or "outliers"."""
    options: tuple[str, ...]
    """The fields of `Settings` that it uses."""
    build: Callable[[Sample, Settings], Batch]
    read: Callable[[Solutions], Reading] = _read
    needs_finite_C: bool = False
    check_classes: Callable[[Settings, Array], None] = lambda settings, class_sizes: None
    """Raises InfeasibleError if the settings do not suit classes of these weights."""


FORMULATIONS = {
    "c_svc": Formulation("classification", ("C", "intercept", "loss"), _c_svc),
    "nu_svc": Formulation("classification", ("nu",), _nu_svc, _read_nu_svc, check_classes=_check_nu),
    "one_class": Formulation("outliers", ("nu",), _one_class, _read_one_class),
    "epsilon_svr": Formulation("regression", ("C", "epsilon", "intercept", "loss"), _epsilon_svr),
    "nu_svr": Formulation("regression", ("C", "nu"), _nu_svr, needs_finite_C=True),
}


def median_and_spread(y: Array, weights: Array) -> tuple[float, float]:
    """The targets' median, and their typical distance from it, which a few outliers do not inflate."""
    median = _median(y, weights)
    apart = np.abs(y - median)
    # Targets that equal the median but for rounding, as in data that is mostly zeros, say nothing of the spread.
    counted = weights * (apart > 1e-12 * apart.max(where=weights > 0, initial=0.0))
    return median, _median(apart, counted) if counted.any() else 0.0


def _median(values: Array, weights: Array) -> float:
    """The least value with half of the weight at or below it. np.quantile takes as long as a small fit."""
    order = values.argsort()
    below = weights[order].cumsum()
    return float(values[order[(below / below[-1]).searchsorted(HALF)]])


def target_offset(y: Array, weights: Array) -> float:
    """What to take from regression targets that lie far from zero. It changes no dual, only b."""
    median, spread = median_and_spread(y, weights)
    return median if abs(median) > FAR * spread else 0.0

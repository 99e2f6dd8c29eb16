"""The five models. Each is one record: its options, its reduction to the QP, and how to read and reuse a solution.

Every decision function is f(x) = (sum_i s[i] a[i] K(x_i, x) + bias) / rho.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import EPS, Array, Mask, typical
from qpsvm.errors import InputError, NotSeparableError
from qpsvm.kernel.gram import Gram
from qpsvm.kernel.points import FAR
from qpsvm.qp.certificate import WORST_FLOOR
from qpsvm.qp.problem import QP
from qpsvm.solving.solution import Solution

LOSSES = ("hinge", "squared")
SMALLEST_BOUND = 1e-100
"""The objective has products of two alphas, which must stay within float64."""
CLEAR_OF_VIOLATION, CLEAR_OF_FLOOR = 100, 1000
"""How many times its own uncertainty rho must be, for nu-SVC to have a margin."""


@dataclass(frozen=True)
class Settings:
    C: float
    nu: float
    epsilon: float
    intercept: bool = True
    loss: str = "hinge"


class Reading(NamedTuple):
    bias: float
    rho: float = 1.0


def _qp(
    gram: Gram, p: Array, upper: Array, sign: Array, total: list[float], margin: float | None, loss: str = "hinge"
) -> QP:
    """Variables take K's rows in turn. Two totals mean one equality per sign, the positive first."""
    size = min([float(upper.max()), *(abs(each) for each in total if each)])
    if size < SMALLEST_BOUND:
        raise InputError(f"C, nu and the weights leave alpha at most {size:g}, too small for float64. Scale them up.")
    group = (sign < 0).astype(np.intp) if len(total) == 2 else np.zeros(len(p), np.intp)
    index = np.arange(gram.n) if len(p) == gram.n else np.tile(np.arange(gram.n), 2)
    largest_margin = np.inf if margin else typical(upper) * typical(gram.row_norm[upper > 0]) ** 2
    ridge = None
    if loss == "squared" and size < np.inf:  # The cost of a slack moves from the bound to the diagonal.
        used = upper > 0
        ridge, upper = np.divide(0.5, upper, out=np.zeros(len(p)), where=used), np.where(used, np.inf, 0.0)
    return QP(gram, p, upper, sign, index, group, np.array(total), margin, largest_margin, ridge)


def _c_svc(gram: Gram, y: Array, weights: Array, settings: Settings) -> QP:
    with np.errstate(over="ignore"):
        upper = settings.C * weights if settings.C < np.inf else np.where(weights > 0, np.inf, 0.0)
    return _qp(gram, np.full(gram.n, -1.0), upper, y, [0.0] if settings.intercept else [], 1.0, settings.loss)


def _nu_svc(gram: Gram, y: Array, weights: Array, settings: Settings) -> QP:
    sizes = weights[y > 0].sum(), weights[y < 0].sum()
    half = min(settings.nu * sum(sizes) / 2, *sizes)
    return _qp(gram, np.zeros(gram.n), weights.copy(), y, [half, -half], None)


def _one_class(gram: Gram, y: Array, weights: Array, settings: Settings) -> QP:
    return _qp(gram, np.zeros(gram.n), weights.copy(), np.ones(gram.n), [settings.nu * weights.sum()], None)


def _epsilon_svr(gram: Gram, y: Array, weights: Array, settings: Settings) -> QP:
    return _regression(gram, y, weights, settings, settings.epsilon, [0.0] if settings.intercept else [])


def _nu_svr(gram: Gram, y: Array, weights: Array, settings: Settings) -> QP:
    half = settings.C * settings.nu * weights.sum() / 2
    return _regression(gram, y, weights, settings, 0.0, [half, -half])


def _regression(gram: Gram, y: Array, weights: Array, settings: Settings, epsilon: float, total: list[float]) -> QP:
    p, sign = np.concatenate([epsilon - y, epsilon + y]), np.repeat([1.0, -1.0], gram.n)
    median, spread = median_and_spread(y, weights)
    margin = spread or epsilon or abs(median) or 1.0
    return _qp(gram, p, np.tile(settings.C * weights, 2), sign, total, margin, settings.loss)


def _check_nu(settings: Settings, class_sizes: Array) -> None:
    """Each class of a pair must hold half of the total nu x n."""
    small, large = class_sizes.min(), class_sizes.max()
    if settings.nu > (largest := 2 * small / (small + large)) * (1 + 1e-14):
        raise InputError(
            f"nu={settings.nu:g} is infeasible for classes of {large:g} and {small:g} rows (by weight): the largest "
            f"feasible value is {largest:.6g}. Use nu <= {largest:.6g}, or balance the classes."
        )


def _read(solution: Solution, labels: Sequence[Any] = ()) -> Reading:
    multipliers = solution.certificate.multipliers
    return Reading(sum(multipliers) / (len(multipliers) or 1))


def _read_nu_svc(solution: Solution, labels: Sequence[Any] = ()) -> Reading:
    """It is divided by its margin, so that its support vectors lie at +1 and -1."""
    certificate, bias = solution.certificate, _read(solution).bias
    if not certificate.answered:
        return Reading(bias)
    rho = (certificate.multipliers[1] - certificate.multipliers[0]) / 2
    if rho > max(CLEAR_OF_VIOLATION * certificate.violation, CLEAR_OF_FLOOR * certificate.floor) * certificate.margin:
        return Reading(bias, rho)
    if not solution.certified or certificate.violation > WORST_FLOOR:  # Unfinished or unrefined: rho is not known.
        return Reading(bias, abs(rho) or 1.0)
    raise no_margin(solution, labels)


def _read_one_class(solution: Solution, labels: Sequence[Any] = ()) -> Reading:
    """A point on the boundary is an inlier, so the boundary moves out by all that is uncertain about it."""
    certificate, bias = solution.certificate, _read(solution).bias
    if not solution.certified:
        return Reading(bias)
    doubt = min(certificate.violation, WORST_FLOOR) + 8 * certificate.floor
    return Reading(bias + doubt * certificate.margin + 64 * EPS * abs(bias))


def no_margin(solution: Solution, labels: Sequence[Any]) -> NotSeparableError:
    return NotSeparableError(
        f"nu-SVC has no margin between the classes {' and '.join(map(repr, labels))}: at this nu their reduced hulls "
        "overlap, so the optimum is w = 0. Raise nu, choose a more flexible kernel, or use "
        'formulation="c_svc" (the estimator SVC).',
        solution,
    )


def _where_bound(at_bound: Mask, ratio: float) -> bool:
    """If no bound binds, a larger C leaves the optimum as it is."""
    return bool(at_bound.any() or ratio < 1)


@dataclass(frozen=True)
class Formulation:
    kind: str
    """"classification", "regression" or "outliers"."""
    options: tuple[str, ...]
    """The fields of `Settings` that it uses."""
    build: Callable[[Gram, Array, Array, Settings], QP]
    """From K, the signs or targets, the rows' weights and the settings."""
    read: Callable[[Solution, Sequence[Any]], Reading] = _read
    """The labels of the pair are for its error message."""
    start_scales: Callable[[Mask, float], bool] = lambda at_bound, ratio: False
    """Whether a start grows with C, given which of its alphas are at their bound, and the new C over the old."""
    check_classes: Callable[[Settings, Array], None] = lambda settings, class_sizes: None
    """Raises InputError if the settings do not suit classes of these weights."""


FORMULATIONS = {
    "c_svc": Formulation("classification", ("C", "intercept", "loss"), _c_svc, start_scales=_where_bound),
    "nu_svc": Formulation("classification", ("nu",), _nu_svc, _read_nu_svc, check_classes=_check_nu),
    "one_class": Formulation("outliers", ("nu",), _one_class, _read_one_class),
    "epsilon_svr": Formulation(
        "regression", ("C", "epsilon", "intercept", "loss"), _epsilon_svr, start_scales=_where_bound
    ),
    "nu_svr": Formulation("regression", ("C", "nu"), _nu_svr, start_scales=lambda at_bound, ratio: True),
}


def median_and_spread(y: Array, weights: Array) -> tuple[float, float]:
    """The targets' median, and their typical distance from it, which a few outliers do not inflate."""
    median = float(np.quantile(y, 0.5, weights=weights, method="inverted_cdf"))
    apart = np.abs(y - median)
    # Targets that equal the median but for rounding, as in data that is mostly zeros, say nothing of the spread.
    counted = weights * (apart > 1e-12 * apart.max(where=weights > 0, initial=0.0))
    return median, float(np.quantile(apart, 0.5, weights=counted, method="inverted_cdf")) if counted.any() else 0.0


def target_offset(y: Array, weights: Array) -> float:
    """What to take from regression targets that lie far from zero. It changes no dual, only b."""
    median, spread = median_and_spread(y, weights)
    return median if abs(median) > FAR * spread else 0.0

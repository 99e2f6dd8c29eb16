"""The five models, each a short reduction to the one QP and a rule to read its solution.

Every decision function is f(x) = scale * (sum_i s[i] a[i] K(x_i, x) + mean multiplier) + offset.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qpsvm._util.arrays import Array, typical
from qpsvm.errors import InputError
from qpsvm.kernel.gram import Gram
from qpsvm.kernel.points import FAR
from qpsvm.qp.problem import QP

SMALLEST_BOUND = 1e-100
"""The objective has products of two alphas, which must stay within float64."""


@dataclass(frozen=True)
class Settings:
    C: float
    nu: float
    epsilon: float


def _qp(gram: Gram, p: Array, upper: Array, sign: Array, total: list[float], margin: float | None) -> QP:
    """Variables take K's rows in turn. Two totals mean one equality per sign, the positive first."""
    size = min(float(upper.max()), abs(total[0]) or np.inf)
    if size < SMALLEST_BOUND:
        raise InputError(f"C, nu and the weights leave alpha at most {size:g}, too small for float64. Scale them up.")
    group = (sign < 0).astype(np.intp) if len(total) == 2 else np.zeros(len(p), np.intp)
    index = np.arange(gram.n)
    pull = np.inf if margin else typical(upper) * typical(gram.reach[upper > 0]) ** 2
    index = index if len(p) == gram.n else np.tile(index, 2)
    return QP(gram, p, upper, sign, index, group, np.array(total), margin, pull)


def c_svc(gram: Gram, y: Array, weights: Array, settings: Settings) -> QP:
    with np.errstate(over="ignore"):
        upper = settings.C * weights if settings.C < np.inf else np.where(weights > 0, np.inf, 0.0)
    return _qp(gram, np.full(gram.n, -1.0), upper, y, [0.0], 1.0)


def nu_svc(gram: Gram, y: Array, weights: Array, settings: Settings) -> QP:
    sizes = weights[y > 0].sum(), weights[y < 0].sum()
    check_nu(settings.nu, *sizes)
    half = min(settings.nu * sum(sizes) / 2, *sizes)
    return _qp(gram, np.zeros(gram.n), weights.copy(), y, [half, -half], None)


def one_class(gram: Gram, y: Array, weights: Array, settings: Settings) -> QP:
    return _qp(gram, np.zeros(gram.n), weights.copy(), np.ones(gram.n), [settings.nu * weights.sum()], None)


def epsilon_svr(gram: Gram, y: Array, weights: Array, settings: Settings) -> QP:
    return _regression(gram, y, weights, settings.C, settings.epsilon, [0.0])


def nu_svr(gram: Gram, y: Array, weights: Array, settings: Settings) -> QP:
    half = settings.C * settings.nu * weights.sum() / 2
    return _regression(gram, y, weights, settings.C, 0.0, [half, -half])


def _regression(gram: Gram, y: Array, weights: Array, C: float, epsilon: float, total: list[float]) -> QP:
    p = np.concatenate([epsilon - y, epsilon + y])
    margin = median_and_spread(y, weights)[1] or epsilon or 1.0
    return _qp(gram, p, np.tile(C * weights, 2), np.repeat([1.0, -1.0], gram.n), total, margin)


def check_nu(nu: float, first: float, second: float) -> None:
    """Each class must hold half of the total nu x n."""
    largest = 2 * min(first, second) / (first + second)
    if nu > largest * (1 + 1e-14):
        raise InputError(
            f"nu={nu:g} is infeasible for classes of {max(first, second):g} and {min(first, second):g} rows (by "
            f"weight): the largest feasible value is {largest:.6g}. Use nu <= {largest:.6g}, or balance the classes."
        )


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


@dataclass(frozen=True)
class Formulation:
    build: Callable[[Gram, Array, Array, Settings], QP]
    kind: str
    """"classification", "regression" or "outliers"."""
    options: tuple[str, ...]
    """The fields of `Settings` that it uses."""


FORMULATIONS = {
    "c_svc": Formulation(c_svc, "classification", ("C",)),
    "nu_svc": Formulation(nu_svc, "classification", ("nu",)),
    "one_class": Formulation(one_class, "outliers", ("nu",)),
    "epsilon_svr": Formulation(epsilon_svr, "regression", ("C", "epsilon")),
    "nu_svr": Formulation(nu_svr, "regression", ("C", "nu")),
}

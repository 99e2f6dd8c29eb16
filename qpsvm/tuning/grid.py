"""The cells of a search: which options are its axes, the grid that it has by default, and which cell wins a tie."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from qpsvm._util.arrays import dot, sum_by
from qpsvm.errors import InputError
from qpsvm.models.formulations import FORMULATIONS, median_and_spread
from qpsvm.models.task import Task

C_POWERS = {"classification": range(-5, 16, 2), "regression": range(-5, 10, 2)}
"""Of two, in units of the margin over K's mean diagonal. The first is the range of LIBSVM's practical guide."""
GAMMA_POWERS = range(-9, 8, 2)
"""Of two, in units of one over the rows' typical distance from their mean."""
NU_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
"""Of the largest nu that the classes allow."""
SMOOTHER = {"C": 1, "nu": -1, "gamma": 1, "degree": 1, "epsilon": -1}
"""A tie goes to the smoother model: in this order of options, to the smaller value, or for -1 to the larger."""


def axes_of(options: dict[str, Any]) -> dict[str, list[Any]]:
    """The options that are given as lists."""
    axes = {}
    for name, given in options.items():
        is_one = isinstance(given, (str, bytes, Mapping)) or getattr(given, "ndim", 1) == 0
        if name != "sample_weight" and isinstance(given, Iterable) and not is_one:
            axes[name] = [value.item() if isinstance(value, np.generic) else value for value in given]
            if not axes[name]:
                raise InputError(f"{name} is an empty list. Give it at least one value.")
    return axes


def default_axes(task: Task) -> dict[str, list[Any]]:
    """A wide grid that is scaled to the data. Its values are powers of two, or shares of the largest nu."""
    axes, kernel, weights = {}, task.kernel, task.weights / task.weights.sum()
    if "C" in FORMULATIONS[task.formulation].options:
        margin = median_and_spread(task.y, weights)[1] if task.kind == "regression" else 1.0
        size = 1.0 if kernel.bounded else dot(weights, task.gram.row_norm**2)
        axes["C"] = _powers((margin or 1.0) / (size or 1.0), C_POWERS[task.kind])
    else:
        sizes = sum_by(task.y, weights)
        largest = 2 * sizes.min() / (sizes.min() + sizes.max())
        axes["nu"] = [float(f"{share * largest:.2g}") for share in NU_SHARES]
    if kernel.bounded:
        mean = task.points.combine(weights) * kernel.radial
        squared_distance = max(dot(weights, task.points.norms) - dot(mean, mean), 0.0)
        axes["gamma"] = _powers(1 / (kernel.in_exponent(squared_distance, task.points.terms) or 1.0), GAMMA_POWERS)
    return axes


def _powers(unit: float, exponents: range) -> list[float]:
    return [2.0 ** (round(np.log2(unit)) + exponent) for exponent in exponents]


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def roughness(options: dict[str, Any]) -> tuple[float, ...]:
    """A key by which the smoothest cell comes first."""
    return tuple(sign * value if is_number(value := options.get(name, 0.0)) else 0.0 for name, sign in SMOOTHER.items())

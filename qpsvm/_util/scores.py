"""How well predictions match their targets."""

import numpy as np

from qpsvm._util.arrays import Array, dot


def r_squared(y: Array, predicted: Array, weights: Array) -> float:
    """The share of y's variance that is explained. For a constant y it is 1 or 0, as in scikit-learn."""
    error = dot(weights, (y - predicted) ** 2)
    variance = dot(weights, (y - np.average(y, weights=weights)) ** 2)
    return 1 - error / variance if variance else float(error == 0)

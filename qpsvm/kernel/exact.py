"""X' weights with one rounding error in all, however much its terms cancel. It needs only float64."""

import numpy as np

from qpsvm._util.arrays import Array, Matrix, is_sparse, sum_by

SPLITTER = 2.0**27 + 1
"""Veltkamp's constant, which cuts a float64 into two halves whose products are exact."""


def combine(X: Matrix, weights: Array) -> Array:
    """Each product is split into two exact parts (Dekker), and summed without error (Rump, Ogita and Oishi)."""
    used, d = weights.nonzero()[0], X.shape[1]
    if is_sparse(X):
        entries = X[used].tocoo()
        columns, a, b = entries.col, entries.data, weights[used][entries.row]
    else:
        columns, a, b = np.arange(len(used) * d) % d, X[used].ravel(), weights[used].repeat(d)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    products = a * b
    errors = ((a_high * b_high - products) + a_high * b_low + a_low * b_high) + a_low * b_low
    # Rounded to the grid of a large enough power of two, a column's terms add up exactly in any order.
    grid = np.ldexp(2.0, np.frexp(sum_by(columns, np.abs(products), d))[1])[columns]
    coarse = (grid + products) - grid
    return sum_by(columns, coarse, d) + sum_by(columns, (products - coarse) + errors, d)


def _halves(values: Array) -> tuple[Array, Array]:
    scaled = SPLITTER * values
    high = scaled - (scaled - values)
    return high, values - high

"""Sums that keep what rounding takes from them, compiled. They need only float64."""

from typing import Any

from qpsvm._util.jit import compiled, inline

SPLITTER = 2.0**27 + 1
"""Veltkamp's constant, which cuts a float64 into two halves whose products are exact."""


@inline
def add(total: float, lost: float, term: float) -> tuple[float, float]:
    """The new total, and all that it has lost so far (Knuth). Equal terms would otherwise all round the same way."""
    new = total + term
    part = new - total
    return new, lost + ((total - (new - part)) + (term - part))


@inline
def _halves(value: float) -> tuple[float, float]:
    scaled = SPLITTER * value
    high = scaled - (scaled - value)
    return high, value - high


@inline
def _add_product(sums: Any, column: int, a: float, b: float) -> None:
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low  # Dekker's.
    sums[0, column], sums[1, column] = add(sums[0, column], sums[1, column] + error, product)


@compiled
def combine(values: Any, columns: Any, starts: Any, weights: Any, sums: Any) -> None:
    """Add X' weights to the two rows of `sums`, in twice the precision. X is CSR, or row by row with `starts` empty."""
    d = sums.shape[1]
    for row in range(len(weights)):
        if weights[row] != 0 and len(starts):
            for entry in range(starts[row], starts[row + 1]):
                _add_product(sums, columns[entry], values[entry], weights[row])
        elif weights[row] != 0:
            own = values[row * d : (row + 1) * d]
            for column in range(d):
                _add_product(sums, column, own[column], weights[row])

"""Whether blocks of K are positive semidefinite to rounding, in compiled code. Most that are not show it early."""

from typing import Any

import numpy as np

from qpsvm._util.jit import compiled
from qpsvm.qp.cholesky import extend

DOUBLE, SINGLE = 1e-13, 1e-6
"""The relative error of an entry that is put down to rounding, as the entries are float64 or float32 numbers."""
STAGE = 16
"""Columns that are factored before the next are touched."""


@compiled
def prepare(K: Any, n: int, centre: bool, means: Any) -> None:
    """Double-centre the n x n corner of K if asked, and raise its diagonal by what rounding can take from it."""
    squares, mean, single, inexact = 0.0, 0.0, True, False
    for i in range(n):
        means[i] = 0.0
        for j in range(n):
            entry = K[i, j]
            means[i], squares = means[i] + entry * centre / n, squares + entry * entry
            # Small whole numbers are float32 numbers too, but exact ones.
            single &= np.float64(np.float32(entry)) == entry
            inexact |= single and np.floor(entry * 256) != entry * 256
        mean += means[i] / n
    for i in range(n):
        for j in range(n):
            K[i, j] = (K[i, j] - means[j]) - (means[i] - mean)
        # Errors of that size move no eigenvalue by more than the size times the Frobenius norm.
        K[i, i] += (SINGLE if single and inexact else DOUBLE) * np.sqrt(squares) + 1e-300


@compiled
def test_samples(K: Any, rows: Any, starts: Any, most: int, centre: bool, definite: Any, R: Any, means: Any) -> None:
    """For each segment of `rows` that is still `definite`, test K on up to `most` evenly spaced rows of it."""
    for k in range(len(definite)):
        own = rows[starts[k] : starts[k + 1] : (starts[k + 1] - starts[k] - 1) // most + 1]
        n = len(own) if definite[k] else 0
        for i in range(n):
            for j in range(n):
                R[i, j] = K[own[i], own[j]]
        prepare(R, n, centre, means)
        for done in range(0, n, STAGE):
            definite[k] = definite[k] and extend(R, done, min(done + STAGE, n))

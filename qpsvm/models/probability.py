"""Probabilities as LIBSVM makes them: a sigmoid for each pair of classes, and then pairwise coupling.

A pair with the decision value f gives its second class the probability 1 / (1 + exp(A f + B)). With r[i, j] the
probability of class i against class j, the classes' probabilities p sum to 1 and minimise

    p'Qp = sum over i < j of (r[j, i] p[i] - r[i, j] p[j])^2.

That is the second method of T.-F. Wu, C.-J. Lin and R. C. Weng (2004), "Probability estimates for multi-class
classification by pairwise coupling".
"""

from collections.abc import Sequence
from functools import lru_cache
from math import isqrt
from typing import Any

import numpy as np

from qpsvm._util.arrays import Array, Index
from qpsvm._util.segments import Segments

LEAST_PROBABILITY, TOLERANCE, LEAST_SWEEP_LIMIT = 1e-7, 0.005, 100
"""LIBSVM's own. With its iteration and its stopping rule, a model gives the same probabilities here and there."""
LARGEST_EXPONENT = np.log(1 / LEAST_PROBABILITY - 1)
BLOCK = 1 << 19
"""Entries of Q (rows x classes x classes) that are held at a time: 4 MiB."""
FEW_ROWS = 6
"""Up to so many rows are coupled sooner one by one, as measured for 3 to 100 classes."""


def fit_sigmoids(values: Array, signs: Array, weights: Array, segments: Segments) -> Array:
    """A and B for each pair, from its rows' cross-validated decision values. A row of weight zero is absent."""
    from qpsvm.models.platt import fit_each

    sigmoids = np.empty((segments.count, 2))
    fit_each(*(np.array(each, np.float64) for each in (values, signs, weights)), segments.starts, sigmoids)
    return sigmoids


def probabilities(values: Array, sigmoids: Array, order: Sequence[int]) -> Array:
    """Rows x classes, from decision values that are rows x pairs. The iteration takes the classes in `order`."""
    step = max(BLOCK // (2 * len(sigmoids)), 1)
    if len(values) > step:
        blocks = (values[at : at + step] for at in range(0, len(values), step))
        return np.concatenate([probabilities(block, sigmoids, order) for block in blocks])
    with np.errstate(over="ignore"):
        exponents = values.reshape(len(values), -1) * sigmoids[:, 0] + sigmoids[:, 1]
    second = 1 / (1 + np.exp(np.minimum(np.maximum(exponents, -LARGEST_EXPONENT), LARGEST_EXPONENT)))
    if len(sigmoids) == 1:
        return np.concatenate([1 - second, second], axis=1)
    against = np.concatenate([second, 1 - second, np.zeros((len(values), 1))], axis=1)
    r_transposed = against.take(_places(len(sigmoids)), axis=1)
    Q = -r_transposed * r_transposed.swapaxes(1, 2)
    np.einsum("nii->ni", Q)[:] = np.vecdot(r_transposed, r_transposed)
    return _coupled(Q, order) if len(Q) > FEW_ROWS else np.array([_coupled_alone(each, order) for each in Q])


@lru_cache(maxsize=8)
def _places(n_pairs: int) -> Index:
    """Where r[j, i] is among the second classes' probabilities, then the first classes', and then a zero."""
    k = isqrt(2 * n_pairs) + 1
    places, (first, second) = np.full((k, k), 2 * n_pairs), np.triu_indices(k, 1)
    places[first, second], places[second, first] = np.arange(2 * n_pairs).reshape(2, -1)
    return places


def _coupled(Q: Array, order: Sequence[int]) -> Array:
    """p for each row's Q. At the minimum, every entry of Qp equals p'Qp. A row stops once that nearly holds."""
    n, k = Q.shape[:2]
    result, rows, p = np.empty((n, k)), np.arange(n), np.full((n, k), 1 / k)
    for _ in range(max(LEAST_SWEEP_LIMIT, k)):
        Qp = (Q @ p[:, :, None])[:, :, 0]
        pQp = np.vecdot(p, Qp)
        settled = np.abs(Qp - pQp[:, None]).max(axis=1) < TOLERANCE / k
        if settled.any():
            result[rows] = p
            rows, Q, p, pQp = (each[~settled] for each in (rows, Q, p, pQp))
        if not len(rows):
            break
        p /= _sweep(Q.swapaxes(0, 1), Q.diagonal(0, 1, 2).T, p, p.T, pQp, np.vecdot, order)[:, None]
    result[rows] = p
    return result


def _coupled_alone(Q: Array, order: Sequence[int]) -> Array:
    """The same for one row. Python's numbers are ten times as quick as arrays of one."""
    k = len(Q)
    p, rows, diagonal = np.full(k, 1 / k), list(Q), Q.diagonal().tolist()
    for _ in range(max(LEAST_SWEEP_LIMIT, k)):
        Qp = Q.dot(p)
        pQp, entries = float(Qp.dot(p)), Qp.tolist()
        if max(max(entries) - pQp, pQp - min(entries)) < TOLERANCE / k:
            break
        p /= _sweep(rows, diagonal, p, p.data, pQp, lambda a, b: float(a.dot(b)), order)
    return p


def _sweep(Q: Any, diagonal: Any, p: Array, entries: Any, pQp: Any, dot: Any, order: Sequence[int]) -> Any:
    """Move each class's entry of p in turn to where its own condition holds, and give p's new sum.

    Q, its diagonal and `entries`, which is a view of p, are indexed by class.
    """
    total = 1.0
    for t in order:
        Qp = dot(Q[t], p)
        change = (pQp / total - Qp) / diagonal[t]
        entries[t] += change
        pQp, total = pQp + change * (change * diagonal[t] + 2 * Qp), total + change
    return total

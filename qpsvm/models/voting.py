"""From one decision value for each pair of classes to one figure for each class."""

from functools import lru_cache
from math import isqrt
from typing import Any

import numpy as np

from qpsvm._util.arrays import Array


def votes(values: Array) -> Array:
    # Class c is the first of k - 1 - c pairs. Each win of a second class moves a vote from first to second.
    moved = (_sides(values.shape[1]) @ np.ascontiguousarray(values.T > 0, np.int32)).T
    return moved + np.arange(moved.shape[1])[::-1]


def ranking(values: Array) -> Array:
    """The votes, plus a fraction that rises with the decision values but cannot outweigh a vote."""
    confidence = (_sides(values.shape[1]) @ values.T).T
    return votes(values) + confidence / (3 * (np.abs(confidence) + 1))


@lru_cache(maxsize=8)
def _sides(n_pairs: int) -> Any:
    """A sparse classes x pairs matrix: -1 for a pair's first class, and +1 for its second."""
    from scipy.sparse import csc_array

    k = isqrt(2 * n_pairs) + 1
    signs = np.tile(np.array([-1, 1], np.int32), n_pairs)
    return csc_array((signs, np.transpose(np.triu_indices(k, 1)).ravel(), np.arange(0, 2 * n_pairs + 1, 2)))

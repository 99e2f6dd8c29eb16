"""Whether the QP is convex. That matters only along the equalities, so with those K is double-centred."""

from enum import StrEnum
from weakref import WeakKeyDictionary

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Array
from qpsvm.kernel.gram import Gram
from qpsvm.qp.problem import QP

LARGEST = 10_000
"""Rows up to which all of K is factored, which takes a few seconds there."""
SAMPLE = 256
"""Rows that are tested first. Most indefinite kernels show on these."""
DOUBLE, SINGLE = 1e-13, 1e-6
"""The relative error of an entry that is put down to rounding, as the entries are float64 or float32 numbers."""


class Convexity(StrEnum):
    """What is known of the kernel matrix along the equalities."""

    BY_CONSTRUCTION = "positive semidefinite by construction"
    VERIFIED = "verified positive semidefinite"
    INDEFINITE = "indefinite"
    UNVERIFIED = "too large to verify"

    @property
    def convex(self) -> bool:
        return self in (Convexity.BY_CONSTRUCTION, Convexity.VERIFIED)


_known: WeakKeyDictionary[Gram, dict[bool, Convexity]] = WeakKeyDictionary()
"""The QPs of a path or a comparison share one K, which never changes."""


def convexity(qp: QP) -> Convexity:
    if qp.gram.definite:
        return Convexity.BY_CONSTRUCTION
    known, centre = _known.setdefault(qp.gram, {}), not qp.ungrouped
    if centre not in known:
        known[centre] = _tested(qp.gram, centre)
    return known[centre]


def _tested(gram: Gram, centre: bool) -> Convexity:
    few = np.arange(0, gram.n, gram.n // SAMPLE + 1)
    if gram.n > SAMPLE and not _definite(gram.block(few, few), centre):
        return Convexity.INDEFINITE
    if gram.n > LARGEST or not memory.fits(24 * gram.n**2):
        return Convexity.UNVERIFIED
    return Convexity.VERIFIED if _definite(gram.dense(), centre) else Convexity.INDEFINITE


def _definite(K: Array, centre: bool) -> bool:
    from scipy.linalg import cholesky

    with np.errstate(over="ignore"):
        # Small whole numbers are float32 numbers too, but exact ones.
        single = (K[:SAMPLE] == K[:SAMPLE].astype(np.float32)).all() and (K[:SAMPLE] * 256 % 1).any()
    means = K.mean(axis=1) * centre
    size = np.linalg.norm(K)
    K -= means
    K -= means[:, None] - means.mean()
    # Errors of that size move no eigenvalue by more than the size times the Frobenius norm.
    K.flat[:: len(K) + 1] += (SINGLE if single else DOUBLE) * size + 1e-300
    try:
        cholesky(K.T, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        return False
    return True

"""Whether the QP is convex. That matters only along the equalities, so with those K is double-centred."""

from enum import StrEnum
from weakref import WeakKeyDictionary

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Array, Index, Mask, frozen
from qpsvm._util.segments import Segments
from qpsvm.kernel.gram import Gram
from qpsvm.qp.batch import Batch
from qpsvm.qp.problem import QP

LARGEST = 10_000
"""Rows up to which all of K is factored, which takes a few seconds there."""
SAMPLE = 256
"""Rows that are tested first. Most indefinite kernels show on these."""
GLANCE = 24
"""And before those, a few that cost next to nothing."""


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


def convexities(batch: Batch, wanted: Mask) -> list[Convexity]:
    """That of each `wanted` QP of a batch whose K is not definite by construction."""
    used = np.bincount(batch.place, batch.upper > 0, len(batch.rows)) > 0
    rows, parts = batch.rows[used], Segments(batch.row_segments.sum(used))
    gram, centre = batch.gram, bool(batch.group.max() < batch.total.shape[1])
    heads, rows_of_heads = parts.take(np.arange(0, len(batch), batch.chain))  # A chain's QPs have the same K.
    rows, parts, wanted = rows[rows_of_heads], heads, Segments([batch.chain] * heads.count).max(wanted)
    passed, decided = wanted.copy(), ~wanted
    if (K := gram.held()) is not None:
        passed = _samples_pass(K, rows, parts, centre, passed)
        decided = ~passed | (parts.sizes <= SAMPLE)
    found = np.array([Convexity.INDEFINITE, Convexity.VERIFIED], object)[passed.astype(np.intp)]
    for k in np.flatnonzero(~decided).tolist():
        found[k] = _tested(gram.take(rows[parts[k]]), centre)
    return found.repeat(batch.chain).tolist()


def _tested(gram: Gram, centre: bool) -> Convexity:
    for most in (GLANCE, SAMPLE):
        few = np.arange(0, gram.n, (gram.n - 1) // most + 1)
        if not _samples_pass(gram.block(few, few), np.arange(len(few)), Segments([len(few)]), centre, np.ones(1, bool)):
            return Convexity.INDEFINITE
        if len(few) == gram.n:
            return Convexity.VERIFIED
    if gram.n > LARGEST or not memory.fits(24 * gram.n**2):
        return Convexity.UNVERIFIED
    return Convexity.VERIFIED if _is_definite(gram.dense(), centre) else Convexity.INDEFINITE


def _samples_pass(K: Array, rows: Index, parts: Segments, centre: bool, passed: Mask) -> Mask:
    from qpsvm.qp.definite import test_samples

    side = min(parts.longest, max(GLANCE, SAMPLE))
    space = np.empty((side, side)), np.empty(side)
    for most in (GLANCE, SAMPLE) if side > GLANCE else (GLANCE,):
        test_samples(frozen(K), frozen(rows, np.intp), parts.starts, most, centre, passed, *space)
    return passed


def _is_definite(K: Array, centre: bool) -> bool:
    from scipy.linalg import cholesky

    from qpsvm.qp.definite import prepare

    prepare(K, len(K), centre, np.empty(len(K)))
    try:
        cholesky(K.T, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        return False
    return True

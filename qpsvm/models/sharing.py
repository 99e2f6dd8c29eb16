"""Whether the QPs of a fit do better to share one dense K than to evaluate the rows that each needs."""

import numpy as np

from qpsvm import memory
from qpsvm.models.formulations import Sample

MOST_ROWS, MOST_ROWS_ALONE = 8000, 2000
"""A K of half a GiB, and the largest that pays for a lone QP, whose solver could otherwise work in float32."""
SMALL_PAIR = 400
"""Rows below which a pair that is solved or tested by itself costs mostly Python."""
BEYOND_CACHE = 4
"""How much slower a larger K is to write and to read."""
FUNCTION, READING, WRITING, SET_UP = 8, 10, 14, 1.5e6
"""In multiply-adds: the kernel function beyond its float32 cost; an entry of K read, and written; and Python."""
PASSES, LINEAR_PASSES = 2.3, 1.3
"""Over the support vectors' rows, by a solver and the judge. With a linear kernel the judge goes through w."""
SUPPORT, LEAST_SUPPORT_ALONE = 5.0, 0.5
"""A pair of classes has some SUPPORT x root(rows) support vectors. A lone QP tends to have a larger share, and
its solver has only one thread to evaluate them."""


def is_worth_storing(sample: Sample, fits: int = 1) -> bool:
    """`fits` is the number of times that each QP will be solved. Asking loads Numba."""
    gram, alone, size = sample.gram, sample.segments.count == 1, len(sample.rows) / sample.segments.count
    if gram.n > (MOST_ROWS_ALONE if alone else MOST_ROWS) or gram.held() is not None or gram.cost == np.inf:
        return False
    if not memory.fits(16 * gram.n**2):
        return False
    if gram.compiled() is None or not (gram.definite or alone):  # Only so can such QPs be solved or tested together.
        return gram.n <= MOST_ROWS_ALONE or size < SMALL_PAIR
    share = min(max(SUPPORT / size**0.5, LEAST_SUPPORT_ALONE * alone), 1.0)
    cost, passes = (gram.cost + FUNCTION, PASSES) if gram.rank is None else (gram.rank, LINEAR_PASSES)
    slowdown = 1 if gram.n <= MOST_ROWS_ALONE else BEYOND_CACHE
    saved = fits * passes * share * size * len(sample.rows) * (cost - slowdown * READING * (not alone))
    return saved > SET_UP + gram.n**2 * (cost / 2 + slowdown * WRITING)

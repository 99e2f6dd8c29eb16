"""Whether the QPs of a fit do better to share one dense K than to evaluate the rows that each needs."""

import numpy as np

from qpsvm import memory
from qpsvm.models.formulations import Sample

MOST_ROWS, MOST_ROWS_ALONE = 8000, 1500
"""A K of half a GiB, and the largest that pays for a lone QP, whose solver could otherwise work in float32."""
FUNCTION, READING, WRITING = 24, 10, 10
"""In multiply-adds, for one entry: the kernel function; copying it from K; and writing it there, beyond the cache."""
PASSES, LINEAR_PASSES = 2.3, 1.3
"""Over the support vectors' rows, by a solver and the judge. With a linear kernel the judge goes through w."""
SUPPORT, LEAST_SUPPORT_ALONE = 4.0, 0.3
"""A pair of classes has some SUPPORT x root(rows) support vectors. A lone QP tends to have a larger share."""


def is_worth_storing(sample: Sample, fits: int = 1) -> bool:
    """`fits` is the number of times that each QP will be solved. Asking loads Numba."""
    gram, sizes, alone = sample.gram, sample.segments.sizes, sample.segments.count == 1
    if gram.n > (MOST_ROWS_ALONE if alone and fits == 1 else MOST_ROWS) or not memory.fits(16 * gram.n**2):
        return False
    if gram.held() is not None or gram.cost == np.inf:
        return False
    if gram.compiled() is None or not gram.definite:  # Only a dense K lets such QPs be solved or tested together.
        return gram.n <= MOST_ROWS_ALONE or (not alone and sizes.mean() < MOST_ROWS_ALONE / 4)
    size = len(sample.rows) / len(sizes)
    share = min(max(SUPPORT / size**0.5, LEAST_SUPPORT_ALONE * alone), 1.0)
    cost, passes = (gram.cost + FUNCTION - 16, PASSES) if gram.rank is None else (gram.rank, LINEAR_PASSES)
    evaluated = fits * passes * share * size * len(sample.rows)
    return evaluated * (cost - READING * (not alone)) > gram.n**2 * (cost / 2 + WRITING * (1 + (gram.n > 2000)))

"""Lowered size thresholds, so that a problem of a few dozen rows takes the shortcuts that are meant for thousands."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from qpsvm._util import threads


def _two_threads() -> int:
    """Whatever BLAS is limited to. As ever, a job within a job gets one."""
    return 1 if threads.is_in_job() else 2


# No constant that compiled code reads may be here: Numba would keep the lowered value in its cache.
LOWERED: dict[str, Any] = {
    # Repeated rows are merged for the solver, and evaluated once by the judge.
    "qpsvm.kernel.on_rows.TWINS_FROM": 1,
    # The rounding of a linear kernel is bounded through its features.
    "qpsvm.kernel.on_rows.MOST_MAGNITUDES": 50,
    # Products and predictions are compiled, tiled and threaded.
    "qpsvm.kernel.on_rows.COMPILED_FROM": 1,
    "qpsvm.kernel.evaluator.TILE": 64,
    "qpsvm.kernel.compiled.engine.THREADED_FROM": 1,
    "qpsvm.kernel.compiled.engine.PIECE": 1,
    "qpsvm.kernel.compiled.engine.IN_CSC": 3,
    "qpsvm.kernel.compiled.engine.SOURCE_VALUES": 0,
    "qpsvm.models.expansion.COMPILED_FROM": 1,
    "qpsvm._util.threads.count": _two_threads,
    # Offsets and convexity are first read from a sample.
    "qpsvm.kernel.points.SAMPLE": 8,
    "qpsvm.qp.convexity.SAMPLE": 8,
    # A certified answer is not polished, refinement takes part of the variables, and w = 0 ends a solve.
    "qpsvm.solving.attempts.POLISH_UP_TO": 0,
    "qpsvm.solving.refine.FEW_FREE": 2,
    "qpsvm.solving.refine.SPARE": 4,
    "qpsvm.solving.refine.WORTH_FINISHING": 8,
    # The solver's scores are updated, not computed again.
    "qpsvm_backends._decomposition.refresh.SMALL_PASS": 0,
    # Working sets are smaller than the problem, so that variables are shrunk and blocks are carried over.
    "qpsvm_backends._decomposition.block.FRESH_RANGE": (4, 4),
    "qpsvm_backends._decomposition.block.CHEAP_MOST": 12,
    "qpsvm_backends._decomposition.block.REUSE_FROM": 18,
    "qpsvm_backends._decomposition.interior.FROM_ROWS": 24,
    "qpsvm_backends._decomposition.interior.MANY_FREE": 8,
    "qpsvm_backends._decomposition.pivots.FRESH": 8,
    "qpsvm_backends.smo.FRESH": 8,
    # Only the smallest QPs are solved wholly in compiled code, in several rounds and batches, and on threads.
    "qpsvm_backends._decomposition.small.batch.MOST_ROWS": 16,
    "qpsvm_backends._decomposition.small.batch.FRESH": 0,
    "qpsvm_backends._decomposition.small.batch.FEWEST_FRESH": 4,
    "qpsvm_backends._decomposition.small.batch.THREADED_FROM": 0,
    "qpsvm.models.training.BATCH_ROWS": 50,
    "qpsvm.models.training.FEWEST_EACH": 1,
    "qpsvm.kernel.gram.LONG_PIECE": 50,
    "qpsvm.kernel.on_rows.ONE_THREAD_UP_TO": 10,
    "qpsvm.kernel.on_rows.SPARE_COLUMNS": 0,
    "qpsvm.models.training.LONGEST_CHAIN": 4,
    "qpsvm.models.sharing.MOST_ROWS_ALONE": 10,
    # A search takes its folds, its test rows and its kernel matrices in pieces, and uses memory again.
    "qpsvm_backends._decomposition.small.batch.MOST_STORED": 60,
    "qpsvm.tuning.schedule.ROWS_FOR_ONE_FIT": 15,
    "qpsvm.tuning.validation.MOST_ALPHAS": 1000,
    "qpsvm.tuning.validation.MOST_VALUES": 0,
    "qpsvm.tuning.validation.FEWEST_ROWS": 8,
    "qpsvm.kernel.distances.PIECE": 1024,
    "qpsvm._util.recycling.FROM_SIZE": 0,
}


@contextmanager
def lowered() -> Iterator[None]:
    """Set everything in LOWERED, for the whole process. A name that does not exist is an AttributeError."""
    for name in LOWERED:
        resolve_name(name)  # A module that was first imported under the patches would keep a lowered value.
    with ExitStack() as patches:
        for name, value in LOWERED.items():
            patches.enter_context(patch(name, value))
        yield

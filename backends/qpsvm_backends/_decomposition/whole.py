"""Small QPs, a batch at a time: the arrays and the threads around `whole_loop.py`."""

import numpy as np

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import Array, frozen, read_only
from qpsvm._util.deadline import Deadline
from qpsvm.kernel.compiled.engine import aligned, padded
from qpsvm.kernel.compiled.rows import AT_ONCE, Source
from qpsvm.qp.batch import Batch
from qpsvm.qp.feasibility import feasible_start
from qpsvm.solving import attempts
from qpsvm.solving.active_set import empty_factor
from qpsvm.solving.protocol import Progress, Request
from qpsvm_backends._decomposition import costs, whole_loop
from qpsvm_backends._decomposition.outer import GAP_PER_TOL, tolerances
from qpsvm_backends._decomposition.selection import BINS
from qpsvm_backends._decomposition.state import FLAT
from qpsvm_backends._decomposition.whole_loop import Problems, Rules, Space

THREADED_FROM = 5e4
"""Entries of K, over all QPs, from which a second thread pays for waking it."""
KNOBS = dict(a=0.2, b=1e-4, c=0.05, e=4.0, g=0.5)
MOST_ROWS = 2000
"""Beyond so many, shrinking, float32 and threads within a QP save more than Python's rounds cost."""
FRESH, FEWEST_FRESH = 2.0, 24
"""New variables in each working set, over the root of n, and at least."""
SOME_NOISE = 0.25
"""The part of the tolerance from which rounding is left to the outer loop, which knows what to do about it."""


def solve(batch: Batch, request: Request, most_variables: int, pivots: bool) -> Problems | None:
    """Solve those of the QPs that are small enough and bounded. None if there is no such QP."""
    small = (batch.row_segments.sizes <= MOST_ROWS) & (batch.segments.sizes <= most_variables) & ~batch.may_be_unbounded
    variables = int(batch.segments.sizes.max(where=small, initial=0))
    if not variables or (source := batch.gram.compiled()) is None or not memory.fits(peak_bytes(variables)):
        return None
    rules = rules_for(batch, variables, request)._replace(pivots=pivots)
    alpha, tol = feasible_start(batch, request.start), tolerances(batch, request.tol) * small
    return run(batch, source, alpha, np.empty(0), tol, rules, request)


def rules_for(batch: Batch, variables: int, request: Request) -> Rules:
    return Rules(
        gap=request.tol * (GAP_PER_TOL if request.refined else 1),
        worst_noise=SOME_NOISE * max(request.tol, 1e-6),
        least_margin=FLAT,
        steps=float(request.max_iter or np.inf),
        polish_up_to=attempts.POLISH_UP_TO,
        pivots=True,
        pivots_first=False,
        rank=batch.gram.rank if batch.gram.rank and batch.ridge is None else variables,
        fresh=max(int(FRESH * variables**0.5), FEWEST_FRESH),
        **KNOBS,
    )


def run(
    batch: Batch, source: Source, alpha: Array, gradient: Array, tol: Array, rules: Rules, request: Request
) -> Problems:
    """Improve `alpha` in place, for the QPs whose `tol` is not zero. One that the time limit cuts short stays UNTRIED."""
    ending, iterations, deadline = np.zeros(len(batch), np.intp), np.zeros(len(batch), np.intp), Deadline(request.time_limit)
    indices = frozen(batch.rows, np.intp), batch.row_segments.starts, frozen(batch.place, np.intp)
    problems = Problems(*indices, frozen(batch.row_norm), tol, gradient, alpha, ending, iterations)
    variables, rows = (int(each.sizes.max(where=tol > 0, initial=1)) for each in (batch.segments, batch.row_segments))
    workers = min(threads.count(), len(batch)) if len(batch) > 1 and len(batch.rows) * rows >= THREADED_FROM else 1
    while workers > 1 and not memory.fits(workers * peak_bytes(variables)):
        workers -= 1
    progress = np.zeros(1, np.intp)

    def work(_: int) -> None:
        space, more = _space(source, variables, rows, batch.total.shape[1]), True
        while more and not deadline.passed:
            threads.checkpoint()
            more = whole_loop.solve_some(source, batch.vectors, problems, rules, space, progress, costs.SLICE)
            if request.progress:
                steps, violation = space.state[[whole_loop.STEPS, whole_loop.VIOLATION]].tolist()
                request.progress(Progress(int(steps), violation, request.tol, int(np.count_nonzero(space.floats[0]))))

    threads.spread(work, workers, workers)
    return problems


def peak_bytes(variables: int) -> float:
    """If every variable is free: its row of K and of the factor, and the float32 block."""
    return 20 * variables**2


def _space(source: Source, variables: int, rows: int, equalities: int) -> Space:
    """Pages that are never written take no memory."""
    room, groups, wide = variables + AT_ONCE, equalities + 1, padded(variables + 1, np.float32) + padded(1, np.float32)
    sizes = padded(source.workspace(rows), np.float64), rows * (padded(rows, np.float64) + padded(1, np.float64))
    side = variables | 1
    large = aligned(sum(sizes) + (variables + 4 + 2 * groups) * wide // 2 + side**2, np.float64, np.empty)
    panels, K, R = large[: sizes[0]], large[sizes[0] : sum(sizes)], large[-(side**2) :].reshape(side, side)
    single = large[sum(sizes) : -(side**2)].view(np.float32)
    return Space(
        np.zeros(whole_loop.FIELDS), np.zeros((8, room)), np.empty((8, room), np.intp), np.zeros(variables, bool),
        np.empty((groups, 4)), np.empty(groups), np.empty((2 * groups, BINS + 1)), panels, K, read_only(K),
        single[(3 + 2 * groups) * wide :], single[: (3 + 2 * groups) * wide], empty_factor(R, variables, equalities),
    )  # fmt: skip

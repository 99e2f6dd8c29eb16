"""Small QPs, a batch at a time: the arrays and the threads around `whole_loop.py`."""

import numpy as np

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import Array, frozen, read_only
from qpsvm._util.deadline import Deadline
from qpsvm.kernel.compiled.engine import aligned, padded
from qpsvm.kernel.compiled.rows import AT_ONCE, Source
from qpsvm.qp.batch import Batch
from qpsvm.qp.certificate import WORST_FLOOR
from qpsvm.qp.feasibility import feasible_start
from qpsvm.solving import attempts, refine
from qpsvm.solving.active_set import empty_factor
from qpsvm.solving.protocol import Progress, Request
from qpsvm_backends._decomposition import costs, whole_loop
from qpsvm_backends._decomposition.outer import GAP_PER_TOL, tolerances
from qpsvm_backends._decomposition.selection import BINS
from qpsvm_backends._decomposition.whole_loop import Problems, Rules, Space

THREADED_FROM = 600
"""Variables, over all QPs, from which a second thread pays for waking it. Each takes some 0.5 microseconds."""
MOST_ROWS = 2000
"""Beyond so many, shrinking, float32 and threads within a QP save more than Python's rounds cost."""
FRESH, FEWEST_FRESH = 2.0, 24
"""New variables in each working set, over the root of n, and at least."""
CHUNK_VARIABLES, MOST_MEMBERS = 256, 6143
"""The variables that a thread takes at a time, and the size of the largest factor, which takes 290 MiB."""
SOME_NOISE = 0.25
"""The part of the tolerance from which rounding is left to the outer loop, which knows what to do about it."""


def solve(batch: Batch, request: Request, most_variables: int, pivots: bool) -> Problems | None:
    """Solve those of the QPs that are small enough and bounded. None if there is no such QP."""
    small, variables = ~batch.may_be_unbounded, batch.segments.longest
    if batch.row_segments.longest > MOST_ROWS or variables > most_variables or np.count_nonzero(small) < len(batch):
        small &= (batch.row_segments.sizes <= MOST_ROWS) & (batch.segments.sizes <= most_variables)
        variables = int(batch.segments.sizes.max(where=small, initial=0))
    if not variables or (source := batch.gram.compiled()) is None or not memory.fits(peak_bytes(variables, variables)):
        return None
    rules = rules_for(batch, variables, request, pivots)
    alpha, tol = feasible_start(batch, request.start), tolerances(batch, request.tol) * small
    return run(batch, source, alpha, np.empty(0), tol, rules, request)


def rules_for(batch: Batch, variables: int, request: Request, pivots: bool = True) -> Rules:
    return Rules(
        variables=variables,
        gap=request.tol * (GAP_PER_TOL if request.refined else 1),
        worst_noise=SOME_NOISE * max(request.tol, 1e-6) if batch.gram.rank else WORST_FLOOR,
        steps=float(request.max_iter or np.inf),
        polish_up_to=attempts.POLISH_UP_TO,
        pivots=pivots,
        rank=batch.gram.rank if batch.gram.rank and batch.ridge is None else variables,
        chunk=max(min(CHUNK_VARIABLES // variables, len(batch) // 16), 1),
        finish_up_to=refine.WORTH_FINISHING,
        fresh=float(FRESH),
        fewest_fresh=FEWEST_FRESH,
    )


def run(
    batch: Batch, source: Source, alpha: Array, gradient: Array, tol: Array, rules: Rules, request: Request
) -> Problems:
    """Improve `alpha` in place, for the QPs whose `tol` is not zero. The time limit may leave some UNFINISHED."""
    deadline, (ending, iterations) = Deadline(request.time_limit), np.zeros((2, len(batch)), np.intp)
    indices = frozen(batch.rows, np.intp), batch.row_segments.starts, frozen(batch.place, np.intp)
    problems = Problems(*indices, frozen(batch.row_norm), tol, gradient, alpha, ending, iterations)
    variables, rows = rules.variables, batch.row_segments.longest
    if rows > variables:
        rows = int(batch.row_segments.sizes.max(where=tol > 0, initial=1))
    workers = min(threads.count(), len(batch)) if len(batch) > 1 and len(batch.p) >= THREADED_FROM else 1
    while workers > 1 and not memory.fits(workers * peak_bytes(variables, rows)):
        workers -= 1
    progress = np.zeros(1, np.intp)

    def work(_: int) -> None:
        space, more = _space(source, variables, rows, batch.total.shape[1]), True
        budget = 1.0 if request.progress else costs.SLICE  # The first report comes after one round.
        while more and not deadline.passed:
            threads.checkpoint()
            more = whole_loop.solve_some(source, batch.vectors, problems, rules, space, progress, budget)
            budget = costs.SLICE
            if request.progress:
                steps, violation = space.state[[whole_loop.STEPS, whole_loop.VIOLATION]].tolist()
                request.progress(Progress(int(steps), violation, request.tol, int(np.count_nonzero(space.floats[0]))))

    threads.spread(work, workers, workers)
    return problems


def peak_bytes(variables: int, rows: int) -> float:
    """If every variable is free: K, the float32 block and the factor."""
    return 8 * rows**2 + 4 * variables**2 + 8 * min(variables, MOST_MEMBERS) ** 2


def _space(source: Source, variables: int, rows: int, equalities: int) -> Space:
    """Pages that are never written take no memory."""
    room, groups = max(variables, rows) + AT_ONCE, equalities + 1
    wide = padded(variables + 1, np.float32) + padded(1, np.float32)
    sizes = padded(source.workspace(rows), np.float64), rows * (padded(rows, np.float64) + padded(1, np.float64))
    side = min(variables | 1, MOST_MEMBERS)
    large = aligned(sum(sizes) + (variables + 4 + 2 * groups) * wide // 2 + side**2, np.float64, np.empty)
    panels, K, R = large[: sizes[0]], large[sizes[0] : sum(sizes)], large[-(side**2) :].reshape(side, side)
    single = large[sum(sizes) : -(side**2)].view(np.float32)
    state = np.zeros(whole_loop.FIELDS)
    state[whole_loop.CURRENT] = -1
    return Space(
        state, np.zeros((8, room)), np.empty((8, room), np.intp), np.zeros(variables, bool),
        np.empty((groups, 4)), np.empty(groups), np.empty((2 * groups, BINS + 1)), panels, K, read_only(K),
        single[(3 + 2 * groups) * wide :], single[: (3 + 2 * groups) * wide], empty_factor(R, variables, equalities),
    )  # fmt: skip

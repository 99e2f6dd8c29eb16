"""A batch of small QPs: which of them to take, by what rules, and on how many threads."""

import numpy as np

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import Array, Index, Mask, frozen
from qpsvm._util.deadline import Deadline
from qpsvm._util.segments import Segments
from qpsvm.kernel.compiled.rows import Source
from qpsvm.qp.batch import Batch
from qpsvm.qp.certificate import WORST_FLOOR
from qpsvm.solving import attempts, refine
from qpsvm.solving.protocol import Answers, Progress, Request
from qpsvm_backends._decomposition import costs, tally
from qpsvm_backends._decomposition.outer import GAP_PER_TOL, tolerances
from qpsvm_backends._decomposition.small import loop
from qpsvm_backends._decomposition.small.space import (
    EVALUATED,
    STEPS,
    VIOLATION,
    Problems,
    Rules,
    X,
    new_space,
    peak_bytes,
)

MOST_ROWS = 2000
"""Beyond so many, shrinking, float32 and threads within a QP save more than Python's rounds cost."""
AMONG_OTHERS = 2
"""The factor on that for a class pair, whose neighbours keep the other threads busy."""
MOST_STORED = 8192
"""The same for folds on a stored K."""
THREADED_FROM = 600
"""Variables, over all QPs, from which a second thread pays for waking it. Each takes some 0.5 microseconds."""
CHUNK_VARIABLES, FEWEST_CHUNKS = 256, 16
"""What a thread takes at a time, as long as that leaves enough pieces to share out evenly."""
LINKS = 3
"""The QPs of a lone chain that a thread takes at a time. The chains of class pairs are shared out whole."""
FRESH, FEWEST_FRESH = 3.0, 24
"""See `Rules`. Half and twice these time within a tenth."""
LINEAR_NOISE = 2.5e-7
"""The rounding, in margins, from which a linear model is left to the methods that can bring a witness."""
TRACE_GROWTH, SHORTEST_TRACED = 0.2, 2e4
"""Between two points of a curve: a part of the work so far, and the least nanoseconds, since each costs a call."""

Results = tuple[Array, Mask, Index]
"""The alphas, whether each QP is solved, and its iterations."""


def takes(batch: Batch, most_variables: int) -> Mask:
    """Which of the QPs are small enough, and bounded."""
    most_rows = MOST_ROWS * (AMONG_OTHERS if len(batch) > batch.alike else 1)
    if batch.folds > 1 and batch.gram.held() is not None:
        most_rows = max(most_rows, MOST_STORED)
    taken = ~batch.may_be_unbounded & (batch.row_segments.sizes <= most_rows) & (batch.segments.sizes <= most_variables)
    variables = _longest(batch.segments, taken)
    if not variables or batch.gram.compiled() is None or not memory.fits(peak_bytes(variables, variables)):
        taken[:] = False
    return taken


def _longest(segments: Segments, taken: Mask) -> int:
    return segments.longest if np.count_nonzero(taken) == len(taken) else int((segments.sizes * taken).max())


def solve(batch: Batch, taken: Mask, request: Request, answers: Answers, pivots: bool) -> None:
    """Fill in the `taken` entries of `answers`, whose alphas are feasible starts."""
    if (variables := _longest(batch.segments, taken)) and (source := batch.gram.compiled()) is not None:
        results, tol = (answers.alpha, answers.solved, answers.iterations), tolerances(batch, request.tol) * taken
        run(batch, source, results, np.empty(0), tol, rules_for(batch, variables, request, pivots), request)


def rules_for(batch: Batch, variables: int, request: Request, pivots: bool = True) -> Rules:
    chain, chunk = batch.chain, min(CHUNK_VARIABLES // variables, len(batch) // FEWEST_CHUNKS)
    is_lone_chain = len(batch.rows) == chain * batch.gram.n and len(batch) == chain
    unit = batch.alike if len(batch) > batch.alike else chain
    return Rules(
        variables=variables,
        gap=request.tol * (GAP_PER_TOL if request.refined else 1),
        worst_noise=WORST_FLOOR if batch.gram.rank is None or batch.is_one_class else LINEAR_NOISE,
        steps=float(request.max_iter or np.inf),
        pivots=bool(pivots),
        polish_up_to=attempts.POLISH_UP_TO,
        finish_up_to=refine.WORTH_FINISHING,
        rank=batch.gram.rank if batch.gram.rank and batch.ridge is None else variables,
        chunk=LINKS if is_lone_chain else unit * max(chunk // unit, 1),
        alike=batch.alike,
        fresh=float(FRESH),
        fewest_fresh=FEWEST_FRESH,
    )


def run(
    batch: Batch, source: Source, results: Results, gradient: Array, tol: Array, rules: Rules, request: Request
) -> None:
    """The arrays are as in `Problems`."""
    deadline, count, rows = Deadline(request.time_limit), len(batch), _longest(batch.row_segments, tol > 0)
    indices = frozen(batch.rows, np.intp), batch.row_segments.starts, frozen(batch.place, np.intp)
    problems, begun = (
        Problems(*indices, frozen(batch.row_norm), np.array(batch.growth), tol, gradient, *results),
        np.zeros(1, np.intp),
    )
    workers = min(threads.count(), count) if count > 1 and len(batch.p) >= THREADED_FROM else 1
    while workers > 1 and not memory.fits(workers * peak_bytes(rules.variables, rows)):
        workers -= 1

    def work(_: int) -> None:
        space, more = new_space(source, rules.variables, rows, batch.total.shape[1]), True
        budget = 1.0 if request.progress or request.tracing else costs.SLICE  # The first report comes after one round.
        traced = charged = 0.0
        request.record(problems.alpha, iteration=0)
        while more and not deadline.passed:
            threads.checkpoint()
            more = loop.solve_some(source, batch.vectors, problems, rules, space, begun, budget)
            traced, budget = traced + budget, costs.SLICE
            if count == 1:
                tally.charge(batch.gram, space.state[EVALUATED] - charged)
                charged = space.state[EVALUATED]
            if request.tracing:
                request.record(problems.alpha, iteration=int(problems.iterations[0]))
                budget = min(max(TRACE_GROWTH * traced, SHORTEST_TRACED), budget)
            if request.progress:
                steps, violation = space.state[[STEPS, VIOLATION]].tolist()
                request.progress(Progress(int(steps), violation, request.tol, int(np.count_nonzero(space.floats[X]))))

    threads.spread(work, workers, workers)

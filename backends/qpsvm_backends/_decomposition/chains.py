"""Large QPs that differ only in C, or in their fold.

Each value of C starts from the last one's point and scores, which saves a pass over K. Folds share their first pass.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qpsvm._util.arrays import Mask
from qpsvm.qp.batch import Batch
from qpsvm.qp.feasibility import follow
from qpsvm.qp.presolve import reduce
from qpsvm.qp.problem import QP
from qpsvm.qp.rounding import first_pass
from qpsvm.solving.batches import for_each
from qpsvm.solving.protocol import Answers, Claim, Request
from qpsvm_backends._decomposition.outer import Decomposition
from qpsvm_backends._decomposition.refresh import Anchor


def solve(
    batch: Batch, wanted: Mask, request: Request, answers: Answers, prepare: Callable[..., Decomposition]
) -> None:
    """Fill in the `wanted` entries of `answers`, whose alphas are feasible starts."""
    anchors: dict[int, Anchor] = {}
    sums = None
    if request.start is not None and batch.chain == 1 and np.count_nonzero(wanted) > 1:
        starts = answers.alpha * batch.segments.each(wanted)
        sums = batch.sums(starts, first_pass(batch, starts)[0].values)

    def solve_one(k: int) -> None:
        own, reduction, anchor = batch.segments[k], reduce(QP.of(batch, k), merge=True), anchors.pop(k, None)
        if anchor is not None:
            anchor = anchor.times(follow(batch, k, answers.alpha))
        start = reduction.shrink(answers.alpha[own]) if anchor or request.start is not None else None
        if sums is not None and start is not None:
            anchor = Anchor(reduction.qp.sign * start, reduction.shared(sums[own]), np.zeros(len(start), bool))
        method = prepare(reduction.qp, replace(request, start=start), anchor)
        answer = method.solve()
        answers.alpha[own] = reduction.expand(method.state.alpha())
        answers.solved[k], answers.iterations[k] = answer.claim is Claim.SOLVED, method.iterations
        if answers.solved[k] and (k + 1) % batch.chain:
            anchors[k + 1] = method.state.anchor

    for_each(batch, wanted, solve_one, parallel=True)

"""Where SMO stalls on a large QP: large working sets solved by the compiled loop, with pivots, on float64 rows of K."""

from dataclasses import replace

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Index
from qpsvm._util.deadline import Deadline
from qpsvm.kernel.compiled.rows import stored
from qpsvm.qp.certificate import WORST_FLOOR
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Request
from qpsvm_backends._decomposition.delegate import bounded
from qpsvm_backends._decomposition.small import batch as small
from qpsvm_backends._decomposition.small.space import peak_bytes
from qpsvm_backends._decomposition.state import Inner, Outcome, State

FRESH, SMALLEST_SET = 4096, 256
"""New variables in each working set. Those that never move cost little, since their rows are not evaluated."""


class Pivots(Inner):
    precision = np.float64
    growth = 1.0
    exact = False
    message = "the active-set method stalled"

    def __init__(self, most: int) -> None:
        self.most, self.fresh = most, FRESH

    def prepare(self, qp: QP) -> None:
        while self.most > SMALLEST_SET and not memory.fits(peak_bytes(*[min(self.most, qp.n)] * 2)):
            self.most //= 2
        fits = qp.gram.n <= self.most and memory.fits(peak_bytes(qp.n, qp.gram.n))
        self.whole_up_to = qp.n if fits and not qp.may_be_unbounded else 0

    def improve(
        self, state: State, members: Index, target: float, steps: float, deadline: Deadline
    ) -> tuple[Outcome, int]:
        qp, alpha = state.qp, np.abs(state.x[members])
        part = qp
        if len(members) < qp.n or not self.whole_up_to:
            part = replace(bounded(qp.restricted(members), alpha, qp.unit), margin=state.margin)
        source = part.gram.compiled() or stored(part.gram.dense())
        gradient, request = -part.sign * state.score[members], Request(time_limit=deadline.left)
        rules = small.rules_for(part.batch, part.n, request)._replace(
            gap=np.inf, worst_noise=10 * WORST_FLOOR, steps=float(steps)
        )
        solved, taken = np.zeros(1, bool), np.zeros(1, np.intp)
        small.run(
            part.batch, source, (alpha, solved, taken), gradient, np.array([target / state.margin]), rules, request
        )
        state.x[members], state.score[members] = part.sign * alpha, -part.sign * gradient
        return Outcome.REACHED if solved[0] else Outcome.STALLED, int(taken[0])

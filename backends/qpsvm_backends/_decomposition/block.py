"""Working sets solved by SMO on their float32 block of K."""

import numpy as np

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import Index
from qpsvm._util.deadline import Deadline
from qpsvm.kernel.compiled.engine import aligned, padded
from qpsvm.qp.problem import QP
from qpsvm_backends._decomposition import costs
from qpsvm_backends._decomposition import steps as compiled
from qpsvm_backends._decomposition.state import Inner, Outcome, State

REUSE_FROM = 64
"""Multiply-adds per kernel value from which copying it is quicker than computing it again."""
CHEAP_MOST = 5120
"""The largest working set where kernel values are cheap. Taking turns in smaller sets is then no slower."""
FRESH = 5.0
"""New variables in each working set, over the root of n: a round costs n for the choice and fresh^2 for the block."""
FRESH_RANGE, SMALLEST_SET = (384, 2048), 256
WASTED_PASS = 0.3
"""The part of a float64 pass that a hand-over wastes."""
SINGLE_UP_TO = 1e6
"""The row norm up to which a block is stored unscaled."""


class Block(Inner):
    message = "SMO stalled"
    growth = 0.5
    exact = False

    def __init__(self, qp: QP, most: int, may_stall: bool) -> None:
        self.qp, self.most, self.fresh = qp, min(most, qp.n), int(np.clip(FRESH * qp.n**0.5, *FRESH_RANGE))
        self.precision, longest = qp.gram.precision, float(qp.row_norm.max())
        self.compiled = self.precision is np.float32 and longest < SINGLE_UP_TO
        if qp.gram.cost < 2 * REUSE_FROM:
            self.most = min(self.most, CHEAP_MOST)
        self.scale = 1.0 if self.compiled else longest**2 or 1.0
        """K is the block times this, which keeps the block within float32's range."""
        self.members: Index = np.empty(0, np.intp)
        while self.most > SMALLEST_SET and not memory.fits(4 * _stride(self.most) ** 2):
            self.most //= 2
        # Rows are packed only as widely as the largest set so far needs, and pages never written take no memory.
        self.K, self.stride = aligned((self.most + 1) * _stride(self.most), np.float32, np.empty), 0
        self.patience, self.crawled = costs.PATIENCE if may_stall else np.inf, 0.0
        """The nanoseconds of SMO steps beyond what well-conditioned sets would need."""

    def _allowance(self, state: State, members: int) -> float:
        """The nanoseconds that SMO may crawl for. A hand-over needs float64 rows of the support vectors too."""
        qp, free = self.qp, max(state.free, members // 4)
        free = min(free, qp.gram.rank) if qp.gram.rank and qp.ridge is None else free
        rows = qp.gram.n * np.count_nonzero(state.x) * costs.KERNEL * min(qp.gram.cost, costs.DEAREST_ENTRY)
        by_pivots = costs.of_pivots(free, min(qp.gram.n, self.most), state.violation / state.margin)
        return (WASTED_PASS * rows if qp.gram.rank is None else costs.PATIENCE * rows) + self.patience * by_pivots

    def _load(self, members: Index) -> None:
        """Make K the block of `members`, which start with those that stay, in their old order."""
        q, rows, kept = len(members), self.qp.index[members], 0
        cheap = self.compiled and self.qp.gram.cost < REUSE_FROM
        if q == len(self.members) and (members == self.members).all():
            return
        if not cheap:
            kept = compiled.carry_over(self.K, self.stride, self.members, members, np.empty(q, np.intp))
        if (stride := _stride(q)) > self.stride:
            compiled.widen(self.K, self.stride, stride, kept)
            self.stride = stride
        # Only the lower triangle is computed, in strips, unless computing is quicker than mirroring.
        height = q if cheap else max(192, (q - kept) // 4) if self.compiled else 256
        for first in range(kept, q, height):
            last = min(first + height, q)
            self.qp.gram.fill(rows[first:last], rows[:last], self.scale, self.K[first * self.stride :], self.stride)
        compiled.mirror(self.K, self.stride, q if cheap else kept, q, padded(q + self.qp.ungrouped, np.float32))
        if self.qp.ridge is not None:
            self.K[np.arange(kept, q) * (self.stride + 1)] += self.qp.ridge[members[kept:]] / self.scale
        if self.qp.ungrouped:
            self.K[q * self.stride : (q + 1) * self.stride] = 0.0
        self.members = members

    def improve(
        self, state: State, members: Index, target: float, steps: float, deadline: Deadline
    ) -> tuple[Outcome, int]:
        self._load(members)
        places, point = members, state.point
        if self.qp.ungrouped:
            # A variable with no cost and no bounds joins them. A pair step with it moves one variable alone.
            slack = 0.0, -np.inf, np.inf, 0.0, len(self.qp.total)
            vectors = [np.append(vector[members], value) for vector, value in zip(point, slack, strict=False)]
            places, point = np.arange(len(members) + 1), point._make([*vectors, *point[len(slack) :]])
        work = aligned((3 + 2 * len(state.level)) * padded(len(places), np.float32), np.float32)
        per_step, fewest = costs.STEP * (len(members) + costs.STEP_OVERHEAD), costs.FEWEST_STEPS * len(members)
        budget = fewest + max(self._allowance(state, len(members)) - self.crawled, 0) / per_step
        taken, why = 0, compiled.LIMIT
        while why == compiled.LIMIT and taken < min(steps, budget) and not deadline.passed:
            threads.checkpoint()
            limit = int(min(steps - taken, budget - taken + 1, costs.SLICE / per_step))
            more, why, _, _ = compiled.descend(
                self.K, self.stride, self.scale, places, point, state.margin, work, target, limit
            )
            taken += more
        if self.qp.ungrouped:
            state.x[members], state.score[members] = point.x[:-1], point.score[:-1]
        self.crawled += per_step * max(taken - fewest, 0)
        if taken >= budget:  # If it is asked again, the other solver has done no better.
            self.patience, self.crawled = 1.0, 0.0
        return Outcome.REACHED if why == compiled.REACHED else Outcome.STALLED, taken


def _stride(q: int) -> int:
    """Room for a row of q + 1, in whole lanes. Rows a power of two apart would compete for the same cache sets."""
    return (q // 128 + 1) * 128 + 16

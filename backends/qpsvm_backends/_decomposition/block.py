"""Working sets solved by SMO on their float32 block of K."""

from time import perf_counter

import numpy as np

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import Index
from qpsvm.kernel.compiled.engine import aligned, padded
from qpsvm.kernel.gram import KernelGram
from qpsvm.qp.problem import QP
from qpsvm_backends._decomposition import steps as compiled
from qpsvm_backends._decomposition.state import Inner, Outcome, State

REUSE_FROM = 64
"""Multiply-adds per kernel value from which copying it is quicker than computing it again."""
CHEAP_MOST = 5120
"""The largest working set where kernel values are cheap. Taking turns in smaller sets is then no slower."""
SLICE = 2e8
"""Steps x variables between two chances to see Ctrl-C, some 0.05 s."""
FRESH = 5.0
"""New variables in each working set, over the root of n: a round costs n for the choice and fresh^2 for the block."""


class Block(Inner):
    message = "SMO stalled"
    growth = 0.5
    exact = False

    def __init__(self, qp: QP, most: int) -> None:
        self.qp, self.most, self.fresh = qp, min(most, qp.n), min(max(int(FRESH * qp.n**0.5), 384), 2048)
        gram = qp.gram
        self.precision = np.float32 if gram.single else np.float64
        self.engine = gram.engine if self.precision is np.float32 else None
        self.rows = gram.rows[qp.index] if isinstance(gram, KernelGram) and self.engine else qp.index
        if self.most > CHEAP_MOST and gram.engine is not None and gram.engine.cost < 2 * REUSE_FROM:
            self.most = CHEAP_MOST
        self.scale = 1.0 if self.engine else float(qp.reach.max()) ** 2 or 1.0
        """K is the block times this, which keeps the block within float32's range."""
        self.members: Index = np.empty(0, np.intp)
        while self.most > 256 and not memory.fits(4 * _stride(self.most) ** 2):
            self.most //= 2
        # Rows are packed only as widely as the largest set so far needs, and pages never written take no memory.
        self.K, self.stride = aligned(self.most * _stride(self.most), np.float32, np.empty), 0
        self.patience = 1.0

    def _load(self, members: Index) -> None:
        """Make K the block of `members`, which start with those that stay, in their old order."""
        q, rows, kept = len(members), self.rows[members], 0
        cheap = self.engine is not None and self.engine.cost < REUSE_FROM
        if q == len(self.members) and (members == self.members).all():
            return
        if not cheap:
            kept = compiled.carry_over(self.K, self.stride, self.members, members, np.empty(q, np.intp))
        if (stride := _stride(q)) > self.stride:
            compiled.widen(self.K, self.stride, stride, kept)
            self.stride = stride
        # Only the lower triangle is computed, in strips, unless computing is quicker than mirroring.
        height = q if cheap else max(192, (q - kept) // 4) if self.engine else 256
        for first in range(kept, q, height):
            last, out = min(first + height, q), self.K[first * self.stride :]
            if self.engine:
                self.engine.block(rows[first:last], rows[:last], out, self.stride)
            else:
                threads.checkpoint()
                strip = self.qp.gram.block(rows[first:last], rows[:last]) / self.scale
                out[: (last - first) * self.stride].reshape(-1, self.stride)[:, :last] = np.where(
                    np.abs(strip) > 1e-20, strip, 0.0
                )
        compiled.mirror(self.K, self.stride, q if cheap else kept, q, padded(q, np.float32))
        self.members = members

    def improve(
        self, state: State, members: Index, target: float, steps: float, deadline: float
    ) -> tuple[Outcome, int]:
        self._load(members)
        q, groups = len(members), len(state.level)
        work = aligned((3 + 2 * groups) * padded(q, np.float32), np.float32)
        # SMO has stalled once it has cost what an interior-point solve would.
        budget = self.patience * (2e7 + 2e4 * q + 0.6 * q**3) / (q + 400)
        taken, why = 0, compiled.LIMIT
        while why == compiled.LIMIT and taken < min(steps, budget) and perf_counter() < deadline:
            threads.checkpoint()
            more, why = compiled.descend(
                self.K, self.stride, self.scale, members, state.x, state.low, state.high, state.score, self.qp.group,
                state.level, state.margin, work, target, int(min(steps - taken, budget - taken + 1, SLICE / (q + 400))),
                threads.busy(),
            )  # fmt: skip
            taken += more
        if taken >= budget:
            self.patience = 4.0  # If it is asked again, the other solver has done no better.
        return Outcome.REACHED if why == compiled.REACHED else Outcome.STALLED, taken


def _stride(q: int) -> int:
    """Room for a row of q. Rows a power of two apart would compete for the same cache sets."""
    return q + -q % 128 + 16

"""Two-level decomposition: an outer loop over working sets, and a solver for each of them."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from qpsvm._util.arrays import whole_number
from qpsvm._util.deadline import Deadline
from qpsvm.qp.batch import Batch
from qpsvm.qp.feasibility import feasible_start
from qpsvm.qp.problem import QP
from qpsvm.solving import attempts
from qpsvm.solving.protocol import Answer, Answers, Backend, BackendLike, Capabilities, Claim, Request
from qpsvm.solving.registry import get_backend
from qpsvm_backends._decomposition.delegate import Delegate
from qpsvm_backends._decomposition.interior import Interior
from qpsvm_backends._decomposition.outer import Decomposition
from qpsvm_backends._decomposition.refresh import Anchor
from qpsvm_backends._decomposition.state import Inner
from qpsvm_backends._decomposition.tally import continued, counted

FRESH = 256
"""New variables in each working set of a general backend, whose cost is cubic in its size."""
MOST_PIVOTED = 8192
"""The most rows that the active-set method takes at once: if all move, it needs 1 GiB, or 1.8 in regression."""

_MATRIX_FREE = Capabilities(
    dense_copies=0, max_size=None, scaled=False, merge=True, rays=True, warm_start=True, max_iter=True, time_limit=True
)


@dataclass(frozen=True)
class Smo:
    """Second-order SMO on each working set. Its iterations are SMO steps and pivots."""

    working_set: int = 10_240
    """The most variables in a working set. Its block takes 4 bytes for each pair of them."""
    newton: bool = True
    """Whether the active-set or the interior-point method takes over where that is cheaper."""

    name: ClassVar[str] = "smo"
    packages: ClassVar[tuple[str, ...]] = ("qpsvm", "numba")
    capabilities: ClassVar[Capabilities] = replace(_MATRIX_FREE, indefinite=True, parallel=True, batches=True)

    def __post_init__(self) -> None:
        whole_number(self.working_set, "working_set", 8)

    def solve_all(self, batch: Batch, request: Request) -> Answers | None:
        from qpsvm_backends._decomposition import chains
        from qpsvm_backends._decomposition.small import batch as small

        taken = small.takes(batch, self.working_set)
        # A linear kernel's passes cost little, and `auto` has other methods for it. The driver polishes small QPs.
        is_chained = batch.alike > 1 and batch.gram.rank is None and batch.segments.longest > attempts.POLISH_UP_TO
        if not (is_chained or np.count_nonzero(taken)):
            return None
        alpha = feasible_start(batch, request.start)
        answers = Answers(self, alpha, np.zeros(len(batch), bool), np.zeros(len(batch), np.intp))
        small.solve(batch, taken, request, answers, self.newton)
        if is_chained:
            chains.solve(batch, ~taken & ~batch.may_be_unbounded, request, answers, self._method)
        return answers

    def solve(self, qp: QP, request: Request) -> Answer:
        return counted(self._solve, qp, request)

    def _solve(self, qp: QP, request: Request) -> Answer:
        deadline = Deadline(request.time_limit)
        if (first := self.solve_all(qp.batch, request)) is None:
            return self._method(qp, request).solve()
        steps = int(first.iterations[0])
        if first.solved[0]:
            return Answer(first.alpha, Claim.SOLVED, steps)
        if request.max_iter and steps >= request.max_iter:
            return Answer(first.alpha, Claim.ITERATION_LIMIT, steps)
        left = request.max_iter and request.max_iter - steps
        rest = replace(continued(request, steps), start=first.alpha, max_iter=left, time_limit=deadline.left)
        answer = self._method(qp, rest).solve()
        return replace(answer, iterations=steps + (answer.iterations or 0))

    def _method(self, qp: QP, request: Request, anchor: Anchor | None = None) -> Decomposition:
        from qpsvm_backends._decomposition.block import Block
        from qpsvm_backends._decomposition.pivots import Pivots

        fallback: Inner | None = None
        if self.newton:
            fallback = Interior(qp) if Interior.suits(qp) else Pivots(min(self.working_set, MOST_PIVOTED))
        return Decomposition(qp, request, Block(qp, self.working_set, self.newton), fallback, anchor)


@dataclass(frozen=True)
class Decomposed:
    """Any backend on each working set. Its iterations are working sets."""

    backend: BackendLike = "piqp"
    working_set: int = 1536
    """The most variables in a working set."""

    def __post_init__(self) -> None:
        whole_number(self.working_set, "working_set", 8)
        get_backend(self.backend)

    @property
    def inner(self) -> Backend:
        return get_backend(self.backend)

    @property
    def name(self) -> str:
        return f"decomposed/{self.inner.name}"

    @property
    def capabilities(self) -> Capabilities:
        return replace(_MATRIX_FREE, accuracy=self.inner.capabilities.accuracy)

    @property
    def packages(self) -> tuple[str, ...]:
        return ("qpsvm", *getattr(self.inner, "packages", ()))

    def solve(self, qp: QP, request: Request) -> Answer:
        return counted(self._solve, qp, request)

    def _solve(self, qp: QP, request: Request) -> Answer:
        delegate = Delegate(self.inner, self.working_set, FRESH)
        if qp.n <= min(delegate.fresh, delegate.most):
            return delegate.whole(qp, request)
        answer = Decomposition(qp, request, delegate, None).solve()
        if answer.claim is Claim.SOLVED and 0 < delegate.rounds == delegate.poor:
            return Answer(None, Claim.FAILED, answer.iterations, f"{self.inner.name} answered every subproblem wrongly")
        return answer

"""Two-level decomposition: an outer loop over working sets, and a solver for each of them."""

from dataclasses import dataclass, replace
from typing import ClassVar

from qpsvm._util.arrays import whole_number
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Answer, Backend, BackendLike, Capabilities, Claim, Request
from qpsvm.solving.registry import get_backend
from qpsvm_backends._decomposition.delegate import Delegate
from qpsvm_backends._decomposition.interior import Interior

FRESH = 256
"""New variables in each working set of a general backend, whose cost is cubic in its size."""
MOST_DENSE = 6144
"""The largest dense working set of the interior-point method: five float64 copies of it are 1.4 GiB."""

_MATRIX_FREE = Capabilities(
    dense_copies=0, max_size=None, scaled=False, merge=True, rays=True, warm_start=True, max_iter=True, time_limit=True
)


@dataclass(frozen=True)
class Smo:
    """Second-order SMO on each working set. Its iterations are SMO steps."""

    working_set: int = 10_240
    """The most variables in a working set. Its block takes 4 bytes for each pair of them."""
    newton: bool = True
    """Whether working sets go to the interior-point method once SMO stalls on them."""

    name: ClassVar[str] = "smo"
    packages: ClassVar[tuple[str, ...]] = ("qpsvm", "numba")
    capabilities: ClassVar[Capabilities] = replace(_MATRIX_FREE, indefinite=True, parallel=True)

    def __post_init__(self) -> None:
        whole_number(self.working_set, "working_set", 8)

    def solve(self, qp: QP, request: Request) -> Answer:
        from qpsvm_backends._decomposition.block import Block
        from qpsvm_backends._decomposition.outer import Decomposition

        interior = Interior(min(self.working_set, MOST_DENSE)) if self.newton else None
        answer = Decomposition(qp, request, Block(qp, self.working_set), interior).solve()
        if interior is None or not interior.rounds:
            return answer
        note = f"SMO stalled, and ipm solved {interior.rounds} working sets"
        return replace(answer, message="; ".join(filter(None, [note, answer.message])))


@dataclass(frozen=True)
class Decomposed:
    """Any backend on each working set. Its iterations are working sets."""

    backend: BackendLike = "piqp"
    working_set: int = 1536
    """The most variables in a working set."""

    capabilities: ClassVar[Capabilities] = _MATRIX_FREE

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
    def packages(self) -> tuple[str, ...]:
        return ("qpsvm", *getattr(self.inner, "packages", ()))

    def solve(self, qp: QP, request: Request) -> Answer:
        delegate = Delegate(self.inner, self.working_set, FRESH)
        if qp.n <= min(delegate.fresh, delegate.most):
            return delegate.whole(qp, request)
        from qpsvm_backends._decomposition.outer import Decomposition

        answer = Decomposition(qp, request, delegate, None).solve()
        if answer.claim is Claim.SOLVED and 0 < delegate.rounds == delegate.poor:
            return Answer(None, Claim.FAILED, answer.iterations, f"{self.inner.name} answered every subproblem wrongly")
        return answer

"""What a backend is: a name, capabilities, and `solve(qp, request)`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol, TypeAlias, cast, runtime_checkable

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from qpsvm._util.arrays import Array, Index, Mask
    from qpsvm.qp.batch import Batch
    from qpsvm.qp.problem import QP


class Claim(StrEnum):
    """Why a backend says it stopped. Only the certificate says how good its point is."""

    SOLVED = "solved"
    INACCURATE = "inaccurate"
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"
    UNBOUNDED = "unbounded"
    NON_CONVEX = "non_convex"
    FAILED = "failed"


@dataclass(frozen=True)
class Progress:
    """Where a running solve stands."""

    iterations: int
    violation: float
    target: float
    n_support: int


@dataclass(frozen=True)
class Request:
    """What the caller wants of one solve. None means the backend's own default."""

    tol: float = 1e-6
    max_iter: int | None = None
    time_limit: float | None = None
    """Seconds from now."""
    start: Array | None = None
    """A feasible alpha to start from. A backend is free to ignore it."""
    progress: Callable[[Progress], None] | None = None
    refined: bool = True
    """Whether `tol` will be held against the refined answer's violation. If not, it is against this answer's gap."""


@dataclass(frozen=True)
class Answer:
    """A backend's alpha, or None if it has none, with its own account of the solve."""

    alpha: ArrayLike | None
    claim: Claim = Claim.SOLVED
    iterations: int | None = None
    message: str = ""
    setup: float = 0.0
    """Seconds of the call that went into translating the QP, not solving it."""
    w: ArrayLike | None = None
    """For a linear kernel, a witness: the w that `qp.factor().T @ alpha` stands for, with all its digits."""


@dataclass(frozen=True)
class Capabilities:
    """What a backend can do. The driver checks these before it solves."""

    dense_copies: float = 3.0
    """How many n x n float64 matrices it holds at its peak. 0 means that it never forms one."""
    factored: bool = False
    """Whether it works from `qp.factor()` where the QP has one, and then forms no dense matrix."""
    max_size: int | None = 3000
    """The most variables that it solves densely in some ten seconds. `compare` skips it beyond that, unless named."""
    indefinite: bool = False
    """Whether it finds stationary points for an indefinite kernel."""
    hard_margin: bool = True
    """Whether it takes infinite upper bounds."""
    max_groups: int | None = None
    """The most equality constraints that it takes."""
    ungrouped: bool = True
    """Whether it takes variables that are in no equality, as a model without an intercept has."""
    ridge: bool = True
    """Whether it takes the diagonal D of the squared loss."""
    witness: bool = False
    """Whether its answers bring w, so that it may succeed where alpha by itself has too few digits."""
    chooses: bool = False
    """Whether it is a `Chooser`."""
    batches: bool = False
    """Whether it is a `BatchBackend`."""
    scaled: bool = True
    """Whether it gains from the driver's scaling of the QP."""
    merge: bool = False
    """Whether the driver may merge repeated rows into one variable."""
    rays: bool = False
    """Whether it ends promptly on an unbounded QP, far out along a ray. If not, the driver tests for that first."""
    parallel: bool = False
    """Whether several of its solves gain from running in threads at once."""
    warm_start: bool = False
    max_iter: bool = False
    time_limit: bool = False
    """These three say whether it honours that field of the request."""


@runtime_checkable
class Backend(Protocol):
    """A solver. It keeps no state between solves, so it clones and pickles."""

    @property
    def name(self) -> str: ...

    @property
    def capabilities(self) -> Capabilities: ...

    def solve(self, qp: QP, request: Request) -> Answer | ArrayLike: ...


class Chooser(Backend, Protocol):
    """A backend that names others, which the driver calls in turn until one is certified."""

    def choices(self, qp: QP) -> Iterable[Backend]: ...


@dataclass(frozen=True)
class Answers:
    """A backend's alphas for a batch, end to end. It has an answer only where it claims to have `solved` the QP."""

    backend: Backend
    alpha: Array
    solved: Mask
    iterations: Index


class BatchBackend(Backend, Protocol):
    """A backend that can take many QPs in one call. Those that it leaves are then given to it one by one."""

    def solve_all(self, batch: Batch, request: Request) -> Answers | None:
        """`request.start` is a guess for the whole batch, which need not be feasible."""


def choices(backend: Backend, qp: QP) -> Iterable[Backend]:
    return cast(Chooser, backend).choices(qp) if backend.capabilities.chooses else [backend]


BackendLike: TypeAlias = "str | Backend | Callable[[QP, Request], Answer | ArrayLike]"

"""What a backend is: a name, capabilities, and `solve(qp, request)`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from numbers import Integral, Real
from typing import TYPE_CHECKING, Protocol, TypeAlias, cast, runtime_checkable

from numpy.typing import ArrayLike

from qpsvm.errors import InputError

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


class Record(Protocol):
    """Takes an iterate for a convergence curve, with the solver's counts so far and any witness.

    `alpha` may be a function that gives the iterate, which is called at once or not at all, and off the clock.
    Without `iteration`, each call counts as one.
    """

    def __call__(
        self,
        alpha: ArrayLike | Callable[[], ArrayLike],
        counts: Mapping[str, float] | None = None,
        iteration: int | None = None,
        w: ArrayLike | None = None,
    ) -> None: ...


def _ignore(alpha: object, counts: object = None, iteration: object = None, w: object = None) -> None:
    """`record`, when no curve is wanted."""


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
    record: Record = _ignore
    """To be called with each iterate. It does nothing unless `trace` is running, and its time is never counted."""

    @property
    def tracing(self) -> bool:
        """Whether anything listens to `record`."""
        return self.record is not _ignore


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
    counts: Mapping[str, float] = field(default_factory=dict, hash=False)
    """The solver's own measures of cost, by name, which should be the same on any machine."""


def checked_counts(counts: object) -> dict[str, float]:
    """A copy in Python's own types, which any file can hold."""
    if counts is None:
        return {}
    if isinstance(counts, Mapping) and all(isinstance(k, str) and isinstance(v, Real) for k, v in counts.items()):
        return {name: int(count) if isinstance(count, Integral) else float(count) for name, count in counts.items()}
    raise InputError(f'counts must give a number for each name, as in {{"products": 410}}, not {counts!r}.')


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
    accuracy: float = 0.0
    """The best gap that its raw answers reach, however small `tol` is. 0 means that it meets any `tol`."""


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

"""The default: it only chooses, and the driver calls its choices in turn until one is certified."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from qpsvm import memory
from qpsvm.qp.convexity import convexity
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Answer, Backend, Capabilities, Request
from qpsvm.solving.registry import get_backend

FEW_FEATURES = 2e7
"""Rows x features^2 up to which the factored form takes under 0.1 s. Beyond, smo goes there only once it stalls."""
STIFF = 100.0
"""C x mean K[i, i], above which SMO crawls on a low-rank kernel. Below it SMO is up to ten times quicker."""
DENSE_UP_TO = 12_000
"""Variables up to which a dense interior-point solve is a second chance worth waiting for."""


@dataclass(frozen=True)
class Auto:
    name: ClassVar[str] = "auto"
    packages: ClassVar[tuple[str, ...]] = ("qpsvm", "numba", "scipy")
    capabilities: ClassVar[Capabilities] = Capabilities(
        dense_copies=0, max_size=None, indefinite=True, scaled=False, merge=True, rays=True, parallel=True,
        warm_start=True, max_iter=True, time_limit=True,
    )  # fmt: skip

    def choose(self, qp: QP) -> Iterator[Backend]:
        rank = qp.rank
        factored = (
            rank is not None
            and qp.n * rank**2 <= FEW_FEATURES
            and qp.curvature * float(qp.upper.max()) > STIFF * qp.gradient_unit
        )
        if factored:
            yield get_backend("ipm")
        yield get_backend("smo")
        convex = convexity(qp.gram).convex
        if not factored and convex and qp.n <= DENSE_UP_TO and memory.fits(32 * qp.n * (rank or qp.n)):
            yield get_backend("ipm")

    def solve(self, qp: QP, request: Request) -> Answer:
        return next(self.choose(qp)).solve(qp, request)  # type: ignore[return-value]

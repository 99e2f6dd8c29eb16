"""The default: it only chooses, and the driver calls its choices in turn until one is certified."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from qpsvm import memory
from qpsvm.qp.convexity import convexity
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Backend, Capabilities, Request
from qpsvm_backends.ipm import InteriorPoint
from qpsvm_backends.proximal import Proximal, has_uneven_columns
from qpsvm_backends.smo import Smo

FEW_FEATURES = 2e7
"""Rows x features^2 up to which the factored form takes under 0.1 s. Beyond, smo goes there only once it stalls."""
STIFF = 100.0
"""C x mean K[i, i], above which SMO crawls on a low-rank kernel. Below it SMO is up to ten times quicker."""
DENSE_UP_TO = 12_000
"""Variables up to which a dense interior-point solve is a second chance worth waiting for."""
SOME_DIGITS_LOST, ALL_DIGITS_LOST = 1e9, 5e12
"""The sums of a score's terms, in margins, at which its rounding error nears the default tolerance, and its limit."""


@dataclass(frozen=True)
class _SmoOrIpm:
    name: ClassVar[str] = "auto"
    packages: ClassVar[tuple[str, ...]] = ("qpsvm", "numba", "scipy")
    capabilities: ClassVar[Capabilities] = replace(Smo.capabilities, chooses=True)

    def choices(self, qp: QP) -> Iterator[Backend]:
        rank = qp.rank
        stiff = rank is not None and qp.curvature * float(qp.upper.max()) > STIFF * qp.gradient_unit
        factored = stiff and qp.n * (rank or 0) ** 2 <= FEW_FEATURES
        if factored:
            yield InteriorPoint()
        yield Smo()
        if not factored and convexity(qp).convex and qp.n <= DENSE_UP_TO and memory.fits(32 * qp.n * (rank or qp.n)):
            yield InteriorPoint()

    def solve(self, qp: QP, request: Request) -> Any:
        return next(self.choices(qp)).solve(qp, request)


@dataclass(frozen=True)
class Auto(_SmoOrIpm):
    def choices(self, qp: QP) -> Iterator[Backend]:
        linear = qp.gram.rank is not None
        witness_first = linear and _needs_witness(qp)
        if witness_first:
            yield Proximal(_SmoOrIpm())
        yield from super().choices(qp)
        if linear and not witness_first and qp.margin is not None:
            yield Proximal(_SmoOrIpm())


def _needs_witness(qp: QP) -> bool:
    """Whether a linear kernel's scores are likely to be lost in the rounding of their terms."""
    terms = float(qp.large_alpha.sum()) * qp.curvature / qp.margin if qp.margin else np.inf
    if terms > SOME_DIGITS_LOST and has_uneven_columns(qp):
        return True
    return ALL_DIGITS_LOST < terms < np.inf and qp.n * (qp.gram.rank or 0) ** 2 <= FEW_FEATURES

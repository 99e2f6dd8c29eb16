"""The default: it only chooses, and the driver calls its choices in turn until one is certified."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from qpsvm import memory
from qpsvm.errors import BackendUnavailableError
from qpsvm.qp.batch import Batch
from qpsvm.qp.convexity import convexity
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Answers, Backend, Capabilities, Request
from qpsvm_backends._decomposition.interior import Interior
from qpsvm_backends.ipm import InteriorPoint
from qpsvm_backends.proximal import Proximal, has_uneven_columns
from qpsvm_backends.smo import Smo

FEW_FEATURES = 2e7
"""Rows x features^2 up to which the factored form takes under 0.1 s. Beyond, smo goes there only once it stalls."""
STIFF = 100.0
"""C x mean K[i, i], above which SMO crawls on a low-rank kernel. Below it SMO is up to ten times quicker."""
DENSE_UP_TO = 12_000
"""Variables up to which a dense interior-point solve is a second chance worth waiting for."""
TABLE_WIDTH = 128
"""Wider data is often separable, and its alphas then stay far below C, so that no witness is needed."""
SOME_DIGITS_LOST, ALL_DIGITS_LOST = 1e9, 5e12
"""The sums of a score's terms, in margins, at which its rounding error nears the default tolerance, and its limit."""


@dataclass(frozen=True)
class Auto:
    witness: bool = True
    """Whether a linear model may be solved for a witness."""

    name: ClassVar[str] = "auto"
    packages: ClassVar[tuple[str, ...]] = ("qpsvm", "numba", "scipy")
    capabilities: ClassVar[Capabilities] = replace(Smo.capabilities, chooses=True)

    def choices(self, qp: QP) -> Iterator[Backend]:
        rank, proximal = qp.rank, Proximal(Auto(witness=False))
        if witness_first := self.witness and _needs_witness(qp):
            yield proximal
        stiff = rank is not None and qp.curvature * float(qp.upper.max()) > STIFF * qp.gradient_unit
        factored = stiff and Interior.suits(qp) and qp.n * (rank or 0) ** 2 <= FEW_FEATURES
        if factored:
            yield InteriorPoint()
        yield Smo()
        if not factored and convexity(qp).convex and qp.n <= DENSE_UP_TO and memory.fits(32 * qp.n * (rank or qp.n)):
            yield InteriorPoint()
        if self.witness and not witness_first and qp.gram.rank is not None and qp.margin is not None:
            yield proximal

    def solve_all(self, batch: Batch, request: Request) -> Answers | None:
        try:
            return Smo().solve_all(batch, request)
        except BackendUnavailableError:  # `choices` has others.
            return None

    def solve(self, qp: QP, request: Request) -> Any:
        return next(self.choices(qp)).solve(qp, request)


def _needs_witness(qp: QP) -> bool:
    """Whether a linear kernel's scores are likely to be lost in the rounding of their terms."""
    rank = qp.gram.rank
    if rank is None or rank >= qp.gram.n or qp.batch.is_one_class:  # Wide data is separable.
        return False
    few_features = qp.n * rank**2 <= FEW_FEATURES
    terms = float(qp.large_alpha.sum()) * qp.curvature / qp.margin if qp.margin else np.inf
    if (few_features or rank <= TABLE_WIDTH) and terms > SOME_DIGITS_LOST and has_uneven_columns(qp.gram):
        return True
    # With D every support vector is free, and so feels the rounding of all the others.
    return few_features and (ALL_DIGITS_LOST if qp.ridge is None else SOME_DIGITS_LOST) < terms < np.inf

"""Counting the kernel values that a solve asks for, and keeping its recorded iterates in step with that count."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from qpsvm._util.arrays import Array, Index
from qpsvm._util.segments import Segments
from qpsvm.kernel.gram import Gram
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Answer, Request

KERNEL_VALUES = "kernel_values"


def counted(solve: Callable[[QP, Request], Answer], qp: QP, request: Request) -> Answer:
    """The answer of `solve`. It and the iterates that were recorded carry the count."""
    counts, record = {KERNEL_VALUES: 0}, request.record
    if request.tracing:
        request = replace(
            request, record=lambda alpha, _=None, iteration=None, w=None: record(alpha, counts, iteration)
        )
    return replace(solve(replace(qp, gram=cast(Gram, _Counting(qp.gram, counts))), request), counts=counts)


def continued(request: Request, steps: int) -> Request:
    """For a method that takes over after so many steps, and numbers its own from zero."""

    def record(alpha: Any, counts: Any = None, iteration: Any = None, w: Any = None) -> None:
        request.record(alpha, counts, steps + iteration)

    return replace(request, record=record) if request.tracing else request


def charge(gram: object, values: float) -> None:
    """Add kernel values to the count, if one is being kept and they are not merely read from memory."""
    if isinstance(gram, _Counting) and gram.held() is None:
        gram.counts[KERNEL_VALUES] += int(values)


class _Counting:
    """Stands for an operator, and passes everything on to it. A linear kernel's products evaluate no entry."""

    def __init__(self, base: Gram, counts: dict[str, int]) -> None:
        self._base, self.counts = base, counts

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_base"), name)

    def take(self, rows: Index) -> Any:
        return _Counting(self._base.take(rows), self.counts)

    def block(self, rows: Index, columns: Index) -> Array:
        charge(self, len(rows) * len(columns))
        return self._base.block(rows, columns)

    def fill(self, rows: Index, columns: Index, *where: Any) -> None:
        charge(self, len(rows) * len(columns))
        self._base.fill(rows, columns, *where)

    def product(self, rows: Index, columns: Index, *weights: Any, **named: Any) -> Array:
        charge(self, len(rows) * len(columns) * (self.rank is None))
        return self._base.product(rows, columns, *weights, **named)

    def products(self, rows: Index, segments: Segments, weights: Array, alike: int = 1) -> Array:
        charge(self, segments.sizes @ segments.sum(weights != 0) * (self.rank is None))
        return self._base.products(rows, segments, weights, alike)

    def dense(self) -> Array:
        charge(self, self.n**2)
        return self._base.dense()

    def stored(self) -> Gram:
        charge(self, self.n**2)
        return self._base.stored()

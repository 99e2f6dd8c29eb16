"""What a solver would be given, found without running it, since it may hang or crash."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qpsvm.errors import InputError
from qpsvm.qp.problem import QP
from qpsvm.solving.driver import solve
from qpsvm.solving.protocol import Backend, Capabilities, Request, choices


class _Intercepted(BaseException):
    """Ends a solve and carries what was found. An adapter's `except Exception` lets it through."""


class _Rehearsal(Request):
    """A request on which `hand_over` ends the solve."""


def hand_over(request: Request, **values: Any) -> None:
    """An adapter calls this just before its solver, with the variables that its `reproducer_script` uses."""
    if isinstance(request, _Rehearsal):
        raise _Intercepted(values)


def handed_over(backend: Backend, qp: QP, request: Request) -> dict[str, Any]:
    """What an adapter that has a `reproducer_script` would pass to its solver."""
    try:
        answer = backend.solve(qp, _Rehearsal(**vars(request)))
    except _Intercepted as stop:
        return stop.args[0]
    said = getattr(answer, "message", "")
    raise InputError(f"{backend.name} has a reproducer_script, but ended before it called hand_over. {said}".strip())


@dataclass(frozen=True)
class _StandIn:
    """The driver takes it for the backend."""

    backend: Backend

    @property
    def name(self) -> str:
        return self.backend.name

    @property
    def capabilities(self) -> Capabilities:
        return self.backend.capabilities

    def choices(self, qp: QP) -> Iterator[Backend]:
        return map(_StandIn, choices(self.backend, qp))

    def solve(self, qp: QP, request: Request) -> Any:
        raise _Intercepted(self.backend, qp, request)


def first_call(qp: QP, backend: Backend, **options: Any) -> tuple[Backend, QP, Request]:
    """Whom `solve` would call first with these options, and with which reduced and scaled QP and which request."""
    try:
        solution = solve(qp, _StandIn(backend), **options)
    except _Intercepted as stop:
        return stop.args
    raise InputError(
        f"{backend.name} is never called on this QP, so there is nothing to reproduce: {solution.message}."
    )

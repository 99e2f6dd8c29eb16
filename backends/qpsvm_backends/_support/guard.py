"""Containing solvers that use the whole process's state: its Ctrl-C handler, its output, or globals of their own."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

_lock = threading.RLock()


def _renew_lock() -> None:
    """The thread that held the lock does not exist in a forked child."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class _Muted:
    """A stream that drops what the thread that made it writes, and passes on what other threads do."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._owner = stream, threading.current_thread()

    def write(self, text: str) -> int:
        dropped = self._stream is None or threading.current_thread() is self._owner
        return len(text) if dropped else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def alone() -> Iterator[None]:
    """Run one solve at a time, without its output.

    OSQP and SCS swap in a Ctrl-C handler of their own, and two solves at once leave it there for good.
    Both print their errors to sys.stdout even when told to be quiet. CVXPY is not thread-safe.
    """
    with _lock, redirect_stdout(_Muted(sys.stdout)):  # type: ignore[type-var]
        yield


def pass_on_interrupt() -> None:
    """Give a Ctrl-C that a solver caught to the handler that it was meant for, which raises in the main thread."""
    signal.raise_signal(signal.SIGINT)

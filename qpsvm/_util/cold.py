"""Telling whether a timed job paid for something that happens only once in a process."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TypeVar

T = TypeVar("T")


def run_noting_cold(job: Callable[[], T]) -> tuple[T, bool]:
    """The job's result, and whether it imported a module, or had Numba compile or load code."""
    compiled: list[float] = []
    with ExitStack() as stack:
        if event := sys.modules.get("numba.core.event"):
            stack.enter_context(event.install_timer("numba:compiler_lock", compiled.append))
        modules, result = len(sys.modules), job()
    return result, bool(compiled) or len(sys.modules) > modules

"""Keeping imports and compilation out of a timing."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

from qpsvm._util.cold import run_noting_cold

T = TypeVar("T")

MAX_REPEATS = 200
"""Beyond this many, the median of a job of microseconds no longer moves."""


def watched(job: Callable[[], T]) -> tuple[T, float, bool]:
    """Run `job`. Return its result, its seconds, and whether it was cold: it imported a module or compiled code."""

    def timed() -> tuple[T, float]:
        start = time.perf_counter()
        return job(), time.perf_counter() - start

    (result, seconds), cold = run_noting_cold(timed)
    return result, seconds, cold


def repeated(job: Callable[[], T], budget: float, keep: Callable[[T], object] = id) -> list[float]:
    """The seconds of each run of `job`, run until `budget` seconds are spent. `keep` gets each result, untimed."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < MAX_REPEATS):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
        keep(result)
    return times


def median_seconds(job: Callable[[], object], budget: float) -> float:
    """The median time of `job`, after one run that is dropped unless it was warm and took the whole budget."""
    _, seconds, cold = watched(job)
    return seconds if seconds >= budget and not cold else statistics.median(repeated(job, budget))

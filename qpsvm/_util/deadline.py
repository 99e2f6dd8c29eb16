"""A time limit that is running."""

import math
from time import perf_counter

INSTANT = 1e-6
"""What is left of a limit that has passed. It is positive, because solvers read zero as no limit."""


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        self._began, self._seconds = perf_counter(), seconds or math.inf

    @property
    def elapsed(self) -> float:
        return perf_counter() - self._began

    @property
    def passed(self) -> bool:
        return self.elapsed >= self._seconds

    @property
    def left(self) -> float | None:
        """The seconds to pass on as a `time_limit`. None if there is no limit."""
        return None if self._seconds == math.inf else max(self._seconds - self.elapsed, INSTANT)

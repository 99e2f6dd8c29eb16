"""A time limit that is running."""

import math
from time import perf_counter
from typing import Any, ClassVar

INSTANT = 1e-6
"""What is left of a limit that has passed. It is positive, because solvers read zero as no limit."""


class Deadline:
    compiling: ClassVar[Any] = None
    """Once Numba is loaded, what times its compiler. The clock stands still for that, which cannot be cut short."""

    def __init__(self, seconds: float | None = None) -> None:
        self._began, self._seconds = self._now(), seconds or math.inf

    def _now(self) -> float:
        return perf_counter() - (self.compiling.duration if self.compiling and self.compiling.done else 0.0)

    @property
    def elapsed(self) -> float:
        return self._now() - self._began

    @property
    def passed(self) -> bool:
        return self._seconds < math.inf and self.elapsed >= self._seconds

    @property
    def left(self) -> float | None:
        """The seconds to pass on as a `time_limit`. None if there is no limit."""
        return None if self._seconds == math.inf else max(self._seconds - self.elapsed, INSTANT)

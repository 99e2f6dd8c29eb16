"""What listens to `request.record`: a clock that stands still for it, and a bounded number of copies."""

from __future__ import annotations

from time import perf_counter
from typing import Any, NamedTuple

from qpsvm._util.arrays import Array, as_floats
from qpsvm.errors import InputError
from qpsvm.solving.protocol import checked_counts

THINNED = 0.75
"""The part of the room that is still in use after thinning, so that the next time is some way off."""


class Point(NamedTuple):
    """An iterate, and what it had cost."""

    seconds: float
    iteration: int | None
    counts: dict[str, float]
    alpha: Array | None
    w: Array | None


class Recorder:
    """Keeps every iterate until there are `most`. From then on the calls that it keeps are in geometric steps."""

    def __init__(self, n: int, most: int, seconds: float) -> None:
        """The clock starts now, at `seconds`."""
        self._n, self._most, self._growth = n, most, 0.0
        self._kept: list[tuple[int, Point]] = []
        self._calls, self._next = 0, 1.0
        self._counts = self._iteration = None
        self._origin = perf_counter() - seconds

    @property
    def seconds(self) -> float:
        return perf_counter() - self._origin

    @property
    def points(self) -> list[Point]:
        return [point for _, point in self._kept]

    @property
    def iteration(self) -> int:
        """That of the last call, kept or not."""
        return self._calls if self._iteration is None else int(self._iteration)

    @property
    def counts(self) -> dict[str, float]:
        """Those of the last call."""
        return checked_counts(self._counts)

    def record(self, alpha: Any, counts: Any = None, iteration: Any = None, w: Any = None) -> None:
        # Reading the clock would cost a call that is not kept more than all the rest of it does.
        self._counts = counts
        self._iteration = iteration
        self._calls += 1
        if self._calls >= self._next:
            stopped = perf_counter()
            self._keep(stopped - self._origin, alpha, w)
            self._origin += perf_counter() - stopped

    def _keep(self, seconds: float, alpha: Any, w: Any) -> None:
        alpha = as_floats(alpha() if callable(alpha) else alpha, "The recorded alpha").copy()
        if alpha.size != self._n:
            raise InputError(f"record takes an alpha of {self._n:,} variables, not an array of shape {alpha.shape}.")
        w = None if w is None else as_floats(w, "The recorded w").copy()
        self._kept.append((self._calls, Point(seconds, self.iteration, self.counts, alpha, w)))
        if len(self._kept) > self._most:
            self._thin()
        self._next = self._kept[-1][0] * (1 + self._growth)

    def _thin(self) -> None:
        while len(self._kept) > max(THINNED * self._most, 1):
            self._growth = 1.2 * self._growth + 1 / self._most
            earlier, self._kept = self._kept, self._kept[:1]
            for call, point in earlier[1:]:
                if call >= self._kept[-1][0] * (1 + self._growth):
                    self._kept.append((call, point))

"""What listens to `request.record`: a clock that stands still for it, and a bounded number of copies."""

from __future__ import annotations

from functools import cache
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import Array, as_floats
from qpsvm.errors import InputError
from qpsvm.solving.protocol import Request, checked_counts

THINNED = 0.75
"""The part of the room that is still in use after thinning, so that the next time is some way off."""
TRIALS, TRIAL_CALLS = 9, 100
"""Of the measurement of what a call leaves on the clock, which takes some 10 ms."""


class Point(NamedTuple):
    """An iterate, and what it had cost."""

    seconds: float
    iteration: int | None
    counts: dict[str, float]
    alpha: Array | None
    w: Array | None


class Recorder:
    """Keeps every iterate until there are `most`. From then on the calls that it keeps are in geometric steps.

    Even work that is off the clock slows a cheap iteration, by what it does to the processor's caches and branch
    predictor. So `record` only copies, and all checking waits until `points`.
    """

    def __init__(self, most: int, seconds: float, growth: float = 0.0, calibrated: bool = True) -> None:
        """The clock starts now, at `seconds`."""
        self._most, self._growth = most, growth
        self._kept_bias, self._skipped_bias = (_bias(0), _bias(TRIAL_CALLS)) if calibrated else (0.0, 0.0)
        self._kept: list[tuple[Any, ...]] = []
        """The number of each call, and the makings of its `Point`."""
        self._calls = self._skips = 0
        """The number of the next call to keep, less one, and how many calls are still to be skipped before it."""
        self._counts = self._iteration = None
        self._origin = perf_counter() - seconds

    @property
    def seconds(self) -> float:
        now = perf_counter() - self._origin + self._skips * self._skipped_bias
        return max([now, *(entry[1] for entry in self._kept)])

    def record(self, alpha: Any, counts: Any = None, iteration: Any = None, w: Any = None) -> None:
        self._counts = counts
        self._iteration = iteration
        if self._skips:
            self._skips -= 1
            return
        stopped = perf_counter()
        call, alpha = self._calls + 1, np.array(alpha() if callable(alpha) else alpha)
        counts = dict(counts) if hasattr(counts, "keys") else counts
        self._kept.append((call, stopped - self._origin, iteration, counts, alpha, w if w is None else np.array(w)))
        if len(self._kept) > self._most:
            self._thin()
        self._skips = int(self._growth * call)
        self._calls = call + self._skips
        stopped -= self._kept_bias + self._skips * self._skipped_bias
        self._origin = self._origin - stopped + perf_counter()

    def last(self) -> tuple[int, dict[str, float]]:
        """The iteration and the counts of the last call, kept or not."""
        iteration = self._calls - self._skips if self._iteration is None else int(self._iteration)
        return iteration, checked_counts(self._counts)

    def points(self, n: int) -> list[Point]:
        """Those that were kept, of a QP of n variables."""
        points, latest = [], 0.0
        for call, seconds, iteration, counts, alpha, w in self._kept:
            if alpha.size != n:
                raise InputError(f"record takes an alpha of {n:,} variables, not an array of shape {alpha.shape}.")
            alpha, w = as_floats(alpha, "The recorded alpha"), w if w is None else as_floats(w, "The recorded w")
            latest = max(latest, seconds)  # The correction for bias could outweigh an iteration that does nothing.
            points.append(
                Point(latest, call if iteration is None else int(iteration), checked_counts(counts), alpha, w)
            )
        return points

    def _thin(self) -> None:
        while len(self._kept) > max(THINNED * self._most, 1):
            self._growth = 1.2 * self._growth + 1 / self._most
            earlier, self._kept = self._kept, self._kept[:1]
            for entry in earlier[1:]:
                if entry[0] > self._kept[-1][0] * (1 + self._growth):
                    self._kept.append(entry)


@cache
def _bias(growth: float) -> float:
    """The seconds that a call leaves on the clock, beyond those of an untraced one: a fraction of a microsecond.

    Reading the clock takes time, and a call that is skipped does not stop it. Python's `profile` corrects likewise.
    """

    def seconds(traced: bool) -> float:
        recorder, alpha = Recorder(TRIAL_CALLS, 0.0, growth, calibrated=False), np.zeros(16)
        record = recorder.record if traced else Request().record
        for step in range(TRIAL_CALLS):
            if growth:  # Skipped calls are many, so their bias must not be overestimated.
                record(alpha)
            else:  # A copy costs more between the steps of a solver than in a tight loop.
                record(np.maximum(alpha + alpha, 0.0), {"steps": step})
        return recorder.seconds

    return max(min(map(seconds, [True] * TRIALS)) - min(map(seconds, [False] * TRIALS)), 0.0) / TRIAL_CALLS

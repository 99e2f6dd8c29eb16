"""Solving all the QPs of a task, or of a series on it, in batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from qpsvm._util import threads
from qpsvm._util.arrays import Array
from qpsvm._util.deadline import Deadline
from qpsvm._util.segments import Segments
from qpsvm.models.task import Series, Task
from qpsvm.solving.batches import solve_all
from qpsvm.solving.protocol import Backend, Request
from qpsvm.solving.solution import Solution
from qpsvm.solving.solutions import Solutions

BATCH_ROWS = 1 << 16
"""Rows, over all its QPs, from which a batch's vectors outgrow the cache and Python's share is small."""
SERIES_ROWS, LONGEST_CHAIN = 1 << 20, 32
"""The most rows in one pair's series, whose vectors then take some 200 MiB, and the most values of C in a chain."""
FEWEST_EACH = 64
"""QPs for each thread from which whole batches go to threads. Fewer share only their compiled loops."""


@dataclass(frozen=True)
class Trainer:
    backend: Backend
    request: Request
    precondition: bool

    def within(self, deadline: Deadline) -> Trainer:
        return replace(self, request=replace(self.request, time_limit=deadline.left))

    def solve(
        self, task: Task, guess: Array | None, check: Callable[[int, Solution], None], series: Series | None = None
    ) -> Solutions:
        """For each pair of classes its QP, or those of its `series`. The `guess` is for the task's own QPs.

        `check` sees each solution that the judge's first pass did not certify, with its number, and may raise.
        """
        deadline, segments, each = Deadline(self.request.time_limit), task.sample.segments, series.size if series else 1
        is_many = self.backend.capabilities.parallel and segments.count > 1 and each * segments.starts[-1] > BATCH_ROWS
        workers = threads.count() if is_many else 1
        batches = _batches(segments, each, workers)
        parts: dict[int, Solutions] = {}

        def solve_batch(number: int) -> None:
            (first, last), start = batches[number], guess
            if start is not None and each * segments.count > 1:
                variables = Segments(segments.sizes * (len(start) // segments.starts[-1]))
                start = start[variables.take(np.arange(first, last).repeat(each))[1]]
            parts[number] = solve_all(
                task.batch(first, last, series),
                self.backend,
                replace(self.request, start=start, time_limit=deadline.left),
                self.precondition,
                lambda k, solution: check(first * each + k, solution),
            )

        threads.spread(solve_batch, len(batches), workers)
        return Solutions.joined([parts[number] for number in range(len(batches))])


def chains(task: Task, values: Sequence[float], request: Request) -> list[tuple[float, ...]]:
    """The runs of rising values of C that are solved together. A hard margin or a time limit leaves each alone."""
    most = 1 if request.time_limit else min(max(SERIES_ROWS // task.sample.segments.longest, 1), LONGEST_CHAIN)
    soft = tuple(C for C in values if C < np.inf)
    return [soft[at : at + most] for at in range(0, len(soft), most)] + [(C,) for C in values[len(soft) :]]


def _batches(segments: Segments, each: int, workers: int) -> list[tuple[int, int]]:
    """Runs of pairs, of about equal size and equally many for each thread. A few use threads better as one batch."""
    rows = each * segments.starts[-1]
    count = workers * -(-rows // (workers * BATCH_ROWS))
    if count == 1 or (workers > 1 and segments.count < FEWEST_EACH * workers and rows <= SERIES_ROWS):
        return [(0, segments.count)]
    ends = segments.starts.searchsorted(np.arange(1, count) * segments.starts[-1] / count).tolist()
    return list(pairwise(dict.fromkeys([0, *ends, segments.count])))

"""Running the plans of a search: those of one kernel share its matrix, and radial kernels share their distances."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from typing import TYPE_CHECKING, Any

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.recycling import recycling
from qpsvm.kernel.gram import Gram
from qpsvm.models.sharing import is_worth_storing
from qpsvm.models.task import Task
from qpsvm.tuning.plans import Plan

if TYPE_CHECKING:
    from qpsvm.kernel.distances import Distances

MOST_ROWS, MOST_VARIABLES = 8192, 10_240
"""A dense K then takes half a GiB. A QP with more variables is solved in rounds that do better without one."""
ROWS_FOR_ONE_FIT = 300
"""A dense K pays in a search of (rows / this) squared fits or more, as measured from 1,500 to 8,000 rows."""
BYTES_UNSTORED = 1 << 30
"""The most that a thread needs for a solve without a dense K."""
BYTES_EACH, BYTES_SHARED = 28, 8
"""For each entry of K: what a thread may need for it and for the solver, and the distance that all threads read."""
SPARSEST = 32
"""Entries for each stored value, up to which sparse rows are made dense to find their distances."""

Work = Callable[[Plan, Task], None]


def run(plans: list[Plan], folds: int, work: Work) -> None:
    """Call `work` with each plan and its task, which has a dense K if that pays. Each thread takes whole kernels."""
    kernels: dict[int, list[Plan]] = {}
    # Narrow kernels tend to take longest, so they go first.
    for plan in sorted(plans, key=lambda plan: (plan.task.kernel.name, -plan.task.kernel.gamma)):
        kernels.setdefault(id(plan.task.gram), []).append(plan)
    queue, first = deque(kernels.values()), plans[0]
    is_long = _is_long(first.task, folds * sum(len(plan.C) for plan in plans))
    stores = (is_long or _would_store(first, folds)) and first.task.n_rows <= MOST_ROWS and _fits(first.task, 1)
    workers, matrices = _workers(plans, len(queue), stores), _Matrices(shares_distances=is_long)

    def one_kernel(group: list[Plan]) -> None:
        stored: dict[bool, Any] = {}
        for plan in group:
            task = copy(plan.task)
            if stores and task.gram.held() is None:
                is_reordered = task.stored_order is not None
                stored[is_reordered] = stored.get(is_reordered) or matrices.of(task)
                task.store(stored[is_reordered])
            work(plan, task)

    def drain(_: int) -> None:
        with recycling():
            while (group := _next(queue)) is not None:
                one_kernel(group)

    with threads.one_blas_thread() if workers > 1 else nullcontext():
        threads.spread(drain, workers, workers)


def _is_long(task: Task, fits: int) -> bool:
    variables = task.sample.segments.longest * (2 if task.kind == "regression" else 1)
    return variables <= MOST_VARIABLES and fits >= (task.n_rows / ROWS_FOR_ONE_FIT) ** 2


def _would_store(plan: Plan, folds: int) -> bool:
    """Whether `path` would, for as many fits."""
    backend, task = plan.trainer.backend, plan.task
    if backend.capabilities.batches:
        return is_worth_storing(task.sample, folds * len(plan.C))
    return backend.capabilities.dense_copies > 0 and not task.kernel.linear


def _workers(plans: list[Plan], kernels: int, stores: bool) -> int:
    """How many kernels are worked on at a time. With one, threads share the work on it."""
    task, workers = plans[0].task, min(threads.count(), kernels)
    if not all(plan.trainer.backend.capabilities.parallel for plan in plans):
        return 1
    if not stores:  # A large fit uses threads well by itself, so kernels must be many enough to share out evenly.
        workers = threads.count()
        return workers if kernels >= 3 * workers and memory.fits(workers * BYTES_UNSTORED) else 1
    while workers > 1 and not _fits(task, workers):
        workers -= 1
    return workers


def _fits(task: Task, workers: int) -> bool:
    return memory.fits((BYTES_SHARED + workers * BYTES_EACH) * task.n_rows**2)


def _next(queue: deque[list[Plan]]) -> list[Plan] | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


class _Matrices:
    """It keeps the distances that were last asked for."""

    def __init__(self, shares_distances: bool) -> None:
        self._shares_distances, self._lock = shares_distances, threading.Lock()
        self._last: tuple[Any, Distances] | None = None

    def of(self, task: Task) -> Gram:
        """The task's K, held in its `stored_order`."""
        points, order = task.points, task.stored_order
        entries = points.n * points.d
        can_be_dense = not points.sparse or (entries <= SPARSEST * points.X.size and memory.fits(16 * entries))
        is_compiled = task.gram.cost < float("inf")
        if not (self._shares_distances and task.kernel.radial and can_be_dense and is_compiled):
            return (task.gram if order is None else task.gram.take(order)).stored()
        from qpsvm.kernel.distances import Distances

        key = task.kernel.name, id(points), None if order is None else order.tobytes()
        with self._lock:
            if self._last is None or self._last[0] != key:
                self._last = key, Distances(task.kernel, points if order is None else points.take(order))
            distances = self._last[1]
        return distances.gram(task.kernel)

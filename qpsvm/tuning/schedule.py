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
from qpsvm.models.task import Task
from qpsvm.tuning.plans import Plan

if TYPE_CHECKING:
    from qpsvm.kernel.distances import Distances

MOST_ROWS = 8192
"""Those of a dense K, which then takes half a GiB. Beyond them, kernel values are evaluated as they are needed."""
BYTES_EACH, BYTES_SHARED = 28, 8
"""For each entry of K: what a thread may need for it and for the solver, and the distance that all threads read."""
WIDEST_SPARSE = 32
"""Columns for each value of the fullest row, up to which sparse rows are made dense to find their distances."""

Work = Callable[[Plan, Task], None]


def run(plans: list[Plan], work: Work) -> None:
    """Call `work` with each plan and its task, which has a dense K if that fits. Each thread takes whole kernels."""
    kernels: dict[int, list[Plan]] = {}
    # Narrow kernels tend to take longest, so they go first.
    for plan in sorted(plans, key=lambda plan: (plan.task.kernel.name, -plan.task.kernel.gamma)):
        kernels.setdefault(id(plan.task.gram), []).append(plan)
    queue, rows, matrices = deque(kernels.values()), plans[0].task.n_rows, _Matrices()
    is_parallel = all(plan.trainer.backend.capabilities.parallel for plan in plans)
    workers = min(threads.count(), len(queue)) if is_parallel else 1
    stores = rows <= MOST_ROWS and _fits(rows, 1)
    while workers > 1 and not (stores and _fits(rows, workers)):  # Otherwise threads share the work on one kernel.
        workers -= 1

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


def _fits(rows: int, workers: int) -> bool:
    return memory.fits((BYTES_SHARED + workers * BYTES_EACH) * rows**2)


def _next(queue: deque[list[Plan]]) -> list[Plan] | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


class _Matrices:
    """It keeps the distances that were last asked for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[Any, Distances] | None = None

    def of(self, task: Task) -> Gram:
        """The task's K, held in its `stored_order`."""
        points, order = task.points, task.stored_order
        if not task.kernel.radial or points.d > WIDEST_SPARSE * points.terms or task.gram.cost == float("inf"):
            return (task.gram if order is None else task.gram.take(order)).stored()
        from qpsvm.kernel.distances import Distances

        key = task.kernel.name, id(points), None if order is None else order.tobytes()
        with self._lock:
            if self._last is None or self._last[0] != key:
                self._last = key, Distances(task.kernel, points if order is None else points.take(order))
            distances = self._last[1]
        return distances.gram(task.kernel)

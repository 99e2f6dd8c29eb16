"""From the axes of a grid to the tasks that must be solved. Cells that differ only in C have one plan."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import product
from typing import Any

from qpsvm._util.arrays import as_matrix
from qpsvm.errors import InfeasibleError, InputError
from qpsvm.kernel.gram import Gram
from qpsvm.kernel.points import Points
from qpsvm.models import calibration
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.task import Task
from qpsvm.models.training import Trainer
from qpsvm.solving.driver import checked_request
from qpsvm.solving.registry import get_backend


@dataclass(eq=False)
class Plan:
    task: Task
    trainer: Trainer
    C: set[float] = field(default_factory=set)


Place = tuple[Plan, float] | InfeasibleError
"""A cell's plan and its C, or why it has none."""


class Planner:
    """Its tasks share their `points` and their `gram` wherever those would be equal."""

    def __init__(self, X: Any, y: Any, options: dict[str, Any]) -> None:
        self._X, self._y, self._options = as_matrix(X), y, options
        self._shared: dict[Any, Any] = {}
        if "start" in options:
            raise InputError("tune takes no start: each cell starts from the one with the next smaller C.")

    def plan(self, **changes: Any) -> Plan:
        options = self._options | changes
        limits = options.pop("tol", 1e-6), options.pop("max_iter", None), options.pop("time_limit", None)
        request = checked_request(*limits, options.pop("refine", True))
        trainer = Trainer(get_backend(options.pop("backend")), request, options.pop("precondition", True))
        probability = options.pop("probability", False)
        task = _SharingTask(self._shared, self._X, self._y, **options)
        calibration.check(task, probability, 0)
        if task.kind == "outliers":
            raise InputError(f"{task.formulation} has no labels, so there is nothing to score its folds against.")
        return Plan(task, trainer)

    def places(self, axes: dict[str, list[Any]]) -> list[Place]:
        """One for each cell, with the last axis varying fastest."""
        plans: dict[tuple[int, ...], Plan] = {}
        places: list[Place] = []
        for cell in product(*map(enumerate, axes.values())):
            changes = {name: value for name, (_, value) in zip(axes, cell, strict=True)}
            key = tuple(at for name, (at, _) in zip(axes, cell, strict=True) if name != "C")
            try:
                plan = plans[key] = plans.get(key) or self.plan(**changes)
            except InfeasibleError as error:
                places.append(error)
                continue
            C = plan.task.checked_C((self._options | changes).get("C", 1.0))
            plan.C.add(C := C if "C" in FORMULATIONS[plan.task.formulation].options else 1.0)
            places.append((plan, C))
        return places


class _SharingTask(Task):
    def __init__(self, shared: dict[Any, Any], X: Any, y: Any, **options: Any) -> None:
        self._shared = shared
        super().__init__(X, y, **options)
        del self._shared

    def _gram(self) -> Gram:
        shift = None if self.shift is None else self.shift.tobytes()
        self.points: Points = self._shared.setdefault(shift, self.points)
        if (shift, self.kernel) not in self._shared:
            self._shared[shift, self.kernel] = super()._gram()
        return self._shared[shift, self.kernel]

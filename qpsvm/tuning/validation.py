"""Cross-validating one task at several values of C. A fold is the whole task, with no weight on the rows held out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qpsvm._util import threads
from qpsvm._util.arrays import Array, Index
from qpsvm.errors import InputError, NotCertifiedError, QPSVMError, SolveError
from qpsvm.models import calibration, training, voting
from qpsvm.models.failures import accept, no_margin, why_unfinished
from qpsvm.models.held_out import Functions
from qpsvm.models.model import Model
from qpsvm.models.task import Series, Task
from qpsvm.models.training import Trainer
from qpsvm.solving.solution import Solution
from qpsvm.solving.solutions import Solutions
from qpsvm.tuning.folds import Fold
from qpsvm.tuning.scoring import Predictions, Scorer

MOST_ALPHAS = 1 << 23
"""Those of all pairs, folds and values of C that are held at a time, unless one fold's chain alone has more."""
MOST_VALUES, FEWEST_ROWS = 1 << 20, 32
"""Decision values that are held at a time, unless so few test rows have more."""


@dataclass
class Scores:
    """Those of one value of C, for each fold. It has an `error` once any fold has failed."""

    values: Array
    error: QPSVMError | None = None

    def fail(self, error: QPSVMError) -> None:
        """The first cause stands. Its traceback would keep a kernel matrix alive."""
        self.error = self.error or error.with_traceback(None)


@dataclass(frozen=True)
class Validator:
    folds: list[Fold]
    scorer: Scorer
    trainer: Trainer
    seed: Any
    advance: Callable[[int], None]
    """It is told of so many more models that are done with."""

    def scores(self, task: Task, values: list[float]) -> dict[float, Scores]:
        """For each of some distinct values of C, in rising order."""
        results = {C: Scores(np.full(len(self.folds), np.nan)) for C in values}
        for chain in training.chains(task, values, self.trainer.request):
            for numbers, tasks in self._together(task, len(chain)):
                if isinstance(tasks, InputError):
                    for C in chain:
                        results[C].fail(tasks)
                elif left := tuple(C for C in chain if results[C].error is None):
                    self._run(numbers, tasks, left, results)
                self.advance(len(numbers) * len(chain))
        return results

    def _together(self, task: Task, chain: int) -> Iterator[tuple[list[int], list[Task] | InputError]]:
        """Runs of folds that have the same classes, and so can be one series. Each model has its own time limit.

        If a fold has no task, all that are left come with the cause.
        """
        segments = task.sample.segments
        most = min(training.SERIES_ROWS // segments.longest, MOST_ALPHAS // segments.starts[-1]) // chain
        numbers: list[int] = []
        tasks: list[Task] = []
        for number, fold in enumerate(self.folds):
            try:
                own = task.counting(fold.counts(task.n_rows))
            except InputError as error:
                yield [*numbers, *range(number, len(self.folds))], type(error)(f"In fold {number + 1}: {error}")
                return
            if tasks and (len(tasks) >= most or self.trainer.request.time_limit or not own.has_classes_of(tasks[0])):
                yield numbers, tasks
                numbers, tasks = [], []
            numbers.append(number)
            tasks.append(own)
        yield numbers, tasks

    def _run(
        self, numbers: list[int], tasks: list[Task], chain: tuple[float, ...], results: dict[float, Scores]
    ) -> None:
        series, request = Series(chain, np.array([task.weights for task in tasks])), self.trainer.request

        def check(k: int, solution: Solution) -> None:
            pair, (fold, link) = k // series.size, divmod(k % series.size, len(chain))
            try:
                accept(tasks[fold].with_C(chain[link]), request, pair, solution)
                if not solution.certified:
                    raise NotCertifiedError(f"{why_unfinished([solution], request)} Raise the limit.", solution)
            except SolveError as error:
                results[chain[link]].fail(error)

        try:
            solutions = self.trainer.solve(tasks[0], None, check, series)
        except QPSVMError as error:  # The QP could not be built, or the backend cannot take it.
            for C in chain:
                if len(chain) > 1:
                    self._run(numbers, tasks, (C,), results)
                else:
                    results[C].fail(error)
            return
        has_weight = np.any([task.weights for task in tasks], axis=0)
        for fold, number in enumerate(numbers):
            threads.checkpoint()
            places = range(fold * len(chain), (fold + 1) * len(chain))
            functions = Functions(tasks[0], solutions, places)
            for at in (functions.rho == 0).nonzero()[0].tolist():
                pair, link = divmod(at, len(chain))
                results[chain[link]].fail(no_margin(tasks[fold], pair, solutions[pair * series.size + places[link]]))
            if wanted := [link for link, C in enumerate(chain) if results[C].error is None]:
                builder = self._builder(tasks[fold], chain, solutions, places, series.size)
                test = self.folds[number].test
                predictions = _predictions(tasks[0], functions, test, bool(has_weight[test].all()), builder)
                for link, score in zip(wanted, self.scorer(predictions, wanted), strict=True):
                    results[chain[link]].values[number] = score

    def _builder(
        self, task: Task, chain: tuple[float, ...], solutions: Solutions, places: range, size: int
    ) -> Callable[[int, bool], Model]:
        def build(link: int, probability: bool) -> Model:
            own = task.with_C(chain[link])
            model = Model.from_solutions(own, solutions.link(places[link], size))
            return calibration.calibrated(model, own, self.trainer, self.seed)[0] if probability else model

        return build


def _predictions(
    task: Task, functions: Functions, test: Index, are_judged: bool, builder: Callable[[int, bool], Model]
) -> Predictions:
    pairs = len(task.sides)
    if pairs == 1:
        values = functions(test, are_judged)
        predicted = values if task.classes is None else task.classes[(values > 0).astype(np.intp)]
        return Predictions(test, task.classes, predicted, values, builder)
    assert task.classes is not None
    step, winners = max(MOST_VALUES // len(functions), FEWEST_ROWS), []
    for at in range(0, len(test), step):
        rows = test[at : at + step]
        winners.append(voting.votes(functions(rows).reshape(pairs, -1).T).argmax(axis=1).reshape(-1, len(rows)))
    return Predictions(test, task.classes, task.classes[np.hstack(winners)], None, builder)

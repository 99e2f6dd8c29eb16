"""A contestant whose job is a cross-validated search of a grid, with the final fit on all rows."""

from collections.abc import Callable
from typing import Any

import joblib

import qpsvm
from qpsvm_bench.speed.contestants import OURS, Entry, estimator_of

SEPARATE = "separate fits"
"""qpsvm's own estimator, fitted afresh for each cell and fold, one after another."""
FOLDS = 5


class SearchEntry(Entry):
    """`options` holds a list for each axis."""

    def _fitter(self, X: Any, y: Any, **changes: Any) -> Callable[[], Any]:
        from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

        options = self.options | changes
        splitter = KFold if self.regression else StratifiedKFold
        splits = list(splitter(FOLDS, shuffle=True, random_state=0).split(X, y))
        if self.name == OURS:
            return lambda: qpsvm.tune(X, y, cv=splits, formulation=self.formulation, **options)

        grid = {name: options.pop(name) for name in list(options) if isinstance(options[name], list)}
        contestant, processes = (OURS, 1) if self.name == SEPARATE else (self.name, self.threads)
        estimator = estimator_of(contestant, "SVR" if self.regression else "SVC", 1, options)

        def search() -> Any:
            with joblib.parallel_config("loky", inner_max_num_threads=1):  # The processes already fill the cores.
                return GridSearchCV(estimator, grid, cv=splits, n_jobs=processes, error_score="raise").fit(X, y)

        return search

    def _keep(self, model: Any, changes: dict[str, float] | None = None) -> None:
        if self.name != OURS:
            self.best, self.score, self.model = model.best_params_, model.best_score_, model.best_estimator_
            return
        if failed := [cell for cell in model.cells if cell.error]:
            raise qpsvm.NotCertifiedError(f"{len(failed)} cells failed. At {failed[0].options}: {failed[0].error}")
        self.best, self.score = model.best, model.score
        super()._keep(model.model, model.best)

    def warm_up(self) -> None:
        """One cell on all rows starts every process. Only for qpsvm may other cells have other code to load."""
        if self.name in (OURS, SEPARATE):
            self._fitter(*self._few_rows())()
        first = {name: values[:1] for name, values in self.options.items() if isinstance(values, list)}
        self._fitter(self.X, self.y, **first)()

    def outcome(self) -> dict[str, Any]:
        return super().outcome() | {"best": self.best, "score": float(self.score)}

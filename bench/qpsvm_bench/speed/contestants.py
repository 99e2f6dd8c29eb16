"""The contestants, and the steps that each takes in its own process."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import qpsvm
from qpsvm_bench._support.timing import median_seconds, repeated, watched
from qpsvm_bench.speed import kkt

OURS = "qpsvm"
MODULES = {OURS: "qpsvm", "scikit-learn": "sklearn", "intelex": "sklearnex", "intelex-float32": "sklearnex"}
PEER_CACHE_MB = 2000
WARM_UP_ROWS = 1000
"""Enough to start every thread pool. A fit that still imports or compiles is noticed, and timed again."""
BATCH_ROWS = 5000
PATH_FACTORS = np.logspace(-2, 1, 10)
"""The path's ten values of C, relative to the workload's."""


def installed(name: str) -> bool:
    return find_spec(MODULES[name]) is not None


def estimator_of(contestant: str, name: str, threads: int, options: dict[str, Any]) -> Any:
    """A new estimator. intelex has no one-class model of its own, and leaves that to scikit-learn."""
    if contestant == OURS:
        return getattr(import_module("qpsvm.estimators"), name)(**options)
    if own := MODULES[contestant] == "sklearnex" and getattr(import_module("sklearnex.svm"), name, None):
        return own(cache_size=PEER_CACHE_MB, n_jobs=threads, **options)
    return getattr(import_module("sklearn.svm"), name)(cache_size=PEER_CACHE_MB, **options)


class Entry:
    """One contestant on one workload."""

    def __init__(self, name: str, X: Any, y: Any, options: dict[str, Any], threads: int) -> None:
        self.name, self.options, self.threads = name, options, threads
        self.X, self.y = X.astype(np.float32) if name.endswith("float32") else X, y
        self.regression = "epsilon" in options
        self.formulation = "epsilon_svr" if self.regression else "c_svc"
        self.answers: dict[tuple[float, bytes], tuple[list[Any], Any, dict[str, Any]]] = {}
        self.model: Any = None

    def _fitter(self, X: Any, y: Any, **changes: Any) -> Callable[[], Any]:
        options = self.options | changes
        if self.name == OURS:
            return lambda: qpsvm.fit(X, y, formulation=self.formulation, **options)
        name = "SVR" if self.regression else "SVC"
        return lambda: estimator_of(self.name, name, self.threads, options).fit(X, y)

    def _keep(self, model: Any, changes: dict[str, float] | None = None) -> None:
        """Remember each distinct answer of ours, for `violation`."""
        self.model = model
        if self.name == OURS:
            alphas, options = [solution.alpha for solution in model.solutions], self.options | (changes or {})
            self.answers[options["C"], np.hstack([*alphas, model.b]).tobytes()] = alphas, model.b, options

    def _few_rows(self) -> tuple[Any, Any]:
        rows = np.random.default_rng(0).permutation(len(self.y))[:WARM_UP_ROWS]
        if not self.regression:
            rows = np.union1d(rows, np.unique(self.y, return_index=True)[1])
        return self.X[rows], self.y[rows]

    def warm_up(self) -> None:
        X, y = self._few_rows()
        self._fitter(X, y)().predict(X)

    def fit(self) -> tuple[float, bool]:
        model, seconds, cold = watched(self._fitter(self.X, self.y))
        self._keep(model)
        return seconds, cold

    def refit(self, budget: float) -> list[float]:
        return repeated(self._fitter(self.X, self.y), budget, self._keep)

    def outcome(self) -> dict[str, Any]:
        return {"n_support": len(self.model.support if self.name == OURS else self.model.support_)}

    def predict(self, n_rows: int, budget: float) -> float:
        rows = self.X[np.arange(n_rows) % len(self.y)]
        return median_seconds(lambda: self.model.predict(rows), budget)

    def path(self, budget: float) -> tuple[float, float]:
        """Seconds for ten values of C by `qpsvm.path`, and by separate fits."""
        values = (self.options["C"] * PATH_FACTORS).tolist()
        options: dict[str, Any] = {**self.options, "formulation": self.formulation}
        del options["C"]
        runs: list[Any] = []
        together = median_seconds(lambda: runs.append(qpsvm.path(self.X, self.y, C=values, **options)), budget)
        apart = median_seconds(lambda: runs.append([qpsvm.fit(self.X, self.y, C=C, **options) for C in values]), budget)
        for models in runs:
            for C, model in zip(values, models, strict=True):
                self._keep(model, {"C": C})
        return together, apart

    def probability(self, budget: float) -> float:
        """Seconds for the fit with probabilities."""
        return median_seconds(self._fitter(self.X, self.y, probability=True), budget)

    def violation(self) -> float:
        return float(np.max([kkt.violation(self.X, self.y, *answer) for answer in self.answers.values()]))


_entry: Entry


def enter(kind: type[Entry], *args: Any) -> None:
    global _entry
    _entry = kind(*args)


def step(method: str, *args: Any) -> Any:
    return getattr(_entry, method)(*args)

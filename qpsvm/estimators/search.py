"""SVCCV and SVRCV: estimators that choose their own parameters, by `tune`."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ParameterGrid

from qpsvm._util.arrays import Index, Matrix
from qpsvm.errors import InputError, SearchWarning
from qpsvm.estimators.base import OPTIONS, BaseSVM, limit_of, parameters, seed_of
from qpsvm.estimators.classifiers import SVC, BaseSVC
from qpsvm.estimators.regressors import SVR
from qpsvm.models.model import Model
from qpsvm.tuning.grid import axes_of, is_number
from qpsvm.tuning.result import Search
from qpsvm.tuning.search import tune


class FailedCellsWarning(SearchWarning, FitFailedWarning):
    """The warning for cells that could not be solved, under both libraries' names for it."""


@parameters
class BaseSearch(BaseSVM):
    _plain: ClassVar[type[BaseSVM]]
    C: Any = None
    kernel: Any = "rbf"
    degree: Any = 3
    gamma: Any = None
    coef0: Any = 0.0
    tol: Any = 1e-6
    max_iter: Any = -1
    backend: Any = "auto"
    cv: Any = 5
    scoring: Any = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score each cell by cross-validation, and train the best on all rows. The `groups` go to the splitter."""
        for name in self._fitted_state():
            delattr(self, name)
        given = _without_unset({name: getattr(self, name) for name in self._plain().get_params()})
        lists = axes_of(given)
        if idle := [name for name in lists if name not in OPTIONS]:
            raise InputError(f"{idle[0]} does not change the SVM, so it cannot be searched. Give it one value.")
        self._fit(X, y, sample_weight=sample_weight, groups=groups)

        search = self.__dict__.pop("_search")
        order = _grid_order(search)
        cells = list(ParameterGrid(search.axes | lists))
        best_index = order.tolist().index(search.best_index)
        best = self._plain(**given | cells[best_index])
        best.__dict__.update(self._fitted_state())
        self.best_estimator_, self.best_index_, self.best_params_ = best, best_index, cells[best_index]
        self.best_score_, self.n_splits_ = search.score, len(search.cells[0].scores)
        self.cv_results_ = _results(search, order, cells)
        self.search_ = replace(search, model=self.model_)

        remarks = search.remarks()
        if "failed" in remarks:
            warnings.warn(remarks["failed"], FailedCellsWarning, stacklevel=2)
        if "edge" in remarks and not lists:
            warnings.warn(remarks["edge"], SearchWarning, stacklevel=2)
        return self

    def _train(self, X: Matrix, y: Any, options: dict[str, Any]) -> Model:
        """The best cell's model. That cell's values then take the place of the lists in `options`."""
        if X.shape[0] == 1:
            raise InputError("X has only one sample, and cross-validation needs some to hold out.")
        limits = axes_of(options).get("max_iter")
        options["max_iter"] = list(map(limit_of, limits)) if limits else limit_of(options["max_iter"])
        options |= {"cv": self.cv, "scoring": self.scoring, "seed": seed_of(self.random_state)}
        with warnings.catch_warnings(action="ignore", category=SearchWarning):  # `fit` gives them, in its own classes.
            self._search = search = tune(X, y, formulation=self._formulation, **_without_unset(options))
        options |= search.best
        assert search.model is not None
        return search.model

    def _fitted_state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_") or name in self._private_state}


def _without_unset(options: dict[str, Any]) -> dict[str, Any]:
    """A C or a gamma of None was not given, so it gets the default grid or the default value."""
    return {name: value for name, value in options.items() if value is not None or name not in ("C", "gamma")}


def _grid_order(search: Search) -> Index:
    """The cells in GridSearchCV's order, which sorts the axes by name."""
    places = np.arange(len(search.cells)).reshape([len(values) for values in search.axes.values()])
    return places.transpose(np.argsort(list(search.axes))).ravel()


def _results(search: Search, order: Index, cells: list[dict[str, Any]]) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for name in cells[0]:
        values = [cell[name] for cell in cells]
        column = np.array(values) if all(map(is_number, values)) else np.fromiter(values, object)
        results[f"param_{name}"] = np.ma.MaskedArray(column, mask=False)
    scored = [search.cells[at] for at in order]
    splits = np.array([cell.scores for cell in scored]).T
    return results | {
        "params": cells,
        **{f"split{number}_test_score": scores for number, scores in enumerate(splits)},
        "mean_test_score": np.array([cell.score for cell in scored]),
        "std_test_score": np.array([cell.std for cell in scored]),
        "rank_test_score": search.ranks[order].astype(np.int32),
    }


@parameters
class SVCCV(BaseSVC, BaseSearch):
    """An `SVC` whose parameters may be lists, from which cross-validation chooses.

    With no list, C and gamma get a wide grid that is scaled to the data, as far as they are not given. `cv` and
    `scoring` are those of `qpsvm.tune`, and `random_state` is its seed. After `fit` it has all that a fitted `SVC` has,
    GridSearchCV's `best_params_`, `best_score_`, `best_index_`, `best_estimator_`, `n_splits_` and `cv_results_`, and
    the `qpsvm.Search` as `search_`.
    """

    _formulation, _plain = SVC._formulation, SVC
    random_state: Any = 0


@parameters
class SVRCV(RegressorMixin, BaseSearch):
    """An `SVR` whose parameters may be lists, from which cross-validation chooses. It adds to it what `SVCCV` does."""

    _formulation, _plain = SVR._formulation, SVR
    epsilon: Any = 0.1

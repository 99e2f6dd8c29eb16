"""The estimator that one of scikit-learn's scorers, or the user's own, is given for a fold."""

from collections.abc import Callable
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import _safe_indexing

from qpsvm._util.arrays import Array, checked_csr, is_sparse
from qpsvm.errors import InputError, QPSVMError
from qpsvm.models.model import Model
from qpsvm.tuning.scoring import Predictions


class FoldEstimator(BaseEstimator):
    """It has its answers for the test rows at hand, and builds its `model_` only for other questions."""

    def __init__(self, X: Any, predictions: Predictions, place: int) -> None:
        self.X, self.predictions, self.place = X, predictions, place

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @cached_property
    def model_(self) -> Model:
        return self.predictions.model(self.place, False)

    def predict(self, X: Any) -> NDArray[Any]:
        return self.predictions.predicted[self.place].copy() if X is self.X else self.model_.predict(X)


class FoldRegressor(RegressorMixin, FoldEstimator):
    pass


class FoldClassifier(ClassifierMixin, FoldEstimator):
    @property
    def classes_(self) -> Any:
        return self.predictions.classes

    def decision_function(self, X: Any) -> Array:
        values = self.predictions.values
        return values[self.place].copy() if X is self.X and values is not None else self.model_.decision_function(X)

    @cached_property
    def _calibrated(self) -> Model:
        return self.predictions.model(self.place, True)

    def predict_proba(self, X: Any) -> Array:
        return self._calibrated.predict_proba(X)


def scored(
    scorer: Any, X: Any, y: NDArray[Any], weights: Array, predictions: Predictions, wanted: list[int]
) -> list[float]:
    X = _safe_indexing(checked_csr(X) if is_sparse(X) else X, predictions.rows)
    kind = FoldRegressor if predictions.classes is None else FoldClassifier
    given = {"sample_weight": weights} if np.ptp(weights) and _takes_weights(scorer) else {}
    try:
        return [float(scorer(kind(X, predictions, place), X, y, **given)) for place in wanted]
    except QPSVMError:
        raise
    except (ValueError, AttributeError) as error:
        raise InputError(f"The scorer cannot score these predictions: {error}") from error


def _takes_weights(scorer: Callable[..., Any]) -> bool:
    """A scorer from `make_scorer` takes whatever its metric does."""
    return "sample_weight" in signature(getattr(scorer, "_score_func", scorer)).parameters

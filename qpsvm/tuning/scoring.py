"""Scores of held-out predictions. The commonest are taken for a whole chain at once, and the others by scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpsvm._util.arrays import Array, Index
from qpsvm._util.scores import r_squared
from qpsvm.errors import InputError
from qpsvm.models.model import Model

Measure = Callable[[NDArray[Any], NDArray[Any], Array], Any]
"""Of the true values, a row of predictions for each model, and the weights."""


def _mean(values: NDArray[Any], weights: Array) -> Array:
    return (values * weights).sum(axis=1) / weights.sum()


MEASURES: dict[str, dict[str, Measure]] = {
    "classification": {"accuracy": lambda y, predicted, weights: _mean(predicted == y, weights)},
    "regression": {
        "r2": lambda y, predicted, weights: [r_squared(y, each, weights) for each in predicted],
        "neg_mean_squared_error": lambda y, predicted, weights: -_mean((predicted - y) ** 2, weights),
        "neg_root_mean_squared_error": lambda y, predicted, weights: -np.sqrt(_mean((predicted - y) ** 2, weights)),
        "neg_mean_absolute_error": lambda y, predicted, weights: -_mean(np.abs(predicted - y), weights),
    },
}
"""By scikit-learn's names. The first of each kind is its default."""


class Predictions(NamedTuple):
    """What the models of one fold's chain say of its test rows."""

    rows: Index
    classes: NDArray[Any] | None
    predicted: NDArray[Any]
    """Models x rows."""
    values: Array | None
    """The decision values, if each model has only one."""
    model: Callable[[int, bool], Model]
    """Builds the model at a place in the chain, with probabilities or without."""


@dataclass(frozen=True)
class Scorer:
    scoring: Any
    X: Any
    y: NDArray[Any]
    weights: Array
    measure: Measure | None
    function: Callable[..., Any] | None

    @classmethod
    def of(cls, scoring: Any, kind: str, X: Any, y: NDArray[Any], weights: Array) -> "Scorer":
        if callable(scoring):
            return cls(scoring, X, y, weights, None, scoring)
        if scoring is None or (isinstance(scoring, str) and scoring in MEASURES[kind]):
            scoring = scoring or next(iter(MEASURES[kind]))
            return cls(scoring, X, y, weights, MEASURES[kind][scoring], None)
        from sklearn.metrics import get_scorer, get_scorer_names

        if not isinstance(scoring, str) or scoring not in get_scorer_names():
            raise InputError(
                f"Unknown scoring {scoring!r}. Use one name from sklearn.metrics.get_scorer_names(), such as "
                f"{next(iter(MEASURES[kind]))!r}, or a function of (estimator, X, y)."
            )
        return cls(scoring, X, y, weights, None, get_scorer(scoring))

    @property
    def name(self) -> str:
        return self.scoring if isinstance(self.scoring, str) else getattr(self.scoring, "__name__", "score")

    def __call__(self, predictions: Predictions, wanted: list[int]) -> Any:
        """The scores of the `wanted` models."""
        y, weights = self.y[predictions.rows], self.weights[predictions.rows]
        if self.measure is not None:
            return self.measure(y, predictions.predicted[wanted], weights)
        from qpsvm.tuning.stand_in import scored

        return scored(self.function, self.X, y, weights, predictions, wanted)

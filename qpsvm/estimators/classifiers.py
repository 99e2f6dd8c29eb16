"""SVC and NuSVC."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from qpsvm._util.arrays import Array, Matrix
from qpsvm.errors import InputError
from qpsvm.estimators.base import BaseSVM, parameters, seed_of
from qpsvm.models.labels import as_labels, class_weights, encode, row_weights
from qpsvm.models.model import Model


@parameters
class BaseSVC(ClassifierMixin, BaseSVM):
    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    probability: bool = False
    random_state: Any = None

    def _train(self, X: Matrix, y: Any, options: dict[str, Any]) -> Model:
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise InputError(f'decision_function_shape must be "ovr" or "ovo", not {self.decision_function_shape!r}.')
        if self._gives_probabilities():
            options |= {"probability": self.probability, "seed": seed_of(self.random_state)}
        model = super()._train(X, y, options)
        by_label: dict[Any, float] = {}
        if options["class_weight"] is not None:
            labels, weights = as_labels(y, X.shape[0]), row_weights(options["sample_weight"], X.shape[0])
            classes, codes = encode(labels, weights)
            factors = class_weights(options["class_weight"], labels, classes, codes, weights)
            by_label = dict(zip(classes.tolist(), factors.tolist(), strict=True))
        self.classes_ = np.array(model.classes)
        self.class_weight_ = np.array([by_label.get(label, 1.0) for label in self.classes_.tolist()])
        return model

    def _gives_probabilities(self) -> bool:
        return bool(self.probability) and self.probability != "deprecated"  # That is scikit-learn's default since 1.9.

    def decision_function(self, X: Any) -> Array:
        """Positive for `classes_[1]`. With more classes, a column per class ("ovr") or per pair of them ("ovo")."""
        model, X = self._model_and_rows(X)
        values = model.decision_function(X, self.decision_function_shape)
        if self.decision_function_shape == "ovo":
            values *= self._layout.sign
        return values

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the most votes."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'.")
        model, X = self._model_and_rows(X)
        return model.predict(X, self.break_ties)

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes_`. Near a boundary, the likeliest may not be `predict`'s."""
        model, X = self._model_and_rows(X)
        if model.sigmoids is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False. Call 'fit' again.")
        return model.predict_proba(X)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    @property
    def probA_(self) -> Array:
        """The slope of each pair's sigmoid. Empty without probabilities."""
        return self._fitted_layout().sigmoids[0]

    @property
    def probB_(self) -> Array:
        """The offset of each pair's sigmoid. Empty without probabilities."""
        return self._fitted_layout().sigmoids[1]


@parameters
class SVC(BaseSVC):
    """C-support vector classification, with the parameters and attributes of `sklearn.svm.SVC`.

    `backend` chooses the solver. After `fit`, `certificate_` says how near the optimum is, and `model_` is the
    `qpsvm.Model`. `tol` is 1e-6 by default; `shrinking` and `cache_size` have no effect.
    """

    _formulation = "c_svc"
    C: float = 1.0


@parameters
class NuSVC(BaseSVC):
    """Nu-support vector classification, with the parameters and attributes of `sklearn.svm.NuSVC`.

    It adds to them what `SVC` does. Class weights count as copies of rows. If any two classes are too uneven
    for `nu`, `fit` raises an InputError that gives the largest feasible value.
    """

    _formulation = "nu_svc"
    nu: float = 0.5


def expected_failed_checks(estimator: object) -> dict[str, str]:
    """The scikit-learn checks that an estimator fails by design, each with its reason.

    Pass this function to `parametrize_with_checks`, or its result to `check_estimator`.
    """
    weights_as_copies = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    if isinstance(estimator, NuSVC):
        reason = "nu=0.5 is infeasible for the check's weighted classes, which is an InputError."
        return dict.fromkeys(["check_class_weight_classifiers", *weights_as_copies], reason)
    if isinstance(estimator, BaseSVC) and estimator._gives_probabilities():
        return dict.fromkeys(weights_as_copies, "Copies of a row go to several of the folds that fit the sigmoids.")
    return {}

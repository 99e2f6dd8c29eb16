"""SVC and NuSVC."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from qpsvm._util.arrays import Array, Matrix
from qpsvm.errors import InputError
from qpsvm.estimators.base import BaseSVM, parameters
from qpsvm.models.labels import as_labels, class_weights, encode, row_weights
from qpsvm.models.model import Model


@parameters
class BaseSVC(ClassifierMixin, BaseSVM):
    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    probability: bool = False
    random_state: Any = None

    def _train(self, X: Matrix, y: Any, sample_weight: Any, options: dict[str, Any]) -> Model:
        if self.probability and self.probability != "deprecated":  # That word is scikit-learn's default since 1.9.
            raise InputError(
                "probability=True is not supported. For predict_proba, use "
                f"sklearn.calibration.CalibratedClassifierCV({type(self).__name__}(), ensemble=False)."
            )
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise InputError(f'decision_function_shape must be "ovr" or "ovo", not {self.decision_function_shape!r}.')
        by_label: dict[Any, float] = {}
        if options["class_weight"] is not None and y is not None:
            labels, weights = as_labels(y, X.shape[0]), row_weights(sample_weight, X.shape[0])
            classes, codes = encode(labels, weights)
            factors = class_weights(options["class_weight"], labels, classes, codes, weights)
            by_label = dict(zip(classes.tolist(), factors.tolist(), strict=True))
        model = super()._train(X, y, sample_weight, options)
        self.classes_ = np.array(model.classes)
        self.class_weight_ = np.array([by_label.get(label, 1.0) for label in self.classes_.tolist()])
        return model

    def decision_function(self, X: Any) -> Array:
        """Positive for `classes_[1]`. With more classes, a column per class ("ovr") or per pair of them ("ovo")."""
        model, X = self._model_and_rows(X)
        values = model.decision_function(X, self.decision_function_shape)
        if self.decision_function_shape == "ovo":
            values *= self._layout.sign
        return values

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the most votes."""
        model, X = self._model_and_rows(X)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'.")
        return model.predict(X, self.break_ties)


@parameters
class SVC(BaseSVC):
    """C-support vector classification, with the parameters and attributes of `sklearn.svm.SVC`.

    `backend` chooses the solver. After `fit`, `certificate_` says how near the optimum is, and `model_` is the
    `qpsvm.Model`. `tol` is 1e-6 by default; `shrinking`, `cache_size` and `random_state` have no effect.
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
    if not isinstance(estimator, NuSVC):
        return {}
    checks = (
        "check_class_weight_classifiers",
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    )
    return dict.fromkeys(checks, "nu=0.5 is infeasible for the check's weighted classes, which is an InputError.")

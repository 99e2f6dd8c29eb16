"""OneClassSVM."""

from typing import Any, Self

from sklearn.base import OutlierMixin

from qpsvm._util.arrays import Array
from qpsvm.estimators.base import BaseSVM, parameters


@parameters
class OneClassSVM(OutlierMixin, BaseSVM):
    """Outlier detection, with the parameters and attributes of `sklearn.svm.OneClassSVM`.

    It adds to them what `SVC` does. A point on the boundary is an inlier.
    """

    _formulation = "one_class"
    nu: float = 0.5

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the boundary of X. y is ignored."""
        return super().fit(X, None, sample_weight)

    @property
    def offset_(self) -> Array:
        """`score_samples` less `decision_function`."""
        return -self.intercept_

    def decision_function(self, X: Any) -> Array:
        """Negative for an outlier."""
        model, X = self._model_and_rows(X)
        return model.decision_function(X)

    def score_samples(self, X: Any) -> Array:
        """The kernel sum without its threshold: lower is less typical."""
        return self.decision_function(X) + self.offset_

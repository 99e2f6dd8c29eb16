"""OneClassSVM."""

from __future__ import annotations

from typing import Any, Self

from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from qpsvm._util.arrays import Array
from qpsvm.estimators.base import BaseSVM, KernelLike
from qpsvm.solving.protocol import BackendLike


class OneClassSVM(OutlierMixin, BaseSVM):
    """Outlier detection, with the parameters and attributes of `sklearn.svm.OneClassSVM`.

    It adds to them what `SVC` does. A point on the boundary is an inlier.
    """

    _formulation = "one_class"

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-6,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        backend: BackendLike = "auto",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the boundary of X. y is ignored."""
        return super().fit(X, None, sample_weight)

    @property
    def offset_(self) -> Array:
        """`score_samples` less `decision_function`."""
        return -self.intercept_

    def decision_function(self, X: Any) -> Array:
        """Negative for an outlier."""
        X = self._rows(X)
        return self.model_.decision_function(X)

    def score_samples(self, X: Any) -> Array:
        """The kernel sum without its threshold: lower is less typical."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> NDArray[Any]:
        """+1 for an inlier and -1 for an outlier."""
        X = self._rows(X)
        return self.model_.predict(X)

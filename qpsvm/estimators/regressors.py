"""SVR and NuSVR."""

from __future__ import annotations

from typing import Any

from sklearn.base import RegressorMixin

from qpsvm._util.arrays import Array
from qpsvm.estimators.base import BaseSVM, KernelLike
from qpsvm.solving.protocol import BackendLike


class BaseSVR(RegressorMixin, BaseSVM):
    def predict(self, X: Any) -> Array:
        """The target of each row."""
        X = self._rows(X)
        return self.model_.predict(X)


class SVR(BaseSVR):
    """Epsilon-support vector regression, with the parameters and attributes of `sklearn.svm.SVR`.

    It adds to them what `SVC` does.
    """

    _formulation = "epsilon_svr"

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-6,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        backend: BackendLike = "auto",
    ) -> None:
        self._keep(locals())


class NuSVR(BaseSVR):
    """Nu-support vector regression, with the parameters and attributes of `sklearn.svm.NuSVR`.

    It adds to them what `SVC` does.
    """

    _formulation = "nu_svr"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-6,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        backend: BackendLike = "auto",
    ) -> None:
        self._keep(locals())

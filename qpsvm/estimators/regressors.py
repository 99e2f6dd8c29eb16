"""SVR and NuSVR."""

from sklearn.base import RegressorMixin

from qpsvm.estimators.base import BaseSVM, parameters


@parameters
class SVR(RegressorMixin, BaseSVM):
    """Epsilon-support vector regression, with the parameters and attributes of `sklearn.svm.SVR`.

    It adds to them what `SVC` does.
    """

    _formulation = "epsilon_svr"
    C: float = 1.0
    epsilon: float = 0.1


@parameters
class NuSVR(RegressorMixin, BaseSVM):
    """Nu-support vector regression, with the parameters and attributes of `sklearn.svm.NuSVR`.

    It adds to them what `SVC` does.
    """

    _formulation = "nu_svr"
    nu: float = 0.5
    C: float = 1.0

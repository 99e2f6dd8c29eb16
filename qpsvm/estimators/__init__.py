"""scikit-learn's five SVM estimators, with a choice of backend and a certificate, and two that tune themselves."""

from qpsvm.estimators.classifiers import SVC, NuSVC, expected_failed_checks
from qpsvm.estimators.outliers import OneClassSVM
from qpsvm.estimators.regressors import SVR, NuSVR
from qpsvm.estimators.search import SVCCV, SVRCV

__all__ = ["SVC", "SVCCV", "SVR", "SVRCV", "NuSVC", "NuSVR", "OneClassSVM", "expected_failed_checks"]

"""scikit-learn's five SVM estimators, with a choice of backend and a certificate."""

from qpsvm.estimators.classifiers import SVC, NuSVC, expected_failed_checks
from qpsvm.estimators.outliers import OneClassSVM
from qpsvm.estimators.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM", "expected_failed_checks"]

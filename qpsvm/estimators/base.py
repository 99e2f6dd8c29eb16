"""What the estimators share: scikit-learn's input conventions around `fit`, and the fitted attributes."""

from __future__ import annotations

from dataclasses import make_dataclass, replace
from inspect import get_annotations
from typing import Any, ClassVar, Self, TypeAlias, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.validation import validate_data

from qpsvm._util.arrays import Matrix, as_matrix, checked_csr, is_sparse
from qpsvm.errors import InputError, UnfinishedWarning
from qpsvm.estimators.items import Items, KernelFunction, by_number, on_items, standalone
from qpsvm.estimators.layout import Layout
from qpsvm.models.fitting import fit
from qpsvm.models.model import Model
from qpsvm.models.task import names_of
from qpsvm.qp.certificate import Certificate
from qpsvm.solving.protocol import BackendLike

T = TypeVar("T")
KernelLike: TypeAlias = str | KernelFunction
_PLAIN = (np.ndarray, csr_array, csr_matrix)
OPTIONS = ("C", "nu", "epsilon", "kernel", "gamma", "degree", "coef0", "class_weight", "tol", "max_iter", "backend")
"""The parameters that are options of `fit` too."""


class UnfinishedFitWarning(UnfinishedWarning, ConvergenceWarning):
    """The warning for a fit that `max_iter` ended, under both libraries' names for it."""


def _fitted(name: str, doc: str) -> Any:
    return property(lambda estimator: getattr(estimator._fitted_layout(), name), doc=doc)


def limit_of(max_iter: Any) -> Any:
    return None if max_iter == -1 else max_iter


def seed_of(random_state: Any) -> Any:
    """In scikit-learn, None stands for NumPy's global generator, so that `np.random.seed` repeats a run."""
    return check_random_state(None) if random_state is None else random_state


@dataclass_transform(eq_default=False, kw_only_default=True)
def parameters(cls: type[T]) -> type[T]:
    """Give an estimator a constructor that stores its annotated public attributes, the inherited ones too.

    The estimator does not itself become a dataclass, because Dask would then take any two fits of it for equal.
    """
    bases = [base for base in reversed(cls.__mro__) if base.__module__.startswith(__package__)]
    types = {name: kind for base in bases for name, kind in get_annotations(base).items()}
    fields = [(name, kind, getattr(cls, name)) for name, kind in types.items() if not name.startswith("_")]
    cls.__init__ = vars(make_dataclass(cls.__name__, fields, kw_only=True))["__init__"]  # type: ignore[method-assign]
    return cls


@parameters
class BaseSVM(BaseEstimator):
    _formulation: ClassVar[str]
    _private_state = ("_layout", "_items", "_gamma")
    """What `fit` sets, besides the attributes that end in an underscore."""
    kernel: KernelLike = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    tol: float = 1e-6
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool | int = False
    max_iter: int = -1
    backend: BackendLike = "auto"

    support_ = _fitted("support", "The training rows that are support vectors, grouped by class.")
    support_vectors_ = _fitted("support_vectors", "Those rows. Empty for a precomputed kernel.")
    n_support_ = _fitted("n_support", "The number of support vectors in each class.")
    dual_coef_ = _fitted("dual_coef", "Their coefficients in the decision functions.")
    intercept_ = _fitted("intercept", "The constant of each decision function.")
    coef_ = _fitted("coef", "The weight of each feature in each decision function, for a linear kernel.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train to a certified optimum, or raise as `qpsvm.fit` does. A weight of k is k copies of the row."""
        return self._fit(X, y, sample_weight=sample_weight)

    def _fit(self, X: Any, y: Any, **options: Any) -> Self:
        self.__dict__.pop("model_", None)  # A fit that fails must not leave the last one's model to answer for it.
        options |= {name: getattr(self, name) for name in OPTIONS if hasattr(self, name)}
        given, items = X, None
        if callable(self.kernel):
            items = Items(X)
            self.__dict__.pop("n_features_in_", None)
            validate_data(self, X, skip_check_array=True)  # It only records the columns, if X has any.
            X, options["kernel"] = items.numbers, by_number(self.kernel, items, items)
        else:
            X = self._validated(X, reset=True)
        if y is not None and np.asarray(y).shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        options["progress"] = bool(self.verbose)
        model = self._train(X, y, options)
        if callable(self.kernel):
            model = standalone(model, self.kernel, given)
        if hasattr(self, "feature_names_in_") and (items is None or model.kernel.function):
            model = replace(model, feature_names=tuple(self.feature_names_in_))

        self._layout = Layout(model)
        self._items = None if items is None else items.take(model.support)
        self._gamma = model.kernel.gamma
        self.model_ = model
        self.shape_fit_ = X.shape if items is None else getattr(given, "shape", (items.count,))
        self.fit_status_, iterations = int(not model.solutions.certified.all()), model.solutions.iterations
        self.n_iter_ = int(iterations[0]) if model.classes is None else iterations.astype(np.int32)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The target of each row or, from OneClassSVM, +1 for an inlier and -1 for an outlier."""
        model, X = self._model_and_rows(X)
        return model.predict(X)

    def _train(self, X: Matrix, y: Any, options: dict[str, Any]) -> Model:
        options["max_iter"] = limit_of(self.max_iter)
        return fit(X, y, formulation=self._formulation, warning=UnfinishedFitWarning, **options)

    @property
    def certificates_(self) -> tuple[Certificate, ...]:
        """One per pair of classes; for other models, one."""
        return tuple(solution.certificate for solution in self._fitted_layout().model.solutions)

    @property
    def certificate_(self) -> Certificate:
        """The certificate or, with more than two classes, the one with the largest violation."""
        return max(self.certificates_, key=lambda certificate: certificate.violation)

    def _fitted_layout(self) -> Layout:
        if not hasattr(self, "model_"):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self._layout

    def _model_and_rows(self, X: Any) -> tuple[Model, Matrix]:
        """The model to ask, and X as it takes it."""
        model = self._fitted_layout().model
        if self._items is None:
            return model, self._validated(X, reset=False)
        names, fitted = names_of(X), tuple(getattr(self, "feature_names_in_", ()))
        if names and fitted and names != fitted:
            raise InputError(f"X has the columns {names}, but in fit they were {fitted}, in that order.")
        return on_items(model, self.kernel, X, self._items)  # type: ignore[arg-type]

    def _validated(self, X: Any, reset: bool) -> Matrix:
        """X under scikit-learn's rules for types and column names. The core then checks that it is finite."""
        plain = type(X) in _PLAIN and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"
        if plain and not hasattr(self, "feature_names_in_") and (reset or X.shape[1] == self.n_features_in_):
            self.n_features_in_: int = X.shape[1]  # validate_data would take longer than predicting a row.
            return X
        if isinstance(X, np.ma.MaskedArray):  # scikit-learn would use the values under the mask.
            X = as_matrix(X)
        elif is_sparse(X):  # It would convert X unchecked.
            X = checked_csr(X)
        try:  # A plain array is here for a warning or an error, and scikit-learn names a NaN before a wrong width.
            return validate_data(
                self, X, reset=reset, accept_sparse="csr", dtype=np.float64, order="C", ensure_all_finite=plain
            )
        except ValueError as error:
            raise InputError(str(error)) from None

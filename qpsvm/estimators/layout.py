"""A model's numbers in scikit-learn's shapes, order and signs. Each is worked out when it is first read."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from qpsvm._util.arrays import Array, Index, Matrix, is_sparse, read_only
from qpsvm.models.model import Model


class Layout:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.sign = 1.0 if len(model.solutions) == 1 else -1.0
        """With more than two classes, scikit-learn's values are positive for a pair's first class."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout, (self.model,)

    @cached_property
    def order(self) -> Index:
        """Support vectors are grouped by class."""
        classes = self.model.support_classes
        return np.arange(len(self.model.support)) if classes is None else np.argsort(classes, kind="stable")

    @cached_property
    def support(self) -> NDArray[np.int32]:
        return self.model.support[self.order].astype(np.int32)

    @cached_property
    def n_support(self) -> NDArray[np.int32]:
        model = self.model
        if model.classes is None or model.support_classes is None:
            return np.array([len(self.order)], np.int32)
        return np.bincount(model.support_classes, minlength=len(model.classes)).astype(np.int32)

    @cached_property
    def support_vectors(self) -> Matrix:
        if self.model.kernel.name == "precomputed":
            return np.empty((0, 0))
        return self._like_X(self.model.support_vectors[self.order])

    @cached_property
    def dual_coef(self) -> Matrix:
        """Row r holds each vector's coefficient against the r-th of the classes that are not its own."""
        model, coefficients = self.model, self.model.expansion.coefficients
        if model.classes is None or model.support_classes is None or len(model.classes) == 2:
            return self._like_X(coefficients[None, self.order])
        entries = coefficients.tocoo()
        first, second = np.array(model.pairs)[entries.col].T
        table = np.zeros((len(model.classes) - 1, len(self.order)))
        table[np.where(model.support_classes[entries.row] == first, second - 1, first), entries.row] = -entries.data
        return self._like_X(table.take(self.order, axis=1))

    @cached_property
    def intercept(self) -> Array:
        return self.sign * np.atleast_1d(self.model.b)

    @cached_property
    def sigmoids(self) -> Array:
        """A row of A and a row of B. LIBSVM's sigmoid is the first class's, and takes -f, so only B changes sign."""
        sigmoids = self.model.sigmoids
        return read_only(np.empty((2, 0)) if sigmoids is None else (sigmoids * [1, -1]).T.copy())

    @cached_property
    def coef(self) -> Matrix:
        return self._like_X(self.sign * np.atleast_2d(self.model.w))

    def _like_X(self, matrix: Matrix) -> Matrix:
        """Sparse if the training rows were. Otherwise read-only, because predictions would not follow a change."""
        if not is_sparse(self.model.expansion.vectors):
            return read_only(matrix)
        return (csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix)(matrix)

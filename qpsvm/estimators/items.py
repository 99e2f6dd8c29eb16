"""An estimator's kernel function gets the rows of X as they were passed: texts, a frame, NaN, whole numbers.

The library works on floats, so it is given the rows' numbers, and a kernel that looks the rows up.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from qpsvm._util.arrays import Array, Matrix, as_matrix, checked_csr, is_sparse
from qpsvm.errors import InputError, QPSVMError
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.points import Points
from qpsvm.models.model import Model

KernelFunction = Callable[[Any, Any], Any]


class Items:
    """Any sequence of things that a kernel function understands."""

    def __init__(self, X: Any) -> None:
        self.whole, self._indexable = X, checked_csr(X) if is_sparse(X) else X
        try:
            self.count = X.shape[0] if hasattr(X, "shape") else len(X)
        except (TypeError, IndexError):
            raise InputError(f"X must be a sequence, with one entry for each row, not {type(X).__name__}.") from None
        self.numbers = np.arange(self.count, dtype=float)[:, None]

    def take(self, numbers: Any) -> Any:
        if np.array_equal(numbers, self.numbers):
            return self.whole
        return _safe_indexing(self._indexable, numbers.ravel().astype(np.intp))


def by_number(function: KernelFunction, first: Items, second: Items) -> KernelFunction:
    def kernel(rows: Array, columns: Array) -> Any:
        A, B = first.take(rows), second.take(columns)
        try:
            return function(A, B)
        except Exception:
            with suppress(Exception):  # It may be written for `qpsvm.fit`, which makes arrays of lists and frames.
                return function(as_matrix(A), as_matrix(B))
            raise

    return kernel


def on_items(model: Model, function: KernelFunction, X: Any, support: Any) -> tuple[Model, Array]:
    """A model that takes the numbers of X's rows, and those numbers. `support` has its support vectors' items."""
    new, kept = Items(X), Items(support)
    return _with(model, Kernel("callable", function=by_number(function, new, kept)), kept.numbers, 1), new.numbers


def standalone(model: Model, function: KernelFunction, X: Any) -> Model:
    """From one trained on numbers, a model that takes features if X is a finite table, and otherwise kernel values."""
    try:
        table = Points(as_matrix(X))
    except QPSVMError:
        return _with(model, Kernel("precomputed"), np.empty((len(model.support), 0)), model.n_rows)
    return _with(model, Kernel("callable", function=function), table.X[model.support], table.d)


def _with(model: Model, kernel: Kernel, vectors: Matrix, n_features: int) -> Model:
    return replace(model, expansion=replace(model.expansion, kernel=kernel, vectors=vectors), n_features=n_features)

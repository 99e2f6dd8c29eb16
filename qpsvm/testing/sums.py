"""The oracle's kernel: h(x_i) = sum_j c_j K(x_j, x_i) from the data, each with a bound on its rounding error."""

from __future__ import annotations

from typing import Any

import numpy as np

Long = np.longdouble
BLOCK = 1 << 17
"""Numbers that are worked on at a time: 2 MiB in long double."""
PAIRWISE = 32
"""The most roundings that a term meets in NumPy's pairwise sum of up to a million terms."""


class KernelSums:
    """Sums over the rows of X, in float64 or long double. Identical rows are evaluated once, and K is never held."""

    def __init__(self, X: Any, kernel: str, gamma: float, degree: int, coef0: float) -> None:
        self.X, self.kernel, self.gamma, self.degree, self.coef0 = X, kernel, gamma, degree, coef0
        self.definite = kernel in ("linear", "rbf", "laplacian") or (kernel == "poly" and coef0 >= 0)
        """Whether theory says that K is positive semidefinite."""
        self.distinct = self.place = np.arange(len(X))
        """One row of each set of identical rows, and each row's place among those."""
        self.roundings = PAIRWISE
        if kernel != "precomputed":
            self.roundings += (X.shape[1] + 4) * (degree if kernel == "poly" else 1)
        if kernel not in ("precomputed", "linear"):
            as_bytes = np.ascontiguousarray(X).view(f"V{X.itemsize * X.shape[1]}").ravel()
            _, self.distinct, self.place = np.unique(as_bytes, return_index=True, return_inverse=True)
        self.norms = self._norms()
        """Numbers r such that r[i] r[j] bounds K[i, j], and the terms from which it is computed."""

    def _norms(self) -> Any:
        X = self.X
        if self.kernel == "precomputed":
            return np.sqrt(np.maximum(X.max(axis=1), -X.min(axis=1)))
        if self.kernel in ("rbf", "laplacian"):
            return np.ones(len(X))
        squares = np.einsum("ij,ij->i", X, X).astype(float)
        if self.kernel == "linear":
            return np.sqrt(squares)
        inner = self.gamma * squares + abs(self.coef0)
        return np.sqrt(inner**self.degree if self.kernel == "poly" else inner + 1)

    def size(self, rows: Any) -> float:
        """A bound on |K| among these rows, which a definite kernel attains."""
        if self.kernel == "precomputed":
            return max(float(np.abs(self.X[row, rows]).max()) for row in rows)
        return 1.0 if self.kernel == "sigmoid" else float(self.norms[rows].max() ** 2)

    def error(self, sizes: Any, precision: Any) -> Any:
        """For each row, the most that rounding adds to its sum, for coefficients of these sizes."""
        return self.roundings * float(np.finfo(precision).eps) * float(sizes @ self.norms) * self.norms

    def at(self, rows: Any, coefficients: Any, precision: Any) -> Any:
        """h on the given rows, from one long double coefficient for each row of X."""
        if self.kernel == "linear":
            return self.X[rows] @ self.w(coefficients)
        order = np.argsort(self.place, kind="stable")
        merged = np.add.reduceat(coefficients[order], np.searchsorted(self.place[order], np.arange(len(self.distinct))))
        support, weights = self.distinct[merged != 0], merged[merged != 0].astype(precision)
        wanted, back = np.unique(self.place[rows], return_inverse=True)
        sums, step = np.zeros(len(wanted), Long), BLOCK // max(len(support), 1) + 1
        for first in range(0, len(wanted), step):
            K = self.block(self.distinct[wanted[first : first + step]], support, precision)
            sums[first : first + step] = (K * weights).sum(axis=1)
        return sums[back]

    def w(self, coefficients: Any) -> Any:
        """sum_j c_j x_j, in long double."""
        return np.multiply(self.X.T, coefficients, order="C").sum(axis=1)

    def block(self, rows: Any, columns: Any, precision: Any) -> Any:
        if self.kernel == "precomputed":
            return self.X[np.ix_(rows, columns)].astype(precision)
        A, B = self.X[rows].astype(precision, copy=False), self.X[columns].astype(precision, copy=False)
        if self.kernel in ("rbf", "laplacian"):
            # The cap keeps exp clear of underflow, where it is slow. What it adds is below 1e-260.
            return np.exp(-np.minimum(self.gamma * _distances(A, B, squared=self.kernel == "rbf"), 600))
        inner = np.dot(A, B.T)
        if self.kernel == "linear":
            return inner
        inner = self.gamma * inner + self.coef0
        if self.kernel == "sigmoid":
            return np.tanh(inner)
        power = np.ones_like(inner)
        for _ in range(self.degree):  # Ten times quicker than pow.
            power *= inner
        return power


def _distances(A: Any, B: Any, squared: bool) -> Any:
    """Squared Euclidean or Manhattan distances, from the differences themselves, so that nothing cancels."""
    if A.dtype == np.float64:
        from scipy.spatial.distance import cdist

        return cdist(A, B, "sqeuclidean" if squared else "cityblock")
    distances = np.empty((len(A), len(B)), A.dtype)
    for i, row in enumerate(A):
        apart = B - row
        distances[i] = np.einsum("jk,jk->j", apart, apart) if squared else np.abs(apart).sum(axis=1)
    return distances

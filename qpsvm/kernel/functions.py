"""Kernel functions, with scikit-learn's names and parameters, evaluated in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qpsvm._util.arrays import Array, as_floats, checked_csr, dot, is_sparse, number, to_dense, whole_number
from qpsvm.errors import InputError
from qpsvm.kernel.points import Points

KERNELS = ("linear", "poly", "rbf", "sigmoid", "laplacian", "precomputed")

DENSE_SPREAD = 64.0
SPARSE_SPREAD = 1e6
"""|x|^2 + |z|^2 - 2x'z loses a factor of gamma |x|^2 in accuracy. Beyond these, distances are summed term by term.
That costs dense rows a factor of two but sparse rows their sparsity, so those put up with more."""
FAINT_EXPONENT, FAINT = 40.0, 1e-15
"""Beyond this exponent a radial kernel's value may have any relative error, but it is then far below FAINT."""
LOWEST_EXPONENT = -200.0
"""A cut that keeps out subnormal numbers, which slow every later product and factorisation."""


@dataclass(frozen=True)
class Kernel:
    name: str
    """One of KERNELS, or "callable"."""
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Any, Any], Any] | None = None

    @property
    def radial(self) -> bool:
        return self.name in ("rbf", "laplacian")

    @property
    def linear(self) -> bool:
        return self.name == "linear"

    @property
    def definite(self) -> bool:
        """Whether theory says that every matrix of this kernel is positive semidefinite."""
        return self.radial or self.linear or (self.name == "poly" and self.coef0 >= 0)

    @property
    def bounded(self) -> bool:
        """Whether no value exceeds 1, so that gamma sets the kernel's width and not its size."""
        return self.radial or self.name == "sigmoid"

    def in_exponent(self, squared_length: Any, terms: int) -> Any:
        """What a `bounded` kernel multiplies by gamma, at most, for a vector of so many terms."""
        return (terms * squared_length) ** 0.5 if self.name == "laplacian" else squared_length

    def spread(self, points: Points) -> float:
        """The largest term in the exponent of a radial kernel, when distances are found from norms."""
        return self.gamma * self.in_exponent(points.largest_norm, 1)

    def from_norms(self, points: Points) -> bool:
        """Whether distances to these points may be found from norms and dot products."""
        return not self.radial or self.spread(points) <= (SPARSE_SPREAD if points.sparse else DENSE_SPREAD)

    def roundings(self, terms: int, squared_norm: Any, from_norms: bool, absolute: bool = False) -> Any:
        """A bound on an entry's error, in roundings, for rows of at most so many terms and such a squared norm.

        It is relative to the entry for a radial kernel, and otherwise to the product of the two `row_norm`s.
        An `absolute` one is always against that product. An exponent t then counts as at most t exp(-t).
        """
        of_the_sum, of_the_function = terms + 6, 8
        if self.function is not None:
            return 0.0
        if self.radial:
            exponent = 4 * self.gamma * self.in_exponent(squared_norm, terms)
            most = np.inf if from_norms else np.exp(-1.0) if absolute else FAINT_EXPONENT
            return of_the_sum * np.minimum(exponent, most) + of_the_function
        if self.name == "sigmoid":
            return of_the_sum * (self.gamma * squared_norm + abs(self.coef0)) + of_the_function
        return of_the_sum * (1 if self.linear else self.degree)

    def matrix(self, A: Points, B: Points, from_norms: bool = True) -> Array:
        """K(A, B), in the rows' own precision."""
        if self.function is not None:
            return _checked(self.function(A.X, B.X), (A.n, B.n))
        if self.name == "rbf" and from_norms:
            K = _dots(A, B)
            for start in range(0, A.n, 64):  # In strips that stay in cache.
                strip = K[start : start + 64]
                strip += strip
                strip -= A.norms[start : start + 64, None] + B.norms
                self._of_distance(np.minimum(strip, 0.0, out=strip), self.gamma)
            return K
        if self.radial:
            return self._of_distance(_distances(A, B, self.name), -self.gamma)
        return self._of_dot(_dots(A, B))

    def diagonal(self, points: Points) -> Array:
        if self.function is not None:
            parts = (points.take(slice(start, start + 64)) for start in range(0, points.n, 64))
            return np.concatenate([self.matrix(part, part).diagonal() for part in parts])
        return np.ones(points.n) if self.radial else self._of_dot(points.norms.copy())

    def row_norm(self, points: Points) -> Array:
        """Numbers r with |K[i, j]| <= r[i] r[j]. For a callable, that holds if it is positive semidefinite."""
        bound = self if self.coef0 >= 0 else Kernel(self.name, self.gamma, self.degree, -self.coef0, self.function)
        return np.ones(points.n) if self.name == "sigmoid" else np.sqrt(np.abs(bound.diagonal(points)))

    def _of_distance(self, D: Array, factor: float) -> Array:
        with np.errstate(over="ignore", under="ignore"):
            D *= factor
            return np.exp(np.maximum(D, LOWEST_EXPONENT, out=D), out=D)

    def _of_dot(self, K: Array) -> Array:
        if self.linear:
            return K
        with np.errstate(over="ignore", under="ignore"):
            K *= self.gamma
            K += self.coef0
            if self.name == "sigmoid":
                return np.tanh(K, out=K)
            for start in range(0, len(K), 256):  # np.power is ten times slower than these products.
                strip = K[start : start + 256]
                base, strip[:] = strip.copy(), 1.0
                for bit in bin(self.degree)[2:]:
                    strip *= strip * base if bit == "1" else strip
            return K


def make_kernel(kernel: Any, gamma: Any, degree: Any, coef0: Any, variance: Callable[[], float], d: int) -> Kernel:
    """Check the user's kernel options. `variance` gives that of all of X's values, for gamma="scale"."""
    if not callable(kernel) and not (isinstance(kernel, str) and kernel in KERNELS):
        raise InputError(f"Unknown kernel {kernel!r}. Use one of {', '.join(KERNELS)}, or a function k(A, B).")
    degree, coef0 = whole_number(degree, "degree", 0), number(coef0, "coef0")
    if not isinstance(gamma, str):
        gamma = number(gamma, "gamma", 0, ends="[)")
    elif gamma not in ("scale", "auto"):
        raise InputError(f'gamma must be "scale", "auto" or a number, not {gamma!r}.')
    if callable(kernel):
        return Kernel("callable", function=kernel)
    if kernel in ("linear", "precomputed"):
        return Kernel(kernel)
    if gamma == "scale":
        gamma = 1 / (d * spread) if (spread := variance()) > 1e-300 else 1.0
    return Kernel(kernel, 1 / d if gamma == "auto" else gamma, degree, coef0)


def weighted_variance(points: Points, shift: Array | None, weights: Array) -> float:
    """The variance of all values of X = points + shift, a row of weight k counting k times."""
    share = weights / weights.sum()
    mean = points.combine(share)
    within = (dot(share, points.norms) - dot(mean, mean)) / points.d
    mean = mean if shift is None else mean + (shift - shift[0])
    between = mean - mean.sum() / points.d
    return max(within, 0.0) + dot(between, between) / points.d


def _dots(A: Points, B: Points) -> Array:
    return np.ascontiguousarray(to_dense(A.X @ B.X.T))


def _distances(A: Points, B: Points, name: str) -> Array:
    from scipy.spatial.distance import cdist

    metric = "sqeuclidean" if name == "rbf" else "cityblock"
    if not (A.sparse or B.sparse):
        return cdist(A.X, B.X, metric)
    D = np.empty((A.n, B.n), A.X.dtype)
    step = 256 if A.d <= 4096 else 32
    for i in range(0, A.n, step):  # Only a few rows are dense at a time, and only in the columns that they use.
        for j in range(0, B.n, step):
            a, b = A.X[i : i + step], B.X[j : j + step]
            used = np.union1d(a.nonzero()[1], b.nonzero()[1])
            D[i : i + step, j : j + step] = cdist(to_dense(a[:, used]), to_dense(b[:, used]), metric)
    return D


def _checked(result: Any, shape: tuple[int, int]) -> Array:
    name = "The kernel function's result"
    K = as_floats(checked_csr(result, name).toarray() if is_sparse(result) else result, name)
    if K.shape != shape:
        raise InputError(f"The kernel function must return a matrix of shape {shape} for these rows, not {K.shape}.")
    if not np.isfinite(K).all():
        raise InputError("The kernel function returned NaN or infinity.")
    return K

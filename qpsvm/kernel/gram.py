"""The kernel matrix K as an operator: it costs O(nd) until someone asks for the dense matrix."""

from __future__ import annotations

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import EPS, Array, Index, Matrix, mix, read_only
from qpsvm.errors import InputError
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.points import Points

if TYPE_CHECKING:
    from qpsvm.kernel.compiled.engine import Engine
    from qpsvm.kernel.compiled.reuse import Reuse

TILE = 1 << 17
"""Kernel values that NumPy works on at a time: 1 MiB, an L2 cache."""
COMPILED_FROM = 3e7
"""Kernel values from which loading the compiled loops (0.3 s) is no slower than NumPy."""
ASYMMETRY = 1e-5
"""The relative asymmetry that is put down to rounding, which may have been float32's."""


class Gram(ABC):
    """A symmetric n x n matrix.

    `precision` is for solvers that run compiled code anyway: np.float64 asks for the compiled loops, and np.float32
    allows single precision where `single` is true. None is float64 by whichever way is quicker for the size.
    """

    n: int
    diagonal: Array
    reach: Array
    """Numbers r with |K[i, j]| <= r[i] r[j]."""
    definite: bool = False
    """Whether K is positive semidefinite by construction."""
    rounding: float = EPS
    """The relative error of an entry."""
    rank: int | None = None
    """The number of columns of `factor()`."""
    single: bool = False
    engine: Engine | None = None
    """The compiled loops, where they can evaluate K. Asking loads Numba."""
    _dense: Array | None = None

    @abstractmethod
    def _block(self, rows: Index, columns: Index) -> Array: ...

    @abstractmethod
    def take(self, rows: Index) -> Gram:
        """K[rows, rows] as an operator."""

    def block(self, rows: Index, columns: Index) -> Array:
        """K[rows, columns], as a new array."""
        return self._block(rows, columns) if self._dense is None else submatrix(self._dense, rows, columns)

    def product(self, rows: Index, columns: Index, weights: Array, precision: Any = None) -> Array:
        """K[rows, columns] @ weights."""
        if self._dense is not None and 16 * len(rows) > self.n:
            # Whole rows of the symmetric K are far quicker to read than scattered entries.
            total = np.zeros(self.n)
            for at in range(0, len(columns), 64):
                total += mix(weights[at : at + 64], self._dense[columns[at : at + 64]])
            return total[rows]
        return tiled_product(lambda i, j: self.block(rows[i], columns[j]), len(rows), weights)

    def dense(self) -> Array:
        """The whole of K, read-only. It is computed once."""
        if self._dense is None:
            advice = 'Use backend="smo", which never forms it.'
            memory.require(8 * self.n**2, f"The dense {self.n:,} x {self.n:,} kernel matrix is too large", advice)
            self._dense = read_only(self._whole())
        return self._dense

    def _whole(self) -> Array:
        every = np.arange(self.n)
        return self._block(every, every)

    def factor(self) -> Matrix | None:
        """F with K = F F', dense or sparse, where the kernel is linear."""
        return None

    def remember(self, parts: int) -> None:  # noqa: B027 (most operators have nothing to keep)
        """Keep kernel work for later solves, on up to this many different sets of rows."""

    def features(self) -> tuple[Points, Index] | None:
        """The points behind K and each row's place among them, if there are any."""
        return None


class KernelGram(Gram):
    """The matrix of a kernel function on some rows of `points`."""

    def __init__(self, kernel: Kernel, points: Points) -> None:
        self.kernel, self.points, self.n, self.rows = kernel, points, points.n, np.arange(points.n)
        self.definite, self.rank = kernel.definite, points.d if kernel.name == "linear" else None
        self.diagonal, self.reach = kernel.diagonal(points), kernel.reach(points)
        self.reuse: dict[bytes, Reuse] | None = None
        self.largest = float(self.reach.max())
        if not self.largest < 1e75:
            raise InputError(f"The {kernel.name} kernel's values are too large for float64. Scale the features.")
        if kernel.radial and kernel.from_norms(points):
            # Errors of separate entries add as a random walk, which makes up for some of the cancellation.
            self.rounding = EPS * (1 + kernel.spread(points) / 4)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_dense"}

    @property
    def engine(self) -> Engine | None:  # type: ignore[override]
        return engine_for(self.kernel, self.points)

    @property
    def single(self) -> bool:  # type: ignore[override]
        return (engine := self.engine) is not None and engine.single and 1e-6 < self.largest < 1e6

    def take(self, rows: Index) -> Gram:
        part = copy(self)
        part.n, part.rows, part.diagonal, part.reach = len(rows), self.rows[rows], self.diagonal[rows], self.reach[rows]
        return part

    def _part(self, rows: Index) -> Points:
        return self.points.take(self.rows[rows])

    def _block(self, rows: Index, columns: Index) -> Array:
        A = self._part(rows)
        K = self.kernel.matrix(A, A if columns is rows else self._part(columns))
        if self.kernel.function is None:
            return K
        return symmetric(K, "The kernel function") if columns is rows else K.copy()

    def product(self, rows: Index, columns: Index, weights: Array, precision: Any = None) -> Array:
        if self.kernel.name == "linear":
            whole = 4 * len(rows) > self.points.n
            w = self._part(columns).combine(weights)
            return self.points.project(w)[self.rows[rows]] if whole else self._part(rows).project(w)
        wanted = precision is not None or (self._dense is None and len(rows) * len(columns) >= COMPILED_FROM)
        if wanted and (engine := self.engine) is not None:
            if self.reuse is not None and precision is not None:
                return self._reuse_for(engine).product(rows, columns, weights, precision)
            return engine.sums(self.points, self.rows[rows], self.rows[columns], weights, precision or np.float64)
        return super().product(rows, columns, weights)

    def remember(self, parts: int) -> None:
        self.reuse, self.parts = {}, parts

    def _reuse_for(self, engine: Engine) -> Reuse:
        from qpsvm.kernel.compiled.reuse import Reuse

        assert self.reuse is not None
        if (key := self.rows.tobytes()) not in self.reuse:
            self.reuse[key] = Reuse(engine, self.rows, 1 / self.parts)
        return self.reuse[key]

    def factor(self) -> Matrix | None:
        if self.kernel.name != "linear":
            return None
        return self.points.X if self.n == self.points.n else self.points.X[self.rows]

    def features(self) -> tuple[Points, Index]:
        return self.points, self.rows


class MatrixGram(Gram):
    """A symmetric matrix that is already in memory."""

    def __init__(self, K: Array, definite: bool = False) -> None:
        self._dense = self.K = read_only(K)
        self.n, self.diagonal, self.definite = len(K), K.diagonal(), definite

    @cached_property
    def reach(self) -> Array:  # type: ignore[override]
        return np.sqrt(np.abs(self.diagonal) if self.definite else np.maximum(self.K.max(axis=1), -self.K.min(axis=1)))

    def _block(self, rows: Index, columns: Index) -> Array:
        return submatrix(self.K, rows, columns)

    def take(self, rows: Index) -> Gram:
        return MatrixGram(self._block(rows, rows), self.definite)


class ScaledGram(Gram):
    """Another operator times a positive number."""

    def __init__(self, base: Gram, scale: float) -> None:
        self.base, self.scale, self.n = base, scale, base.n
        self.diagonal, self.reach = base.diagonal * scale, base.reach * scale**0.5
        self.definite, self.rounding, self.rank = base.definite, base.rounding, base.rank

    def _block(self, rows: Index, columns: Index) -> Array:
        K = self.base.block(rows, columns)
        K *= self.scale
        return K

    def product(self, rows: Index, columns: Index, weights: Array, precision: Any = None) -> Array:
        return self.base.product(rows, columns, weights * self.scale, precision and np.float64)

    def take(self, rows: Index) -> Gram:
        return ScaledGram(self.base.take(rows), self.scale)

    def factor(self) -> Matrix | None:
        return None if (F := self.base.factor()) is None else F * self.scale**0.5


def engine_for(kernel: Kernel, points: Points) -> Engine | None:
    """The compiled loops for `kernel` against `points`, or None where only NumPy can evaluate it."""
    if kernel not in points.compiled:
        from qpsvm.kernel.compiled.engine import Engine

        twin = Points(points.X, points.norms)  # Not `points`, or a reference cycle would keep X alive.
        able = kernel.function is None and not (kernel.radial and points.sparse and not kernel.from_norms(points))
        points.compiled[kernel] = Engine(kernel, twin) if able else None
    return points.compiled[kernel]


def tiled_product(block: Any, n_rows: int, weights: Any) -> Array:
    """K @ weights, where `block(rows, columns)` gives K for two slices."""
    n_columns = weights.shape[0]
    width = min(n_columns, max(TILE // max(n_rows, 1), 512)) or 1
    height = TILE // width or 1
    result = np.zeros((n_rows, *weights.shape[1:]))
    for j in range(0, n_columns, width):
        part = weights if width == n_columns else weights[j : j + width]
        for i in range(0, n_rows, height):
            threads.checkpoint()
            result[i : i + height] += block(slice(i, i + height), slice(j, j + width)) @ part
    return result


def submatrix(K: Array, rows: Index, columns: Index) -> Array:
    if len(rows) == len(columns) == len(K) and (rows == columns).all() and (np.diff(rows) == 1).all():
        return K.copy()
    if 16 * len(columns) < len(K):
        return K[rows[:, None], columns]
    part = np.empty((len(rows), len(columns)))
    for at in range(0, len(rows), 32):  # Several times quicker than indexing both axes at once.
        K[rows[at : at + 32]].take(columns, axis=1, out=part[at : at + 32], mode="clip")
    return part


def symmetric(K: Array, what: str) -> Array:
    """(K + K') / 2 as a new array, or an InputError if K is further from symmetric than rounding explains."""
    memory.require(K.nbytes, f"{what} needs a copy of its {len(K):,} x {len(K):,} matrix", "Use a built-in kernel.")
    result = np.empty(K.shape)
    allowed = ASYMMETRY * max(K.max(), -K.min())
    for i in range(0, len(K), 256):
        for j in range(0, i + 1, 256):
            lower, upper = K[i : i + 256, j : j + 256], K[j : j + 256, i : i + 256].T
            if (apart := np.abs(lower - upper)).max() > allowed:
                a, b = np.unravel_index(apart.argmax(), apart.shape)
                raise InputError(
                    f"{what} is not symmetric: K[{i + a}, {j + b}] = {lower[a, b]:g} but K[{j + b}, {i + a}] = "
                    f"{upper[a, b]:g}. A kernel must be symmetric; try (K + K.T) / 2."
                )
            result[i : i + 256, j : j + 256] = mean = (lower + upper) / 2
            result[j : j + 256, i : i + 256] = mean.T
    return result

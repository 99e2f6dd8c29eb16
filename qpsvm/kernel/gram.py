"""The kernel matrix K as an operator: all that solvers and the judge may ask of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qpsvm import memory
from qpsvm._util import threads
from qpsvm._util.arrays import EPS, ROUNDOFF, Array, Index, Matrix, dot, frozen, mix, read_only
from qpsvm._util.segments import Segments
from qpsvm.errors import BackendUnavailableError, InputError
from qpsvm.kernel.evaluator import RUN, submatrix, tiled_product
from qpsvm.kernel.functions import Kernel

if TYPE_CHECKING:
    from qpsvm.kernel.compiled.rows import Source

SHORTEST_RUN = 24
"""The fewest terms in a run of a product's sum, other than its last."""
EXTENDED = float(np.finfo(np.longdouble).eps) / EPS
"""Long double's rounding error over float64's: 1 / 2048 on x86-64 Linux, and 1 on Windows and Apple silicon."""
LONG_PIECE = 1 << 16
"""Long-double entries, a few milliseconds' worth, that one thread takes at a time."""
ASYMMETRY = 1e-5
"""The relative asymmetry that is put down to rounding, which may have been float32's."""
NEGLIGIBLE_SINGLE = 1e-20
"""Smaller entries of a float32 block become zero, because subnormal products are slow."""
MATRIX_FREE = 'Use backend="smo", which never forms it.'


class Gram(ABC):
    """A symmetric n x n matrix that never changes. Its arrays are read-only."""

    n: int
    diagonal: Array
    row_norm: Array
    """Numbers r with |K[i, j]| <= r[i] r[j]: the rows' lengths in feature space, if K is definite."""
    definite: bool = False
    """Whether K is positive semidefinite by construction."""
    rounding: float = EPS
    """The usual relative error of an entry. `error_bound` has the worst case."""
    rank: int | None = None
    """The number of columns of `factor()`."""

    @abstractmethod
    def block(self, rows: Index, columns: Index) -> Array:
        """K[rows, columns], as a new array."""

    @abstractmethod
    def take(self, rows: Index) -> Gram:
        """K[rows, rows] as an operator."""

    def product(self, rows: Index, columns: Index, weights: Array, precision: Any = np.float64) -> Array:
        """K[rows, columns] @ weights. np.float32 allows single precision, where K's own `precision` is that."""
        return tiled_product(lambda i, j: self.block(rows[i], columns[j]), len(rows), weights)

    def products(
        self, rows: Index, segments: Segments, weights: Array, alike: int = 1, targets: Index | None = None
    ) -> Array:
        """For each segment of `rows`, K[targets, segment] @ its weights, end to end. Its targets default to itself.

        So many segments in turn are `alike` in their rows, and so can share their kernel values.
        """
        if self._has_small_parts(segments) and (source := self.compiled()) is not None:
            from qpsvm.kernel.compiled.engine import segment_products

            if targets is not None and (K := self.held()) is not None:  # Each row of these is read for many segments.
                columns = frozen(K[targets].T).ravel()
                source, targets = source._replace(values=columns, d=len(targets)), np.arange(len(targets))
            return segment_products(source, self.rank is not None, rows, segments, weights, alike, targets)
        sums = []
        for part in map(segments.__getitem__, range(segments.count)):
            to, used = rows[part] if targets is None else targets, weights[part].nonzero()[0]
            sums.append(self.product(to, rows[part][used], weights[part][used]) if len(used) else np.zeros(len(to)))
        return np.concatenate(sums)

    def _has_small_parts(self, segments: Segments) -> bool:
        return segments.count > 1

    def dense(self) -> Array:
        """The whole of K, as a new array."""
        what = f"The dense {self.n:,} x {self.n:,} kernel matrix is too large"
        memory.require(8 * self.n**2, what, MATRIX_FREE, afresh=False)  # A small fit would feel a look.
        return self._whole()

    def _whole(self) -> Array:
        every = np.arange(self.n)
        return self.block(every, every)

    def stored(self) -> Gram:
        """The same operator, with its dense matrix at hand."""
        return self

    def held(self) -> Array | None:
        """The dense matrix, if it is at hand."""
        return None

    def factor(self) -> Matrix | None:
        """F with K = F F', dense or sparse, where the kernel is linear."""
        return None

    def source(self) -> tuple[Kernel, Matrix] | None:
        """The kernel function and the rows behind K, if there are any."""
        return None

    def twins(self) -> Index | None:
        """For each row, the first that is known to be identical to it. None if few are."""
        return None

    def compiled(self) -> Source | None:
        """What compiled code evaluates rows of K from, if it can. Asking loads Numba."""
        if (K := self.held()) is None:
            return None
        try:
            from qpsvm.kernel.compiled.rows import stored
        except BackendUnavailableError:
            return None
        return stored(K)

    # For solvers that work in single precision.

    @property
    def precision(self) -> Any:
        """np.float32 if that has the range and the digits to evaluate K roughly, and otherwise np.float64."""
        return np.float64

    @property
    def cost(self) -> float:
        """The multiply-adds of one entry. Infinite where entries are better kept than computed again."""
        return np.inf

    def fill(self, rows: Index, columns: Index, scale: float, out: NDArray[np.float32], stride: int) -> None:
        """Write K[rows, columns] / scale into the flat `out`, whose rows are `stride` long, and padded."""
        threads.checkpoint()
        strip = self.block(rows, columns) / scale
        strip[np.abs(strip) <= NEGLIGIBLE_SINGLE] = 0.0
        out[: len(rows) * stride].reshape(-1, stride)[:, : len(columns)] = strip

    # For the judge. docs/mathematics.md derives the bounds.

    def magnitudes(self, rows: Index, columns: Index, sizes: Array) -> Array:
        """|K[rows, columns]| @ sizes, or a close bound on it."""
        return tiled_product(lambda i, j: np.abs(self.block(rows[i], columns[j])), len(rows), sizes)

    def error_bound(self, rows: Index, columns: Index, sizes: Array, repeats: int = 0, sharp: bool = False) -> Array:
        """The most that a float64 `product` can be off, for weights of these sizes that are sums of up to `repeats`.

        It costs no kernel values, unless it is to be `sharp`.
        """
        both = np.concatenate([rows, columns])
        if not len(both):
            return np.zeros(0)
        roundings = ROUNDOFF * self.roundings(both, Segments([len(both)]), len(columns) + repeats, repeats)
        if sharp and self._errors_are_relative:
            return roundings * self.magnitudes(rows, columns, sizes)
        return self.row_norm[rows] * (roundings * dot(self.row_norm[columns], sizes))

    def roundings(self, rows: Index, segments: Segments, terms: Any, repeats: Any) -> Any:
        """For each segment of `rows`, the most roundings that a term goes through in a product of so many `terms`.

        Up to `repeats` of them may have been added together first.
        """
        return np.minimum(terms, RUN + terms / SHORTEST_RUN + repeats) + 4.0

    def precise_product(self, rows: Index, columns: Index, weights: Array) -> tuple[Array, Array]:
        """`product` in more than double precision, and a bound on its error before it is rounded to float64."""
        terms = np.abs(weights) * self.row_norm[columns]
        light = terms < EXTENDED * terms.sum() / max(len(terms), 1)  # In float64 they add no more error than the rest.
        of_light = self.product(rows, columns[light], weights[light]) if light.any() else 0.0
        error = self.error_bound(rows, columns[light], np.abs(weights[light]), sharp=True) if light.any() else 0.0
        columns, weights = columns[~light], weights[~light]
        sums, height = np.empty(len(rows)), max(LONG_PIECE // max(len(columns), 1), 1)

        def piece(number: int) -> None:
            part = rows[number * height :][:height]
            long = tiled_product(lambda i, j: self._long_block(part[i], columns[j]), len(part), np.longdouble(weights))
            sums[number * height :][:height] = long

        threads.spread(piece, pieces := -(-len(rows) // height), threads.count() if pieces > 1 else 1)
        error = error + ROUNDOFF * np.abs(of_light)
        return sums + of_light, error + EXTENDED * self.error_bound(rows, columns, np.abs(weights), sharp=True)

    _errors_are_relative = True
    """Whether each entry's error is small against the entry itself, and not only against its rows' norms."""

    def _long_block(self, rows: Index, columns: Index) -> Array:
        return self.block(rows, columns)


class MatrixGram(Gram):
    """A symmetric matrix that is already in memory. Its entries are exact, by definition."""

    def __init__(self, K: Array, definite: bool = False) -> None:
        self._K = read_only(K)
        self.n, self.diagonal, self.definite = len(K), self._K.diagonal(), definite
        largest = np.abs(self.diagonal) if definite else np.maximum(K.max(axis=1), -K.min(axis=1))
        self.row_norm = read_only(np.sqrt(largest))

    def block(self, rows: Index, columns: Index) -> Array:
        return submatrix(self._K, rows, columns)

    def take(self, rows: Index) -> MatrixGram:
        return MatrixGram(self.block(rows, rows), self.definite)

    def product(self, rows: Index, columns: Index, weights: Array, precision: Any = np.float64) -> Array:
        if 16 * len(rows) <= self.n:
            return super().product(rows, columns, weights)
        total = np.zeros(self.n)
        run = 2 * SHORTEST_RUN
        for at in range(0, len(columns), run):  # Whole rows are far quicker to read than scattered entries.
            total += mix(weights[at : at + run], self._K[columns[at : at + run]])
        return total[rows]

    def held(self) -> Array:
        return self._K


class ScaledGram(Gram):
    """Another operator times a positive number."""

    def __init__(self, base: Gram, scale: float) -> None:
        self._base, self._scale, self.n = base, scale, base.n
        self.diagonal, self.row_norm = read_only(base.diagonal * scale), read_only(base.row_norm * scale**0.5)
        self.definite, self.rounding, self.rank = base.definite, base.rounding, base.rank

    def block(self, rows: Index, columns: Index) -> Array:
        K = self._base.block(rows, columns)
        K *= self._scale
        return K

    def take(self, rows: Index) -> Gram:
        return ScaledGram(self._base.take(rows), self._scale)

    def product(self, rows: Index, columns: Index, weights: Array, precision: Any = np.float64) -> Array:
        return self._scale * self._base.product(rows, columns, weights)

    def factor(self) -> Matrix | None:
        return None if (F := self._base.factor()) is None else F * self._scale**0.5

    def error_bound(self, rows: Index, columns: Index, sizes: Array, repeats: int = 0, sharp: bool = False) -> Array:
        return self._scale * self._base.error_bound(rows, columns, sizes, repeats + 1, sharp)

    def roundings(self, rows: Index, segments: Segments, terms: Any, repeats: Any) -> Any:
        return self._base.roundings(rows, segments, terms, repeats) + 1

    def precise_product(self, rows: Index, columns: Index, weights: Array) -> tuple[Array, Array]:
        sums, error = self._base.precise_product(rows, columns, weights)
        return self._scale * sums, self._scale * error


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

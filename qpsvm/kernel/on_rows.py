"""K as a kernel function on rows of features. It costs O(nd) until someone asks for the dense matrix."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qpsvm._util.arrays import EPS, ROUNDOFF, Array, Index, Matrix, first_equal, frozen, read_only
from qpsvm._util.segments import Segments
from qpsvm.errors import InfeasibleError
from qpsvm.kernel.evaluator import Evaluator
from qpsvm.kernel.functions import FAINT, Kernel
from qpsvm.kernel.gram import Gram, MatrixGram, symmetric
from qpsvm.kernel.points import Points

if TYPE_CHECKING:
    from qpsvm.kernel.compiled.rows import Source

ONE_THREAD_UP_TO = 500
"""Rows up to which products are made as those of small class pairs are, which takes less setting up."""
SPARE_COLUMNS = 6000
"""A product may share a sweep of twice its own terms and so many more. Its sum then has no more runs than `roundings`
allows for, since the compiled loops' runs have from 48 to 384 terms."""
COMPILED_FROM, PER_VALUE = 1e5, 16
"""Multiply-adds from which the compiled loops are quicker than NumPy, and what the kernel function counts as.
On sparse rows they always are. Below this, BLAS starts no threads that would spin against ours."""
WORTH_LOADING = 3e7
"""Kernel values from which they are quicker even if Numba must first be loaded, which takes 0.3 s."""
TWINS_FROM = 2000
"""Rows from which a search for identical ones costs little beside a solve."""
MOST_MAGNITUDES = 2e7
"""Linear kernel values, some 0.1 s, beyond which |X| |X|' stands in for |K|. It is up to the root of d larger."""
LARGEST_NORM = 1e75
"""The objective multiplies four such norms, which must stay within float64."""
SINGLE_RANGE = 1e-6, 1e6
"""The row norms whose products, times a step, float32 holds."""


def kernel_gram(kernel: Kernel, points: Points) -> Gram:
    return (LinearGram if kernel.linear else KernelGram)(kernel, points)


class KernelGram(Gram):
    """On some rows of `points`. All operators that are taken from one share its evaluator."""

    def __init__(self, kernel: Kernel, points: Points) -> None:
        self._kernel, self._points, self._evaluator = kernel, points, Evaluator(kernel, points)
        self._rows, self.n, self.definite = np.arange(points.n), points.n, kernel.definite
        self._is_whole = True
        self._matrix: MatrixGram | None = None
        self._errors_are_relative = kernel.radial or kernel.function is not None
        self.diagonal, self.row_norm = read_only(kernel.diagonal(points)), read_only(kernel.row_norm(points))
        self._largest = float(self.row_norm.max())
        if not self._largest < LARGEST_NORM:
            raise InfeasibleError(f"The {kernel.name} kernel's values are too large for float64. Scale the features.")
        if kernel.radial and self._evaluator.from_norms:
            self.rounding = EPS * (1 + kernel.spread(points))

    def block(self, rows: Index, columns: Index) -> Array:
        if self._matrix is not None:
            return self._matrix.block(rows, columns)
        A = self._part(rows)
        K = self._evaluator.matrix(A, A if columns is rows else self._part(columns))
        if self._kernel.function is None:
            return K
        return symmetric(K, "The kernel function") if columns is rows else K.copy()

    def take(self, rows: Index) -> Gram:
        part = copy(self)
        part._is_whole = False
        part.n, part._rows, part._matrix = len(rows), self._rows[rows], self._matrix and self._matrix.take(rows)
        part.diagonal, part.row_norm = read_only(self.diagonal[rows]), read_only(self.row_norm[rows])
        return part

    def product(self, rows: Index, columns: Index, weights: Array, precision: Any = np.float64) -> Array:
        if self._matrix is not None:
            return self._matrix.product(rows, columns, weights)
        single = precision is np.float32 and self.precision is np.float32
        values = len(rows) * len(columns)
        quicker = self._points.sparse or values * (self._points.d + PER_VALUE) >= COMPILED_FROM
        compiled = single or values >= WORTH_LOADING or (quicker and self._evaluator.is_loaded)
        if compiled and (engine := self._evaluator.engine) is not None:
            dtype = np.float32 if single else np.float64
            return engine.sums(self._points, self._rows[rows], self._rows[columns], weights, dtype).T
        return super().product(rows, columns, weights)

    def products(
        self, rows: Index, segments: Segments, weights: Array, alike: int = 1, targets: Index | None = None
    ) -> Array:
        if self._matrix is not None or self.rank is not None or (alike == 1 and targets is None):
            return super().products(rows, segments, weights, alike, targets)
        if targets is not None:
            return self._sweep(targets, rows, segments, weights).ravel()
        is_mostly_zeros = self.cost < self._points.d  # Only a sweep skips them.
        if (segments.longest <= ONE_THREAD_UP_TO or not is_mostly_zeros) and self.compiled() is not None:
            return super().products(rows, segments, weights, alike)
        sums = np.zeros(len(rows))
        for k in range(0, segments.count, alike):
            span, shape = slice(segments.starts[k], segments.starts[k + alike]), (alike, -1)
            self._shared_products(rows[segments[k]], weights[span].reshape(shape), sums[span].reshape(shape))
        return sums

    def _sweep(self, targets: Index, rows: Index, segments: Segments, weights: Array) -> Array:
        """Segments x targets, with each kernel value evaluated once."""
        from scipy.sparse import csr_array

        used, owner = weights.nonzero()[0], np.arange(segments.count).repeat(segments.sizes)
        if not len(used):
            return np.zeros((segments.count, len(targets)))
        columns, places = np.unique(rows[used], return_inverse=True)
        table = csr_array((weights[used], (places, owner[used])), shape=(len(columns), segments.count))
        return self.product(targets, columns, table).T

    def _shared_products(self, rows: Index, weights: Array, sums: Array) -> None:
        """K[rows, rows] times each row of `weights`, in as few sweeps as their bounds on rounding allow."""
        from scipy.sparse import csr_array

        terms = np.count_nonzero(weights, axis=1)
        while len(left := terms.nonzero()[0]):
            sweep = np.count_nonzero(weights[left].any(axis=0))
            sharing = left[(sweep <= 2 * terms[left] + SPARE_COLUMNS)]
            sharing = sharing if len(sharing) else left[:1]
            used = weights[sharing].any(axis=0)
            sums[sharing] = self.product(rows, rows[used], csr_array(weights[sharing][:, used].T)).T
            terms[sharing] = 0

    def _has_small_parts(self, segments: Segments) -> bool:
        quick = self._matrix is not None or segments.starts[1] <= ONE_THREAD_UP_TO
        return segments.count > 1 or (quick and self._evaluator.is_loaded)

    def compiled(self) -> Source | None:
        if self._matrix is not None:
            return self._matrix.compiled()
        if (engine := self._evaluator.engine) is None or (source := engine.source) is None:
            return None
        if self._is_whole:
            return source
        values, biases = frozen(self._points.X[self._rows].ravel()), (source.target_bias, source.source_bias)
        return source._replace(values=values, target_bias=biases[0][self._rows], source_bias=biases[1][self._rows])

    def stored(self) -> Gram:
        if self._matrix is not None:
            return self
        held = copy(self)
        held._matrix = MatrixGram(self.dense(), self.definite)
        return held

    def _whole(self) -> Array:
        if self._matrix is not None or not self._evaluator.is_loaded or (engine := self._evaluator.engine) is None:
            return super()._whole()
        from qpsvm.kernel.compiled.engine import whole_matrix

        return engine.matrix(self._rows) if (source := self.compiled()) is None else whole_matrix(source, self.n)

    def held(self) -> Array | None:
        return None if self._matrix is None else self._matrix.held()

    def source(self) -> tuple[Kernel, Matrix]:
        return self._kernel, self._points.X[self._rows]

    def twins(self) -> Index | None:
        if self.n < TWINS_FROM or (twins := self._points.twins) is None:
            return None
        return twins if self._is_whole else first_equal(twins[self._rows])

    @property
    def precision(self) -> Any:
        engine = self._evaluator.engine
        single = engine is not None and engine.single and SINGLE_RANGE[0] < self._largest < SINGLE_RANGE[1]
        return np.float32 if single else np.float64

    @property
    def cost(self) -> float:
        return np.inf if (engine := self._evaluator.engine) is None else engine.cost

    def fill(self, rows: Index, columns: Index, scale: float, out: NDArray[np.float32], stride: int) -> None:
        if scale == 1 and self.precision is np.float32 and (engine := self._evaluator.engine) is not None:
            return engine.block(self._rows[rows], self._rows[columns], out, stride)
        return super().fill(rows, columns, scale, out, stride)

    def magnitudes(self, rows: Index, columns: Index, sizes: Array) -> Array:
        if self._kernel.radial:
            return self.product(rows, columns, sizes) + FAINT * sizes.sum()
        return super().magnitudes(rows, columns, sizes)

    def roundings(self, rows: Index, segments: Segments, terms: Any, repeats: Any) -> Any:
        longest = segments.max(self._points.norms[self._rows[rows]])
        of_an_entry = self._kernel.roundings(self._points.terms, longest, self._evaluator.from_norms)
        return of_an_entry + super().roundings(rows, segments, terms, repeats)

    def _long_block(self, rows: Index, columns: Index) -> Array:
        if self._kernel.function is not None:
            return self.block(rows, columns)
        return self._evaluator.matrix(*(Points(self._part(each).X.astype(np.longdouble)) for each in (rows, columns)))

    def _part(self, rows: Index) -> Points:
        return self._points.take(self._rows[rows])


class LinearGram(KernelGram):
    """K = X X', whose products go through w = X' weights."""

    def __init__(self, kernel: Kernel, points: Points) -> None:
        super().__init__(kernel, points)
        self.rank = points.d

    def product(self, rows: Index, columns: Index, weights: Array, precision: Any = np.float64) -> Array:
        w = self._part(columns).combine(weights)
        most_rows = 4 * len(rows) > self._points.n
        return self._points.project(w)[self._rows[rows]] if most_rows else self._part(rows).project(w)

    def factor(self) -> Matrix:
        return self._points.X[self._rows]

    def magnitudes(self, rows: Index, columns: Index, sizes: Array) -> Array:
        if len(rows) * len(columns) <= MOST_MAGNITUDES:
            return super().magnitudes(rows, columns, sizes)
        return self._part(rows).absolute().project(self._part(columns).absolute().combine(sizes))

    def precise_product(self, rows: Index, columns: Index, weights: Array) -> tuple[Array, Array]:
        w, part = self._part(columns).combine_exactly(weights), self._part(rows)
        of_w = ROUNDOFF * len(columns) * 8 * self.error_bound(rows, columns, np.abs(weights))
        return part.project(w), part.projection_error(w) + of_w

    def roundings(self, rows: Index, segments: Segments, terms: Any, repeats: Any) -> Any:
        return self._points.terms + terms + 4.0

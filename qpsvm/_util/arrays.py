"""Array types, and the conversion of users' input into them."""

from __future__ import annotations

import numbers
import sys
from copy import copy
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qpsvm import memory
from qpsvm.errors import InputError

Array: TypeAlias = NDArray[np.float64]
Index: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any
"""A C-ordered float64 array, or a float64 CSR array in canonical form."""

EPS = float(np.finfo(np.float64).eps)
ROUNDOFF = EPS / 2
"""The largest relative error of one rounding."""


def is_sparse(X: object) -> bool:
    """Whether X is a SciPy sparse matrix. Dense users do not pay for importing scipy.sparse."""
    return not isinstance(X, np.ndarray) and "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def to_dense(X: Matrix) -> Array:
    return X.toarray() if is_sparse(X) else X


def dot(a: Array, b: Array) -> float:
    """a'b. BLAS starts threads for long vectors, which then spin and slow our own."""
    return float(a.dot(b) if len(a) < 8192 else np.einsum("i,i", a, b))


def mix(weights: Array, rows: Array) -> Array:
    """weights @ rows, without NumPy's BLAS threads, which would spin against SciPy's or our own."""
    return np.einsum("g,gi->i", weights, rows)


def sum_by(places: Index, weights: Array, n: int = 0) -> Array:
    """For each of at least n places, the sum of its weights."""
    return np.bincount(places, weights, n).astype(np.float64, copy=False)


def first_equal(keys: NDArray[Any]) -> Index:
    """For each key, the first place that has it. Several times quicker than np.unique, which sorts stably."""
    order = np.argsort(keys)
    ordered = keys[order]
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    first = np.empty(len(keys), np.intp)
    first[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(keys)))
    return first


def renumbered(places: Index, n: int) -> tuple[Index, Index]:
    """The distinct ones of some places below n, in order, and each place's number among those."""
    used = np.zeros(n, bool)
    used[places] = True
    return used.nonzero()[0], (np.cumsum(used) - 1)[places]


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.setflags(write=False)
    return view


def frozen(array: Any, dtype: Any = np.float64) -> NDArray[Any]:
    """Contiguous and read-only. Numba would compile a function again for each other kind of array."""
    array = np.ascontiguousarray(array, dtype)
    return read_only(array) if array.flags.writeable else array


def as_floats(values: Any, name: str) -> Array:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise ValueError("Complex data not supported" if array.dtype.kind == "c" else "dates are not numbers")
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(np.float64, order="C"), np.nan)
        return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers, none missing: {error}") from None


def as_matrix(X: Any, name: str = "X") -> Matrix:
    """X as a `Matrix`, without a copy where it is one already. `Points` checks that its values are finite."""
    if not is_sparse(X):
        X = as_floats(X, name)
    if 0 in X.shape:
        raise InputError(f"{name} is empty: its shape is {X.shape}. It needs at least one row and one feature.")
    if X.ndim != 2:
        raise InputError(
            f"{name} must be 2-D, rows by features, but its shape is {X.shape}. "
            f"Use {name}.reshape(-1, 1) for one feature, or {name}.reshape(1, -1) for one row."
        )
    if is_sparse(X):
        from scipy.sparse import csr_array

        memory.require(32 * X.shape[1], f"{name} has {X.shape[1]:,} columns", "Renumber the columns that are in use.")
        X = checked_csr(X, name)
        X = csr_array((as_floats(X.data, name), X.indices, X.indptr), shape=X.shape)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def checked_csr(X: Any, name: str = "X") -> Any:
    """A sparse X as CSR, with valid indices. Compiled loops trust those, and SciPy's conversions are such loops."""
    try:
        return _checked(X if X.format == "csr" else _checked(X).tocsr())
    except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{name} is not a valid {X.format.upper()} matrix: {error}. Build it again.") from None


def _checked(X: Any) -> Any:
    """X's arrays in a new object, since SciPy's check may replace them. Some formats have it in their constructor."""
    if X.format == "coo":
        return type(X)((X.data, X.coords), shape=X.shape)
    if X.format == "dia":
        X = type(X)((X.data, X.offsets), shape=X.shape)
        inside = (-X.shape[0] < X.offsets) & (X.offsets < X.shape[1])  # The others could overflow an index.
        return type(X)((X.data[inside], X.offsets[inside]), shape=X.shape)
    if X.format == "lil" and (len(X.rows) != X.shape[0] or list(map(len, X.rows)) != list(map(len, X.data))):
        raise ValueError("each row needs a list of columns, and as many values")
    if X.format in ("csr", "csc", "bsr"):
        if X.indices.dtype.kind not in "iu" or X.indptr.dtype.kind not in "iu":
            raise ValueError("indices and indptr must be integers")
        if np.count_nonzero(X.indptr[1:] < X.indptr[:-1]):  # SciPy misses it if the last is 0, or a step overflows.
            raise ValueError("indptr must be a non-decreasing sequence")
        X = copy(X)
        X.check_format()
    return X


def as_vector(values: Any, name: str, n: int, per: str = "row of X") -> Array:
    vector = one_each(as_floats(values, name), name, n, per)
    if not np.isfinite(vector).all():
        at = int(np.argmin(np.isfinite(vector)))
        raise InputError(f"{name} contains {name_of(vector[at])} at position {at}. Remove or replace it.")
    return vector


def one_each(values: NDArray[Any], name: str, n: int, per: str = "row of X") -> NDArray[Any]:
    if values.shape not in ((n,), (n, 1)):
        raise InputError(f"{name} has shape {values.shape}, but it needs one value per {per}: length {n}.")
    return values.reshape(n)


def name_of(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}, which is too large to square,"


def number(value: Any, name: str, low: float = -np.inf, high: float = np.inf, ends: str = "()") -> float:
    """A real option inside an interval, whose ends are written as in mathematics."""
    if isinstance(value, (float, int, numbers.Real)) and not isinstance(value, bool):
        real = float(value)
        if low < real < high or (real == low and ends[0] == "[") or (real == high and ends[1] == "]"):
            return real
    kind = "positive number" if (low, ends[0]) == (0, "(") else "number"
    raise InputError(f"{name} must be a {kind} in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}.")


def whole_number(value: Any, name: str, least: int) -> int:
    if not number(value, name, least, ends="[)").is_integer():
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    return int(value)


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed.randint(1 << 31) if isinstance(seed, np.random.RandomState) else seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number from 0, a NumPy generator or None, not {seed!r}.") from None

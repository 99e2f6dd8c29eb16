"""NumPy's and MATLAB's files of named arrays. Nothing computes with an array before it is checked."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm import memory
from qpsvm._util.arrays import as_matrix
from qpsvm._util.display import listed
from qpsvm.errors import InputError
from qpsvm.files.libsvm import check_width
from qpsvm.files.records import Matrix
from qpsvm.files.unpacking import CELL_BYTES, NUMBER_BYTES, refusing, require

INTERPRETER_BYTES = 200 << 20


def is_npz(members: list[str]) -> bool:
    return bool(members) and all(name.endswith(".npy") for name in members)


def is_mat(raw: bytes) -> bool:
    return raw.startswith(b"MATLAB") and raw[126:128] in (b"IM", b"MI")


@contextmanager
def npz_arrays(raw: bytes) -> Iterator[dict[str, Any]]:
    """The arrays by name. Whatever goes wrong in their use is put down to the file."""
    with refusing("npz file", "Save it again, with numbers or strings, not Python objects."):
        yield dict(np.load(io.BytesIO(raw), allow_pickle=False))


@contextmanager
def mat_arrays(raw: bytes) -> Iterator[dict[str, Any]]:
    """Likewise. SciPy's reader can crash on a damaged file, and unpacks without limit, so it gets its own process."""
    from scipy.io import loadmat

    from qpsvm._util.worker import Worker

    room = INTERPRETER_BYTES + memory.budget() / 4  # The arrays are copied on their way here.
    with refusing("MATLAB file", "Save it with save(..., '-v7')."), Worker(1, memory=room) as worker:
        try:
            arrays = {k: v for k, v in worker.call(loadmat, io.BytesIO(raw)).items() if not k.startswith("__")}
        finally:
            if worker.peak > room:
                raise MemoryError
        yield arrays


def npz(raw: bytes) -> Matrix:
    with npz_arrays(raw) as arrays:
        if {"format", "shape", "data"} <= arrays.keys():
            arrays = {"X": sparse.load_npz(io.BytesIO(raw))} | {k: v for k, v in arrays.items() if k.lower() == "y"}
        return _matrix(arrays)


def mat(raw: bytes) -> Matrix:
    with mat_arrays(raw) as arrays:
        for name, array in arrays.items():
            if array.dtype.kind in "OU":  # A cell array of texts, or a matrix of characters padded with spaces.
                arrays[name] = np.array(["".join(map(str, np.ravel(cell))).rstrip() for cell in array.flat])
        return _matrix(arrays)


def _matrix(arrays: dict[str, Any]) -> Matrix:
    """X and y by those names, or else the only matrix and the only vector."""
    by_name = {name.lower(): array for name, array in arrays.items()}
    X, y, *others = *sorted(arrays.values(), key=lambda array: (-array.ndim, -math.prod(array.shape))), None, None
    if "x" in by_name and "y" in by_name:
        X, y, others = by_name["x"], by_name["y"], []
    is_matrix = X is not None and X.ndim == 2 and 0 not in X.shape and X.dtype.kind in "biuf"
    one_each = y is None or (is_matrix and y.shape in ((n := X.shape[0],), (n, 1), (1, n)) and y.dtype.kind in "biufSU")
    if not is_matrix or not one_each or len(others) > 2:
        found = listed(f"{name} {array.dtype} {array.shape}" for name, array in arrays.items())
        raise InputError(f"Expected a matrix of numbers X and one label per row y, but found {found or 'nothing'}.")
    require(CELL_BYTES * X.shape[0] + NUMBER_BYTES * X.size, f"{X.shape[0]:,} rows")
    if y is not None:
        y = (_checked(y).toarray() if sparse.issparse(y) else y).ravel()
        y = np.char.decode(y) if y.dtype.kind == "S" else y
    return Matrix(_checked(X) if sparse.issparse(X) else X.astype(float, copy=False), y, range(1, X.shape[0] + 1))


def _checked(X: Any) -> Any:
    """A sparse matrix as CSR."""
    check_width(X.shape[1], X.nnz, "The matrix")
    return as_matrix(X)

"""Missing values: where they are, and what becomes of their rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm._util.display import counted, listed
from qpsvm.errors import InputError
from qpsvm.files.records import Matrix


def absent(values: Any) -> Any:
    """Which cells of a column are missing."""
    return values == "" if values.dtype.kind in "OU" else np.isnan(values)


def matrix_gaps(matrix: Matrix) -> Any:
    """How many features each row lacks. An infinite one is refused."""
    X = matrix.X

    def per_row(test: Any) -> Any:
        if not sparse.issparse(X):
            return test(X).sum(axis=1)
        rows = np.searchsorted(X.indptr, np.flatnonzero(test(X.data)), side="right") - 1
        return np.bincount(rows, minlength=X.shape[0])

    infinite = per_row(np.isinf) > 0
    if matrix.y is not None and matrix.y.dtype.kind == "f":
        infinite |= np.isinf(matrix.y)
    if infinite.any():
        raise InputError(f"Row {matrix.row_numbers[infinite.argmax()]:,} holds an infinite value. Correct it.")
    return per_row(np.isnan)


def complete_rows(gaps: dict[str, Any], row_numbers: Sequence[int], missing: str) -> Any:
    """Which rows to keep, given how many values each row lacks under each name."""
    if missing not in ("error", "drop"):
        raise InputError(f"missing must be 'error' or 'drop', not {missing!r}.")
    per_row: Any = sum(gaps.values())
    keep = per_row == 0
    if keep.all() or (missing == "drop" and keep.any()):
        return keep
    where = listed(f"{name}: {gap.sum():,}" for name, gap in gaps.items() if gap.any())
    way_out = "Fill them in, or pass --missing drop to leave those rows out"
    raise InputError(
        f"{counted(int(per_row.sum()), 'missing value')} in {counted(int((~keep).sum()), 'row')} ({where}), "
        f"the first in row {row_numbers[keep.argmin()]:,}. "
        f"{way_out if keep.any() else 'No row is complete: fill them in, or train without a column by --drop'}."
    )

"""Missing values: where they are, and what becomes of their rows."""

from typing import Any

import numpy as np
from scipy import sparse

from qpsvm._util.display import counted, listed
from qpsvm.errors import InputError
from qpsvm.files.records import Matrix, Table


def absent(values: Any) -> Any:
    """Which cells of a column are missing."""
    return values == "" if values.dtype.kind in "OU" else np.isnan(values)


def matrix_gaps(matrix: Matrix) -> dict[str, Any]:
    """How many features each row lacks. An infinite value is refused."""
    X, y = matrix.X, matrix.y
    values = X.data if sparse.issparse(X) else X.ravel()
    odd = np.flatnonzero(~np.isfinite(values))
    rows = np.searchsorted(X.indptr, odd, side="right") - 1 if sparse.issparse(X) else odd // X.shape[1]
    labels = np.flatnonzero(np.isinf(y)) if y is not None and y.dtype.kind == "f" else ()
    if infinite := [*rows[np.isinf(values[odd])][:1], *labels[:1]]:
        raise InputError(f"Row {matrix.row_numbers[min(infinite)]:,} holds an infinite value. Correct it.")
    return {"features": np.bincount(rows, minlength=X.shape[0])}


def usable_rows(records: Table | Matrix, features: dict[str, Any], label: dict[str, Any], missing: str) -> Any:
    """Which rows to keep, given how many values each row lacks under each name. A label is never filled."""
    if missing not in ("error", "drop", "fill"):
        raise InputError(f"missing must be 'error', 'drop' or 'fill', not {missing!r}.")
    counts = {name: int(gap.sum()) for name, gap in (features | label).items()}
    if missing == "fill" and (filled := sum(counts[name] for name in features)):
        records.notes.append(f"filled {counted(filled, 'missing value')} with the median or the commonest category")
    keep = sum((label if missing == "fill" else features | label).values(), np.zeros(len(records.row_numbers))) == 0
    if keep.all() or (missing != "error" and keep.any()):
        return keep
    way_out = "Pass --missing drop to leave those rows out, or train with --missing fill"
    raise InputError(
        f"{counted(sum(counts.values()), 'missing value')} in {counted(int((~keep).sum()), 'row')} "
        f"({listed(f'{name}: {n:,}' for name, n in counts.items() if n)}), the first in row "
        f"{records.row_numbers[keep.argmin()]:,}. {way_out if keep.any() else f'No row is complete. {_NO_ROW}'}."
    )


_NO_ROW = "Train with --missing fill, or without a column by --drop"

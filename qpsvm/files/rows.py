"""The rows that are left out: a spreadsheet's totals, and those with missing values."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm._util.display import counted, listed
from qpsvm.errors import InputError
from qpsvm.files.records import Matrix, Table

ROUNDING = 5e-3  # Of a figure that is shown with three digits.
FEW_ROWS = 10  # Among fewer, a last row may be their sum by chance.
_CAPTION = re.compile(r"(?i)\s*+((grand )?total[es]?|sum(me|a)?|gesamt|somme|итого|合[计計]|mean|average)\s*+([:(].*)?")


def without_totals(table: Table) -> Table:
    """The table without last rows that are captioned as the sums or means of the others, or that plainly are sums."""
    n = size = len(table.row_numbers)
    texts = [cells for cells in table.columns if isinstance(cells, list)]
    while n > 2 and any(_CAPTION.fullmatch(cells[n - 1]) and cells.count(cells[n - 1]) == 1 for cells in texts):
        n -= 1
    captioned, n, votes = n < size, min(n, size - 1), 0
    for j in range(len(table.columns)):
        with suppress(InputError), np.errstate(all="ignore"):  # The column may yet be dropped.
            body, last = (part[np.isfinite(part)] for part in np.split(table.numbers(j)[0], [n]))
            if len(body) and len(last):
                is_sum, is_mean = (np.isclose(last, each, ROUNDING, 0).any() for each in (body.sum(), body.mean()))
                if not (is_sum or captioned):
                    return table
                votes += (1 if is_sum or is_mean else -1) if captioned else int(abs(last[0]) > 2 * abs(body).max())
    if captioned and votes <= 0:
        raise InputError(f"Row {table.row_numbers[n]:,} is captioned as a total, but is none. Delete or rename it.")
    if not captioned and (n < FEW_ROWS or not votes):
        return table
    table.notes.append(f"skipped the totals in row {listed(table.row_numbers[n:])}")
    return replace(table, columns=[cells[:n] for cells in table.columns], row_numbers=table.row_numbers[:n])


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
    where, first = listed(f"{name}: {n:,}" for name, n in counts.items() if n), records.row_numbers[keep.argmin()]
    way_out = "Pass --missing drop to leave those rows out" if keep.any() else "No row is complete. --drop a column"
    found = f"{counted(sum(counts.values()), 'missing value')} in {counted(int((~keep).sum()), 'row')}"
    raise InputError(f"{found} ({where}), the first in row {first:,}. {way_out}, or train with --missing fill.")

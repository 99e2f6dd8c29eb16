"""The rows of sums and means that end a spreadsheet."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from qpsvm.errors import InputError
from qpsvm.files.records import Table

ROUNDING = 5e-3  # A figure that is shown with three digits.

_CAPTION = re.compile(r"(?i)\s*((grand )?totals?|sum|mean|average)\s*:?\s*")


def without_totals(table: Table) -> Table:
    """The table without last rows that are captioned as the sums or means of the others, or that plainly are sums."""
    n = size = len(table.row_numbers)
    texts = [cells for cells in table.columns if isinstance(cells, list)]
    while n > 2 and any(_CAPTION.fullmatch(cells[n - 1]) and cells.count(cells[n - 1]) == 1 for cells in texts):
        n -= 1
    captioned, n = n < size, min(n, size - 1)
    sums = means = 0
    for j in range(len(table.columns) if n > 1 else 0):
        with suppress(InputError):  # The column may yet be dropped.
            body, last = np.split(table.numbers(j)[0], [n])
            body = body[np.isfinite(body)]
            if len(body) and np.isfinite(last).any():
                is_sum = np.isclose(last, body.sum(), ROUNDING, 0).any()
                if not (is_sum or captioned):
                    return table
                sums += is_sum and (captioned or abs(last[0]) > 2 * abs(body).max())
                means += np.isclose(last, body.mean(), ROUNDING, 0).any()
    if captioned and not sums + means:
        raise InputError(f"Row {table.row_numbers[n]:,} is captioned as a total, but is none. Delete or rename it.")
    if not captioned and sums < 2:
        return table
    notes = [*table.notes, f"skipped row {table.row_numbers[n]:,}{' and below' * (n < size - 1)}, the totals"]
    return replace(
        table, columns=[cells[:n] for cells in table.columns], row_numbers=table.row_numbers[:n], notes=notes
    )

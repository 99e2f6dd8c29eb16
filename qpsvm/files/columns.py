"""Deciding what each column of a training table is: the label, a number, a category, or nothing to learn from."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from qpsvm._util.display import counted, listed
from qpsvm.errors import InputError
from qpsvm.files.cells import MISSING, Numbers, is_word, tidy
from qpsvm.files.layout import MANY_ROWS
from qpsvm.files.records import Table
from qpsvm.preparation import find_name, fold

STRAY_SHARE = 0.05  # Words in fewer rows than this are slips among numeric labels, not a class of their own.
UNIQUE_SHARE = 0.9  # A text column with this many distinct values per row names its rows.

_MEASURE = re.compile(r"[^\w]*\d+[.,]\d+\D*|[-+\d.,]+\s[-+\d.,\s]+")  # Such as `5.1 cm`, or two numbers in one cell.


def position(table: Table, column: str | int) -> int:
    """The place of a column, given by its name or by its number: from 1, or back from -1."""
    n = len(table.names)
    j = find_name(tidy(column), table.names) if isinstance(column, str) else None
    if j is not None and (column == table.names[j] or is_word(str(column))):
        return j
    if re.fullmatch(r"-?\d+", str(column)) and 0 < abs(number := int(column)) <= n:
        return number - 1 if number > 0 else n + number
    names = f"The columns are {listed(table.names, 20)}" if table.named else "The file has no header"
    raise InputError(f"There is no column {column!r}. {names}. A number from 1 to {n:,} also names one.")


def positions(table: Table, columns: Sequence[str | int]) -> list[int]:
    """The places of several columns. A text with commas is a list, unless it is itself a column's name."""
    lists = (c.split(",") if isinstance(c, str) and find_name(tidy(c), table.names) is None else [c] for c in columns)
    return [position(table, column) for names in lists for column in names]


def why_useless(table: Table, j: int) -> str | None:
    """Why a column is dropped without being asked, if it is."""
    cells = table.columns[j]
    if not any(map(str.strip, cells)):
        return "empty"
    if j not in table.unnamed:
        return None
    first = not any(any(map(str.strip, before)) for before in table.columns[:j])
    unique = len(set(cells)) > UNIQUE_SHARE * len(cells)
    if not all(text.strip().isdecimal() for text in cells):
        return "row names" if table.named and first and unique and all(map(is_word, cells)) else None
    counts = np.diff(np.array(cells, dtype=float)) == 1
    if table.named:  # Shuffled rows keep their numbers, and stacked tables repeat them.
        return "row numbers" if unique or 2 * counts.sum() > len(cells) else None
    from_top = first and int(cells[0]) <= 1 and counts.all()
    return "row numbers" if from_top and len(cells) >= MANY_ROWS and len(table.columns) > 2 else None


def texts(cells: Sequence[str]) -> Any:
    """The cells as categories. A missing one is the empty text."""
    clean = {text: "" if text.strip() in MISSING else tidy(text) for text in set(cells)}
    return np.array([clean[text] for text in cells], dtype=object)


def numbers(reader: Numbers, j: int) -> Any:
    """A column that must be numeric."""
    values, words = reader.column(j)
    _refuse_cells(reader.table, j, words, "is not a number", "")
    _refuse_cells(reader.table, j, np.isinf(values), "is not finite", "")
    return values


def infer(reader: Numbers, j: int, is_label: bool) -> Any:
    """A column as numbers or as categories, whichever it is. One that is neither is refused."""
    table = reader.table
    name = table.names[j]
    values, words = reader.column(j)
    present = np.isfinite(values)
    if words.any():
        cells = texts(table.columns[j])
        seen = Counter(cells[words])
        as_text = f"pass --categorical {name!r} to take each value as a category"
        if is_label:
            numeric = present.any() and words.sum() <= max(STRAY_SHARE * len(cells), 1) < present.sum()
            numeric |= len(set(values[present])) > MANY_ROWS > len(seen)
        else:
            numeric = present.sum() >= words.sum() or len(set(values[present])) >= len(seen)
        numeric |= not is_label and 2 * sum(n for text, n in seen.items() if _MEASURE.fullmatch(text)) > len(cells)
        _refuse_cells(table, j, words & numeric, "is not a number", f", or {as_text}")
        if len(cells) >= MANY_ROWS and len(seen) > UNIQUE_SHARE * max(words.sum(), MANY_ROWS):
            way_out = "Name the label with --label" if is_label else f"Leave it out with --drop {name!r}"
            raise InputError(
                f"Column {name!r} has {len(seen):,} different texts in {counted(len(cells), 'row')}, such as "
                f"{next(iter(seen))!r}, so nothing can be learned from it. {way_out}, or {as_text}."
            )
        _refuse_twins(table, j, cells, seen)
        return cells
    _refuse_cells(table, j, np.isinf(values), "is not finite", "")
    return values


def _refuse_cells(table: Table, j: int, bad: Any, fault: str, advice: str) -> None:
    if bad.any():
        i = int(bad.argmax())
        others = f" ({counted(int(bad.sum()), 'such cell')} in the column)" if bad.sum() > 1 else ""
        if i == 0 and not table.named:
            advice += ". If this row names the columns, pass --header"
        raise InputError(
            f"Row {table.row_numbers[i]:,}, column {table.names[j]!r}: {table.columns[j][i].strip()[:60]!r} "
            f"{fault}{others}. Correct it, or empty it to mark it missing{advice}."
        )


def _refuse_twins(table: Table, j: int, cells: Any, seen: Counter[str]) -> None:
    """`Yes` and `yes` may be one category or two. Single letters are codes, in which case counts."""
    first: dict[str, str] = {}
    for text, _ in seen.most_common():
        twin = first.setdefault(fold(text), text)
        if twin != text and (len(text) > 1 or seen[text] < STRAY_SHARE * seen[twin]):
            row = table.row_numbers[int(np.argmax(cells == text))]
            raise InputError(
                f"Row {row:,}, column {table.names[j]!r}: {text!r} may be a slip for {twin!r}. Spell them alike, "
                f"or pass --categorical {table.names[j]!r} to keep them apart."
            )

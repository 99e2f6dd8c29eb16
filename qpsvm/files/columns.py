"""Deciding what each column of a table is: a number, a category, or nothing to learn from."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from qpsvm._util.display import counted, listed
from qpsvm.errors import InputError
from qpsvm.files.layout import MANY_ROWS
from qpsvm.files.records import Table
from qpsvm.preparation import Column
from qpsvm.preparation.cells import ERROR, MISSING, is_word, tidy
from qpsvm.preparation.matching import find_names, fold

STRAY_SHARE = 0.05  # Words in fewer rows than this are slips among numeric labels, not a class of their own.
UNIQUE_SHARE = 0.9  # A column with this many distinct values per row names its rows.

Names = str | int | Iterable[str | int]

_MEASURE = re.compile(r"[^\w]*\d+[.,]\d+\D*|[-+\d.,]+\s[-+\d.,\s]+")  # Such as `5.1 cm`, or two numbers in one cell.
_ID = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z]I[dD]")
_ROW_NOUNS = "row|obs|case|sample|serial|record|patient|subject|participant|respondent|customer|user"
_COUNTER = re.compile(rf"(?i)#|(.*[\W_]|{_ROW_NOUNS})?(no|nr|num|number|index|idx|u?id|key)\.?|{_ROW_NOUNS}|level_0")


def positions(table: Table, columns: Names, lists: bool = True) -> list[int]:
    """The places of columns, by name or by number: from 1, or back from -1. A text with commas may be a list."""
    given, n = [columns] if isinstance(columns, str | int) else list(columns), len(table.names)
    places = []
    for column, j in zip(given, find_names((tidy(str(column)) for column in given), table.names), strict=True):
        number = int(column) if re.fullmatch(r"-?\d{1,9}", str(column)) and 0 < abs(int(column)) <= n else None
        if j >= 0 and (number is None or column == table.names[j] or j == number - 1):
            places.append(j)
        elif j >= 0 and str(column) == table.names[j]:
            raise InputError(f"Column {column} may be a name or a number from 1. Give its name, as in '{column}'.")
        elif number is not None:
            places.append(number - 1 if number > 0 else n + number)
        elif lists and "," in str(column):
            places += positions(table, str(column).split(","))
        else:
            names = f"The columns are {listed(table.names, 20)}" if table.named else "The file has no header"
            raise InputError(f"There is no column {column!r}. {names}. A number from 1 to {n:,} also names one.")
    return places


def is_empty(cells: Any) -> bool:
    return not any(map(str.strip, cells)) if isinstance(cells, list) else bool(np.isnan(cells).all())


def why_useless(table: Table, j: int, is_first: bool) -> str | None:
    """Why a column is dropped without being asked, if it is. One that may be either an id or a feature is refused."""
    name, n = table.names[j], len(table.row_numbers)
    is_id = table.named and (j in table.unnamed or _ID.fullmatch(name))
    if not (is_id or (len(table.names) > 2 and (is_first or _COUNTER.fullmatch(name)))):
        return None
    values, words = table.numbers(j)
    if words.all() and is_first and is_id and j in table.unnamed and len(set(table.cells(j))) > UNIQUE_SHARE * n:
        return "row names"
    if not (np.isfinite(values).all() and (np.trunc(values) == values).all()):
        return None
    counts, distinct = values[1:] == values[:-1] + 1, np.unique(values)
    if is_id:  # Shuffled rows keep their numbers, and stacked tables repeat them.
        return "row numbers" if len(distinct) > UNIQUE_SHARE * n or 2 * counts.sum() > n else None
    if _COUNTER.fullmatch(name) or not table.named:
        is_run = np.array_equal(distinct if table.named else values, distinct[0] + np.arange(n))
        return "row numbers" if is_run and n >= MANY_ROWS and (table.named or values[0] in (0, 1)) else None
    if n >= MANY_ROWS and values[0] == 1 and counts.all():
        raise InputError(f"Column {name!r} counts the rows. Pass --drop {name!r} for an id, else --numeric {name!r}.")
    return None


def texts(table: Table, j: int, literal: bool = False, known: Column | None = None) -> Any:
    """A column as categories, in which a missing one is the empty text. Among `literal` words, `NA` is one too."""
    cells = table.cells(j)
    clean = {text: tidy(text) for text in dict.fromkeys(cells)}
    if error := next(filter(ERROR.fullmatch, clean), None):
        raise InputError(f"{table.place(cells.index(error), j)} is a failed formula. Correct it.")
    if known:  # A frame's own numbers are not those of a file, which shows how they were typed.
        return known.recognise(cells if table.reread else table.columns[j], table.notes)
    markers = {text for text in MISSING if not text[:1].isalpha()} if literal and any(map(is_word, clean)) else MISSING
    clean = {text: "" if category in markers else category for text, category in clean.items()}
    return np.array([clean[text] for text in cells], dtype=object)


def numbers(table: Table, j: int, advice: str = "") -> Any:
    """A column that must be numeric."""
    values, words = table.numbers(j)
    if (bad := words | np.isinf(values)).any():
        i, others = int(bad.argmax()), f" ({counted(int(bad.sum()), 'such cell')} in the column)" * int(bad.sum() > 1)
        advice += ". If this row names the columns, pass --header" * (i == 0 and not table.named)
        fault = "is not a number" if words[i] else "is not finite"
        raise InputError(f"{table.place(i, j)} {fault}{others}. Correct it, or empty it to mark it missing{advice}.")
    return values


def infer(table: Table, j: int, is_label: bool) -> Any:
    """A column as numbers or as categories, whichever it is. One that is neither is refused."""
    values, words = table.numbers(j)
    if j in table.nominal and (words.any() or not is_label):
        return texts(table, j, literal=True)
    if not words.any():
        return numbers(table, j)
    cells, present, name = texts(table, j), values[np.isfinite(values)], table.names[j]
    seen, as_text = Counter(cells[words]), f"pass --categorical {name!r} to take each value as a category"
    if is_label:
        are_few = words.sum() <= max(STRAY_SHARE * len(cells), 1) < len(present)
        numeric = are_few or len(set(present)) > MANY_ROWS > len(seen)
    else:
        measures = sum(n for text, n in seen.items() if _MEASURE.fullmatch(text))
        numeric = len(present) >= words.sum() or len(set(present)) >= len(seen) or 2 * measures > len(cells)
    if numeric:
        return numbers(table, j, f", or {as_text}")
    if len(cells) >= MANY_ROWS and len(seen) > UNIQUE_SHARE * max(words.sum(), MANY_ROWS):
        way_out = "Name the label with --label" if is_label else f"Leave it out with --drop {name!r}"
        found = f"{len(seen):,} different texts in {len(cells):,} rows, such as {next(iter(seen))[:60]!r}"
        raise InputError(f"Column {name!r} has {found}, so nothing can be learned from it. {way_out}, or {as_text}.")
    first: dict[str, str] = {}
    for text, _ in seen.most_common():  # `Yes` and `yes` may be one category or two. Single letters are codes.
        twin = first.setdefault(fold(text), text)
        if twin != text and (len(text) > 1 or seen[text] < STRAY_SHARE * seen[twin]):
            place = table.place(int(np.argmax(cells == text)), j)
            raise InputError(f"{place} may be a slip for {twin!r}. Spell them alike, or {as_text}.")
    return cells

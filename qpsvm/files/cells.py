"""What one cell of a table says: a number in any usual spelling, a word, or nothing."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm.errors import InputError
from qpsvm.files.records import Table

# "None" and "-" are left out: they are as often a category.
MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null"})
AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""1,234 and 1.234 are each a thousand in one country and little over one in another."""

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\u200b\ufeff]")  # Colour codes and zero-width spaces, from copied text.
_SPELLED = re.compile(r"([-+]?)[$€£¥₹]? ?([-+]?[\d.,][\d.,' ]*?)(?:[eEdD]([-+]?\d+))? ?([$€£¥₹%]?)")
_DIGITS = {
    mark: re.compile(rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)([{mark}]\d*)?")
    for mark, group in (".,", ",.")
}
_TO_PYTHON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


def tidy(text: str) -> str:
    """A cell as a name or a category: on one line, with composed accents and no outer spaces."""
    text = _INVISIBLE.sub("", text)
    return unicodedata.normalize("NFC", " ".join(part.strip() for part in text.strip().splitlines()))


def readings(text: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).strip().replace("\u2212", "-").replace("\u2019", "'")
    if text.lstrip("+-").lower() in ("inf", "infinity"):
        return dict.fromkeys(".,", np.inf)
    if text.startswith("(") and text.endswith(")"):  # An accountant's negative.
        text = "-" + text[1:-1]
    match = _SPELLED.fullmatch(text)
    if not match or (match[1] and match[2][0] in "+-"):
        return {}
    sign, digits, exponent, unit = match.groups()
    power = int(exponent or 0) - 2 * (unit == "%")
    return {
        mark: float(f"{sign}{digits.translate(_TO_PYTHON[mark])}e{power}")
        for mark, pattern in _DIGITS.items()
        if digits.isascii() and pattern.fullmatch(digits)
    }


def is_word(text: str) -> bool:
    """Whether the cell is neither a number nor missing."""
    return text.strip() not in MISSING and not readings(text)


def plain_numbers(cells: Sequence[str]) -> Any:
    """The values, NaN where they are missing, or None unless Python reads every other cell as a number."""
    try:
        values = np.array(cells if MISSING.isdisjoint(cells) else ["nan" if c in MISSING else c for c in cells], float)
    except ValueError:
        return None
    return None if "_" in "".join(cells) else values  # Python would read the code 1_2 as twelve.


class Numbers:
    """Reads a table's columns as numbers. What a cell leaves in doubt, its column or else the table settles."""

    def __init__(self, table: Table, decimal: str | None) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
        self.table, self.decimal = table, "." if table.parsed else decimal

    def column(self, j: int) -> tuple[Any, Any]:
        """The values, NaN wherever a cell is not a number, and which of those cells are words."""
        cells = self.table.columns[j]
        if (values := self.table.parsed[j] if j in self.table.parsed else self._plain(cells)) is not None:
            return values, np.zeros(len(cells), dtype=bool)
        read = {text: readings(text) for text in dict.fromkeys(cells)}
        doubtful = next((text for text, found in read.items() if len(set(found.values())) > 1), None)
        mark = self._mark(j, doubtful) if doubtful else "."
        value = {text: found.get(mark, next(iter(found.values()), np.nan)) for text, found in read.items()}
        word = {text: not found and text.strip() not in MISSING for text, found in read.items()}
        return np.array([value[text] for text in cells]), np.array([word[text] for text in cells])

    def _plain(self, cells: Sequence[str]) -> Any:
        """The fast path, for a column of plain numbers with one decimal mark, which some cell proves."""
        joined = "".join(cells)
        if "," in joined and "." not in joined:
            cells, joined = "\0".join(cells).replace(",", ".").split("\0"), joined.replace(",", ".")
        if (values := plain_numbers(cells)) is None:
            return None
        doubts = (AMBIGUOUS.fullmatch(text.strip()) for text in cells if "." in text)
        return None if "." in joined and all(doubts) else values

    def _mark(self, j: int, text: str) -> str:
        if self.decimal:
            return self.decimal
        marks = _proven_marks(self.table.columns[j]) or self._table_marks
        if len(marks) == 1:
            return next(iter(marks))
        if not marks and "," not in text and self.table.separator != ";":
            return "."
        row = self.table.row_numbers[self.table.columns[j].index(text)]
        one, other = readings(text).values()
        raise InputError(
            f"Row {row:,}, column {self.table.names[j]!r}: {text!r} may be {one:g} or {other:g}. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )

    @cached_property
    def _table_marks(self) -> set[str]:
        return set().union(*map(_proven_marks, self.table.columns))


def _proven_marks(cells: Sequence[str]) -> set[str]:
    """The decimal marks of those cells that can be read in only one way."""
    candidates = (text for text in set(cells) if ("." in text or "," in text) and not AMBIGUOUS.fullmatch(text))
    return {next(iter(found)) for found in map(readings, candidates) if len(found) == 1}

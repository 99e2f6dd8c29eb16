"""What a cell of a file or of a data frame says: a number in any usual spelling, a word, or nothing."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

NULL = "<NA>"  # A data frame's missing value, as a text.
# "None" and "-" are left out: they are as often a category.
MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", NULL, "NaN", "nan", "NAN", "NULL", "null"})
ERROR = re.compile(r"#(REF|DIV/0|VALUE|NUM|NULL|SPILL|CALC)!|#NAME\?")  # What a spreadsheet's failed formula gives.
PLAIN = re.compile(r" *[-+]?([0-9]++\.?[0-9]*+|\.[0-9]++)([eE][-+]?[0-9]{1,4})? *")  # As programs write numbers.
AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # A thousand in one country, and little over one in another.

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\u200b\ufeff]")  # Colour codes and zero-width spaces, from copied text.
_SPELLED = re.compile(r"([-+]?)[$€£¥₹]? ?([-+]?[\d.,][\d.,' ]*?)(?:[eEdD]([-+]?\d{1,4}))? ?([$€£¥₹%]?)")
_DIGITS = {
    mark: re.compile(rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)([{mark}]\d*)?", re.ASCII)
    for mark, group in (".,", ",.")
}
_TO_PYTHON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


def as_texts(cells: Any, null: str = NULL) -> Sequence[str]:
    """An array's values as a text file would have them: 1.0 is `1`, and a date has no midnight."""
    if not isinstance(cells, np.ndarray):
        return cells
    values = cells.astype("datetime64[us]").tolist() if cells.dtype.kind == "M" else cells
    return [value if type(value) is str else _spelled(value, null) for value in values]


def _spelled(value: object, null: str) -> str:
    if isinstance(value, str | bytes):
        return str(value) if isinstance(value, str) else value.decode(errors="backslashreplace")
    text = str(value)
    return null if text in ("None", "nan", "NaT", NULL) else text.removesuffix(".0").removesuffix(" 00:00:00")


def tidy(text: str) -> str:
    """A cell as a name or a category: on one line, with composed accents and no outer spaces."""
    lines = _INVISIBLE.sub("", text).strip().splitlines()
    return unicodedata.normalize("NFC", " ".join(map(str.strip, lines)))


@lru_cache(1024)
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
    marks = (mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits))
    return {mark: float(f"{sign}{digits.translate(_TO_PYTHON[mark])}e{power}") for mark in marks}


def is_word(text: str) -> bool:
    """Whether the cell is neither a number nor missing."""
    return text.strip() not in MISSING and not readings(text)


def as_numbers(cells: Sequence[str], decimal: str | None, settle: Callable[[str], str]) -> tuple[Any, Any]:
    """A column's values, NaN wherever a cell is not a number, and which of those cells are words.

    `settle` gives the decimal mark for a cell that both `decimal` and the column leave in doubt.
    """
    if (values := _plain_numbers(cells)) is not None:
        return values, np.zeros(len(cells), bool)
    read = {text: readings(text) for text in dict.fromkeys(cells)}
    if not decimal and (doubt := next((text for text in read if len(set(read[text].values())) > 1), None)):
        decimal = marks.pop() if len(marks := proven_marks(cells)) == 1 else settle(doubt)
    value = {text: found.get(decimal or ".", next(iter(found.values()), np.nan)) for text, found in read.items()}
    word = {text: not found and text.strip() not in MISSING for text, found in read.items()}
    return np.array([value[text] for text in cells]), np.array([word[text] for text in cells])


def _plain_numbers(cells: Sequence[str]) -> Any:
    """The values, NaN where they are missing, if all are plain numbers whose decimal mark some cell proves."""
    joined = "".join(cells)
    if "," in joined and "." not in joined and "\0" not in joined:
        cells, joined = "\0".join(cells).replace(",", ".").split("\0"), joined.replace(",", ".")
    for spelled in (cells, ("nan" if text in MISSING else text for text in cells)):
        with suppress(ValueError):
            values = np.fromiter(map(float, spelled), float, len(cells))
            break
    else:
        return None
    is_doubtful = "." in joined and all(AMBIGUOUS.fullmatch(text.strip()) for text in cells if "." in text)
    return None if is_doubtful or "_" in joined else values  # Python would read the code 1_2 as twelve.


def proven_marks(cells: Sequence[str]) -> set[str]:
    """The decimal marks of those cells that can be read in only one way."""
    candidates = (text for text in set(cells) if ("." in text or "," in text) and not AMBIGUOUS.fullmatch(text))
    return {next(iter(found)) for found in map(readings, candidates) if len(found) == 1}

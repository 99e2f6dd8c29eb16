"""What a cell of a table says: a number in any usual spelling, a word, or nothing."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from qpsvm.preparation.matching import MISSING

ERROR = re.compile(r"#(REF|DIV/0|VALUE|NUM|NULL|SPILL|CALC)!|#NAME\?")  # What a spreadsheet's failed formula gives.
AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # A thousand in one country, and little over one in another.

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\u200b\ufeff]")  # Colour codes and zero-width spaces, from copied text.
_SPELLED = re.compile(r"([-+]?)[$€£¥₹]? ?([-+]?[\d.,][\d.,' ]*?)(?:[eEdD]([-+]?\d{1,4}))? ?([$€£¥₹%]?)")
_DIGITS = {
    mark: re.compile(rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)([{mark}]\d*)?", re.ASCII)
    for mark, group in (".,", ",.")
}
_TO_PYTHON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


def tidy(text: str) -> str:
    """A cell as a name or a category: on one line, with composed accents and no outer spaces."""
    lines = _INVISIBLE.sub("", text).strip().splitlines()
    return unicodedata.normalize("NFC", " ".join(map(str.strip, lines)))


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


def plain_numbers(cells: Sequence[str]) -> Any:
    """The values, NaN where they are missing, if all are plain numbers whose decimal mark some cell proves."""
    joined = "".join(cells)
    if "," in joined and "." not in joined:
        cells, joined = [text.replace(",", ".") for text in cells], joined.replace(",", ".")
    try:
        values = np.array(cells if MISSING.isdisjoint(cells) else ["nan" if c in MISSING else c for c in cells], float)
    except ValueError:
        return None
    is_doubtful = "." in joined and all(AMBIGUOUS.fullmatch(text.strip()) for text in cells if "." in text)
    return None if is_doubtful or "_" in joined else values  # Python would read the code 1_2 as twelve.


def proven_marks(cells: Sequence[str]) -> set[str]:
    """The decimal marks of those cells that can be read in only one way."""
    candidates = (text for text in set(cells) if ("." in text or "," in text) and not AMBIGUOUS.fullmatch(text))
    return {next(iter(found)) for found in map(readings, candidates) if len(found) == 1}

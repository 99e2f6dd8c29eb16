"""Finding a training file's names and categories again, after another program may have respelled them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from qpsvm._util.display import listed
from qpsvm.errors import InputError

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d.*)?")
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]")


def fold(text: str) -> str:
    """What is left of a text without its letter case, letter width, outer spaces and final period."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def find_names(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    """The place of each wanted name, or -1: exact, or else the only one that differs just in case and word breaks."""
    return _match(list(wanted), names, [str, lambda text: re.sub(r"[\s_.#-]+", "", fold(text))])


def match_texts(texts: Sequence[str], known: Sequence[str]) -> list[int]:
    """The place of each text among the known ones, or -1: exact, or else the only one that means the same."""
    places = _match(texts, known, [str, fold, _number])
    dates = [k for k, text in enumerate(texts) if places[k] < 0 and _ISO_DATE.fullmatch(text)]
    for k, place in zip(dates, _match_dates([texts[k] for k in dates], known) if dates else (), strict=True):
        places[k] = place
    return places


def refuse_merged(texts: Iterable[str], known: Sequence[str], where: str) -> None:
    """Refuse a number that may have been either of two categories, as 1.1 may have been `1.1` or `1.10`."""
    spellings = defaultdict(list)
    for text in known:
        spellings[_number(text)].append(text)
    for text in texts:
        if (number := _number(text)) is not None and len(spellings[number]) > 1:
            raise InputError(
                f"{where} holds the number {text}, which may be the category {listed(map(repr, spellings[number]))}. "
                "Pass the column as text, as pandas reads it with dtype=str."
            )


def _match(texts: Sequence[Any], known: Sequence[Any], keys: Sequence[Callable[[Any], Hashable]]) -> list[int]:
    """Each key in turn is tried on the texts that have no place yet. It must lead to just one of the known."""
    places = [-1] * len(texts)
    for key in keys:
        if -1 not in places:
            break
        index: dict[Hashable, int] = {None: -1}
        for j, name in enumerate(map(key, known)):
            index[name] = -1 if name in index else j
        places = [index.get(key(text), -1) if j < 0 else j for text, j in zip(texts, places, strict=True)]
    return places


def _number(text: str) -> int | float | None:
    """Whole numbers stay exact, as long codes need."""
    try:
        return None if "_" in text else int(text) if text.isdecimal() else float(text.replace(",", "."))
    except ValueError:
        return None


def _match_dates(dates: list[str], known: Sequence[str]) -> list[int]:
    """The known texts may have the day or the month first. A number above 12 shows which, or else the better match."""
    import pandas as pd

    def moments(texts: Sequence[str], dayfirst: bool = False) -> list[Any]:
        found = pd.to_datetime(list(texts), format="mixed", dayfirst=dayfirst, errors="coerce", utc=True)
        return [None if moment is pd.NaT else moment for moment in found]

    fields = [match.groups() for text in known if (match := _DAY_AND_MONTH.match(text))]
    possible = [day for day in (False, True) if all(int(pair[day]) <= 12 for pair in fields)] if fields else []
    orders = [_match(moments(dates), moments(known, day), [lambda moment: moment]) for day in possible or [False]]
    orders.sort(key=lambda places: places.count(-1))
    best, other = orders[0], orders[-1]
    if best != other and best.count(-1) == other.count(-1):
        raise InputError(
            f"The dates {listed(dates, 3)} match the training file's {listed(known, 3)} with the day or the month "
            "first. Pass them as text, spelled as in that file."
        )
    return best

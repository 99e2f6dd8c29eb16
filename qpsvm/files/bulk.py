"""Long text tables. The first lines settle the layout, and NumPy splits the rest and parses its plain numbers.

This takes only a table that leaves nothing in doubt. Any other is read cell by cell, where every complaint is made.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm.errors import InputError
from qpsvm.files.cells import MISSING, is_word, plain_numbers, readings
from qpsvm.files.grids import delimited
from qpsvm.files.layout import HEAD_ROWS, arrange
from qpsvm.files.records import Format, Table
from qpsvm.preparation import Preparation

HEAD_LINES = 2 * HEAD_ROWS  # Room for the longest title, and as many rows again.

_OTHER_MARK = re.compile(r"\d[,\uff0c]|[,\uff0c]\d|\.\d{3}\.")  # A sign that a point may mark thousands.


def long_table(text: str, form: Format, known: Preparation | None) -> Table | None:
    """The table, if it is long and has one row on each line."""
    lines = text.rstrip("\n").split("\n")
    if len(lines) <= HEAD_LINES or "\0" in text:
        return None
    try:
        head = arrange(delimited("\n".join(lines[:HEAD_LINES]), form.separator), form.header, known)
    except InputError:
        return None
    lone_words = (is_word(cells[0]) and cells[0] not in cells[1:] for cells in head.columns)
    if not any(all(map(readings, cells)) for cells in head.columns) or (not head.named and any(lone_words)):
        return None  # Only all the rows can show whether the first is a header.
    inside = f"[^{re.escape(str(head.separator))}\\n]"
    if '"' in re.sub(f'"(?<!{inside}")[^"\\n]*"(?!{inside})', "", text):  # NumPy would let a stray quote pass.
        return None
    top = head.row_numbers[0]
    body = _Body(lines[top - 1 :], None if head.separator == " " else head.separator)
    head = replace(head, row_numbers=range(top, len(lines) + 1))
    points = form.decimal == "." or (form.decimal is None and head.separator != ";")
    complete = {j: cells for j, cells in enumerate(head.columns) if MISSING.isdisjoint(cells)}
    numeric = {j for j, cells in complete.items() if plain_numbers(cells) is not None}
    return (_loaded(head, body, numeric) if points and numeric else None) or _loaded(head, body, set())


def _loaded(head: Table, body: "_Body", numeric: set[int]) -> Table | None:
    """The whole table, with the `numeric` columns parsed and the others as texts."""
    try:
        rows = body.load([(str(j), float if j in numeric else object) for j in range(len(head.names))])
    except ValueError:
        return None
    texts = {j: rows[str(j)].tolist() for j in range(len(head.names)) if j not in numeric}
    if len(rows) != len(body.lines) or (numeric and any(_OTHER_MARK.search("\n".join(c)) for c in texts.values())):
        return None
    if not numeric and not all(map(str.strip, map("".join, zip(*texts.values(), strict=True)))):  # A blank row.
        return None
    columns = [texts.get(j) or _Texts(body, j, cells[0]) for j, cells in enumerate(head.columns)]
    return replace(head, columns=columns, parsed={j: rows[str(j)] for j in numeric})


@dataclass(frozen=True)
class _Body:
    lines: list[str]
    separator: str | None

    def load(self, dtype: Any, **options: Any) -> Any:
        return np.loadtxt(self.lines, dtype, comments=None, delimiter=self.separator, quotechar='"', ndmin=1, **options)


class _Texts(Sequence[str]):
    """A parsed column as it was typed, which is looked up only for a label's spelling or for a message."""

    def __init__(self, body: _Body, j: int, first: str) -> None:
        self.body, self.j, self.first = body, j, first

    @cached_property
    def _all(self) -> Any:
        return self.body.load(object, usecols=self.j).tolist()

    def __len__(self) -> int:
        return len(self.body.lines)

    def __getitem__(self, i: Any) -> Any:
        if isinstance(i, slice):
            return self._all[i]
        return replace(self.body, lines=[self.body.lines[i]]).load(object, usecols=self.j)[0]

    def __iter__(self) -> Iterator[str]:
        yield self.first  # Enough to show that the column is not empty.
        yield from self._all[1:]

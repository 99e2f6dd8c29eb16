"""What a parser is told, and the two things that it can return: a table of cells or a matrix of numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from qpsvm.errors import InputError
from qpsvm.preparation.cells import as_numbers, as_texts, proven_marks, readings


@dataclass(frozen=True)
class Format:
    """How a file was saved. Only a file that leaves one of these in doubt needs it."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    index_base: int | None = None


@dataclass(frozen=True)
class Matrix:
    """Features that are already numbers. NaN is a missing value."""

    X: Any
    y: Any
    row_numbers: Sequence[int]
    typed: Sequence[str] | None = None  # Each row's label as it was typed.
    first_index: int | None = None  # What a LIBSVM file calls X's first column.
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    """Columns of one length, each a list of texts or an array of numbers. A nameless one goes by its place, from 1."""

    names: list[str]
    columns: list[Any]
    row_numbers: Sequence[int]
    named: bool = True
    unnamed: frozenset[int] = frozenset()
    nominal: frozenset[int] = frozenset()  # The columns that the file itself declares to be categories.
    separator: str | None = None
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)
    reread: Callable[[int, Sequence[int]], Sequence[str]] | None = None  # Rows of a numeric column, as typed.
    _parsed: dict[int, tuple[Any, Any]] = field(default_factory=dict, init=False)

    def cells(self, j: int, rows: Sequence[int] | None = None) -> Sequence[str]:
        """A column, or some rows of it, as texts."""
        if isinstance(column := self.columns[j], list):
            return column if rows is None else [column[i] for i in rows]
        rows = range(len(column)) if rows is None else rows
        return self.reread(j, rows) if self.reread else as_texts(column[rows], null="")

    def place(self, i: int, j: int) -> str:
        return f"Row {self.row_numbers[i]:,}, column {self.names[j]!r}: {self.cells(j, [i])[0].strip()[:60]!r}"

    def numbers(self, j: int) -> tuple[Any, Any]:
        """A column's values, NaN wherever a cell is not a number, and which of those cells are words."""
        if not isinstance(cells := self.columns[j], list):
            return cells.astype(float, copy=False), np.zeros(len(cells), bool)
        if j not in self._parsed:
            self._parsed[j] = as_numbers(cells, self.decimal, partial(self._mark, j))
        return self._parsed[j]

    def _mark(self, j: int, text: str) -> str:
        """The decimal mark for a cell that its column leaves in doubt."""
        if len(self._marks) == 1 or not (self._marks or "," in text or self.separator == ";"):
            return next(iter(self._marks), ".")
        either = " or ".join(f"{value:g}" for value in readings(text).values())
        raise InputError(f"{self.place(self.columns[j].index(text), j)} may be {either}. Name the mark: --decimal.")

    @cached_property
    def _marks(self) -> set[str]:
        return {mark for cells in self.columns if isinstance(cells, list) for mark in proven_marks(cells)}

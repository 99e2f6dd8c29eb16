"""What a parser is told, and the two things that it can return: a table of texts or a matrix of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Format:
    """How a file was saved. Only a file that leaves one of these in doubt needs it."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


class GridRow(NamedTuple):
    """The cells of a row, and its number as an editor or a spreadsheet shows it."""

    number: int
    cells: Sequence[str]


@dataclass(frozen=True)
class Grid:
    """Rows of texts as they were saved, with any title and header still among them."""

    rows: list[GridRow]
    separator: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    """Columns of texts of one length. A column without a name is called by its position, from 1."""

    names: list[str]
    columns: list[Sequence[str]]
    row_numbers: Sequence[int]
    named: bool
    unnamed: frozenset[int] = frozenset()
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    parsed: dict[int, Any] = field(default_factory=dict)
    """The values of columns that are already parsed. If there are any, the table's decimal mark is a point."""


@dataclass(frozen=True)
class Matrix:
    """Features that are already numbers. NaN is a missing value."""

    X: Any
    y: Any
    row_numbers: Sequence[int]
    typed: Sequence[str] | None = None
    """Each row's label as it was typed."""
    first_index: int | None = None
    """The index that a LIBSVM file gives to X's first column. None where the format states its own width."""
    notes: list[str] = field(default_factory=list)

"""Delimited text and spreadsheets, as rows of texts."""

import csv
import io
import re
from itertools import islice

from qpsvm._util.display import listed
from qpsvm.errors import InputError
from qpsvm.files.cells import AMBIGUOUS
from qpsvm.files.records import Grid, GridRow

SAMPLE_LINES = 60  # Enough to outnumber a title.
SAMPLE_CHARACTERS = 20_000  # Sniffing tries every dialect on the sample, so wide rows are limited too.


def delimited(text: str, separator: str | None) -> Grid:
    """The rows of CSV, TSV or space-aligned text."""
    text = text.replace("\0", "").rstrip("\x1a")
    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(separator or "", separator) or _sniff(text)
    if len(separator) != 1 or separator in '"\n\r':
        raise InputError(f"The separator must be one character, tab or space, not {separator!r}.")
    lines = io.StringIO(text)
    reader = csv.reader(
        (line.replace("\t", " ").strip() + "\n" for line in lines)
        if separator == " "
        else (line.rstrip(" \n") + "\n" for line in lines),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,  # Otherwise one stray quote swallows the rows below it.
    )
    rows, number = [], 1
    try:
        for cells in reader:
            rows.append(GridRow(number, tuple(cells)))  # The garbage collector stops visiting a tuple of strings.
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'Row {number:,} has a stray or unclosed quote ({error}). Inside quotes, write a quote as "".'
        ) from None
    return Grid(rows, separator)


def _sniff(text: str) -> str:
    import clevercsv

    lines = [match[0] for match in islice(re.finditer(r"(?m)^(?!#|```).*\S.*", text), SAMPLE_LINES)]
    lines = lines[-max(SAMPLE_CHARACTERS // len(lines[-1]), 3) :] if lines else []
    sample = "\n".join(line.strip(" ")[:SAMPLE_CHARACTERS] for line in lines)
    # Spaces separate only where nothing else does, as they are common inside names and labels.
    marks = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in lines) > len(lines)]
    if len(marks) > 1:
        dialect = clevercsv.Detector().detect(sample, delimiters=marks)
        if not dialect or not dialect.delimiter:
            raise InputError(f"The separator could be {' or '.join(map(repr, marks))}. Name it with --separator.")
        return str(dialect.delimiter)
    if marks == [","]:  # They are decimal commas if each stands inside a number of its own.
        fields = [field for field in lines[-1].split() if "," in field]
        if len(fields) > 1 and all(re.fullmatch(r"[-+]?\d+,\d+", field) for field in fields):
            return " "
    return marks[0] if marks else " "


def workbook(raw: bytes, sheet: str | None) -> Grid:
    """The rows of the named sheet, or of the only one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"No sheet is called {sheet!r}. The sheets are {listed(book.sheet_names)}.")
        names = [sheet] if sheet else book.sheet_names
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise InputError(f"Not a workbook, an npz file or an archive of one file ({error}).") from None
    tables = [found for found in sheets if found.width > 1] or [found for found in sheets if found.width]
    if len(tables) > 1:
        raise InputError(f"Several sheets hold tables: {listed(t.name for t in tables)}. Choose one with --sheet.")
    if not tables:
        return Grid([])
    top = (tables[0].start or (0, 0))[0] + 1
    rows = [GridRow(number, [_text(value) for value in row]) for number, row in enumerate(tables[0].to_python(), top)]
    return Grid(rows, notes=[f"read the sheet {tables[0].name!r}"] if len(sheets) > 1 else [])


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    return text + "0" if AMBIGUOUS.fullmatch(text) else text  # A stored 1.234 must never be taken for 1234.

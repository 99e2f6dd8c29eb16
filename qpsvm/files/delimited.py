"""CSV, TSV and text aligned by spaces."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from qpsvm.errors import InputError
from qpsvm.files.layout import HEAD_ROWS, arrange
from qpsvm.files.records import Format, Table
from qpsvm.files.unpacking import CELL_BYTES, NUMBER_BYTES, require
from qpsvm.preparation import Preparation
from qpsvm.preparation.cells import PLAIN, is_word, readings

SAMPLE_LINES = 60  # Enough to outnumber a title.
SAMPLE_CHARACTERS = 20_000  # Sniffing tries every dialect on the sample, so wide rows are limited too.
HEAD_LINES = 2 * HEAD_ROWS  # Room for the longest title, and as many rows again.

_OPAQUE = re.compile(r'"[^"]*"|[^\s,;|"]{40,}')  # Quotes hide marks, and CleverCSV is quadratic in a word's length.
_OTHER_MARK = re.compile(r"\d[,\uff0c]|[,\uff0c]\d|\.\d{3}\.")  # A sign that a point may mark thousands.


def parse(text: str, form: Format, known: Preparation | None) -> Table:
    text = (text.replace("\0", "") if "\0" in text else text).rstrip("\x1a\n")
    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(form.separator or "", form.separator) or _sniff(text)
    if len(separator) != 1 or separator in '"\n\r':
        raise InputError(f"The separator must be one character, tab or space, not {separator!r}.")
    line_bytes = 6 * len(text) + 2 * CELL_BYTES * (lines := text.count("\n") + 1)
    require(line_bytes, f"{lines:,} lines")
    with suppress(ValueError):  # Every complaint is made by the reading that goes cell by cell.
        if lines > HEAD_LINES and (table := _long_table(text, separator, form, known)):
            return replace(table, separator=separator)
    require(line_bytes + CELL_BYTES * text.count(separator), f"{lines:,} lines")
    return replace(arrange(_rows(text, separator), form.header, known), separator=separator)


def _rows(text: str, separator: str) -> dict[int, Any]:
    lines = (line.replace("\t", " ").strip() if separator == " " else line.rstrip(" \n") for line in io.StringIO(text))
    # Without `strict`, one stray quote swallows the rows below it.
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    rows, number = {}, 1
    try:
        for cells in reader:
            rows[number] = tuple(cells)  # The garbage collector stops visiting a tuple of strings.
            number = reader.line_num + 1
    except csv.Error as error:
        advice = 'Inside quotes, write a quote as "". Or name the --separator.'
        raise InputError(f"Row {number:,} has a stray or unclosed quote ({error}). {advice}") from None
    return rows


def _long_table(text: str, separator: str, form: Format, known: Preparation | None) -> Table | None:
    """A table with one row on each line and nothing in doubt. Its first lines give the layout, and NumPy the rest."""
    lines, inside = text.split("\n"), f"[^{re.escape(separator)}\\n]"
    head = arrange(_rows("\n".join(lines[:HEAD_LINES]), separator), form.header, known)
    lone_words = (is_word(cells[0]) and cells[0] not in cells[1:] for cells in head.columns)
    if not any(all(map(readings, cells)) for cells in head.columns) or (not head.named and any(lone_words)):
        return None  # Only all the rows can show whether the first is a header.
    if '"' in text and '"' in re.sub(f'"(?<!{inside}")[^"\\n]*"(?!{inside})', "", text):
        return None  # NumPy would let a stray quote pass.
    body, places = lines[head.row_numbers[0] - 1 :], range(len(head.names))
    load: Any = partial(np.loadtxt, comments=None, delimiter=separator.strip(" ") or None, quotechar='"', ndmin=1)

    @cache
    def columns(numeric: frozenset[int] = frozenset()) -> list[Any]:
        line_bytes = CELL_BYTES * (len(places) - len(numeric) + 2) + NUMBER_BYTES * len(numeric)
        require(4 * len(text) + len(body) * line_bytes, f"{len(body):,} lines")
        rows = load(body, [(str(j), float if j in numeric else object) for j in places])
        return [rows[str(j)].copy() if j in numeric else rows[str(j)].tolist() for j in places]

    def reread(j: int, rows: Sequence[int]) -> list[str]:
        is_whole = isinstance(rows, range)
        return columns()[j][: len(rows)] if is_whole else list(load([body[i] for i in rows], object, usecols=j))

    table = replace(head, row_numbers=range(head.row_numbers[0], len(lines) + 1), reread=reread)
    plain = frozenset(j for j in places if all(map(PLAIN.fullmatch, head.columns[j])))
    with suppress(ValueError):
        if plain and (form.decimal or ("," if separator == ";" else ".")) == ".":
            texts = (cells for cells in columns(plain) if isinstance(cells, list))
            if len(columns(plain)[0]) == len(body) and not any(_OTHER_MARK.search("\n".join(cells)) for cells in texts):
                return replace(table, columns=columns(plain))
    no_blank_row = len(columns()[0]) == len(body) and all(map(str.strip, map("".join, zip(*columns(), strict=True))))
    return replace(table, columns=columns()) if no_blank_row else None


def _sniff(text: str) -> str:
    lines = [match[0] for match in islice(re.finditer(r"(?m)^(?!#[# ]|```).*\S.*", text), SAMPLE_LINES)]
    lines = lines[-max(SAMPLE_CHARACTERS // len(lines[-1]), 3) :] if lines else []
    lines = [_OPAQUE.sub('"a"', line.strip(" ")[:SAMPLE_CHARACTERS]) for line in lines]
    # Spaces separate only where nothing else does, as they are common inside names and labels.
    if not (marks := [mark for mark in ",;\t|" if 2 * sum(mark in line for line in lines) > len(lines)]):
        return " "
    fields, cells = lines[-1].split(), re.split(f"[{''.join(marks)}]", lines[-1])
    numbers, is_even = sum(map(bool, map(readings, fields))), len({len(line.split()) for line in lines}) == 1
    commas = [re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", field) for field in fields if "," in field]
    crowded = is_even and any(is_word(cell) and not any(map(is_word, cell.split())) for cell in cells)
    if (marks == [","] and len(commas) > 1 and all(commas)) or (marks == ["\t"] and crowded):
        return " "  # The commas are decimal commas, or the tab is one more space among aligned numbers.
    if all(map(is_word, cells)) and (2 * numbers > len(fields) or (numbers and is_even)):
        marks.append(" ")
    elif len(marks) > 1:
        import clevercsv

        dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=marks)
        marks = [dialect.delimiter] if dialect and dialect.delimiter else marks
    if len(marks) > 1:
        raise InputError(f"The separator could be {' or '.join(map(repr, marks))}. Name it with --separator.")
    return marks[0]

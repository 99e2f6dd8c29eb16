"""Spreadsheets, read by calamine."""

import io
import re
import zipfile
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import fromstring

from qpsvm._util.display import listed
from qpsvm.errors import InputError, TooLargeError
from qpsvm.files.layout import arrange
from qpsvm.files.records import Format, Table
from qpsvm.files.unpacking import CELL_BYTES, read_all, refusing, require
from qpsvm.preparation import Preparation
from qpsvm.preparation.cells import AMBIGUOUS

MOST_EMPTY, ANY_AREA_BELOW = 100, 1 << 20  # Empty cells for each filled one, beyond which a cell has gone astray.

_COLUMN = re.compile(rb'r="([A-Z]{1,9}+)\d++"[^>/]*+>')  # Of a filled cell.
_ROW = re.compile(rb'r="[A-Z]++(\d++)"[^>/]*+>(?:[^r]*+r="[A-Z]++\1")*+')  # The same, once for the cells of a row.
_UNCOMPUTED = re.compile(rb' r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')


def parse(raw: bytes, form: Format, known: Preparation | None) -> Table:
    """The table of the named sheet, or of the only visible one that holds a table."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with refusing("workbook", "An archive must be a workbook, an npz file, or hold just one file."):
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        if form.sheet is not None and form.sheet not in book.sheet_names:
            raise InputError(f"No sheet is called {form.sheet!r}. The sheets are {listed(book.sheet_names)}.")
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        uncomputed = {name: _inspect(raw, name) for name in ([form.sheet] if form.sheet else visible)}
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in uncomputed]
        tables = [sheet for sheet in sheets if sheet.width > 1] or [sheet for sheet in sheets if sheet.width]
        if len(tables) > 1:
            raise InputError(f"Several sheets hold tables: {listed(t.name for t in tables)}. Choose one with --sheet.")
        if not tables:
            raise InputError("No visible sheet holds data.")
        if place := uncomputed[(sheet := tables[0]).name]:
            raise InputError(f"Cell {place} has a formula but no value. Open the file in a spreadsheet and save it.")
        values: Any = enumerate(sheet.to_python(preserve_errors=True), (sheet.start or (0, 0))[0] + 1)
    table = arrange({number: tuple(map(_text, row)) for number, row in values}, form.header, known)
    return replace(table, notes=[f"read the sheet {sheet.name!r}"] * (len(sheets) > 1) + table.notes)


def _inspect(raw: bytes, sheet: str) -> str | None:
    """Refuse a sheet too large for calamine, which holds its whole rectangle. Give a formula that has no value."""
    if not raw.startswith(b"PK") or "xl/workbook.xml" not in (archive := zipfile.ZipFile(io.BytesIO(raw))).namelist():
        return None
    book, links = (fromstring(read_all(archive.open(f"xl/{n}"))) for n in ("workbook.xml", "_rels/workbook.xml.rels"))
    entry = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
    key = next(value for name, value in entry.items() if name.endswith("}id"))
    path = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    xml = read_all(archive.open(path[1:] if path.startswith("/") else f"xl/{path}"))
    if filled := _COLUMN.findall(xml):
        letters, bottom = max(set(filled), key=lambda name: (len(name), name)), max(map(int, _ROW.findall(xml)))
        area = bottom * sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters)))
        if area > max(ANY_AREA_BELOW, MOST_EMPTY * len(filled)):
            raise TooLargeError(f"Sheet {sheet!r} reaches {letters.decode()}{bottom}. Delete its stray cells.")
        require(2 * CELL_BYTES * area, f"{area:,} cells")
    formula = _UNCOMPUTED.search(xml) if b"<f" in xml else None
    return formula[1].decode() if formula else None


def _text(value: object) -> str:
    if type(value) is float:
        text = repr(value).removesuffix(".0")
        is_doubtful = text[-4:-3] == "." and AMBIGUOUS.fullmatch(text)  # A stored 1.234 must not be taken for 1234.
        return text + "0" if is_doubtful else text
    return str(value).upper() if isinstance(value, bool) else str(getattr(value, "value", value))

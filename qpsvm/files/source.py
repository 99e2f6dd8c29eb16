"""From a path, a built-in name or a data frame to parsed records. A file's content decides its format, once."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from qpsvm.errors import InputError, TooLargeError
from qpsvm.files import arrays, delimited, libsvm, typed, unpacking, workbook
from qpsvm.files.records import Format, Matrix, Table
from qpsvm.files.rows import without_totals
from qpsvm.preparation import Preparation

Source: TypeAlias = str | os.PathLike[str] | Any  # Or a pandas data frame.


def is_built_in(source: Source) -> bool:
    """A file of the same name comes first."""
    return isinstance(source, str) and source in typed.BUILT_IN and not Path(source).is_file()


def name_of(source: Source) -> str:
    name = str(source) if isinstance(source, str | os.PathLike) else "the data frame"
    return f"the built-in {name}" if is_built_in(source) else name


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except (InputError, TooLargeError) as error:
        raise type(error)(f"{name_of(source)}: {error}") from None


def parse(source: Source, form: Format, known: Preparation | None = None) -> Table | Matrix:
    """The records of a source. `known` describes the training file, when this one is to be predicted."""
    if form.decimal not in (None, ".", ",") or form.index_base not in (None, 0, 1):
        raise InputError(f"The decimal mark must be '.' or ',' and the index base 0 or 1, not as in {form}.")
    records = _records(source, form, known)
    if not records.row_numbers or (isinstance(records, Table) and not records.columns):
        raise InputError("It has no rows of data.")
    return without_totals(replace(records, decimal=form.decimal)) if isinstance(records, Table) else records


def _records(source: Source, form: Format, known: Preparation | None) -> Table | Matrix:
    if is_built_in(source):
        return typed.sample(str(source))
    if not isinstance(source, str | os.PathLike):
        return typed.from_frame(source)
    raw, members = unpacking.content(source)
    if arrays.is_npz(members):
        return arrays.npz(raw)
    if members or raw.startswith(b"\xd0\xcf\x11\xe0"):  # The second is the signature of .xls.
        return workbook.parse(raw, form, known)
    if raw.startswith(b"PAR1\x15"):
        return typed.parquet(raw)
    if arrays.is_mat(raw):
        return arrays.mat(raw)
    text = _decoded(raw, form.encoding)
    del raw
    if typed.ARFF.match(text):
        return typed.arff(text)
    if form.separator is None and libsvm.recognises(text, known):
        return libsvm.parse(text, form.index_base, known)
    return delimited.parse(text, form, known)


def _decoded(raw: bytes, encoding: str | None) -> str:
    # Unicode encodings identify themselves. Legacy code pages do not, least of all among digits, so none is guessed.
    encoding = encoding or json.detect_encoding(raw)
    try:
        return io.TextIOWrapper(io.BytesIO(raw), encoding).read().removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Try cp1252, cp1251, shift_jis or gbk.") from None
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line:,} is not {encoding} text, nor is this an xlsx, npz, Parquet or MATLAB file. Save text as "
            "UTF-8 or name its encoding, as in --encoding cp1252 (Western), cp1251 (Cyrillic), shift_jis or gbk."
        ) from None

"""From a path or a built-in name to parsed records. A file's content decides its format, never its name."""

import bz2
import gzip
import io
import json
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
from scipy import sparse

from qpsvm._util.display import listed
from qpsvm.errors import InputError
from qpsvm.files import libsvm
from qpsvm.files.bulk import long_table
from qpsvm.files.grids import delimited, workbook
from qpsvm.files.layout import arrange
from qpsvm.files.records import Format, Matrix, Table
from qpsvm.files.samples import BUILT_IN, sample
from qpsvm.preparation import Preparation

Source: TypeAlias = str | os.PathLike[str]

_UNPACK: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
}
_DAMAGED = (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, RuntimeError)


def is_built_in(source: Source) -> bool:
    """A file of the same name comes first."""
    return source in BUILT_IN and not Path(source).is_file()


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def parse(source: Source, form: Format, known: Preparation | None = None) -> Table | Matrix:
    """The records of a file. `known` describes the training file, when this one is to be predicted."""
    if is_built_in(source):
        return sample(str(source))
    try:
        raw = sys.stdin.buffer.read() if source == "-" else Path(source).expanduser().read_bytes()
    except FileNotFoundError:
        raise InputError(f"No such file. The built-in data sets are {listed(BUILT_IN)}.") from None
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror}.") from None
    try:
        raw, members = _unpacked(raw)
    except _DAMAGED as error:
        raise InputError(f"The compressed file is damaged or cut short ({error}). Get a new copy.") from None
    if members and all(name.endswith(".npy") for name in members):
        return _npz(raw)
    if members or raw.startswith(b"\xd0\xcf\x11\xe0"):  # The second is the signature of .xls.
        return arrange(workbook(raw, form.sheet), form.header, known)
    text = _decoded(raw, form.encoding)
    if form.separator is None and libsvm.recognises(text):
        return libsvm.parse(text)
    return long_table(text, form, known) or arrange(delimited(text, form.separator), form.header, known)


def _unpacked(raw: bytes) -> tuple[bytes, list[str]]:
    """The bytes without their compression, and the members if they are an archive of several files."""
    raw = next((unpack(raw) for magic, unpack in _UNPACK.items() if raw.startswith(magic)), raw)
    if not raw.startswith(b"PK\x03\x04"):
        return raw, []
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(members) == 1 and not members[0].endswith(".npy"):
            return archive.read(members[0]), []
    return raw, members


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
            f"Line {line:,} is not {encoding} text. If this is a table or a LIBSVM file, save it as UTF-8 or "
            "name its encoding, as in --encoding cp1252 (Western), cp1251 (Cyrillic), shift_jis or gbk."
        ) from None


def _npz(raw: bytes) -> Matrix:
    try:
        with np.load(io.BytesIO(raw), allow_pickle=False) as archive:
            arrays = dict(archive)
        if {"format", "shape", "data"} <= arrays.keys():
            X = sparse.csr_array(sparse.load_npz(io.BytesIO(raw)), dtype=float)
            libsvm.check_width(X.shape[1], X.nnz, "The matrix")
            return Matrix(X, arrays.get("y"), range(1, X.shape[0] + 1))
    except InputError:
        raise
    except _DAMAGED as error:
        raise InputError(f"Cannot read the arrays ({error}). Save numbers or strings, not Python objects.") from None
    by_rank = sorted(arrays.values(), key=lambda array: (-array.ndim, -array.size))
    by_name = {name.lower(): array for name, array in arrays.items()}
    if "x" in by_name and ("y" in by_name or len(arrays) == 1):
        X, y = by_name["x"], by_name.get("y")
    else:
        X, y = by_rank[0], by_rank[1] if len(arrays) == 2 else None
        X = X if len(arrays) <= 2 else np.empty(0)
    if X.ndim != 2 or not X.size or X.dtype.kind not in "biuf" or (y is not None and y.size != len(X)):
        found = listed(f"{name} {array.dtype} {array.shape}" for name, array in arrays.items())
        raise InputError(f"Expected a matrix of numbers X and one label per row y, but found {found}.")
    if y is not None:
        y = y.ravel().astype(str) if y.dtype.kind == "S" else y.ravel()
    return Matrix(X.astype(float), y, range(1, len(X) + 1))

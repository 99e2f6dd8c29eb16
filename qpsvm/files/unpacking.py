"""A file's bytes, without their compression and within the memory budget."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from qpsvm import memory
from qpsvm.errors import InputError, QPSVMError, TooLargeError

CHUNK = 1 << 23
COPIES = 4  # Of its own size, the least memory in which a file is parsed: its bytes, text, lines and numbers.
MOST_RATIO, ANY_RATIO_BELOW = 1000, 64 << 20  # Real data shrinks 3 to 100 times. Little but a constant shrinks more.
CELL_BYTES, NUMBER_BYTES = 100, 32  # A short text with the lists that point to it, and a float64 with its copies.

_UNPACK: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


@contextmanager
def refusing(what: str, advice: str) -> Iterator[None]:
    """Around another library's parser, which may raise any exception for a damaged file."""
    try:
        yield
    except QPSVMError:
        raise
    except MemoryError:
        raise TooLargeError(f"The {what} does not fit in memory, or is damaged. {advice}") from None
    except Exception as error:
        raise InputError(f"The {what} is damaged or cut short, or of another kind ({error}). {advice}") from None


def content(source: str | os.PathLike[str]) -> tuple[bytes, list[str]]:
    """The bytes, and the members if they are an archive of several files."""
    try:
        path = Path(source).expanduser()
        with nullcontext(sys.stdin.buffer) if source == "-" else path.open("rb") as file:
            _check_size(size := 0 if source == "-" else path.stat().st_size, None)
            raw = file.read() if size else read_all(file)  # A pipe has no size.
    except OSError as error:
        raise InputError(f"{error.strerror}. Cannot read it as a file, or as a built-in set such as iris.") from None
    with refusing("compressed file", "Get a new copy."):
        if unpack := next((unpack for magic, unpack in _UNPACK.items() if raw.startswith(magic)), None):
            raw = read_all(unpack(packed := io.BytesIO(raw)), packed)
        if not raw.startswith(b"PK\x03\x04"):
            return raw, []
        archive = zipfile.ZipFile(io.BytesIO(raw))
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        holds_arrays = all(name.endswith(".npy") for name in members)  # Their zeros may shrink without limit.
        _check_size(sum(member.file_size for member in archive.infolist()), None if holds_arrays else len(raw))
        return (read_all(archive.open(members[0])), []) if len(members) == 1 and not holds_arrays else (raw, members)


def read_all(file: Any, packed: io.BytesIO | None = None) -> bytes:
    """All that a file gives, checked as it grows. `packed` is what it is being unpacked from."""
    whole = io.BytesIO()
    while whole.write(file.read(CHUNK)):
        _check_size(whole.tell(), packed.tell() if packed else None)
    return whole.getvalue()


def _check_size(size: int, packed: int | None) -> None:
    if packed and size > max(ANY_RATIO_BELOW, MOST_RATIO * packed):
        raise TooLargeError(f"It expands over {MOST_RATIO:,} times. If it really is data, unpack it first.")
    require(COPIES * size, f"{size / 2**20:,.0f} MiB or more")


def require(n_bytes: int, what: str) -> None:
    memory.require(n_bytes, f"Reading {what}", "Use fewer rows, or a machine with more memory.", afresh=False)

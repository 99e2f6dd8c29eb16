"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from qpsvm.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():  # A pipe or a device is written to, not replaced.
        yield Path(path)
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    scratch = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def check_output(path: str | os.PathLike[str], *inputs: str) -> None:
    """Refuse before the work starts a path that cannot be written, or whose loss would be a slip."""
    target = Path(path).resolve()
    if any(target.is_file() and os.path.isfile(source) and target.samefile(source) for source in inputs):
        raise InputError(f"The output {path} is also an input, and would be overwritten. Choose another name.")
    if target.is_dir():
        raise InputError(f"The output {path} is a folder. Name a file.")
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device.
        return
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise InputError(f"Cannot write {path}: it or its folder is read-only.")

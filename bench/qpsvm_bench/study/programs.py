"""The executables and shared libraries that a backend uses, found by Python's audit events.

The worker notes each in a journal before it is used, so that a library is known even if it then kills the process.
A program goes by its bare name, to be found on the PATH, or by its path: from the study's folder if it lies within.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

PREFIX = "file:"
"""What sets these apart from packages, among a row's versions."""
SCRIPT_BYTES = 100_000
"""The part of a shell script in which the programs that it calls are looked for."""
_LIBRARY = re.compile(r"\.(so|dylib|dll)(\.\d+)*\Z")
_WORD = re.compile(r"[\w./+-]+")
_SYSTEM = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", os.path.join(sys.base_prefix, "lib", ""))

_journal: Path | None = None
_watching = False
_noted: set[tuple[str, str]] = set()


def keep_journal(journal: Path) -> None:
    """In the worker, once."""
    global _journal
    _journal = journal
    sys.addaudithook(_hear)


@contextmanager
def watching() -> Iterator[None]:
    """Around a backend's own code. Others, such as threadpoolctl, load libraries too."""
    global _watching
    _watching = _journal is not None
    try:
        yield
    finally:
        _watching = False


def note_loaded() -> None:
    """Libraries that came without an event, as through cffi or an extension module."""
    for path in filter(_is_own_library, _mapped()):
        _note("library", path)


def _mapped() -> set[str]:
    with suppress(OSError):
        return set(re.findall(r"(?m) (/.+)$", os.fsdecode(Path("/proc/self/maps").read_bytes())))
    return {each.path for each in getattr(psutil.Process(), "memory_maps", list)()}


def _hear(event: str, args: tuple[Any, ...]) -> None:
    if not _watching:
        return
    if event == "subprocess.Popen":
        _note_command(args[0], args[1], args[2])
    elif event in ("os.exec", "os.posix_spawn"):
        _note_command(args[0], args[1], None)
    elif event == "os.system":
        _note_command("sh", ["sh", "-c", args[0]], None)
    elif event == "ctypes.dlopen" and args[0]:
        name = os.fsdecode(args[0])
        places = [*os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), "/usr/local/lib"]
        found = [name] if os.sep in name else [os.path.join(place, name) for place in places if place]
        if path := next(filter(os.path.isfile, found), None):
            _note("library", os.path.abspath(path))


def _note_command(program: Any, arguments: Any, cwd: Any) -> None:
    words = list(map(os.fsdecode, [arguments] if isinstance(arguments, str | bytes) else arguments))
    folder = os.fsdecode(cwd or "")
    programs = [os.fsdecode(program or words[0])]
    if words[1:2] == ["-c"] and programs[0].endswith("sh"):  # A shell's command line.
        words = [word for line in words[2:3] for word in (*_WORD.findall(line), *re.findall(r"['\"](.+?)['\"]", line))]
        programs += words[:1]
    for name in programs:
        _note("program", os.path.abspath(os.path.join(folder, name)) if os.sep in name else name)
    for word in words:
        if os.path.isfile(path := os.path.abspath(os.path.join(folder, word))):
            _note("argument", path)


def _note(kind: str, name: str) -> None:
    if _journal is not None and (kind, name) not in _noted:
        _noted.add((kind, name))
        with _journal.open("a") as file:
            file.write(json.dumps([kind, name]) + "\n")


class Journal:
    """In the parent: what one backend's processes have used, each with its digest when it was first seen."""

    def __init__(self, path: Path, folder: str) -> None:
        path.write_text("")
        self.path, self._folder, self._began = path, folder, path.stat().st_mtime_ns
        self._seen: set[str] = set()
        self._versions: dict[str, str | None] = {}

    def versions(self) -> dict[str, str | None]:
        for line in self.path.read_text().split("\n")[:-1]:
            if line not in self._seen:
                self._seen.add(line)
                kind, name = json.loads(line)
                if kind != "argument" or self._is_code(name):
                    self._add(name)
        return dict(self._versions)

    def _is_code(self, argument: str) -> bool:
        """A script or an archive that is given to a program was there before. The QP and the answer are new files."""
        return os.path.isfile(argument) and os.stat(argument).st_mtime_ns < self._began

    def _add(self, name: str) -> None:
        is_within = Path(name).is_relative_to(self._folder)
        key = PREFIX + (os.path.join(".", os.path.relpath(name, self._folder)) if is_within else name)
        if key in self._versions or _is_installed(name):
            return
        self._versions[key] = version(key, self._folder)
        if file := _located(key, self._folder):
            for needed in _needs(file):
                self._add(needed)


def version(key: str, folder: str) -> str | None:
    if not (file := _located(key, folder)):
        return None
    with suppress(OSError), open(file, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:12]
    return None


def _located(key: str, folder: str) -> str | None:
    name = key.removeprefix(PREFIX)
    file = os.path.normpath(os.path.join(folder, name)) if os.sep in name else shutil.which(name)
    return file if file and os.path.isfile(file) else None


def _needs(file: str) -> list[str]:
    """The programs that a script names by their paths, or the libraries that a binary is linked to."""
    with suppress(OSError), open(file, "rb") as content:
        head = content.read(SCRIPT_BYTES)
        if head.startswith(b"\x7fELF") and shutil.which("ldd"):
            listing = subprocess.run(["ldd", file], capture_output=True, check=False).stdout
            found = re.findall(r"(?m)^\s*(?:.* => )?(.*/.*) \(0x", os.fsdecode(listing))
            return [path for path in map(os.path.abspath, found) if _is_own_library(path)]
        if head.startswith(b"#!") or file.endswith(".sh"):
            words = {word for word in _WORD.findall(os.fsdecode(head.partition(b"\n")[2])) if os.sep in word}
            # A path may be whole, or follow the script's own folder, as in "$(dirname $0)/solver".
            paths = {os.path.abspath(path) for word in words for path in (word, f"{os.path.dirname(file)}/{word}")}
            return sorted(path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK))
    return []


def _is_installed(path: str) -> bool:
    """Whether it belongs to a package, whose version stands for it."""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def _is_own_library(path: str) -> bool:
    return bool(_LIBRARY.search(path)) and not path.startswith(_SYSTEM) and not _is_installed(path)

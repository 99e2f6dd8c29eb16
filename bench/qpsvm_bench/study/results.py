"""A study's folder: `results.jsonl` holds the rows of the study as it now stands, one line each."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qpsvm import InputError
from qpsvm._util.atomic import replacing
from qpsvm_bench.study.fields import first_fault

FORMAT = 1
RESULTS = "results.jsonl"
SUPERSEDED = "superseded.jsonl"
"""Rows of earlier data, settings or versions. They come back when the study does."""
REDO = "Delete that line, and its run is redone."

ResultRow = dict[str, Any]


def read(folder: str | os.PathLike[str]) -> list[ResultRow]:
    """The rows of the study in `folder`, or of a results file."""
    path = Path(folder) if Path(folder).is_file() else Path(folder) / RESULTS
    if path.suffix == ".toml":
        raise InputError(f"{path} is a study. Name the folder of its results, which `run` took as --out.")
    if not (rows := _rows(path)):
        raise InputError(f"{folder} holds no results. Make them with: qpsvm-bench run STUDY.toml --out {folder}")
    return rows


def versions(rows: list[ResultRow]) -> dict[str, str]:
    """Every version that took part in these rows."""
    found = defaultdict(set)
    for row in rows:
        for name, version in row["versions"].items():
            found[name].add(str(version))
    return {name: " and ".join(sorted(found[name])) for name in sorted(found)}


def _rows(path: Path) -> list[ResultRow]:
    lines = path.read_bytes().rstrip().splitlines() if path.exists() else []
    rows = []
    for number, line in enumerate(lines, 1):
        where = f"Line {number} of {path}"
        try:
            row = json.loads(line, parse_int=_integer)
        except (ValueError, RecursionError):
            if not line.strip() or (number == len(lines) and line.startswith(b"{")):  # Cut short by a kill.
                continue
            raise InputError(f"{where} is not JSON. {REDO}") from None
        found = row.get("format") if isinstance(row, dict) else None
        if found != FORMAT:
            raise InputError(
                f"{where} has format {found!r:.40}, and this qpsvm reads format {FORMAT}. "
                "Use the qpsvm that wrote it, or another folder."
            )
        if fault := first_fault(row):
            raise InputError(f"{where} has {fault}. {REDO}")
        # A lone surrogate, as from a file name that is not UTF-8, could not be written to a report.
        rows.append(json.loads(json.dumps(row, ensure_ascii=False).encode(errors="replace")))
    return rows


def _integer(digits: str) -> float:
    """One that NumPy could hold only as an object is read as a float."""
    return int(digits) if abs(float(digits)) < 2**63 else float(digits)


def _lines(rows: Iterable[ResultRow]) -> bytes:
    return "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows).encode()


class Store:
    """The folder, open for writing."""

    def __init__(self, folder: Path) -> None:
        self._results, self._superseded = folder / RESULTS, folder / SUPERSEDED
        self.old = list({json.dumps(row): row for row in _rows(self._superseded) + _rows(self._results)}.values())

    def keep(self, rows: list[ResultRow]) -> None:
        """Make `rows` the results, and set the other old rows aside. A kill between two steps loses none."""
        kept = set(map(id, rows))
        rest = [row for row in self.old if id(row) not in kept]
        steps = [(self._superseded, self.old)] * bool(rest) + [(self._results, rows), (self._superseded, rest)]
        for path, content in steps:
            with replacing(path) as scratch:
                scratch.write_bytes(_lines(content))
        if not rest:
            self._superseded.unlink()

    def append(self, row: ResultRow) -> None:
        with self._results.open("ab") as file:
            file.write(_lines([row]))
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def writing(folder: Path) -> Iterator[Store]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another study is writing to {folder}. Wait for it, or choose another folder.") from None
    with lock:
        yield Store(folder)

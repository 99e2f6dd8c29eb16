"""A study's folder: `results.jsonl` holds the rows of the study as it now stands, one line each."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from qpsvm import InputError
from qpsvm._util.atomic import replacing
from qpsvm_bench.study.fields import FORMATS, first_fault
from qpsvm_bench.study.migration import from_format_1

if TYPE_CHECKING:
    import pandas as pd

FORMAT = max(FORMATS)
RESULTS = "results.jsonl"
SUPERSEDED = "superseded.jsonl"
"""Rows of earlier data, settings or versions. They come back when the study does."""
REDO = "Delete that line, and its run is redone."
NESTED = ("settings", "options", "counts", "timings")
"""Fields whose entries are columns of a frame, in the order in which they get their names."""

ResultRow = dict[str, Any]


class Results(list[ResultRow]):
    """A study's rows, each a dict."""

    def to_frame(self) -> "pd.DataFrame":
        """One row for each run, with a column for each setting, option, count and timing."""
        import pandas as pd

        frame = pd.DataFrame(self).drop(columns=[*NESTED, "decisions", "curve", "versions", "machine"])
        for (field, name), column in self.columns().items():
            values = [row[field].get(name) for row in self]
            frame[column] = [float(value) if value in ("inf", "-inf") else value for value in values]
        return frame

    def columns(self) -> dict[tuple[str, str], str]:
        """The column of each entry of a nested field: its name or, if that is taken, one like `options.gamma`."""
        taken, columns = {field for row in self for field in row}, {}
        entries = dict.fromkeys((nested, name) for nested in NESTED for row in self for name in row[nested])
        for field, name in entries:
            columns[field, name] = f"{field}.{name}" if name in taken or field == "timings" else name
            taken.add(name)
        return columns


def home(folder: str | os.PathLike[str]) -> Path:
    """The folder of a study's results, which may be named by their file."""
    return Path(folder).parent if Path(folder).is_file() else Path(folder)


def read(folder: str | os.PathLike[str]) -> Results:
    """The rows of the study in `folder`, or of a results file."""
    path = Path(folder) if Path(folder).is_file() else Path(folder) / RESULTS
    if path.suffix == ".toml":
        raise InputError(f"{path} is a study. Name the folder of its results, which `run` took as --out.")
    if not (rows := _rows(path)):
        raise InputError(f"{folder} holds no results. Make them with: qpsvm-bench run STUDY.toml --out {folder}")
    return Results(rows)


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
        if type(found) is not int or found not in FORMATS:
            raise InputError(
                f"{where} has format {found!r:.40}, and this qpsvm reads formats up to {FORMAT}. "
                "Use the qpsvm that wrote it, or another folder."
            )
        if fault := first_fault(row):
            raise InputError(f"{where} has {fault}. {REDO}")
        # A lone surrogate, as from a file name that is not UTF-8, could not be written to a report.
        row = json.loads(json.dumps(row, ensure_ascii=False).encode(errors="replace"))
        rows.append(from_format_1(row) if found == 1 else row)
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

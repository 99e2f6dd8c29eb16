"""What `compare` found, and how it is shown."""

from __future__ import annotations

import textwrap
from dataclasses import asdict, dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from qpsvm._util.display import counted, html_table, plain, text_table
from qpsvm.models.model import Model
from qpsvm.solving.solution import Solution

if TYPE_CHECKING:
    from pandas import DataFrame

WIDTH = 110
"""Columns of the terminal that the report fits."""
_HEADER = ("backend", "status", "seconds", "iter", "raw gap", "KKT", "b", "SVs", "distance", "verdict")


@dataclass(frozen=True)
class Row:
    """One backend. Over several pairs of classes, work is summed and every error is the worst."""

    backend: str
    status: str
    """A `Status`, or "skipped"."""
    verdict: str
    """One of reference, agrees, differs, inexact, rescued, failed and skipped. Only the first two count as agreeing."""
    seconds: float | None = None
    """Set-up, solve, refinement and certificate, without the shared dense kernel matrix."""
    iterations: int | None = None
    objective: float | None = None
    raw_gap: float | None = None
    violation: float | None = None
    b: float | list[float] | None = None
    n_support: int | None = None
    distance: float | None = None
    """From the reference: see `Agreement.distance`."""
    rescued: bool = False
    note: str = ""
    accuracy: float = 0.0
    """The best that the backend declares, if its first answer missed `tol` and was held to this instead."""
    reproducer: str = ""
    """Where its failure was saved, or why it was not, as a sentence."""

    @property
    def agrees(self) -> bool:
        return self.verdict in ("reference", "agrees")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    title: str
    rows: tuple[Row, ...]
    unique: bool
    """Whether every optimum was shown to be unique, so that alphas were compared entry by entry."""
    kernel_seconds: float
    solutions: dict[str, tuple[Solution, ...]]
    """For each backend that ran, one per QP."""
    models: dict[str, Model]
    """For each backend that gave an answer, if data was given."""

    @property
    def agree(self) -> bool:
        """Whether every backend that ran is optimal, was accurate at its first try, and matches the reference."""
        return all(row.agrees or row.verdict == "skipped" for row in self.rows)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. What is missing or not finite is None."""
        rows = [asdict(row) | {"agrees": row.agrees} for row in self.rows]
        return {"agree": self.agree, "unique": self.unique, "kernel_seconds": self.kernel_seconds, "rows": rows}

    def to_frame(self) -> DataFrame:
        """A pandas frame with a row for each backend."""
        from pandas import DataFrame

        return DataFrame(self.to_dict()["rows"])

    def notes(self) -> list[str]:
        """What the table leaves unsaid, and then the verdict."""
        alike: dict[str, list[str]] = {}
        for row in self.rows:
            alike.setdefault(row.note, []).append(row.backend)
        notes = [f"{', '.join(names)}: {note.rstrip('.')}." for note, names in alike.items() if note]
        notes += [
            f"{row.backend} declares an accuracy of {row.accuracy:g}, and was held to that."
            for row in self.rows
            if row.accuracy
        ]
        notes += [f"{row.backend}: {row.reproducer}" for row in self.rows if row.reproducer]
        if any(isinstance(row.b, list) for row in self.rows):
            notes.append("b is the first pair's. Time and iterations are summed over the pairs; errors are the worst.")
        if self.kernel_seconds >= 0.001:
            notes.append(f"The shared dense kernel matrix took {self.kernel_seconds:.3f} s, which is in no row's time.")
        ran = [row for row in self.rows if row.verdict != "skipped"]
        if sum(row.distance is not None for row in ran) > 1:
            notes.append(
                "The optimum is unique, so alphas were compared. Distance is relative to the largest alpha."
                if self.unique
                else "Alpha may not be unique (repeats, low rank), so Q alpha was compared. Distance is in margins."
            )
        if not self.agree:
            agreeing = sum(row.agrees for row in ran)
            return [*notes, f"NO AGREEMENT: {len(ran) - agreeing} of {counted(len(ran), 'backend')} did not agree."]
        if len(ran) == 1:
            return [
                *notes,
                f"Only {ran[0].backend} ran. Its answer is certified, but there is none to compare it with.",
            ]
        return [*notes, f"All {len(ran)} backends{' that ran' * (len(ran) < len(self.rows))} agree."]

    def __repr__(self) -> str:
        cells = [_cells(row) for row in self.rows]
        widths = [max(map(len, column)) + 2 for column in zip(_HEADER, *cells, strict=True)]
        room = max(WIDTH - sum(widths[1:]) - 2, len(_HEADER[0]))
        cells = [[name if len(name) <= room else "~" + name[1 - room :], *rest] for name, *rest in cells]
        notes = [
            textwrap.fill(plain(note), WIDTH, subsequent_indent="  ", break_on_hyphens=False) for note in self.notes()
        ]
        return "\n".join([text_table(textwrap.fill(self.title, WIDTH), _HEADER, cells), "", *notes])

    def _repr_html_(self) -> str:
        notes = "<br>".join(escape(plain(note)) for note in self.notes())
        table = html_table(self.title, _HEADER, map(_cells, self.rows))
        return f'{table}<p class="tex2jax_ignore mathjax_ignore">{notes}</p>'


def _cells(row: Row) -> list[str]:
    b = row.b[0] if isinstance(row.b, list) else row.b
    figures = (row.seconds, row.iterations, row.raw_gap, row.violation, b, row.n_support, row.distance)
    formats = (".3f", ",", ".1e", ".1e", ".6g", ",", ".1e")
    shown = ["-" if value is None else format(value, how) for value, how in zip(figures, formats, strict=True)]
    return [plain(row.backend), row.status, *shown, row.verdict]

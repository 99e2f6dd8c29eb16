"""What a search found."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm._util.arrays import Array, Index
from qpsvm._util.display import counted, html_table, text_table
from qpsvm.models.model import Model
from qpsvm.tuning.grid import SMOOTHER, is_number, roughness

TIED = 1e-12
"""Mean scores that are this close, relative to their size, differ only by the order of their sums."""


@dataclass(frozen=True, eq=False)
class Cell:
    options: dict[str, Any]
    """Its value on each axis."""
    scores: Array
    """One for each fold. They are NaN if the cell failed."""
    error: str | None = None
    """Why it failed."""

    @property
    def score(self) -> float:
        return float(self.scores.sum()) / len(self.scores)

    @property
    def std(self) -> float:
        return float(self.scores.std())


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    axes: dict[str, list[Any]]
    cells: list[Cell]
    """Every combination of the axes' values, with the last axis varying fastest."""
    scoring: str
    model: Model | None = None
    """The best cell's, fitted to all rows."""

    @cached_property
    def ranks(self) -> Index:
        """From 1 for the best score. Tied cells share a rank, and those that failed come last."""
        scores = np.nan_to_num([cell.score for cell in self.cells], nan=-np.inf, neginf=np.finfo(float).min / 2)
        return 1 + len(scores) - np.sort(scores).searchsorted(scores * (1 + TIED * np.sign(scores)), side="right")

    @cached_property
    def best_index(self) -> int:
        return min((self.ranks == 1).nonzero()[0].tolist(), key=lambda at: roughness(self.cells[at].options))

    @property
    def best(self) -> dict[str, Any]:
        return dict(self.cells[self.best_index].options)

    @property
    def score(self) -> float:
        return self.cells[self.best_index].score

    @property
    def edges(self) -> dict[str, str]:
        """The axes on which the best cell has the "smallest" or the "largest" value. A better may lie beyond."""
        edges = {}
        for name, value in self.best.items():
            numbers = set(filter(is_number, self.axes[name]))
            can_go_on = name in SMOOTHER and is_number(value) and len(numbers) > 1 and 0 < value < np.inf
            if can_go_on and value in (min(numbers), max(numbers)):
                edges[name] = "smallest" if value == min(numbers) else "largest"
        return edges

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each cell."""
        import pandas as pd

        return pd.DataFrame([{**c.options, "score": c.score, "std": c.std, "error": c.error} for c in self.cells])

    def remarks(self) -> dict[str, str]:
        """On cells that "failed", and on a best cell at an "edge", as far as there are any."""
        remarks = {}
        if failed := [cell for cell in self.cells if cell.error]:
            first = f"The first is {described(failed[0].options)}: {failed[0].error}"
            remarks["failed"] = f"{len(failed):,} of {counted(len(self.cells), 'cell')} could not be solved. {first}"
        if edges := " and ".join(f"the {end} {name}" for name, end in self.edges.items()):
            remarks["edge"] = f"The best cell is on an edge of the grid, at {edges}. A better one may lie beyond."
        return remarks

    def summary(self) -> list[tuple[str, str]]:
        best, sizes = self.cells[self.best_index], (f"{len(values)} {name}" for name, values in self.axes.items())
        return [
            ("best", described(best.options) or "the options given"),
            (self.scoring, f"{best.score:.6g} (std {best.std:.2g} over {counted(len(best.scores), 'fold')})"),
            ("cells", f"{len(self.cells):,}" + f" ({' x '.join(sizes)})" * (len(self.axes) > 1)),
            *self.remarks().items(),
        ]

    def __repr__(self) -> str:
        return text_table("Search", (), self.summary())

    def _repr_html_(self) -> str:
        return html_table("Search", (), self.summary())


def described(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value:g}" if is_number(value) else f"{name}={value}" for name, value in options.items())

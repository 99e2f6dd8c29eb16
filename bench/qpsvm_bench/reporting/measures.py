"""What a report says, as numbers."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from qpsvm import InputError
from qpsvm._util.display import cell, listed
from qpsvm_bench.reporting import labels, style
from qpsvm_bench.study import answers
from qpsvm_bench.study.results import ResultRow, Results

SHIFT = 0.01
"""Seconds. The customary 10 s would make all solves of milliseconds look alike; 10 ms hides only timer noise."""
PHASES = ("kernel", "setup", "solve", "certify")
ERRORS = ("gap", "infeasibility", "violation", "suboptimality")
SCORES = ("test_accuracy", "test_rmse")
PLAIN_FIELDS = ("dataset", "problem", "solver", "size")
"""What a report can be grouped by, beside the settings and the options."""
MOST_NAMED = 8
"""Backends up to which the columns of their agreement have names, and not numbers."""
CASE = ["tol", "problem"]


def shifted_geometric_mean(seconds: Any) -> float:
    return float(np.exp(np.mean(np.log(np.asarray(seconds) + SHIFT))) - SHIFT)


class Measures:
    """`cells` has one row per tolerance, problem and backend: solved if every repeat was, in the median time.

    Backends and problems go by their short labels. The keywords are those of `report`.
    """

    def __init__(
        self,
        rows: list[ResultRow],
        *,
        backends: Sequence[str] = (),
        problems: Sequence[str] = (),
        group_by: str | None = None,
        cost: str = "seconds",
        sweep: str | None = None,
    ) -> None:
        names = {"backend": labels.backends(rows), "problem": labels.problems(rows)}
        self.done, self.planned = len(rows), rows[-1]["planned"]
        rows = _selected(rows, "backend", "solver", names["backend"], backends)
        rows = _selected(rows, "problem", "dataset", names["problem"], problems)
        self.rows = Results(row | {field: names[field][row[field]] for field in names} for row in rows)
        looks = style.looks([row["backend"] for row in rows])
        self.looks = {names["backend"][name]: look for name, look in looks.items()}
        self.backends = list(self.looks)
        self.counts = list(dict.fromkeys(name for row in rows for name in row["counts"]))
        self.group_by, self.cost, self.sweep = group_by, cost, sweep or self._swept_option()

        runs = self._runs()
        # In an unfinished study, only cases that every backend has run are compared.
        complete = runs.groupby(CASE)["backend"].transform("nunique") == len(self.backends)
        if not complete.any():
            raise InputError("No problem has been run by every backend yet. Run the study again to finish it.")
        self.left_out = int((~complete).sum())
        medians = ["seconds", "cost", "error", "iterations", *PHASES, *SCORES, *map(count_column, self.counts)]
        how = dict.fromkeys(medians, "median") | {"solved": "all", "fastest": "min"}
        how |= dict.fromkeys(["false_success", "retried"], "any") | dict.fromkeys(["group", "swept", "line"], "first")
        how |= dict.fromkeys(["size", "time_limit", "peak_mib", "slowest", *ERRORS], "max")
        self.cells = runs[complete].groupby([*CASE, "backend"], sort=False).agg(how).reset_index()
        self.tols = sorted(self.cells["tol"].unique(), reverse=True)
        self.problems = list(self.cells["problem"].unique())
        self.worst = {case: answers.worst(repeats) for case, repeats in answers.by_case(self.rows).items()}
        self.repeated = len(self.worst) < len(self.rows)

    def _runs(self) -> pd.DataFrame:
        runs = pd.DataFrame(self.rows).astype(dict.fromkeys([*ERRORS, *SCORES, "iterations", "peak_mib"], float))
        runs["error"] = runs[["gap", "infeasibility"]].max(axis=1)
        runs["retried"] = runs["attempts"] > 1
        runs["fastest"] = runs["slowest"] = runs["seconds"]
        for phase in PHASES:
            runs[phase] = [timings.get(phase, np.nan) for timings in runs["timings"]]
        for name in self.counts:
            runs[count_column(name)] = np.array([counts.get(name) for counts in runs["counts"]], float)
        costs = {name: name for name in ("seconds", "iterations") if runs[name].notna().any()}
        costs = {name: count_column(name) for name in self.counts} | costs
        if self.cost not in costs:
            raise InputError(f"No backend here reports the cost {self.cost!r}. Use one of {listed(costs, 20)}.")
        runs["cost"] = runs[costs[self.cost]]
        runs["group"] = [cell(value) for value in self._values(self.group_by)] if self.group_by else ""
        runs["swept"] = pd.Series(self._values(self.sweep), dtype=object) if self.sweep else None
        runs["line"] = [labels.without_option(name, self.sweep or "") for name in runs["backend"]]
        return runs

    def _values(self, name: str) -> list[Any]:
        """Each row's value of a field, which goes by the name of its column in `to_frame`."""
        if name in PLAIN_FIELDS:
            return [row[name] for row in self.rows]
        entries = {
            column: entry for entry, column in self.rows.columns().items() if entry[0] in ("settings", "options")
        }
        if not (entry := (entries | {".".join(entry): entry for entry in entries.values()}).get(name)):
            raise InputError(f"The results have no field {name!r}. Use one of {listed([*PLAIN_FIELDS, *entries], 50)}.")
        return [row[entry[0]].get(entry[1]) for row in self.rows]

    def _swept_option(self) -> str | None:
        """The first option of which one solver has several numbers."""
        for (field, name), column in self.rows.columns().items():
            values = {(row["solver"], row[field][name]) for row in self.rows if is_number(row[field].get(name))}
            if field == "options" and len(values) > len(dict(values)):
                return column
        return None

    def of(self, backend: str, tol: float | None = None) -> pd.DataFrame:
        cells = self.cells[self.cells["backend"] == backend]
        return cells if tol is None else cells[cells["tol"] == tol]

    def panels(self) -> Iterator[tuple[float, str, pd.DataFrame]]:
        """The cells of each tolerance and group."""
        for tol in self.tols:
            for group, cells in self.cells[self.cells["tol"] == tol].groupby("group", sort=False):
                yield tol, str(group), cells

    def reporting_cost(self) -> list[str]:
        return [backend for backend in self.backends if self.of(backend)["cost"].notna().any()]

    def ratios(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Dolan and More's performance ratios, problems by backends. A failure's is infinite."""
        costs = cells.assign(cost=cells["cost"].where(cells["solved"]))
        table = costs.pivot(index="problem", columns="backend", values="cost")
        table = table[[backend for backend in self.reporting_cost() if backend in table]]
        table = table.mask(table <= 0, 1)  # No steps at all count as one.
        return table.div(table.min(axis=1), axis=0).fillna(np.inf)

    def agreement(self) -> tuple[Any, Any]:
        """For each two backends: the cases on which they agree, and those that both solved."""
        agree, both = np.zeros((2, len(self.backends), len(self.backends)), dtype=int)
        for tol, problem in self.cells[CASE].drop_duplicates().itertuples(index=False):
            rows = [self.worst[problem, backend, tol] for backend in self.backends]
            for (i, a), (j, b) in product(enumerate(rows), repeat=2):
                if a["solved"] and b["solved"]:
                    both[i, j] += 1
                    agree[i, j] += not answers.differences(a, b)
        return agree, both


def mean_seconds(cells: pd.DataFrame, column: str = "seconds") -> float:
    """A failure counts as the time limit."""
    return shifted_geometric_mean(cells[column].where(cells["solved"], cells["time_limit"]))


def count_column(name: str) -> str:
    return f"counts.{name}"


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def tolerance(tol: float) -> str:
    return np.format_float_scientific(tol, trim="-", exp_digits=1)


def _selected(
    rows: list[ResultRow], field: str, family: str, short: dict[str, str], patterns: Sequence[str]
) -> list[ResultRow]:
    """A pattern may match a whole name, its label, or the solver or data set. The rows come in the patterns' order."""
    names = {row[field]: (row[field], short[row[field]], row[family]) for row in rows}
    chosen: list[str] = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found = [name for name, texts in names.items() if any(t == pattern or fnmatchcase(t, pattern) for t in texts)]
        if not found:
            raise InputError(f"No {field} matches {pattern!r}. There are: {listed(map(short.get, names), 20)}.")
        chosen += found
    return sorted((row for row in rows if row[field] in chosen), key=lambda row: chosen.index(row[field])) or rows

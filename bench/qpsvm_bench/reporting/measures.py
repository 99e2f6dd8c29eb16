"""What a report says, as numbers."""

from collections import Counter
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from qpsvm import InputError
from qpsvm._util.display import Column, Table, digits
from qpsvm_bench.study import answers
from qpsvm_bench.study.results import ResultRow

SHIFT = 0.01
"""Seconds. The customary 10 s would make all solves of milliseconds look alike; 10 ms hides only timer noise."""
PHASES = ("kernel", "setup", "solve", "certify")
CASE = ["tol", "problem"]


def shifted_geometric_mean(seconds: Any) -> float:
    return float(np.exp(np.mean(np.log(np.asarray(seconds) + SHIFT))) - SHIFT)


class Measures:
    """`cells` has one row per tolerance, problem and backend: solved if every repeat was, in the median time."""

    def __init__(self, rows: list[ResultRow]) -> None:
        self.rows = rows
        runs = pd.DataFrame(rows)
        self.backends = sorted(runs["backend"].unique())  # So that a backend keeps its colour from run to run.
        # In an unfinished study, only cases that every backend has run are compared.
        complete = runs.groupby(CASE)["backend"].transform("nunique") == len(self.backends)
        if not complete.any():
            raise InputError("No problem has been run by every backend yet. Run the study again to finish it.")
        self.left_out = int((~complete).sum())
        runs = runs[complete].astype({"gap": float, "infeasibility": float, "iterations": float, "peak_mib": float})
        runs["solved"] = runs["status"] == "optimal"
        runs["error"] = runs[["gap", "infeasibility"]].max(axis=1)
        runs["retried"] = runs["attempts"] > 1
        for phase in PHASES:
            runs[phase] = [timings.get(phase, np.nan) for timings in runs["timings"]]
        how = dict.fromkeys(["seconds", "error", "iterations", *PHASES], "median") | {"solved": "all"}
        how |= dict.fromkeys(["false_success", "retried"], "any")
        how |= dict.fromkeys(["size", "time_limit", "peak_mib"], "max")
        self.cells = runs.groupby([*CASE, "backend"], sort=False).agg(how).reset_index()
        self.tols = sorted(self.cells["tol"].unique(), reverse=True)
        self.problems = list(self.cells["problem"].unique())
        self.worst = {case: answers.worst(repeats) for case, repeats in answers.by_case(rows).items()}

    def of(self, backend: str, tol: float | None = None) -> pd.DataFrame:
        cells = self.cells[self.cells["backend"] == backend]
        return cells if tol is None else cells[cells["tol"] == tol]

    def ratios(self, tol: float) -> pd.DataFrame:
        """Dolan and More's performance ratios, problems by backends. A failure's is infinite."""
        cells = self.cells[self.cells["tol"] == tol]
        times = cells.assign(time=cells["seconds"].where(cells["solved"]))
        table = times.pivot(index="problem", columns="backend", values="time")[self.backends]
        return table.div(table.min(axis=1), axis=0).fillna(np.inf)

    def agreement(self) -> tuple[Any, Any]:
        """For each two backends: the cases on which they agree, and those on which both gave an answer."""
        agree, both = np.zeros((2, len(self.backends), len(self.backends)), dtype=int)
        for tol, problem in self.cells[CASE].drop_duplicates().itertuples(index=False):
            rows = [self.worst[problem, backend, tol] for backend in self.backends]
            for (i, a), (j, b) in product(enumerate(rows), repeat=2):
                if a["objective"] is not None and b["objective"] is not None:
                    both[i, j] += 1
                    agree[i, j] += a["status"] == b["status"] == "optimal" and not answers.differences(a, b)
        return agree, both

    def tables(self) -> dict[str, Table]:
        """By file name."""
        return {
            "summary": self._summary(),
            "phases": self._phases(),
            "statuses": self._statuses(),
            "agreement": self._agreement(),
            "times": self._times(),
        }

    def _summary(self) -> Table:
        rows = []
        for tol in self.tols:
            cells = {backend: self.of(backend, tol) for backend in self.backends}
            means = {
                backend: shifted_geometric_mean(c["seconds"].where(c["solved"], c["time_limit"]))
                for backend, c in cells.items()
            }
            for backend in sorted(means, key=means.__getitem__):
                rates = cells[backend][["solved", "false_success", "retried"]].mean()
                rows.append([tol, backend, *rates, means[backend] * 1e3, means[backend] / min(means.values())])
        columns = [Column(name, _share) for name in ("solved", "false success", "retried")]
        columns += [Column("mean, ms", digits), Column("vs best", digits)]
        note = (
            "Solved: the unrefined answer's relative duality gap and infeasibility are within tol, in every repeat. "
            "False success: the solver claimed success, and its first answer is not solved. "
            "Retried: its first answer fell short, and it was asked again, on its own clock. "
            f"The mean is the shifted geometric mean, with a shift of {SHIFT * 1e3:g} ms; "
            "a failure counts as the time limit."
        )
        return Table("Success and time", [TOL, "backend", *columns], rows, note)

    def _phases(self) -> Table:
        rows = []
        for backend in self.backends:
            cells = self.of(backend)
            solved = cells[cells["solved"]]
            medians = [solved[name].dropna().median() for name in (*PHASES, "iterations")]
            rows.append([backend, *(seconds * 1e3 for seconds in medians[:-1]), medians[-1], cells["peak_mib"].max()])
        columns = [Column(f"{phase}, ms", "{:,.2f}".format) for phase in PHASES]
        columns += [Column("iterations", "{:,.0f}".format), Column("peak, MiB", "{:,.0f}".format)]
        note = (
            "Medians over what each backend solved, and its process's peak memory over all runs. Certifying is not "
            "counted as a backend's time. A backend that forms no dense matrix computes the kernel within its solve."
        )
        return Table("Where the time goes", ["backend", *columns], rows, note)

    def _statuses(self) -> Table:
        counts = Counter((row["backend"], row["status"]) for row in self.rows)
        statuses = sorted({status for _, status in counts}, key=lambda status: (status != "optimal", status))
        rows = [[backend, *(counts[backend, status] for status in statuses)] for backend in self.backends]
        return Table("How the runs ended", ["backend", *(Column(s, "{:,}".format) for s in statuses)], rows)

    def _agreement(self) -> Table:
        agree, both = self.agreement()
        rows = [
            [backend, *(a / n if n else None for a, n in zip(agree[i], both[i], strict=True))]
            for i, backend in enumerate(self.backends)
        ]
        return Table("Agreement", ["backend", *(Column(name, _share) for name in self.backends)], rows)

    def _times(self) -> Table:
        rows = []
        for (tol, problem), cells in self.cells.groupby(CASE, sort=False):
            outcome = {
                cell.backend: cell.seconds * 1e3 if cell.solved else self.worst[problem, cell.backend, tol]["status"]
                for cell in cells.itertuples()
            }
            rows.append([problem, cells["size"].max(), tol, *map(outcome.get, self.backends)])
        columns = [Column(name, lambda v: v if isinstance(v, str) else digits(v)) for name in self.backends]
        return Table("Each problem, in ms", ["problem", Column("size", "{:,}".format), TOL, *columns], rows)


def tolerance(tol: float) -> str:
    return np.format_float_scientific(tol, trim="-", exp_digits=1)


def _share(value: float) -> str:
    """Never 0% or 100% by rounding."""
    return f"{min(max(value, 0.01), 0.99) if 0 < value < 1 else value:.0%}"


TOL = Column("tol", tolerance)

"""The tables of a report."""

from collections import Counter
from typing import Any, Self

import numpy as np

from qpsvm._util.display import Column, Table, digits
from qpsvm_bench.reporting.measures import (
    CASE,
    MOST_NAMED,
    PHASES,
    SHIFT,
    Measures,
    count_column,
    mean_seconds,
    tolerance,
)

SOLVED_BY = {"gap": "relative duality gap", "objective": "relative objective error", "violation": "KKT violation"}
SPREAD = " After \N{PLUS-MINUS SIGN} is half the range from the fastest repeats to the slowest."


class Milliseconds(float):
    """A time, which a table shows with its spread and a CSV file holds as a number."""

    spread: float | None

    @classmethod
    def of(cls, seconds: float, fastest: float, slowest: float, repeated: bool) -> Self:
        time = cls(seconds * 1e3)
        time.spread = (slowest - fastest) * 1e3 / 2 if repeated else None
        return time

    def shown(self) -> str:
        text = digits(self)
        decimals = len(text.partition(".")[2])
        return text if self.spread is None else f"{text} \N{PLUS-MINUS SIGN} {self.spread:,.{decimals}f}"


class _Numbered(Table):
    """A square table whose columns, on paper, go by their rows' numbers."""

    def latex(self) -> str:
        rows = [[number, *row] for number, row in enumerate(self.body, 1)]
        return Table(self.title, ["", self.names[0], *(str(row[0]) for row in rows)], rows, keys=2).latex()


def tables(measures: Measures) -> dict[str, Table]:
    """By file name."""
    return {make.__name__: make(measures) for make in (summary, quality, phases, work, statuses, agreement, times)}


def summary(measures: Measures) -> Table:
    keys: list[Any] = [TOL, *filter(None, [measures.group_by]), "backend"]
    rows: list[list[Any]] = []
    best = []
    for tol, group, panel in measures.panels():
        cells = dict(list(panel.groupby("backend", sort=False)))
        means = {backend: _mean(own, measures.repeated) for backend, own in cells.items()}
        if panel["solved"].any():
            best.append((len(rows), len(keys) + 3))
        for backend in sorted(means, key=means.__getitem__):
            rates = cells[backend][["solved", "false_success", "retried"]].mean()
            errors = cells[backend][["gap", "suboptimality"]].max()
            ratio = means[backend] / least if (least := min(means.values())) > 0 else None
            rows.append([tol, *[group] * bool(measures.group_by), backend, *rates, means[backend], ratio, *errors])
    columns = [Column(name, _share) for name in ("solved", "false success", "retried")]
    columns += [Column("mean, ms", _time), Column("vs best", digits), GAP, OBJECTIVE_ERROR]
    measure = " or ".join(sorted({SOLVED_BY[row["solved_by"]] for row in measures.rows}))
    note = (
        f"Solved: the first answer's {measure} and infeasibility are within tol, unrefined and in every repeat. "
        "False success: the solver claimed success, and that answer is not solved. "
        "Retried: it was asked again, which earns it nothing. "
        f"The mean is the shifted geometric mean, with a shift of {SHIFT * 1e3:g} ms; "
        f"a failure counts as the time limit.{SPREAD * measures.repeated} "
        "The gap, and the objective's error against the optimum, are relative and the worst of all answers."
    )
    return Table("Success and time", [*keys, *columns], rows, note, bold=best, keys=len(keys))


def quality(measures: Measures) -> Table:
    scores = {"test_accuracy": Column("test accuracy", "{:.2%}".format), "test_rmse": Column("test RMSE", digits)}
    scores = {name: column for name, column in scores.items() if measures.cells[name].notna().any()}
    rows = []
    for tol in measures.tols:
        for backend in measures.backends:
            cells = measures.of(backend, tol)
            errors = (_median(cells[name]) for name in ("gap", "suboptimality", "violation", "infeasibility"))
            # A mean over fewer problems than the others have would not compare with theirs.
            tested = (cells["problem"].isin(measures.cells.dropna(subset=name)["problem"]) for name in scores)
            means = (cells.loc[has, name].mean(skipna=False) for name, has in zip(scores, tested, strict=True))
            rows.append([tol, backend, *errors, *means])
    columns = [GAP, OBJECTIVE_ERROR, Column("violation", _error), Column("infeasibility", _error), *scores.values()]
    note = (
        "Medians over all first answers, solved or not."
        + " Test scores are means, given where every problem has one." * bool(scores)
    )
    note += " The violation stays large while alphas are near their bounds and not on them, as in an interior point."
    return Table("How good the answers are", [TOL, "backend", *columns], rows, note, keys=2)


def phases(measures: Measures) -> Table:
    rows = []
    for backend in measures.backends:
        cells = measures.of(backend)
        solved = cells[cells["solved"]]
        medians = [*(_median(solved[phase]) * 1e3 for phase in PHASES), _median(solved["iterations"])]
        rows.append([backend, *medians, cells["peak_mib"].max()])
    columns = [Column(f"{phase}, ms", "{:,.2f}".format) for phase in PHASES]
    columns += [Column(name, "{:,.0f}".format) for name in ("iterations", "peak, MiB")]
    note = (
        "Medians over what each backend solved, and the peak memory of its processes over all runs. Certifying is not "
        "counted as a backend's time. A backend that forms no dense matrix computes the kernel within its solve."
    )
    return Table("Where the time goes", ["backend", *columns], rows, note)


def work(measures: Measures) -> Table:
    costs = {"iterations": "iterations"} | {count_column(name): name for name in measures.counts}
    rows = []
    for backend in measures.backends:
        cells = measures.of(backend)
        rows.append([backend, *(_median(cells.loc[cells["solved"], cost]) for cost in costs)])
    columns = [Column(name, "{:,.0f}".format) for name in costs.values()]
    return Table("The solvers' own counts", ["backend", *columns], rows, "Medians over what each backend solved.")


def statuses(measures: Measures) -> Table:
    counts = Counter((row["backend"], _ending(row)) for row in measures.rows)
    endings = sorted({status for _, status in counts}, key=lambda status: (status != "optimal", status))
    rows = [[backend, *(counts[backend, status] for status in endings)] for backend in measures.backends]
    return Table("How the runs ended", ["backend", *(Column(s, "{:,}".format) for s in endings)], rows)


def agreement(measures: Measures) -> Table:
    agree, both = measures.agreement()
    rows = [
        [backend, *(a / n if n else None for a, n in zip(agree[i], both[i], strict=True))]
        for i, backend in enumerate(measures.backends)
    ]
    kind = _Numbered if len(rows) > MOST_NAMED else Table
    return kind("Agreement", ["backend", *(Column(name, _share) for name in measures.backends)], rows)


def times(measures: Measures) -> Table:
    keys: list[Any] = ["problem", Column("size", "{:,}".format), TOL]
    rows: list[list[Any]] = []
    best = []
    for (tol, problem), cells in measures.cells.groupby(CASE, sort=False):
        solved = {
            cell.backend: Milliseconds.of(cell.seconds, cell.fastest, cell.slowest, measures.repeated)
            for cell in cells[cells["solved"]].itertuples()
        }
        if solved:
            best.append((len(rows), len(keys) + measures.backends.index(min(solved, key=solved.__getitem__))))
        outcomes = (solved.get(name, _ending(measures.worst[problem, name, tol])) for name in measures.backends)
        rows.append([problem, cells["size"].max(), tol, *outcomes])
    columns = [Column(name, _time) for name in measures.backends]
    note = "The median time of the first answer, or how it fell short." + SPREAD * measures.repeated
    return Table("Each problem, in ms", [*keys, *columns], rows, note, bold=best, keys=len(keys))


def _mean(cells: Any, repeated: bool) -> Milliseconds:
    return Milliseconds.of(
        mean_seconds(cells), mean_seconds(cells, "fastest"), mean_seconds(cells, "slowest"), repeated
    )


def _ending(row: dict[str, Any]) -> str:
    return "retried" if row["status"] == "optimal" and not row["solved"] else row["status"]


def _median(values: Any) -> float:
    return float(values.dropna().median())


def _time(value: Milliseconds | str) -> str:
    return value if isinstance(value, str) else value.shown()


def _error(value: float) -> str:
    return np.format_float_scientific(value, precision=1, unique=False, exp_digits=1) if value else "0"


def _share(value: float) -> str:
    """Never 0% or 100% by rounding."""
    return f"{min(max(value, 0.01), 0.99) if 0 < value < 1 else value:.0%}"


TOL, GAP, OBJECTIVE_ERROR = Column("tol", tolerance), Column("gap", _error), Column("objective error", _error)

"""The results of a speed run as tables and a chart."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from qpsvm._util.atomic import replacing
from qpsvm._util.display import Column, Table, digits
from qpsvm_bench.speed.contestants import BATCH_ROWS, OURS

BEST = "best peer"
FLOAT64_PEERS = ("scikit-learn", "intelex")
MEASURES = {
    "fit": ("Fit", "s", 1),
    "search": ("Search", "s", 1),
    "batch": (f"Prediction of {BATCH_ROWS:,} rows", "ms", 1e3),
    "single": ("Prediction of one row", "ms", 1e3),
}
LABELS = ("kind", "workload")
MEAN, WORST = "geometric mean", "worst"

Heat = dict[str, dict[str, Any]]
"""One workload's results, by contestant."""


@dataclass(frozen=True, order=True)
class Value:
    number: float
    bound: bool = False
    """The true value is larger."""

    def __str__(self) -> str:
        return f"{'> ' * self.bound}{digits(self.number)}"


def time_of(heat: Heat, contestant: str, measure: str, unit: float = 1) -> Value | None:
    if contestant == BEST:
        return min(filter(None, (time_of(heat, peer, measure, unit) for peer in FLOAT64_PEERS)), default=None)
    result = heat.get(contestant, {})
    if measure not in result or "error" in result:
        return None
    return Value(result[measure] * unit, result.get("exceeded") == measure)


def lead(heats: list[Heat], peer: str, measure: str) -> Value | None:
    """The geometric mean of the peer's time over ours. None if any is missing: a mean of the rest would mislead."""
    ratios = []
    for heat in heats:
        ours, theirs = time_of(heat, OURS, measure), time_of(heat, peer, measure)
        if not (ours and theirs):
            return None
        ratios.append(Value(theirs.number / ours.number, theirs.bound))
    return Value(geometric_mean(ratio.number for ratio in ratios), any(ratio.bound for ratio in ratios))


def least_lead(heats: list[Heat], peer: str, measure: str) -> Value | None:
    leads = [value for heat in heats if (value := lead([heat], peer, measure))]
    return min(leads) if len(leads) == len(heats) else None


class Summary:
    def __init__(self, heats: list[Heat], startup: dict[str, float]) -> None:
        self.heats, self.startup = heats, startup
        self.names = list(dict.fromkeys(name for heat in heats for name in heat))
        self.peers = [name for name in self.names if name != OURS] if OURS in self.names else []
        self.rivals = self.peers + [BEST] * set(FLOAT64_PEERS).issubset(self.peers)
        self.kinds: dict[str, list[Heat]] = {}
        for heat in heats:
            self.kinds.setdefault(_label(heat)[0], []).append(heat)
        self.results = [result for heat in heats for result in heat.values()]

    def to_json(self) -> dict[str, Any]:
        means = [
            {"kind": kind, "measure": measure, "peer": peer, "ratio": value.number, "lower_bound": value.bound}
            for kind, heats in self.kinds.items()
            for measure in MEASURES
            for peer in self.rivals
            if (value := lead(heats, peer, measure))
        ]
        return {"results": self.results, "geometric_means": means, "startup": self.startup}

    def tables(self) -> list[Table]:
        tables = [self._times(measure) for measure in MEASURES if any(measure in r for r in self.results)]
        checks = [Column("rows", "{:,}".format), Column("support vectors", "{:,}".format)]
        checks += [Column("KKT violation", "{:.1e}".format)]
        checks += [Column(f"{name}, MiB", "{:,.0f}".format) for name in self.names]
        rows = [
            [*_label(heat), *map(heat.get(OURS, {}).get, ("rows", "n_support", "kkt")), *self._each(heat, "peak_mib")]
            for heat in self.heats
        ]
        tables.append(Table("qpsvm's models, checked in NumPy; peak memory of each process", [*LABELS, *checks], rows))
        rows = [[*_label(heat), *scores] for heat in self.heats if any(scores := self._each(heat, "score"))]
        tables.append(Table("Best score", [*LABELS, *(Column(name, "{:.4f}".format) for name in self.names)], rows))
        tables.append(self._own_ratios("Ten values of C", "path", "separate_fits", worst=min))
        tables.append(self._own_ratios("With probabilities", "fit", "probability", worst=max))
        tables.append(Table("Start-up", ["job", Column("s", digits)], list(self.startup.items())))
        return [table for table in tables if table.rows]

    def _each(self, heat: Heat, key: str) -> list[Any]:
        return [heat.get(name, {}).get(key) for name in self.names]

    def _own_ratios(self, title: str, first: str, second: str, worst: Callable[[list[float]], float]) -> Table:
        """Two of qpsvm's own times, and the second over the first."""
        results = [r for r in self.results if first in r and second in r and "error" not in r]
        rows = [[r["kind"], r["workload"], r[first], r[second], r[second] / r[first]] for r in results]
        if len(ratios := [row[-1] for row in rows]) > 1:
            rows += [["all", MEAN, None, None, geometric_mean(ratios)], ["all", WORST, None, None, worst(ratios)]]
        columns = [Column(f"{measure.replace('_', ' ')}, s", digits) for measure in (first, second)]
        return Table(title, [*LABELS, *columns, Column("ratio", ratio_text)], rows)

    def _times(self, measure: str) -> Table:
        title, unit, factor = MEASURES[measure]
        columns = [Column(name, str) for name in self.names] + [Column(f"vs {p}", ratio_text) for p in self.rivals]
        rows: list[list[Any]] = []
        for kind, heats in self.kinds.items():
            for heat in heats:
                times = [time_of(heat, name, measure, factor) for name in self.names]
                rows.append([*_label(heat), *times, *(lead([heat], peer, measure) for peer in self.rivals)])
            if self.rivals and len(heats) > 1:
                for name, overall in ((MEAN, lead), (WORST, least_lead)):
                    leads = [overall(heats, peer, measure) for peer in self.rivals]
                    rows.append([kind, name, *[None] * len(self.names), *leads])
        return Table(f"{title}, in {unit}", [*LABELS, *columns], rows)

    def plot(self, path: Path, job: str) -> None:
        """Each peer's time for the job over ours, by workload."""
        from matplotlib.figure import Figure

        from qpsvm_bench.reporting import style

        heats = [heat for group in self.kinds.values() for heat in group]
        with style.styled():
            figure = Figure(figsize=(style.WIDTH, 1.1 + 0.2 * len(heats)))
            axes = figure.subplots()
            for index, peer in enumerate(self.peers):
                look: dict[str, Any] = style.series(index) | {"linestyle": "", "markersize": 5}
                points = [(value, row) for row, heat in enumerate(heats) if (value := lead([heat], peer, job))]
                axes.plot([v.number for v, _ in points], [row for _, row in points], label=peer, alpha=0.85, **look)
                for value, row in points:
                    if value.bound:
                        axes.annotate(" \N{RIGHTWARDS ARROW}", (value.number, row), color=look["color"], va="center")
            for row in range(1, len(heats)):
                if _label(heats[row])[0] != _label(heats[row - 1])[0]:
                    axes.axhline(row - 0.5, color="0.6", linewidth=0.6)
            axes.axvline(1, color="black", linewidth=0.9)
            axes.set(xscale="log", xlabel=f"peer's {job} time / qpsvm's (right of 1: qpsvm is faster)")
            axes.set_yticks(range(len(heats)), ["{1} ({0})".format(*_label(heat)) for heat in heats])
            axes.set_ylim(len(heats) - 0.5, -0.5)
            style.plain_ticks(axes.xaxis)
            figure.legend(loc="outside upper center", ncols=3)
            with replacing(path) as scratch:
                figure.savefig(scratch)


def _label(heat: Heat) -> tuple[str, str]:
    result = next(iter(heat.values()))
    return result["kind"], result["workload"]


def ratio_text(value: Value | float) -> str:
    return f"{value if isinstance(value, Value) else digits(value)}x"

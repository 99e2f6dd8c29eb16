"""The figures of a report."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from qpsvm._util.display import cell
from qpsvm_bench.reporting import style
from qpsvm_bench.reporting.measures import MOST_NAMED, Measures, is_number, mean_seconds, tolerance

ERRORS = 1e-16, 1e2
"""An error of exactly zero is drawn at the rounding level, and that of a diverged answer at the other end."""
LEGEND_CHARACTERS = 84
"""What fits across the figure, counting a key as 7."""
LOG_SWEEP = 20
"""A swept value that spans this factor gets a logarithmic axis."""


def profile(measures: Measures) -> Figure:
    tables = {_title(measures, tol, group): measures.ratios(cells) for tol, group, cells in measures.panels()}
    backends = measures.reporting_cost()
    figure, panels = _figure({backend: measures.looks[backend] for backend in backends}, len(tables))
    end = 1.5 * max(
        np.max(r.to_numpy(float), where=np.isfinite(r.to_numpy(float)), initial=1.5) for r in tables.values()
    )
    for axes, (title, table) in zip(panels, tables.items(), strict=True):
        for index, backend in enumerate(table):
            values = np.sort(table[backend].to_numpy())
            # Markers stand at even, staggered places, so that curves that coincide can be told apart.
            marks = end ** ((np.arange(4) + (index + 0.5) / len(table.columns)) / 4)
            x = np.unique([1, *values[np.isfinite(values)], *marks, end])
            share = np.searchsorted(values, x, side="right") / len(values)
            axes.plot(x, share, drawstyle="steps-post", markevery=np.isin(x, marks), **measures.looks[backend])
        axes.set(xscale="log", xlim=(1, end), ylim=(-0.02, 1.02), title=title)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        style.plain_ticks(axes.xaxis, _most_ticks(panels))
    cost = "time" if measures.cost == "seconds" else measures.cost
    figure.supxlabel(f"{cost} / best backend's {cost}", fontsize="medium")
    figure.supylabel("problems solved", fontsize="medium")
    return figure


def sweep(measures: Measures) -> Figure:
    """The mean cost at each value of a field. A point is hollow where some problem was not solved."""
    cells = measures.cells[measures.cells["swept"].notna() & measures.cells["backend"].isin(measures.reporting_cost())]
    values, is_time = list(cells["swept"].unique()), measures.cost == "seconds"
    is_numeric = all(map(is_number, values))
    looks = {name: measures.looks.get(name, style.series(k)) for k, name in enumerate(cells["line"].unique())}
    figure, panels = _figure(looks, len(measures.tols))
    for axes, tol in zip(panels, measures.tols, strict=True):
        for name, line in cells[cells["tol"] == tol].groupby("line", sort=False):
            points = []
            for value, at in line.groupby("swept", sort=False):
                mean = mean_seconds(at) * 1e3 if is_time else np.exp(np.log(at["cost"].clip(1)).mean())
                points.append((value if is_numeric else values.index(value), mean, not at["solved"].all()))
            x, y, failed = map(np.array, zip(*sorted(points), strict=True))
            axes.plot(x, y, **looks[name], markersize=5)
            axes.plot(x[failed], y[failed], **looks[name] | {"linestyle": ""}, markersize=5, markerfacecolor="white")
        axes.set(title=f"tol = {tolerance(tol)}", yscale="log")
    if not is_numeric:
        panels[0].set_xticks(range(len(values)), list(map(cell, values)))
    elif values and 0 < LOG_SWEEP * min(values) <= max(values):
        panels[0].set_xscale("log")
        style.plain_ticks(panels[0].xaxis, _most_ticks(panels))
    style.plain_ticks(panels[0].yaxis)
    figure.supxlabel(str(measures.sweep), fontsize="medium")
    figure.supylabel("mean time, ms" if is_time else f"mean {measures.cost}", fontsize="medium")
    return figure


def accuracy(measures: Measures) -> Figure:
    figure, (axes,) = _figure(measures.looks, 1)
    for backend, look in measures.looks.items():
        cells = measures.of(backend).dropna(subset="error")
        _cloud(axes, cells.assign(x=cells["error"].clip(*ERRORS)), "tol", look)
    for tol in measures.tols:
        axes.axvline(tol, color="0.4", linewidth=0.7, zorder=1)
        place = {"xycoords": axes.get_xaxis_transform(), "ha": "center", "va": "bottom"}
        axes.annotate(f"tol = {tolerance(tol)}", (tol, 1), color="0.3", fontsize="small", **place)
    _log_axes([axes], "verified error: the larger of the relative gap and the infeasibility")
    axes.invert_xaxis()
    figure.supylabel("time, ms", fontsize="medium")
    return figure


def size(measures: Measures) -> Figure:
    figure, panels = _figure(measures.looks, len(measures.tols))
    for axes, tol in zip(panels, measures.tols, strict=True):
        for backend, look in measures.looks.items():
            cells = measures.of(backend, tol)
            _cloud(axes, cells.assign(x=cells["size"]), "size", look, solved_only=True)
        axes.set_title(f"tol = {tolerance(tol)}")
    _log_axes(panels, "variables")
    figure.supylabel("time, ms", fontsize="medium")
    return figure


def agreement(measures: Measures) -> Figure:
    agree, both = measures.agreement()
    names = [textwrap.fill(name, LEGEND_CHARACTERS // 2) for name in measures.backends]
    is_named = len(names) <= MOST_NAMED
    side = min(0.5 * len(names) + 0.065 * min(max(map(len, names)), LEGEND_CHARACTERS // 3), style.WIDTH - 1.2)
    figure = Figure(figsize=(side + 1.2, side + 0.2 if is_named else 0.75 * side))
    axes = figure.subplots()
    share = np.ma.divide(agree, both)
    mesh = axes.pcolormesh(share, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
    for (i, j), n in np.ndenumerate(both):
        colour = "white" if n and share[i, j] > 0.6 else "black"
        text = f"{agree[i, j]}/{n}" if n else "-"
        axes.text(
            j + 0.5,
            i + 0.5,
            text,
            ha="center",
            va="center",
            color=colour,
            size=7.5 if is_named else 5.5,
        )
    centres = np.arange(len(names)) + 0.5
    if is_named:
        axes.set_xticks(centres, names, rotation=35, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(centres, [str(number) for number, _ in enumerate(names, 1)])
        names = [f"{name}  " + str(number).rjust(2, "\N{FIGURE SPACE}") for number, name in enumerate(names, 1)]
    axes.set_yticks(centres, names)
    axes.set(ylim=(len(names), 0), frame_on=False)
    axes.grid(False)
    axes.tick_params(length=0)
    figure.colorbar(mesh, format=PercentFormatter(1), label="cases in agreement", shrink=0.8).outline.set_visible(False)
    return figure


def with_legend(looks: dict[str, dict[str, Any]], inches: float, title: str | None = None) -> Figure:
    """An empty figure with so much height under a legend of the backends."""
    names = [textwrap.fill(name, LEGEND_CHARACTERS) for name in looks]
    rows = math.ceil(len(names) / max(1, LEGEND_CHARACTERS // (7 + max(map(len, names), default=0)))) or 1
    figure = Figure(figsize=(style.WIDTH, inches + 0.18 * (rows + bool(title))))
    keys = [Line2D([], [], **look) for look in looks.values()]
    title, columns = title and textwrap.fill(title, LEGEND_CHARACTERS), math.ceil(len(names) / rows) or 1
    figure.legend(keys, names, loc="outside upper center", ncols=columns, handlelength=2.8, title=title)
    return figure


def _figure(looks: dict[str, dict[str, Any]], n_panels: int) -> tuple[Figure, list[Any]]:
    """Panels on shared scales."""
    columns = n_panels if n_panels <= 3 else 2 if n_panels == 4 else 3
    rows = math.ceil(n_panels / columns)
    figure = with_legend(looks, 0.7 + (2.7 if n_panels == 1 else 2.2 if rows <= 2 else 1.6) * rows)
    panels = list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for place in range(n_panels, len(panels)):
        panels[place].remove()
        panels[place - columns].tick_params(labelbottom=True)
    return figure, panels[:n_panels]


def _most_ticks(panels: list[Any]) -> int:
    return 10 if len(panels) == 1 else 7 if len(panels) in (2, 4) else 5


def _title(measures: Measures, tol: float, group: str) -> str:
    named = f"{measures.group_by} = " * (measures.group_by not in ("dataset", "problem", "solver"))
    return f"{textwrap.fill(named + group, LEGEND_CHARACTERS // 3)}\n" * bool(group) + f"tol = {tolerance(tol)}"


def _cloud(axes: Any, cells: Any, by: str, look: dict[str, Any], solved_only: bool = False) -> None:
    """A faint point per problem, hollow if unsolved, and a line through the geometric means of the groups `by`."""
    cells = cells.assign(ms=cells["seconds"] * 1e3)
    for solved, points in cells[cells["ms"] > 0].groupby("solved"):  # A process that died on import has no time.
        fill = {"alpha": 0.3, "markeredgewidth": 0} if solved else {"markerfacecolor": "none", "markeredgewidth": 0.7}
        axes.plot(points["x"], points["ms"], **look | fill | {"linestyle": ""})
    if solved_only:  # A mean over the easy problems alone would flatter the backend.
        cells = cells[cells.groupby(by)["solved"].transform("all")]
    means = np.exp(np.log(cells[["x", "ms"]].astype(float)).groupby(cells[by]).mean())
    axes.plot(means["x"], means["ms"], **look, markersize=5.5, markeredgecolor="white", markeredgewidth=0.5, zorder=3)


def _log_axes(panels: list[Any], label: str) -> None:
    if not any(len(line.get_xdata()) for axes in panels for line in axes.lines if line.get_marker() != "None"):
        panels[0].set(xlim=ERRORS, ylim=(1, 1000))  # There is nothing to draw.
    for axes in panels:
        axes.set(xscale="log", yscale="log", xlabel=label)
    style.plain_ticks(panels[0].xaxis, _most_ticks(panels))
    style.plain_ticks(panels[0].yaxis)

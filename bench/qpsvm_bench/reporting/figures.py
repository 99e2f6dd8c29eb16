"""The figures of a report."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from qpsvm_bench.reporting import style
from qpsvm_bench.reporting.measures import Measures, tolerance

ERRORS = 1e-16, 1e2
"""An error of exactly zero is drawn at the rounding level, and that of a diverged answer at the other end."""
LEGEND_CHARACTERS = 84
"""What fits across the figure, counting a key as 7."""


def profile(measures: Measures) -> Figure:
    figure, panels = _figure(measures, len(measures.tols))
    ratios = [measures.ratios(tol) for tol in measures.tols]
    end = 1.5 * max(np.max(r.to_numpy(), where=np.isfinite(r.to_numpy()), initial=1.5) for r in ratios)
    for axes, tol, table in zip(panels, measures.tols, ratios, strict=True):
        for index, backend in enumerate(measures.backends):
            values = np.sort(table[backend].to_numpy())
            # Markers stand at even, staggered places, so that curves that coincide can be told apart.
            marks = end ** ((np.arange(4) + (index + 0.5) / len(measures.backends)) / 4)
            x = np.unique([1, *values[np.isfinite(values)], *marks, end])
            share = np.searchsorted(values, x, side="right") / len(values)
            look = style.series(index)
            axes.plot(x, share, drawstyle="steps-post", markevery=np.isin(x, marks), **look)
        axes.set(xscale="log", xlim=(1, end), ylim=(-0.02, 1.02), title=f"tol = {tolerance(tol)}")
        axes.set_xlabel("time / fastest backend's time")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        style.plain_ticks(axes.xaxis)
    figure.supylabel("problems solved", fontsize="medium")
    return figure


def accuracy(measures: Measures) -> Figure:
    figure, (axes,) = _figure(measures, 1)
    for index, backend in enumerate(measures.backends):
        cells = measures.of(backend).dropna(subset="error")
        _cloud(axes, cells.assign(x=cells["error"].clip(*ERRORS)), "tol", index)
    for tol in measures.tols:
        axes.axvline(tol, color="0.4", linewidth=0.7, zorder=1)
        place = {"xycoords": axes.get_xaxis_transform(), "ha": "center", "va": "bottom"}
        axes.annotate(f"tol = {tolerance(tol)}", (tol, 1), color="0.3", fontsize="small", **place)
    _log_axes([axes], "verified error: the larger of the relative gap and the infeasibility")
    axes.invert_xaxis()
    figure.supylabel("time, ms", fontsize="medium")
    return figure


def size(measures: Measures) -> Figure:
    figure, panels = _figure(measures, len(measures.tols))
    for axes, tol in zip(panels, measures.tols, strict=True):
        for index, backend in enumerate(measures.backends):
            cells = measures.of(backend, tol)
            _cloud(axes, cells.assign(x=cells["size"]), "size", index, solved_only=True)
        axes.set_title(f"tol = {tolerance(tol)}")
    _log_axes(panels, "variables")
    figure.supylabel("time, ms", fontsize="medium")
    return figure


def agreement(measures: Measures) -> Figure:
    agree, both = measures.agreement()
    names = measures.backends
    side = 0.5 * len(names) + 0.065 * min(max(map(len, names)), 2 * LEGEND_CHARACTERS)
    figure = Figure(figsize=(side + 1.8, side + 0.6))
    axes = figure.subplots()
    share = np.ma.divide(agree, both)
    mesh = axes.pcolormesh(share, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
    for (i, j), n in np.ndenumerate(both):
        colour = "white" if n and share[i, j] > 0.6 else "black"
        text = f"{agree[i, j]}/{n}" if n else "-"
        axes.text(j + 0.5, i + 0.5, text, ha="center", va="center", color=colour, size=7.5)
    centres = np.arange(len(names)) + 0.5
    axes.set_xticks(centres, names, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, names)
    axes.set(aspect="equal", ylim=(len(names), 0), frame_on=False)
    axes.grid(False)
    axes.tick_params(length=0)
    figure.colorbar(mesh, format=PercentFormatter(1), label="cases in agreement", shrink=0.8).outline.set_visible(False)
    return figure


def _figure(measures: Measures, n_panels: int) -> tuple[Figure, list[Any]]:
    """Panels on shared scales, under a legend of the backends."""
    names = measures.backends
    legend_rows = math.ceil(len(names) / max(1, LEGEND_CHARACTERS // (7 + max(map(len, names)))))
    columns = n_panels if n_panels <= 3 else 2
    rows = math.ceil(n_panels / columns)
    figure = Figure(figsize=(style.WIDTH, 0.7 + (2.7 if n_panels == 1 else 2.2) * rows + 0.18 * legend_rows))
    panels = list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for spare in panels[n_panels:]:
        spare.remove()
    keys = [Line2D([], [], **style.series(index)) for index in range(len(names))]
    figure.legend(keys, names, loc="outside upper center", ncols=math.ceil(len(names) / legend_rows), handlelength=2.8)
    return figure, panels[:n_panels]


def _cloud(axes: Any, cells: Any, by: str, index: int, solved_only: bool = False) -> None:
    """A faint point per problem, hollow if unsolved, and a line through the geometric means of the groups `by`."""
    look = style.series(index)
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
    style.plain_ticks(panels[0].xaxis)
    style.plain_ticks(panels[0].yaxis)

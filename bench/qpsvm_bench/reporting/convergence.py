"""Convergence curves: a figure for each problem."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from qpsvm_bench.reporting import style
from qpsvm_bench.reporting.figures import ERRORS, with_legend
from qpsvm_bench.reporting.measures import Measures

MEASURES = {"suboptimality": "objective error", "gap": "gap", "violation": "violation"}
PANEL_INCHES = 1.65


def pages(measures: Measures) -> Iterator[Figure]:
    """A column for each measure, and a row for time, for iterations and for each count."""
    for problem in measures.problems:
        curves = {row["backend"]: row["curve"] for row in measures.rows if row["problem"] == problem and row["curve"]}
        if not curves:
            continue
        costs: dict[str, dict[str, np.ndarray]] = {}
        for backend, curve in curves.items():
            spent = {"time, ms": np.array(curve["seconds"]) * 1e3, "iterations": curve["iterations"]} | curve["counts"]
            for name, values in spent.items():
                if (np.array(values, float) > 0).any():
                    costs.setdefault(name, {})[backend] = np.array(values, float)
        if not costs:
            continue
        figure = with_legend({name: measures.looks[name] for name in curves}, 0.3 + PANEL_INCHES * len(costs), problem)
        panels = figure.subplots(len(costs), len(MEASURES), sharex="row", sharey=True, squeeze=False)
        for row, (cost, spent) in zip(panels, costs.items(), strict=True):
            for axes, measure in zip(row, MEASURES, strict=True):
                axes.set(xscale="log", yscale="log", xlabel=cost)
                for backend, x in spent.items():
                    y = np.array(curves[backend][measure], float).clip(*ERRORS)
                    shown = (x > 0) & np.isfinite(y)
                    if shown.any():  # The marker is where the run ended.
                        axes.plot(x[shown], y[shown], markevery=[-1], linewidth=1.1, **measures.looks[backend])
        for axes, title in zip(panels[0], MEASURES.values(), strict=True):
            axes.set_title(title)
        for row in panels:
            style.plain_ticks(row[0].xaxis, most=5)
        style.plain_ticks(panels[0, 0].yaxis, most=7)
        yield figure

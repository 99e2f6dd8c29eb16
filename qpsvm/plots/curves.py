"""The picture of how solvers converge."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from qpsvm._util.arrays import EPS
from qpsvm._util.display import listed
from qpsvm.comparing.curve import Curve
from qpsvm.errors import InputError
from qpsvm.plots.figures import literal, new_figure, palette

MARKED_UP_TO = 40  # Points of a curve that can be told apart.
AXIS_NAMES = {"objective_error": "relative objective error", "gap": "relative gap", "violation": "KKT violation"}


def convergence(
    curves: Curve | Iterable[Curve] | Mapping[str, Any],
    x: str = "seconds",
    y: str = "objective_error",
    *,
    ax: Axes | None = None,
    styles: Mapping[str, Mapping[str, Any]] | None = None,
) -> Axes:
    """One column of each curve against another. A curve that lacks either, as it may a count, is left out.

    `curves` may map each label to a curve, or to its frame or columns. `styles` maps labels to options of `ax.plot`.
    """
    if isinstance(curves, Mapping):
        labelled = list(curves.items())
    else:
        labelled = [(curve.backend, curve) for curve in ([curves] if isinstance(curves, Curve) else curves)]
    tables = [(label, curve.columns if isinstance(curve, Curve) else curve) for label, curve in labelled]
    if not any(x in table and y in table for _, table in tables):
        names = listed(dict.fromkeys(name for _, table in tables for name in table), 20)
        raise InputError(f"No curve has both {x!r} and {y!r}. Their columns are: {names or 'none'}.")
    ax, is_error = ax or new_figure().subplots(), y != "objective"
    for (label, table), colour in zip(tables, palette(len(tables)), strict=True):
        if x in table and y in table:
            cost, figure = np.asarray(table[x], float), np.asarray(table[y], float)
            figure = np.maximum(figure, EPS) if is_error else figure  # A logarithmic axis has no place for zero.
            marked: dict[str, Any] = {"marker": "o", "markersize": 3} if len(cost) <= MARKED_UP_TO else {}
            (line,) = ax.plot(cost, figure, color=colour, label=literal(label), **marked)
            line.set(**(styles or {}).get(label, {}))
    ax.set(xlabel=_axis_name(x), ylabel=_axis_name(y), yscale="log" if is_error else "linear")
    if any((np.asarray(line.get_xdata()) > 0).any() for line in ax.lines):  # Solvers' costs differ by decades.
        ax.set_xscale("log", nonpositive="mask")
    ax.legend(fontsize="small")
    return ax


def _axis_name(column: str) -> str:
    return literal(AXIS_NAMES.get(column, column.replace("_", " ")))

"""How every figure looks."""

import math
import zlib
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

WIDTH = 6.5
"""Inches: the text width of a letter page."""
# Okabe and Ito's colours, for colour-blind readers. Markers and dashes tell the series apart in grey print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# The built-in solvers have Paul Tol's muted colours, and all others brighter ones, so that a new solver stands out.
MUTED = {"smo": "#332288", "auto": "#88CCEE", "ipm": "#44AA99", "cvxopt": "#117733", "piqp": "#999933"}
MUTED |= {"osqp": "#CC6677", "slsqp": "#DDCC77", "libsvm": "#AA4499", "cvxpy": "#882255"}
BRIGHT = ("#F58231", "#0077EE", "#E6194B", "#000000", "#F032E6", "#00B050", "#9A6324", "#00B8D4", "#8A2BE2", "#E0B000")
MARKERS = "os^DvPX*<>phd"
DASHES = ("-", "--", "-.", ":")
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
RC: Any = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.wspace": 0.05,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,  # A dollar sign in a user's name is text.
}


def styled() -> AbstractContextManager[None]:
    return matplotlib.rc_context(RC)


def series(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index % len(DASHES)],
    }


def looks(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour depends on the name alone, so it is the same in every study. A marker gives way if it is taken."""
    found: dict[str, dict[str, Any]] = {}
    for name in dict.fromkeys(names):
        number = zlib.crc32(name.encode())
        colour = MUTED.get(name, BRIGHT[number % len(BRIGHT)])
        markers = [MARKERS[(number + step) % len(MARKERS)] for step in range(len(MARKERS))]
        dashes = [DASHES[(number + step) % len(DASHES)] for step in range(len(DASHES))]
        alike = [look for look in found.values() if look["color"] == colour]
        marker = min(markers, key=[look["marker"] for look in (*found.values(), *alike)].count)
        dash = min(dashes, key=[look["linestyle"] for look in alike].count)
        found[name] = {"color": colour, "marker": marker, "linestyle": dash}
    return found


def plain_ticks(axis: Axis, most: int = 10) -> None:
    """Label a logarithmic axis with plain numbers, more densely where it is short, or with powers if they are long."""
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high / low)
    steps = (1, 2, 5) if decades < 0.25 * most else (1,)
    is_long = low < 1e-3 or high > 1e5
    axis.set_major_locator(MaxNLocator(most // 2 + 1) if decades < 1 else LogLocator(subs=steps, numticks=most))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _power(value) if is_long else f"{value:,.10g}"))
    axis.set_minor_locator(NullLocator())


def _power(value: float) -> str:
    factor, exponent = f"{value:.2e}".split("e")
    factor = factor.rstrip("0").rstrip(".")
    return f"{factor}\N{MULTIPLICATION SIGN}" * (factor != "1") + "10" + str(int(exponent)).translate(SUPERSCRIPTS)

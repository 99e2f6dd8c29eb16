"""How every figure looks."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

WIDTH = 6.5
"""Inches: the text width of a letter page."""
# Okabe and Ito's colours, for colour-blind readers. Markers and dashes tell the series apart in grey print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX*"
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


def plain_ticks(axis: Axis) -> None:
    """Label a logarithmic axis with plain numbers, more densely where it is short, or with powers if they are long."""
    low, high = sorted(axis.get_view_interval())
    steps = range(1, 10) if high < 5 * low else (1, 2, 5) if high < 300 * low else (1,)
    axis.set_major_locator(LogLocator(subs=steps, numticks=10))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _power(value) if low < 1e-3 else f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def _power(value: float) -> str:
    factor, exponent = f"{value:.0e}".split("e")
    return f"{factor}\N{MULTIPLICATION SIGN}" * (factor != "1") + "10" + str(int(exponent)).translate(SUPERSCRIPTS)

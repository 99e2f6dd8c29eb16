"""What all pictures share: figures, their files, colours and text."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from qpsvm._util.atomic import replacing
from qpsvm._util.display import plain
from qpsvm.errors import InputError

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F")  # Okabe and Ito's.
INK = "#222222"


def check_format(path: str | os.PathLike[str]) -> None:
    """Refuse a file name that tells matplotlib no format."""
    formats = FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}  # That one needs TeX.
    if Path(path).suffix.lower()[1:] not in formats:
        raise InputError(f"Cannot tell the picture format of {str(path)!r}. End its name with .png, .svg or .pdf.")


@contextmanager
def saving(path: str | os.PathLike[str], size: tuple[float, float] | None = None) -> Iterator[Figure]:
    """Yield a figure, and then write it. It needs no display, and a failure leaves any older file as it was."""
    check_format(path)
    figure = Figure(figsize=size, layout="constrained")
    yield figure
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=120)


def new_figure(size: tuple[float, float] | None = None) -> Any:
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def palette(n: int) -> list[Any]:
    return list(PALETTE[:n] if n <= len(PALETTE) else matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, n)))


def literal(text: object) -> str:
    """matplotlib takes dollar signs for mathematics, and hides a legend entry that starts with an underscore."""
    shown = plain(str(text)).replace("$", r"\$")
    return " " + shown if shown.startswith("_") else shown

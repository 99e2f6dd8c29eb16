"""The picture of a search: its scores as a map, or as a curve."""

from __future__ import annotations

import os
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patches import Rectangle

from qpsvm._util.arrays import Array
from qpsvm._util.display import listed
from qpsvm.plots.figures import INK, PALETTE, literal, new_figure, saving
from qpsvm.tuning.result import Search, described

MOST_TICKS = 11  # Labels that fit along a side.
MOST_LETTERS = 50  # Letters that fit side by side under the map.
CONTRAST = 4  # Colour goes with this power of the score, since the cells that matter differ least.
DARKEST_SHARE = 0.1  # These worst cells share one colour, or an R squared of -50 would flatten the rest.
STAR: dict[str, Any] = {"marker": "*", "s": 220, "color": PALETTE[1], "edgecolors": "white", "zorder": 3}
FAILED: dict[str, Any] = {"facecolor": "white", "edgecolor": PALETTE[-1], "hatch": "xxx", "linewidth": 0}


def search(search: Search, *, ax: Axes | None = None) -> Axes:
    """The mean score of each cell: a map of two axes, or a curve along one.

    Of more axes it shows the two longest, and for each of their cells the best score over the others.
    """
    ax, axes = ax or new_figure().subplots(), search.axes
    by_length = sorted(axes, key=lambda name: -len(axes[name]))
    varying = [name for name in by_length if len(axes[name]) > 1]
    shown = [name for name in axes if name in (varying[:2] or by_length[:1])]

    # The number of the best-ranked cell at each place of the picture.
    numbers = np.arange(len(search.cells)).reshape([len(values) for values in axes.values()])
    numbers = np.moveaxis(numbers, [list(axes).index(name) for name in shown], range(len(shown)))
    numbers = numbers.reshape(*(len(axes[name]) for name in shown), -1)
    leaders = np.take_along_axis(numbers, np.asarray(search.ranks)[numbers].argmin(-1, keepdims=True), -1)[..., 0]
    scores, spreads = np.array([(each.score, each.std) for each in search.cells]).T
    is_best = (numbers == search.best_index).any(-1)

    if len(shown) == 2:
        _map(ax, scores[leaders], is_best, literal(search.scoring))
    else:
        _curve(ax, scores[leaders].ravel(), spreads[leaders].ravel(), is_best.ravel(), literal(search.scoring))
    ax.set_xticks([])  # A search of one cell has no axis.
    for side, name in zip((ax.xaxis, ax.yaxis), shown, strict=False):
        every = -(-len(axes[name]) // MOST_TICKS)
        side.set_ticks(range(0, len(axes[name]), every), _labels(axes[name])[::every])
        side.set_label_text(name)
    texts = [label.get_text() for label in ax.get_xticklabels()]
    longest = max((len(text) for text in texts if not text.startswith("$")), default=0)  # Powers are narrow.
    if longest * len(texts) > MOST_LETTERS:
        ax.set_xticklabels(texts, rotation=30, ha="right", rotation_mode="anchor")

    best = described(search.best)
    title = literal(f"Best {search.scoring} {search.score:.4g}" + f" at {best}" * bool(best))
    if hidden := varying[2:]:
        title += f"\nEach cell shows its best over {listed(hidden)}"
    ax.set_title(title, size="medium", wrap=True)
    return ax


def save_search(path: str | os.PathLike[str], result: Search) -> None:
    """Write `search` to a file."""
    with saving(path) as figure:
        search(result, ax=figure.subplots())


def _map(ax: Axes, scores: Array, is_best: Any, scoring: str) -> None:
    """The first index of `scores` runs along x."""
    lowest = np.quantile(scores[np.isfinite(scores)], DARKEST_SHARE, method="lower")
    norm = PowerNorm(CONTRAST, lowest)
    image = ax.imshow(scores.T, origin="lower", aspect="auto", cmap="viridis", norm=norm)
    bar = ax.figure.colorbar(image, ax=ax, label=scoring, extend="min" if (scores < lowest).any() else "neither")
    bar.set_ticks(list(norm.inverse(np.linspace(0, 1, 6))))
    bar.ax.yaxis.set_major_formatter("{x:.4g}")
    keys: list[Any] = [ax.scatter(*np.argwhere(is_best)[0], label="best", **STAR)]
    failures = [
        ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, label="failed", **FAILED))
        for x, y in np.argwhere(np.isnan(scores))
    ]
    under_the_bar: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, -0.01), "frameon": False}
    ax.legend(handles=keys + failures[:1], fontsize="small", **under_the_bar).set_in_layout(False)


def _curve(ax: Axes, scores: Array, spreads: Array, is_best: Any, scoring: str) -> None:
    places, failed = np.arange(len(scores)), np.isnan(scores)
    ax.errorbar(places, scores, spreads, color=PALETTE[0], marker="o", ms=4, elinewidth=0.7, label="mean and std")
    ax.scatter(places[is_best], scores[is_best], label="best", **STAR)
    if failed.any():
        foot = np.full(failed.sum(), 0.03)
        ax.plot(places[failed], foot, "x", color=INK, transform=ax.get_xaxis_transform(), label="failed")
    ax.set(ylabel=scoring, xlim=(-0.5, len(scores) - 0.5))
    ax.legend(fontsize="small")


def _labels(values: list[Any]) -> list[str]:
    """A wide axis of powers of two is labelled by its exponents."""
    if all(isinstance(value, Real) and 0 < float(value) < np.inf for value in values):
        powers = np.log2(np.array(values, float))
        if (powers % 1 == 0).all() and np.abs(powers).max() > 4:
            return [f"$2^{{{power:.0f}}}$" for power in powers]
    return [f"{value:.3g}" if isinstance(value, float) else literal(value) for value in values]

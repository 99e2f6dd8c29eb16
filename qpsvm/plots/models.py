"""Pictures of models: the decision boundary, the KKT conditions, and backends side by side."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D

from qpsvm._util.arrays import as_matrix, to_dense
from qpsvm.errors import InputError
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.labels import row_weights
from qpsvm.models.model import Model
from qpsvm.plots.figures import INK, PALETTE, literal, new_figure, palette, saving

if TYPE_CHECKING:
    from qpsvm.comparing.comparison import Comparison

GRID = 250  # Points along each side: curves look smooth at the size of a panel.
PANEL = (3.3, 3.0)  # Inches for each backend.
PER_ROW = 4  # Panels that fit across a page.


def boundary(
    model: Model, X: Any, y: Any = None, *, ax: Axes | None = None, names: Sequence[str] | None = None
) -> Axes:
    """The boundary, margins and support vectors of a model of two features. For regression, the fitted surface."""
    if not _is_planar(model):
        raise InputError(
            f"A boundary is drawn for two numeric features, and this model has {model.n_features:,} "
            f"({model.kernel.name} kernel). Use plots.kkt, which suits any model."
        )
    known = model.preparation
    names = names or (known.feature_names if known else model.feature_names) or ("x1", "x2")
    if hasattr(X, "columns") and set(names) <= set(X.columns):
        X = X[list(names)]
    points, y = to_dense(as_matrix(X)), _checked(model, X, y)
    ax = ax or new_figure().subplots()
    low, high = points.min(axis=0), points.max(axis=0)
    pad = np.where(high > low, (high - low) / 8, 1)
    u, v = np.meshgrid(*np.linspace(low - pad, high + pad, GRID).T)
    grid = np.column_stack([u.ravel(), v.ravel()])
    f = model.decision_function(grid, shape="ovo").reshape(GRID, GRID, -1)
    dots: dict[str, Any] = {"s": float(np.clip(3000 / len(points), 3, 30)), "linewidths": 0, "zorder": 3}
    keys: list[Any] = []
    if model.kind == "regression":
        shades: dict[str, Any] = {"cmap": "viridis", "vmin": y.min(), "vmax": y.max()}
        ax.contourf(u, v, f[..., 0], levels=14, alpha=0.45, **shades)
        ax.figure.colorbar(ax.scatter(points[:, 0], points[:, 1], c=y, **shades, **dots), ax=ax, label="target")
    else:
        outliers = model.classes is None
        classes = np.array([1, -1]) if model.classes is None else model.classes
        colours = palette(len(classes))
        region = np.argmax(model.predict(grid)[:, None] == classes, axis=1).reshape(GRID, GRID)
        extent = (u.min(), u.max(), v.min(), v.max())
        shades = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(classes) - 0.5}
        ax.imshow(region, extent=extent, origin="lower", aspect="auto", alpha=0.13, **shades)
        y = model.predict(X) if outliers else y
        texts = ["inlier", "outlier"] if outliers else known.spell(classes) if known else classes
        for label, text, colour in zip(classes, texts, colours, strict=True):
            ax.scatter(*points[y == label].T, color=colour, **dots)
            keys.append(Line2D([], [], ls="", marker="o", ms=5, color=colour, label=literal(text)))
        if len(classes) == 2:
            _contours(ax, u, v, np.ma.array(f[..., 0]), not outliers)
        else:  # A pair's lines matter only where its two classes lead the vote.
            leaders = np.sort(model.decision_function(grid).argsort(axis=1)[:, -2:]).reshape(GRID, GRID, 2)
            for k, pair in enumerate(model.pairs):
                _contours(ax, u, v, np.ma.array(f[..., k], mask=(leaders != pair).any(axis=2)), True)
        keys.append(Line2D([], [], color=INK, lw=1.3, label="boundary"))
        keys += [] if outliers else [Line2D([], [], color=INK, lw=0.7, ls="--", label="margin")]
    ring = {"s": 3 * dots["s"], "facecolors": "none", "edgecolors": INK, "linewidths": 0.6, "zorder": 4}
    keys.append(ax.scatter(*points[model.support].T, label="support vector", **ring))
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    ax.legend(handles=keys, fontsize="small", ncols=1 + len(keys) // 10)
    return ax


def kkt(model: Model, X: Any, y: Any = None, *, ax: Axes | None = None, pair: int = 0, weights: Any = None) -> Axes:
    """Each row's alpha against its margin. At an optimum every point lies on the grey step.

    With more than two classes it shows one entry of `model.pairs`. A weighted fit has a bound for each row: pass
    the rows' `weights` (sample times class weight), and alpha is shown per unit of weight.
    """
    y = _checked(model, X, y)
    if not 0 <= pair < len(model.solutions):
        raise InputError(f"pair must be from 0 to {len(model.solutions) - 1}, not {pair}.")
    f = model.decision_function(X, shape="ovo").reshape(model.n_rows, -1)[:, pair]
    alpha, options = model.solutions[pair].alpha, FORMULATIONS[model.formulation].options
    upper = model.settings.C if "C" in options else 1.0
    rows: Any = slice(None)
    if model.classes is not None:
        first, second = model.classes[list(model.pairs[pair])]
        rows = (y == first) | (y == second) | (len(model.classes) == 2)
        if rows.sum() != len(alpha):
            raise InputError(f"y has {rows.sum():,} rows of this pair, but it was trained on {len(alpha):,}.")
        margin, edge = np.where(y == second, f, -f)[rows], 1.0
        x_name = "margin, y f(x)" + f" for {first} against {second}" * (len(model.classes) > 2)
    elif model.kind == "regression":
        alpha, margin, x_name = alpha[: len(y)] - alpha[len(y) :], y - f, "residual, y - f(x)"
        multipliers = model.solution.certificate.multipliers  # nu-SVR finds its own tube, between these two.
        edge = model.settings.epsilon if "epsilon" in options else float(np.ptp(multipliers)) / 2
    else:
        margin, edge, x_name = f, 0.0, "decision value, f(x)"
    ax = ax or new_figure().subplots()
    y_name = "alpha - alpha*" if model.kind == "regression" else "alpha"
    if weights is not None:
        weights = row_weights(weights, model.n_rows)[rows]
        margin, alpha, y_name = margin[weights > 0], alpha[weights > 0] / weights[weights > 0], f"{y_name}, per weight"
    left, right, far = min(margin.min(), edge), max(margin.max(), edge), max(np.abs(margin).max(), edge)
    top = upper if np.isfinite(upper) else alpha.max()
    if model.settings.loss == "squared" and np.isfinite(upper):  # There is no bound, and alpha is 2 C times the slack.
        slope, upper = 2 * upper, np.inf
        if model.kind == "regression":
            step = [-far, -edge, edge, far], [slope * (edge - far), 0, 0, slope * (far - edge)]
        else:
            step = [left, edge, right], [slope * (edge - left), 0, 0]
    elif model.kind == "regression":
        step = [-far, -edge, -edge, edge, edge, far], [-top, -top, 0, 0, top, top]
    else:
        step = [left if np.isfinite(upper) else edge, edge, edge, right], [top, top, 0, 0]
    ax.plot(*step, color="#CCCCCC", lw=5, solid_joinstyle="miter", label="KKT conditions")
    at_bound = np.isclose(np.abs(alpha), upper, atol=0)
    kinds = {"not a support vector": alpha == 0, "at the bound": at_bound, "free": (alpha != 0) & ~at_bound}
    for (name, chosen), colour in zip(kinds.items(), PALETTE, strict=False):
        ax.scatter(margin[chosen], alpha[chosen], s=12, color=colour, alpha=0.7, linewidths=0, zorder=3, label=name)
    ax.set(xlabel=literal(x_name), ylabel=y_name)
    ax.legend(fontsize="small")
    return ax


def side_by_side(
    report: Comparison,
    X: Any,
    y: Any = None,
    *,
    ax: Any = None,
    names: Sequence[str] | None = None,
    weights: Any = None,
) -> list[Axes]:
    """A panel for each backend of a comparison: its boundary for two features, and otherwise its KKT picture.

    `ax` is a list with one Axes for each of `report.models`, or a single Axes, whose room is then divided.
    """
    rows = [row for row in report.rows if row.backend in report.models]
    if not rows:
        raise InputError("This comparison has no model to draw. Compare on X and y rather than on a QP.")
    shape = _shape(len(rows))
    if ax is None or isinstance(ax, Axes):
        room: Any = ax or new_figure(_size(len(rows))).subplots()
        cells = room.get_subplotspec().subgridspec(*shape)
        room.remove()
        figure = cells.figure
        ax = [figure.add_subplot(cells[k]) for k in range(len(rows))]
    panels = list(np.ravel(ax))[: len(rows)]
    if len(panels) < len(rows):
        raise InputError(f"{len(rows)} backends need as many axes, but ax has {len(panels)}.")
    for row, panel in zip(rows, panels, strict=True):
        model = report.models[row.backend]
        if _is_planar(model):
            boundary(model, X, y, ax=panel, names=names)
        else:
            kkt(model, X, y, ax=panel, weights=weights)
        title = f"{row.backend}: {row.verdict}\n{row.n_support:,} support vectors, {1000 * (row.seconds or 0):,.0f} ms"
        panel.set_title("\n".join(map(literal, title.split("\n"))), size="medium", color=INK if row.agrees else "red")
        if panel is not panels[0]:
            panel.get_legend().remove()
    return panels


def save_side_by_side(path: str | os.PathLike[str], report: Comparison, X: Any, y: Any = None, **options: Any) -> None:
    """Write `side_by_side` to a file."""
    with saving(path, _size(len(report.models))) as figure:
        first = side_by_side(report, X, y, ax=figure.subplots(), **options)[0]
        legend: Any = first.get_legend()
        texts = [text.get_text() for text in legend.get_texts()]
        columns = 2 * _shape(len(report.models))[1]
        figure.legend(legend.legend_handles, texts, loc="outside lower center", ncols=columns, frameon=False)
        legend.remove()
        figure.suptitle(literal(report.title), wrap=True)


def _contours(ax: Axes, u: Any, v: Any, f: Any, margins: bool) -> None:
    for level in (-1, 0, 1) if margins else (0,):
        if f.count() and f.min() < level < f.max():
            width, dashes = (0.7, "--") if level else (1.3, "-")
            ax.contour(u, v, f, [level], colors=INK, linewidths=width, linestyles=dashes)


def _is_planar(model: Model) -> bool:
    encoded = model.preparation is not None and any(column.categories for column in model.preparation.columns)
    return model.n_features == 2 and model.kernel.name != "precomputed" and not encoded


def _checked(model: Model, X: Any, y: Any) -> Any:
    if np.shape(X)[0] != model.n_rows:
        raise InputError(f"X has {np.shape(X)[0]:,} rows. Pass the {model.n_rows:,} that the model was trained on.")
    if model.kind != "outliers" and (y is None or np.size(y) != model.n_rows):
        raise InputError(f"Pass y, the {model.n_rows:,} training labels.")
    return np.ravel(y)


def _shape(panels: int) -> tuple[int, int]:
    rows = max(-(-panels // PER_ROW), 1)
    return rows, -(-panels // rows)


def _size(panels: int) -> tuple[float, float]:
    rows, columns = _shape(panels)
    return max(columns, 1.5) * PANEL[0], (rows + 0.3) * PANEL[1]

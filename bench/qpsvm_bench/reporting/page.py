"""Writing `report.html`, with each figure and table beside it."""

import base64
import io
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from qpsvm._util.atomic import replacing, write_text
from qpsvm._util.display import counted
from qpsvm_bench._support import machine
from qpsvm_bench.reporting import convergence, figures, style
from qpsvm_bench.reporting.measures import Measures, tolerance
from qpsvm_bench.reporting.tables import tables
from qpsvm_bench.study import programs, results
from qpsvm_bench.study.fields import NO_CURVE

FIGURES = (figures.profile, figures.accuracy, figures.size, figures.agreement)
CURVES_ON_PAGE = 3
"""Problems whose curves the page itself shows. The PDF has them all."""


def report(
    folder: str | os.PathLike[str],
    *,
    backends: Sequence[str] = (),
    problems: Sequence[str] = (),
    group_by: str | None = None,
    cost: str = "seconds",
    sweep: str | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Path:
    """Write the report of the study in `folder`, there or in `out`, and return the page's path.

    `backends` and `problems` select by name, or by a pattern with `*`. `group_by` and `sweep` name a field, as
    `to_frame` does. `cost` is "seconds", "iterations" or one of the solvers' counts.
    """
    options: dict[str, Any] = {"group_by": group_by, "cost": cost, "sweep": sweep}
    measures = Measures(results.read(folder), backends=backends, problems=problems, **options)
    title, rows = results.home(folder).resolve().name, measures.rows
    folder = results.home(folder) if out is None else Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    written = tables(measures)
    for name, table in written.items():
        for suffix, text in (("tex", table.latex()), ("csv", table.csv()), ("md", table.markdown())):
            write_text(folder / f"{name}.{suffix}", text)
    with style.styled():
        images = {draw.__name__: _save([draw(measures)], folder / draw.__name__) for draw in FIGURES}
        images["sweep"] = _save([figures.sweep(measures)] if measures.sweep else [], folder / "sweep")
        images["convergence"] = _save(convergence.pages(measures), folder / "convergence")

    faults = defaultdict(list)
    for row in rows:
        if row["status"] in ("crashed", "failed") or row["message"].startswith(NO_CURVE):
            faults[row["backend"], row["status"], row["message"]].append(row)
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = environment.get_template("page.html").render(
        title=title,
        count=counted,
        measures=measures,
        tols=[tolerance(tol) for tol in measures.tols],
        settings={key: sorted({row[key] for row in rows}) for key in ("repeat", "time_limit", "threads")},
        tables=written,
        images=images,
        faults=faults,
        machines=machine.distinct(row["machine"] for row in rows if row["machine"]),
        versions={_file_name(name): found for name, found in results.versions(rows).items()},
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _save(pages: Iterable[Figure], stem: Path) -> list[tuple[str, float]]:
    """Write a PDF of all pages and a PNG of the first. Return the first few as SVG in base 64, with their widths."""
    pdf, png, images = stem.with_suffix(".pdf"), stem.with_suffix(".png"), []
    if (first := next(pages := iter(pages), None)) is None:
        for earlier in (pdf, png):  # It would pass for part of this report.
            earlier.unlink(missing_ok=True)
        return []
    with replacing(pdf) as scratch, PdfPages(scratch) as document:
        for number, figure in enumerate(chain([first], pages)):
            if engine := figure.get_layout_engine():
                engine.execute(figure)
            figure.set_layout_engine("none")  # The layout takes most of the time, and is the same for each format.
            document.savefig(figure)
            if number < CURVES_ON_PAGE:
                figure.savefig(svg := io.BytesIO(), format="svg")
                images.append((base64.b64encode(svg.getvalue()).decode(), figure.get_figwidth() / style.WIDTH))
    with replacing(png) as scratch:
        first.savefig(scratch)
    return images


def _file_name(name: str) -> str:
    return Path(name.removeprefix(programs.PREFIX)).name

"""Writing `report.html`, with each figure and table beside it."""

import base64
import io
import os
from collections import defaultdict
from pathlib import Path

import jinja2

from qpsvm._util.atomic import replacing, write_text
from qpsvm._util.display import counted
from qpsvm_bench._support import machine
from qpsvm_bench.reporting import figures, style
from qpsvm_bench.reporting.measures import Measures, tolerance
from qpsvm_bench.study import results

FIGURES = (figures.profile, figures.accuracy, figures.size, figures.agreement)


def report(folder: str | os.PathLike[str]) -> Path:
    """Write the report of the study in `folder`, and return the page's path."""
    rows = results.read(folder)
    folder = Path(folder).parent if Path(folder).is_file() else Path(folder)
    measures = Measures(rows)
    tables = measures.tables()
    for name, table in tables.items():
        for suffix, text in (("tex", table.latex()), ("csv", table.csv()), ("md", table.markdown())):
            write_text(folder / f"{name}.{suffix}", text)
    images = {}
    with style.styled():
        for draw in FIGURES:
            figure = draw(measures)
            for suffix in ("pdf", "png"):
                with replacing(folder / f"{draw.__name__}.{suffix}") as scratch:
                    figure.savefig(scratch)
            figure.savefig(svg := io.BytesIO(), format="svg")
            images[draw.__name__] = base64.b64encode(svg.getvalue()).decode(), figure.get_figwidth() / style.WIDTH

    faults = defaultdict(list)
    for row in rows:
        if row["status"] in ("crashed", "failed"):
            faults[row["backend"], row["status"], row["message"]].append(row)
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = environment.get_template("page.html").render(
        title=folder.resolve().name,
        count=counted,
        measures=measures,
        tols=[tolerance(tol) for tol in measures.tols],
        settings={key: sorted({row[key] for row in rows}) for key in ("repeat", "time_limit", "threads")},
        tables=tables,
        images=images,
        faults=faults,
        machines=machine.distinct(row["machine"] for row in rows if row["machine"]),
        versions=results.versions(rows),
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"

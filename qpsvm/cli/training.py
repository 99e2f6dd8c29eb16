"""The subcommands that save a model: `fit` and `tune`."""

from __future__ import annotations

import math
import sys
import warnings
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path
from typing import Any

import click

import qpsvm
from qpsvm.cli import options as shared
from qpsvm.cli.exits import guard
from qpsvm.cli.printing import account, print_json, show
from qpsvm.errors import InputError

FOLDS = click.IntRange(2)


@click.command(epilog=shared.DATA)
@click.argument("source", metavar="DATA")
@click.option("-o", "--output", metavar="MODEL", help="The model file to write. Only --cv can do without.")
@click.option("--cv", type=FOLDS, metavar="FOLDS", help="Also give the cross-validated score.")
@shared.problem
@shared.training
@shared.solving
@shared.training_data
@shared.as_json
@guard
def fit(
    source: str,
    output: str | None,
    file_format: str,
    cv: int | None,
    scoring: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a model, and save it with its scaling and encoding."""
    import numpy as np

    from qpsvm.cli.inputs import each_value

    if not cv and not output:
        raise click.UsageError("Missing option '-o' / '--output'.")
    if not cv and scoring:
        raise click.UsageError("--scoring names the score of a cross-validation. Pass --cv 5 too.")
    data, given = _load(source, output, file_format, as_json, options)
    validation = {}
    if cv:
        one_cell = given | {"formulation": each_value(given, "formulation")}  # With no list, C and gamma get a grid.
        search = _search(data, one_cell, cv, scoring)
        cell = search.cells[0]
        validation = {"scoring": search.scoring, **_scores(cell)}
        if not as_json:
            click.echo(f"Cross-validated {search.scoring}: {cell.score:.6g} (std {cell.std:.2g} over {cv} folds)\n")
    model = _train(data, given, output, file_format, as_json)
    if as_json:
        print_json(
            status=model.status,
            objective=model.objective,
            b=np.asarray(model.b).tolist(),
            n_support=len(model.support),
            violation=max(solution.certificate.violation for solution in model.solutions),
            backend=", ".join(sorted({solution.backend for solution in model.solutions})),
            formulation=model.formulation,
            classes=None if model.classes is None else data.preparation.spell(model.classes),
            **validation,
            **account(data),
        )


@click.command(epilog=shared.DATA)
@click.argument("source", metavar="DATA")
@click.option("-o", "--output", metavar="MODEL", help="Fit the best cell on all rows, and write its model here.")
@click.option("--cv", type=FOLDS, metavar="FOLDS", default=5, help="How many folds.  [default: 5]")
@click.option("--plot", metavar="FILE", help="Save the map of the scores: .png, .svg or .pdf.")
@shared.grid
@shared.training
@shared.solving
@shared.training_data
@shared.as_json
@guard
def tune(
    source: str,
    output: str | None,
    file_format: str,
    cv: int,
    scoring: str | None,
    plot: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Choose C, gamma or other options by cross-validation.

    Each option from --formulation to --class-weight may be repeated, and most take a list or a range of powers.
    If none has several values, C (or nu) and gamma get a wide grid that is scaled to the data, unless they are given.

    \b
      qpsvm tune train.csv --scale standard -o model.qpsvm
      qpsvm tune train.csv --kernel rbf,laplacian -C 1,10,100
      qpsvm tune train.csv -C 2^-5:15:2 --gamma 2^-15:3:2      (2^-5, 2^-3, ..., 2^15)
    """
    from qpsvm._util.atomic import check_output

    if plot:
        check_output(plot, source)
        qpsvm.plots.check_format(plot)
        if output and Path(output).resolve() == Path(plot).resolve():
            raise InputError(f"-o and --plot both name {plot}. Give each a file of its own.")
    data, given = _load(source, output, file_format, as_json, options)
    search = _search(data, given, cv, scoring)

    # The result is printed first, and each file is tried, so that one failure loses nothing else.
    if as_json:
        cells = [_spelled(cell.options) | _scores(cell) | {"error": cell.error} for cell in search.cells]
        best = {"best": _spelled(search.best), "score": search.score, "scoring": search.scoring}
        print_json(**best, edges=search.edges, cells=cells, **account(data))
    else:
        click.echo(_report(search) + "\n" * bool(output))
    try:
        if output:
            _train(data, given | search.best, output, file_format, as_json)
    finally:
        if plot:
            qpsvm.plots.save_search(plot, search)


def _load(
    source: str, output: str | None, file_format: str, quiet: bool, options: dict[str, Any]
) -> tuple[qpsvm.files.Dataset, dict[str, Any]]:
    """The data and the options that were given, once it is clear that their model could be saved."""
    from qpsvm._util.atomic import check_output
    from qpsvm.cli.inputs import allow_local_plugins, each_value, load

    if output:
        check_output(output, source)
        if output == "-" or output.lower().endswith((".csv", ".tsv", ".xlsx")):
            raise InputError(f"-o names the model's own file, which {output} cannot be. Use one such as model.qpsvm.")
    allow_local_plugins(options["backend"])
    data, given = load(source, options)
    if output and file_format == "libsvm":
        known = [name for name in each_value(given, "formulation") if name in qpsvm.FORMULATIONS]
        for kernel, formulation in product(each_value(given, "kernel"), known):
            data.check_libsvm(scale=given.get("scale"), kernel=kernel, formulation=formulation)
    if not quiet:
        show(data, given)
    return data, given


def _search(data: qpsvm.files.Dataset, given: dict[str, Any], cv: int, scoring: str | None) -> qpsvm.Search:
    options = dict(given)
    X = data.matrix(options.pop("scale", None), options.get("kernel"))
    # What a plug-in prints must not end up in the JSON, and what the search warns of is in its result.
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore", category=qpsvm.SearchWarning):
        return qpsvm.tune(X, data.y, cv=cv, scoring=scoring, refit=False, progress=True, **options)


def _train(
    data: qpsvm.files.Dataset, given: dict[str, Any], output: str | None, file_format: str, quiet: bool
) -> qpsvm.Model:
    with redirect_stdout(sys.stderr):
        model = data.fit(progress=True, **given)
    if output:
        model.save(output, format=file_format)
    if not quiet:
        click.echo(f"{model}\nSaved {click.format_filename(output)}" if output else str(model))
    return model


def _report(search: qpsvm.Search) -> str:
    """The search's summary, which gives the first failure, and then all failures by their cause."""
    from qpsvm._util.display import listed, text_table
    from qpsvm.tuning.result import described

    failed = [cell for cell in search.cells if cell.error]
    if len(failed) < 2:
        return str(search)
    causes: dict[str | None, list[str]] = {}
    for cell in failed:
        causes.setdefault(cell.error, []).append(f"({described(cell.options)})")
    rows = [row for cause, cells in causes.items() for row in (("at", listed(cells)), ("", cause))]
    return f"{search}\n\n{text_table('Failed cells', None, rows)}"


def _scores(cell: Any) -> dict[str, Any]:
    return {"score": cell.score, "std": cell.std, "scores": list(map(float, cell.scores))}


def _spelled(options: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity, so a hard margin is written as -C takes it."""
    return {name: "inf" if value == math.inf else value for name, value in options.items()}

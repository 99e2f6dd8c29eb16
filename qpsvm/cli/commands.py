"""`qpsvm`, and those of its subcommands that save no model."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import Any

import click

import qpsvm
from qpsvm.cli import options as shared
from qpsvm.cli.exits import guard
from qpsvm.cli.printing import account, print_json, show
from qpsvm.cli.training import fit, tune
from qpsvm.errors import InputError

EXITS = "Exit codes: 0 done, 1 the backends disagree, 2 bad usage or input, or no certified model, 130 interrupted."


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}, epilog=EXITS)
@click.version_option(qpsvm.__version__, prog_name="qpsvm")
def main() -> None:
    """Support vector machines with interchangeable QP solvers, and a certificate for every answer.

    \b
      qpsvm compare breast-cancer --scale standard
      qpsvm fit train.csv --label species --scale standard -o species.qpsvm
      qpsvm tune train.csv --label species --scale standard -o species.qpsvm
      qpsvm predict species.qpsvm new.csv -o labels.txt
    """


main.add_command(fit)
main.add_command(tune)


@main.command(epilog=shared.DATA)
@click.argument("model_file", metavar="MODEL")
@click.argument("source", metavar="DATA")
@click.option("-o", "--output", metavar="FILE", help="Write the predictions here.  [default: standard output]")
@click.option("--label", metavar="COLUMN", help="The column to score against.  [default: as in training]")
@click.option(
    "--missing",
    type=click.Choice(["error", "drop", "fill"]),
    help="Refuse incomplete rows, answer NA for them, or fill them.  [default: as in training]",
)
@click.option("--keep", metavar="COLUMN", multiple=True, help="Write CSV, with this column before each prediction.")
@click.option("--values", "decisions", is_flag=True, help="Write CSV, with decision values after each prediction.")
@click.option("--probabilities", is_flag=True, help="Write CSV, with the probability of each class.")
@shared.form
@shared.as_json
@guard
def predict(model_file: str, source: str, output: str | None, as_json: bool, **options: Any) -> None:
    """Write one prediction for each row, and score them if DATA has labels.

    Columns are matched by name, and are encoded and scaled as in training.
    """
    from qpsvm._util.atomic import check_output, write_text
    from qpsvm._util.display import counted, plain_lines, text_table
    from qpsvm.cli.inputs import take_format
    from qpsvm.cli.outputs import as_fields, as_text

    model, output = qpsvm.load(model_file), None if output == "-" else output
    if output:
        check_output(output, model_file, source)
        if output.lower().endswith((".xlsx", ".xls", ".npz", ".npy")):
            raise InputError(f"Predictions are written as text, which {output} would not hold. Name a .csv or .txt.")
    form = take_format(options)
    result = qpsvm.files.predict(model, source, form=form, **options)
    lines, scores = result.lines, result.scores
    if output:
        write_text(output, as_text(model, result, is_csv=output.lower().endswith(".csv")))
    if as_json:
        inline = {} if output else as_fields(model, result)
        print_json(n_rows=len(lines), n_predicted=len(result.values), **scores, notes=result.notes, **inline)
        return
    if not output:
        text = as_text(model, result, is_csv=False)
        sys.stdout.writelines((plain_lines(text) if sys.stdout.isatty() else text).splitlines(keepends=True))
        sys.stdout.flush()
    rows: list[Any] = [(name, scores[name]) for name in ("rmse", "r2") if name in scores]
    if "accuracy" in scores:
        rows.append(("accuracy", f"{scores['accuracy']:.2%} ({scores['n_correct']:,} of {scores['n_labelled']:,})"))
    rows += [note.split(" ", 1) for note in result.notes]
    title = f"Predicted {counted(len(lines), 'row')}" + f" into {output}" * bool(output)
    click.echo(text_table(title, None, rows), err=not output)


@main.command(epilog=shared.DATA)
@click.argument("source", metavar="DATA")
@click.option("--backends", metavar="A,B", help="The backends to run.  [default: all that suit the size]")
@click.option("--plot", metavar="FILE", help="Save their boundaries (two features) or KKT pictures: .png, .svg, .pdf.")
@click.option("--reproducers", metavar="FOLDER", help="For each backend that fails, save a script that repeats it.")
@shared.problem
@shared.solving
@shared.training_data
@shared.as_json
@guard
def compare(
    source: str, backends: str | None, plot: str | None, reproducers: str | None, as_json: bool, **options: Any
) -> None:
    """Solve one problem with several backends; exit 1 if they disagree."""
    from qpsvm._util.atomic import check_output
    from qpsvm.cli.inputs import allow_local_plugins, load

    allow_local_plugins(backends)
    if plot:
        check_output(plot, source)
        qpsvm.plots.check_format(plot)
    data, given = load(source, options)
    if not as_json:
        show(data, given)
    names = None if backends is None else backends.replace(",", " ").split()
    X = data.matrix(scale := given.pop("scale", None), given.get("kernel"))
    with redirect_stdout(sys.stderr):
        report = qpsvm.compare(X, data.y, names, progress=True, reproducers=reproducers, **given)
    if as_json:
        print_json(**report.to_dict(), **account(data))
    else:
        click.echo(str(report))
    if plot and report.models:
        weights = None
        if "class_weight" in given:
            weights = qpsvm.Task(X, data.y, class_weight=given["class_weight"]).weights
        axes = [name + ", scaled" * bool(scale) for name in data.feature_names or ("x1", "x2")]
        qpsvm.plots.save_side_by_side(plot, report, X, data.y, names=axes, weights=weights)
    elif plot:
        click.echo("No backend gave a model, so there is no plot.", err=True)
    sys.exit(0 if report.agree else 1)


@main.command(epilog=shared.DATA)
@click.argument("source", metavar="DATA")
@click.option("-o", "--output", metavar="FILE", required=True, help="Its suffix is the format: .qps, .npz or .mat.")
@shared.problem
@shared.training_data
@shared.as_json
@guard
def export(source: str, output: str, as_json: bool, **options: Any) -> None:
    """Write the dual QP as a file for other solvers."""
    from qpsvm._util.atomic import check_output
    from qpsvm.cli.inputs import load

    check_output(output, source)
    data, given = load(source, options)
    X = data.matrix(given.pop("scale", None), given.get("kernel"))
    task = qpsvm.Task(X, data.y, **given)
    if task.classes is not None and len(task.classes) > 2:
        raise InputError(f"{source} has {len(task.classes)} classes, and one QP separates two. Keep the rows of two.")
    qp = task.qp()
    qpsvm.export.write(qp, output)
    if as_json:
        print_json(n_variables=qp.n, n_equalities=len(qp.total), **account(data))
    else:
        show(data, given)
        click.echo(f"Saved a QP of {qp.n:,} variables as {click.format_filename(output)}")


@main.command()
@shared.as_json
@guard
def backends(as_json: bool) -> None:
    """List the solvers, and whether each works here."""
    from qpsvm._util.display import text_table
    from qpsvm.solving.registry import describe

    rows = describe()
    if as_json:
        print_json(backends=[row._asdict() for row in rows])
    else:
        table = [(row.name, row.available, row.reason or row.summary) for row in rows]
        click.echo(text_table("Backends", ("name", "available", "what"), table))

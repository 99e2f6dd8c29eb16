"""The options that several commands share. One that is not given is not passed on, so each default has one home."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from qpsvm.cli import values

DATA = """DATA is a LIBSVM, CSV, TSV, xlsx, ARFF, Parquet, npz or MATLAB file, plain or compressed, or - for standard
input, or one of the built-in sets breast-cancer, iris, wine, digits, diabetes, xor and moons."""

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _problem(lists: bool) -> Decorator:
    def option(*names: str, read: values.Reader = str, split: bool = True, **settings: Any) -> Decorator:
        callback = partial(values.several, read, split) if lists else partial(values.one, read)
        return click.option(*names, multiple=lists, callback=callback, **settings)

    number = partial(option, metavar="X", read=values.number)
    return _together(
        option(
            "--formulation",
            metavar="NAME",
            read=lambda text: text.replace("-", "_"),
            help="c_svc (default) or nu_svc for classes, epsilon_svr or nu_svr for regression, one_class for outliers.",
        ),
        option("--kernel", metavar="NAME", help="rbf (default), linear, poly, sigmoid, laplacian or precomputed."),
        number("-C", "--C", "C", help="Cost of a margin error; inf is the hard margin.  [default: 1]"),
        option("--gamma", metavar="G", read=values.gamma, help="A number, scale or auto.  [default: scale]"),
        option("--degree", metavar="N", read=click.INT, help="Of the poly kernel.  [default: 3]"),
        number("--coef0", help="Of the poly and sigmoid kernels.  [default: 0]"),
        number("--nu", help="Of nu_svc, nu_svr and one_class.  [default: 0.5]"),
        number("--epsilon", help="Half the width of epsilon_svr's tube.  [default: 0.1]"),
        option(
            "--intercept/--no-intercept",
            default=None,
            read=bool,
            split=False,
            help="Whether c_svc or epsilon_svr has a b.  [default]",
        ),
        option("--loss", metavar="NAME", help="hinge (default) or squared, for c_svc and epsilon_svr."),
        option("--class-weight", metavar="W", split=False, help="none (default), balanced, or as in yes=3,no=1."),
    )


problem, grid = _problem(lists=False), _problem(lists=True)
training = _together(
    click.option("--backend", metavar="NAME", help="See `qpsvm backends`; or module:attribute.  [default: auto]"),
    click.option("--scoring", metavar="NAME", help="A scikit-learn scorer, for --cv.  [default: accuracy, or r2]"),
    click.option("--probability", is_flag=True, default=None, help="Also learn the classes' probabilities."),
    click.option("--seed", type=click.IntRange(0), help="For the folds of --cv and --probability.  [default: 0]"),
    click.option(
        "--format",
        "file_format",
        type=click.Choice(["qpsvm", "libsvm"]),
        default="qpsvm",
        help="Of the model file.  [default: qpsvm]",
    ),
)
solving = _together(
    click.option("--tol", type=float, help="Largest KKT violation that counts as optimal.  [default: 1e-6]"),
    click.option("--max-iter", type=int, help="Stop after this many iterations."),
    click.option("--time-limit", type=float, metavar="SECONDS", help="Stop after this long."),
    click.option("--refine/--no-refine", default=None, help="Move the backend's answer to exact bounds.  [default]"),
)
form = _together(
    click.option("--header/--no-header", default=None, help="Whether a table names its columns.  [default: detected]"),
    click.option("--separator", metavar="CHAR", help="A character, tab or space.  [default: detected]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.  [default: detected]"),
    click.option("--encoding", metavar="NAME", help="For text that is not UTF-8 or UTF-16, such as cp1252."),
    click.option("--sheet", metavar="NAME", help="For a workbook with several tables."),
    click.option("--index-base", type=click.IntRange(0, 1), help="A LIBSVM file's first feature index."),
)
training_data = _together(
    click.option(
        "--scale",
        type=click.Choice(["standard", "minmax", "maxabs"]),
        help="Scale each feature: to mean 0 and variance 1, to [-1, 1], or by its largest size (keeps data sparse).",
    ),
    click.option(
        "--label", metavar="COLUMN", help="A table's label, by name or by number from 1.  [default: the last]"
    ),
    click.option("--no-label", is_flag=True, help="Every column is a feature, for one_class."),
    click.option("--drop", metavar="COLUMN", multiple=True, help="Leave a column out, or several: a,b."),
    click.option("--categorical", metavar="COLUMN", multiple=True, help="Take a column as text, or several: a,b."),
    click.option("--numeric", metavar="COLUMN", multiple=True, help="Keep a column that looks like an id."),
    click.option(
        "--missing",
        type=click.Choice(["error", "drop", "fill"]),
        help="Refuse incomplete rows, leave them out, or fill in the median or the commonest category.",
    ),
    form,
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

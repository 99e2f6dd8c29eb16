"""The `qpsvm-bench` command. Each subcommand imports its own work, so that `--help` is quick."""

import json
import os
from pathlib import Path
from typing import Any

import click

import qpsvm
import qpsvm_bench
from qpsvm._util.atomic import check_output, write_text
from qpsvm._util.display import counted, plain_lines, text_table
from qpsvm.cli import guard

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
RESULTS = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
POSITIVE = click.FloatRange(0, min_open=True)
PATTERNS = "It may hold *, and be given again."
REPLAYED: tuple[str, ...] = (
    "status",
    "claim",
    "gap",
    "infeasibility",
    "violation",
    "objective",
    "suboptimality",
    "attempts",
)
REPLAYED += ("iterations", "seconds")


def _names(context: click.Context, option: click.Parameter, text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def _say(text: str) -> None:
    click.echo(plain_lines(text), err=True)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120})
@click.version_option(qpsvm.__version__)
def main() -> None:
    """Studies of QP solvers on SVM problems, their reports, regression checks, and the speed suite."""


@main.command()
@click.argument("study")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The results' folder.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask distributed scheduler.")
@click.option("--force", is_flag=True, help="Do every run again. The old rows are kept in superseded.jsonl.")
@click.option("--quiet", is_flag=True, help="Show no progress.")
@guard
def run(study: str, out: Path, scheduler: str | None, force: bool, quiet: bool) -> None:
    """Run a study, or what is left of it.

    STUDY is a TOML file, or one of the shipped studies: quick, hard.
    """
    from qpsvm_bench.study import execution

    rows = execution.run(study, out, scheduler=scheduler, progress=not quiet, force=force)
    click.echo(text_table(f"{counted(len(rows), 'run')} in {out / 'results.jsonl'}", None, execution.tally(rows)))


@main.command()
@click.argument("folder", metavar="DIR", type=RESULTS)
@click.option("--backend", "backends", multiple=True, metavar="NAME", help=f"Only this backend. {PATTERNS}")
@click.option("--problem", "problems", multiple=True, metavar="NAME", help=f"Only this problem or data set. {PATTERNS}")
@click.option("--group-by", metavar="FIELD", help="A summary and a profile for each value, as of dataset, kernel or C.")
@click.option("--cost", default="seconds", help="What the profile and the sweep measure: also iterations, or a count.")
@click.option("--sweep", metavar="FIELD", help="Plot this against the cost.  [default: a swept option, if any]")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The report's folder.  [default: DIR]")
@guard
def report(folder: Path, **options: Any) -> None:
    """Write report.html, with its figures (PDF, PNG) and tables (LaTeX, CSV, Markdown) beside it."""
    click.echo(qpsvm_bench.report(folder, **options))


def _factors(command: Any) -> Any:
    options = {
        "--more-work": "Fail iterations or counts that grow by more than this.  [default: 1.5]",
        "--slowdown": "Also fail a solve this much slower.",
    }
    for name, text in options.items():
        command = click.option(name, type=click.FloatRange(1), metavar="FACTOR", help=text)(command)
    return command


@main.command()
@click.argument("folder", metavar="DIR", type=RESULTS)
@click.option("--baseline", required=True, type=RESULTS, help="A folder of earlier results, or its results.jsonl.")
@_factors
@guard
def check(folder: Path, baseline: Path, **factors: float | None) -> None:
    """Compare the results in DIR with a baseline. Exits with 1 on a regression."""
    verdict = qpsvm_bench.check(folder, baseline, **factors)
    click.echo(verdict)
    raise SystemExit(0 if verdict.ok else 1)


@main.command()
@click.argument("study")
@click.option("--problem", metavar="NAME", help="As in the results. Needed only where there are several.")
@click.option("--backend", metavar="NAME", help="Likewise.")
@click.option("--tol", type=POSITIVE, help="Likewise.")
@click.option("--baseline", type=RESULTS, help="Judge the run against these results, as check does.")
@_factors
@click.option("--save", type=click.Path(file_okay=False, path_type=Path), help="Save a reproducer in this folder.")
@guard
def replay(study: str, baseline: Path | None, slowdown: float | None, more_work: float | None, **case: Any) -> None:
    """Solve one case again with today's code, and change no results.

    STUDY is a folder of results, or a study as for run. Exits with 1 on a regression or, without a baseline, if the
    case is not solved.
    """
    from qpsvm_bench.regression import check_row

    row = qpsvm_bench.replay(study, **case)
    figures = {name: row[name] for name in REPLAYED if row[name] not in (None, "")} | row["counts"]
    click.echo(text_table(f"{row['backend']} on {row['problem']}, tol {row['tol']:g}", None, figures.items()))
    findings = check_row(row, baseline, slowdown, more_work) if baseline else []
    lines = [row["message"], *map(str, findings), case["save"] and f"Saved a reproducer in {case['save']}."]
    for line in filter(None, lines):
        click.echo(plain_lines(line))
    raise SystemExit(1 if (findings if baseline else not row["solved"]) else 0)


@main.command()
@click.option("--workloads", "file", type=FILE, help="A TOML file of workloads.  [default: generated data]")
@click.option("--ordinary", is_flag=True, help="Time fits drawn at random instead, through the estimators.")
@click.option("--grid", is_flag=True, help="Time each cell of a grid of C and gamma instead, on each data set.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For those two.")
@click.option("--search", is_flag=True, help="Time qpsvm.tune against GridSearchCV instead, on each workload.")
@click.option("--fits", type=click.IntRange(1), default=150, help="How many --ordinary draws.")
@click.option("--kinds", callback=_names, metavar="A,B", help="The kinds of workload to run, as in small,binary.")
@click.option("--only", callback=_names, metavar="A,B", help="The workloads to run, by name.")
@click.option("--contestants", callback=_names, metavar="A,B", help="qpsvm, scikit-learn, intelex, intelex-float32.")
@click.option("--threads", type=click.IntRange(1), help="For every contestant.  [default: all cores]")
@click.option("--time-limit", type=POSITIVE, default=120.0, help="Seconds for one job. A slower peer gives a bound.")
@click.option("--budget", type=click.FloatRange(0), help="Repeat a fit for this many seconds.  [default: 2, or 0.2]")
@click.option("--predict/--no-predict", default=True, help="Time prediction too.")
@click.option("--path", is_flag=True, help="Also time qpsvm.path over ten values of C, against separate fits.")
@click.option("--probability", is_flag=True, help="Also time qpsvm's classifiers with probability=True.")
@click.option("--startup", is_flag=True, help="Also time the import and the first fit, with and without compilation.")
@click.option("--json", "json_file", type=OUTPUT, help="Write every measurement.")
@click.option("--markdown", type=OUTPUT, help="Write the tables as Markdown.")
@click.option("--plot", type=OUTPUT, help="Draw the ratios: .png, .svg or .pdf.")
@guard
def speed(
    file: Path | None,
    ordinary: bool,
    grid: bool,
    seed: int,
    fits: int,
    budget: float | None,
    kinds: list[str],
    only: list[str],
    contestants: list[str],
    threads: int | None,
    startup: bool,
    json_file: Path | None,
    markdown: Path | None,
    plot: Path | None,
    **limits: Any,
) -> None:
    """Time qpsvm beside scikit-learn and scikit-learn-intelex.

    "vs PEER" is the peer's time over qpsvm's; "best peer" is the faster of the two in float64.
    Exits with 1 if a qpsvm fit fails, or fails the KKT check, or if its search finds another best score.
    """
    from qpsvm_bench._support import machine
    from qpsvm_bench.speed import draws, race, suite, workloads
    from qpsvm_bench.speed.ordinary import run as time_fits

    for target in filter(None, (json_file, markdown, plot)):  # A bad name fails now, not after an hour of timing.
        check_output(target)
    if plot:
        qpsvm.plots.check_format(plot)
    drawn, names = ordinary or grid, suite.present(contestants, _say)
    search = limits["search"]
    if sum((ordinary, grid, search, limits["path"] or limits["probability"])) > 1:
        raise qpsvm.InputError("--ordinary, --grid and --search each run alone, without --path or --probability.")
    if drawn and (plot or startup):
        raise qpsvm.InputError("--ordinary and --grid take neither --plot nor --startup.")
    if not names or ((plot or drawn) and (len(names) < 2 or race.OURS not in names)):
        raise qpsvm.InputError("Too few contestants: a run needs one, and a comparison needs qpsvm and a peer.")
    budget = (0.2 if drawn else 2.0) if budget is None else budget
    rules = race.Rules(threads or machine.describe()["cores"], budget=budget, **limits)
    if drawn:
        sets = draws.data_sets(workloads.select(workloads.read(file), kinds, []) if file else [])
        cases = draws.grid(workloads.named(sets, only), seed) if grid else draws.ordinary(sets, seed, fits)
        summary: Any = time_fits(cases, names, rules, _say)
    else:
        if search:  # A peer's processes are killed, and loky would list all that it then cleans up.
            os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
        file = file or (workloads.SEARCHES if search else workloads.GENERATED)
        chosen = workloads.select(workloads.read(file, needs_gamma=not search), kinds, only)
        summary = suite.run(chosen, names, rules, startup, _say)

    setting, tables = suite.setting(rules.threads), summary.tables()
    click.echo("\n\n".join([*(table.text() for table in tables), suite.sentence(setting)]))
    if json_file:
        write_text(json_file, json.dumps(setting | summary.to_json(), indent=1))
    if markdown:
        sections = "".join(f"### {table.title}\n\n{table.markdown()}\n" for table in tables)
        write_text(markdown, f"{sections}{suite.sentence(setting)}\n")
    if plot:
        summary.plot(plot, rules.job)
    failures = [result for result in summary.results if "error" in result]
    for result in failures:
        _say(f"{result['contestant']} on {result['workload']}: {result['error']}")
    if any(result["contestant"] == race.OURS for result in failures):
        raise SystemExit(1)

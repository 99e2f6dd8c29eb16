import csv
import math
import re

import pytest
from click.testing import CliRunner
from paper import assert_fit
from stored_rows import STORED, row, save

import qpsvm_bench
from qpsvm_bench.cli import main
from qpsvm_bench.reporting import convergence, figures, tables
from qpsvm_bench.reporting.measures import Measures
from qpsvm_bench.study.runner import blank_row

STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1]


@pytest.fixture
def two_backends():
    """`a` takes 10, 30 and 70 ms. `b` takes 20 and 10, and claims a success that it has not earned on the third."""
    rows = [row(backend="a", problem=p, seconds=s) for p, s in zip("pqr", (0.01, 0.03, 0.07), strict=True)]
    rows += [row(backend="b", problem="p", seconds=s, repeat=k) for k, s in enumerate((0.016, 0.02, 0.022))]
    rows += [row(backend="b", problem="q", seconds=0.01), row(backend="b", problem="r", seconds=1e-5)]
    rows += [row(backend="b", problem="r", seconds=1e-5, repeat=1, status="inaccurate", false_success=True)]
    return [each | {"time_limit": 1.99, "dataset": each["problem"]} for each in rows]


def planned(**settings):
    """A study's rows as if each had been solved in a second."""
    known = {field: row()[field] for field in ("status", "solved", "gap", "infeasibility", "planned")}
    return [blank_row(run) | known | {"seconds": 1.0} for run in qpsvm_bench.Study(**settings).runs]


@pytest.fixture(scope="module")
def sweep():
    """Fourteen variants on four problems. A solve takes C / step ms, and twice that without restarts."""
    backend = {"name": "lab.solvers.first_order:Agm", "step": STEPS, "restart": [True, False], "log": "/var/tmp/agm"}
    rows = planned(backends=backend, problem={"data": ["xor", "moons"], "C": [1, 4]}, repeats=2, tol=[1e-3, 1e-6])
    for each in rows:
        each["seconds"] = 1e-3 * each["settings"]["C"] / each["options"]["step"] * (2 - each["options"]["restart"])
    return rows


def shares(figure, ratios):
    curves = (line.get_xydata() for line in figure.axes[0].lines)
    return [[round(3 * curve[curve[:, 0] <= ratio][-1, 1]) for ratio in ratios] for curve in curves]


def test_the_profile_is_dolan_and_mores(two_backends):
    found = shares(figures.profile(Measures(two_backends)), [1, 1.99, 2.01, 2.99, 3.01, 1e9])
    assert found == [[2, 2, 2, 2, 3, 3], [1, 1, 2, 2, 2, 2]]


def test_a_profile_may_be_by_iterations_or_by_a_count_of_those_who_report_it(two_backends):
    for each in two_backends:
        each |= {"iterations": 40} if each["backend"] == "a" else {"iterations": 10, "counts": {"products": 5}}
    assert shares(figures.profile(Measures(two_backends, cost="iterations")), [3.9, 4.1]) == [[1, 3], [2, 2]]
    assert shares(figures.profile(Measures(two_backends, cost="products")), [1]) == [[2]]


def test_the_shifted_mean_charges_a_failure_the_time_limit(two_backends):
    a, b = tables.summary(Measures(two_backends)).rows
    assert a[1:7] == ["a", 1, 0, 0, pytest.approx(math.cbrt(20 * 40 * 80) - 10), 1]
    assert b[1:6] == ["b", pytest.approx(2 / 3), pytest.approx(1 / 3), 0, pytest.approx(math.cbrt(30 * 20 * 2000) - 10)]


def test_the_summary_has_the_objectives_error_beside_the_gap(two_backends):
    two_backends[-1] |= {"gap": 4e-6, "suboptimality": 1e-12}
    summary = tables.summary(Measures(two_backends))
    assert list(zip(summary.names, summary.body[1], strict=True))[-2:] == [
        ("gap", "4.0e-6"),
        ("objective error", "1.0e-12"),
    ]


def test_the_best_time_is_bold_and_repeats_show_their_spread(two_backends):
    times = tables.times(Measures(two_backends))
    assert times.markdown().splitlines()[2] == "| p | 4 | 1e-6 | **10.0 ± 0.0** | 20.0 ± 3.0 |"
    assert re.findall(r"textbf\{(\S+)", times.latex()) == re.findall(r"<strong>(\S+)", times.html())
    assert times.bold == {(0, 3), (1, 4), (2, 3)}
    assert times.csv().splitlines()[1] == "p,4,1e-06,10.0,20.0"


def test_agreement_is_counted_among_the_cases_that_both_solved(two_backends):
    agree, both = Measures(two_backends).agreement()
    assert agree.tolist() == both.tolist() == [[3, 2], [2, 2]]
    two_backends[1]["b"] += 1
    agree, both = Measures(two_backends).agreement()
    assert (agree[0, 1], both[0, 1]) == (1, 2)


def test_an_unfinished_study_compares_only_what_every_backend_ran(two_backends):
    assert Measures(two_backends[:-2]).problems == ["p", "q"]


def test_backends_and_problems_are_selected_by_short_labels_and_grouped_by_any_field(sweep):
    chosen = Measures(sweep, backends=["*step=1,*"], problems=["moons"], group_by="C")
    assert chosen.backends == ["first_order:Agm(step=1, restart=True)", "first_order:Agm(step=1, restart=False)"]
    assert chosen.problems == ["moons C=1", "moons C=4"]
    summary = tables.summary(chosen)
    assert [(line[1], line[6]) for line in summary.rows[:4]] == [
        (C, pytest.approx(ms)) for C, ms in (("1", 1), ("1", 2), ("4", 4), ("4", 8))
    ]
    assert [axes.get_title() for axes in figures.profile(chosen).axes][:2] == ["C = 1\ntol = 1e-3", "C = 4\ntol = 1e-3"]


@pytest.mark.parametrize(
    ("option", "choices"),
    [
        ("--backend", "smo, piqp"),
        ("--problem", "xor"),
        ("--group-by", "gamma"),
        ("--sweep", "gamma"),
        ("--cost", "iter"),
    ],
)
def test_an_unknown_name_is_refused_with_the_known_ones(tmp_path, option, choices):
    result = CliRunner().invoke(main, ["report", str(STORED), option, "nope", "--out", str(tmp_path / "out")])
    assert result.exit_code == 2
    assert re.search(f"'nope'.*{choices}", result.output)
    assert not (tmp_path / "out").exists()


def test_a_swept_option_is_plotted_against_time_with_a_line_for_each_other_option(sweep):
    figure = figures.sweep(Measures(sweep, problems=["xor C=1"]))
    assert [text.get_text()[-6:] for text in figure.legends[0].texts] == ["=True)", "False)"]
    lines = [line.get_xydata().ravel() for line in figure.axes[0].lines if len(line.get_xdata())]
    assert lines == [pytest.approx([value for step in STEPS for value in (step, k / step)]) for k in (1, 2)]


def test_labels_hold_no_paths_and_stay_distinct(tmp_path):
    (tmp_path / "sonar.csv").write_text("1,1\n2,-1\n")
    builds = {"name": "my:Wrapper", "program": ["/opt/old/solver", "/opt/new/solver", "/opt/other"]}
    problem = {"data": str(tmp_path / "sonar.csv"), "scale": "standard", "C": [1, 2]}
    measures = Measures(planned(backends=[builds, "cvxpy/scs"], problem=problem))
    assert measures.problems == ["sonar C=1", "sonar C=2"]
    programs = [f"my:Wrapper(program={name})" for name in ("old solver", "new solver", "other")]
    assert measures.backends == [*programs, "cvxpy/scs"]


def test_a_backend_keeps_its_colour_across_studies_and_no_two_look_alike(sweep):
    one, other = (
        Measures(planned(backends=names, problem={"data": "xor"})).looks
        for names in (["my:own", "osqp"], ["a:first", "cvxopt", "osqp", "smo", "my:own"])
    )
    assert all(one[name]["color"] == other[name]["color"] for name in one)
    assert len({look["color"] for name, look in other.items() if name != "a:first"}) == 4
    assert len({(look["color"], look["marker"]) for look in Measures(sweep).looks.values()}) == 14


def test_each_measure_is_drawn_against_time_iterations_and_each_count():
    curve = {"seconds": [0.001, 0.002], "iterations": [1, 5], "counts": {"products": [3, 15]}, "infeasibility": [0, 0]}
    curve |= {"suboptimality": [0.1, 0.01], "gap": [0.2, 0.02], "violation": [0.3, 0.03]}
    (page,) = convergence.pages(Measures([row(curve=curve), row(problem="untraced")]))
    drawn = [(list(axes.lines[0].get_xdata()), list(axes.lines[0].get_ydata())) for axes in page.axes]
    assert drawn == [(x, y) for x in ([1, 2], [1, 5], [3, 15]) for y in ([0.1, 0.01], [0.2, 0.02], [0.3, 0.03])]


def test_the_tables_of_fourteen_variants_and_of_long_odd_names_on_many_problems_fit_the_page(tmp_path, sweep):
    names = ["W" * 60, "größe \N{GREEK SMALL LETTER GAMMA}=1 中 ą", "[x] ~\\ 100% a_b #1 " * 4]
    base, sets = row(), [f"{'M' * 30} {k}" for k in range(15)]
    odd = [base | {"backend": name, "problem": data, "dataset": data} for name in names for data in sets]
    for study, measures in enumerate([Measures(sweep, group_by="dataset"), Measures(odd, group_by="dataset")]):
        for name, table in tables.tables(measures).items():
            (tmp_path / f"{name}{study}.tex").write_text(table.latex(), encoding="utf-8")
    assert_fit(tmp_path)
    assert (tmp_path / "times0.tex").read_text().count(r"\pm") == 14 * 4 * 2


def test_a_stored_study_gives_a_self_contained_page_in_which_names_stay_text(tmp_path):
    name = "=<b>$x_1^{2}$ & 5%"
    rows = [each | {"backend": name} if each["backend"] == "smo" else each for each in qpsvm_bench.read(STORED)]
    (tmp_path / "convergence.pdf").write_text("of an earlier study")
    result = CliRunner().invoke(main, ["report", str(save(tmp_path, rows))])
    assert result.exit_code == 0, result.output
    page = (tmp_path / "report.html").read_text()
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert page.count("<img") == 4
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    pdfs = {file.stem: file.read_bytes()[:4] for file in tmp_path.glob("*.pdf")}
    assert pdfs == dict.fromkeys(["profile", "accuracy", "size", "agreement"], b"%PDF")
    latex = (tmp_path / "statuses.tex").read_text()
    assert r"\toprule" in latex
    assert r"=\textless{}b\textgreater{}\$x\_1\textasciicircum{}\{2\}\$ \& 5\%" in latex
    assert f"'{name}" in [
        line["backend"] for line in csv.DictReader((tmp_path / "summary.csv").read_text().splitlines())
    ]


def test_a_study_in_which_nothing_was_solved_still_has_a_report(tmp_path):
    study = qpsvm_bench.Study(backends=[{"name": "osqp", "rho": [1, 2]}, "smo"], problem={"data": "xor"})
    rows = [blank_row(run) | {"status": "crashed", "planned": 3, "message": "It died."} for run in study.runs]
    assert "It died." in qpsvm_bench.report(save(tmp_path, rows)).read_text()

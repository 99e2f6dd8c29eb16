"""Tables, the progress line and plots."""

import io
import sys
import threading

import numpy as np
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure

import qpsvm
from qpsvm import plots
from qpsvm._util.display import Column, Table, html_table, text_table
from qpsvm.solving.progress import reporter
from qpsvm.solving.protocol import Progress

# The widest margin is between x1 = 1 and x1 = 3, and alpha is 1/2 for the two rows on it.
X, Y = np.array([[0, 1], [1, 0], [3, 0], [4, 1]]), np.array(["$a^", "$a^", "_b$ $^", "_b$ $^"])


def test_columns_line_up_under_wide_characters():
    table = text_table("T", ["name", "n"], [["山鸢尾", 1200], ["a", None]])
    assert table.splitlines() == ["T", "  name        n", "  ------  -----", "  山鸢尾  1,200", "  a           -"]


def test_a_user_s_text_stays_text():
    assert text_table("", None, [["\x1b[2J\n"]]) == r"  \x1b[2J\n"
    assert "<b>" not in html_table("<b>", ["<b>"], [["<b>"]])


def test_one_table_aligns_and_escapes_alike_in_every_form():
    table = Table("T", ["name", "n", Column("s", "{:.1f} s!".format)], [["a|[b]", 1200, 0.25], ["=c", 3, float("nan")]])
    assert table.text().splitlines()[3:] == ["  a|[b]  1,200  0.2 s!", "  =c         3       -"]
    assert table.markdown().splitlines()[1:3] == ["| --- | --: | --: |", r"| a\|\[b\] | 1,200 | 0.2 s! |"]
    assert table.latex().startswith(r"\begin{tabular}{lrr}")
    assert r"a\textbar{}{[}b{]} & 1,200" in table.latex()
    assert table.csv() == "name,n,s\na|[b],1200,0.25\n'=c,3,\n"


def test_progress_shows_on_a_terminal_and_not_in_a_pipe(monkeypatch):
    drawn = threading.Event()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def flush(self):
            if "KKT" in self.getvalue():
                drawn.set()

    monkeypatch.setattr(sys, "stderr", Terminal())
    with reporter(True) as report:
        report(Progress(iterations=5, violation=0.02, target=1e-6, n_support=1200))
        assert drawn.wait(60)
    assert "2.0e-02 (target 1e-06)  1,200 support vectors" in sys.stderr.getvalue()
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    with reporter(True) as report:
        assert report is None


def points(ax, label):
    return np.asarray(next(drawn for drawn in ax.collections if drawn.get_label() == label).get_offsets())


def test_the_boundary_and_margins_are_drawn_where_they_are():
    ax = plots.boundary(qpsvm.fit(X, Y, kernel="linear", C=10), X, Y, ax=Figure().subplots())
    lines = [drawn.get_paths()[0].vertices[:, 0] for drawn in ax.collections if isinstance(drawn, ContourSet)]
    np.testing.assert_allclose([(line.min(), line.max()) for line in lines], [(1, 1), (2, 2), (3, 3)], atol=1e-5)
    assert points(ax, "support vector").tolist() == [[1, 0], [3, 0]]
    ax.figure.savefig(io.BytesIO())  # The labels would be errors as mathematics.


def test_the_kkt_picture_puts_free_vectors_on_the_margin():
    ax = plots.kkt(qpsvm.fit(X, Y, kernel="linear", C=10), X, Y, ax=Figure().subplots())
    np.testing.assert_allclose(points(ax, "free"), [[1, 0.5]] * 2, atol=1e-5)
    np.testing.assert_allclose(points(ax, "not a support vector"), [[2, 0]] * 2, atol=1e-5)


@pytest.mark.parametrize("formulation", ["c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"])
def test_free_vectors_lie_on_the_risers_of_every_formulation_s_step(formulation):
    rows = np.random.default_rng(0).normal(size=(45, 2))
    y = np.digitize(rows[:, 0], [-0.5, 0.5]) if formulation.endswith("svc") else np.sin(rows).sum(axis=1)
    model = qpsvm.fit(rows, y, formulation=formulation)
    left, right = Figure().subplots(1, 2)
    plots.boundary(model, rows, y, ax=left)
    assert len(points(left, "support vector")) == len(model.support)
    plots.kkt(model, rows, y, ax=right, pair=len(model.solutions) - 1)
    np.testing.assert_allclose(abs(points(right, "free")[:, 0]), abs(right.lines[0].get_xdata()[1]), atol=1e-5)


def test_weighted_rows_at_their_own_bounds_meet_the_step():
    model = qpsvm.fit(X, Y, C=0.01, sample_weight=[1, 3, 3, 1])
    ax = plots.kkt(model, X, Y, ax=Figure().subplots(), weights=[1, 3, 3, 1])
    np.testing.assert_allclose(points(ax, "at the bound")[:, 1], [0.01] * 4)


def test_side_by_side_has_a_panel_for_each_backend():
    report = qpsvm.compare(X, Y, ["cvxopt", "piqp"])
    for ax in (Figure().subplots(), Figure().subplots(1, 2)):
        panels = plots.side_by_side(report, X, Y, ax=ax)
        assert [panel.get_title().split(":")[0] for panel in panels] == ["cvxopt", "piqp"]


def test_a_boundary_needs_two_features():
    with pytest.raises(qpsvm.InputError, match=r"plots\.kkt"):
        plots.boundary(qpsvm.fit(X[:, :1], Y), X[:, :1], Y)


@pytest.fixture(scope="module")
def moons():
    data = qpsvm.files.read("moons")
    return data.X, data.y


@pytest.mark.filterwarnings("ignore::qpsvm.SearchWarning")
def test_the_map_of_a_search_has_each_score_in_its_place_and_marks_the_best_and_the_failed(moons):
    search = qpsvm.tune(*moons, C=[1e-3, 1, np.inf], kernel=["linear", "rbf"], cv=2)
    ax = plots.search(search, ax=Figure().subplots())
    x, y = ([label.get_text() for label in side.get_ticklabels()] for side in (ax.xaxis, ax.yaxis))

    def place(options):
        texts = {"C": f"{options['C']:g}", "kernel": options["kernel"]}
        return x.index(texts[ax.get_xlabel()]), y.index(texts[ax.get_ylabel()])

    drawn = ax.images[0].get_array().filled(np.nan).T
    np.testing.assert_array_equal([drawn[place(c.options)] for c in search.cells], [c.score for c in search.cells])
    assert tuple(points(ax, "best")[0]) == place(search.best)
    assert [tuple(patch.get_center()) for patch in ax.patches] == [place({"C": np.inf, "kernel": "linear"})]


def test_a_search_along_one_axis_is_a_curve(moons):
    search = qpsvm.tune(*moons, C=[1], gamma=[2.0**-9, 2, 2.0**15], cv=2)
    ax = plots.search(search, ax=Figure().subplots())
    assert list(ax.lines[0].get_ydata()) == [cell.score for cell in search.cells]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["$2^{-9}$", "$2^{1}$", "$2^{15}$"]
    assert points(ax, "best").tolist() == [[1, search.score]]


def test_a_third_axis_is_shown_by_its_best_and_the_title_says_so(moons):
    search = qpsvm.tune(*moons, C=[0.1, 1, 10], gamma=[0.1, 1, 10], loss=["hinge", "squared"], cv=2)
    ax = plots.search(search, ax=Figure().subplots())
    best = search.to_frame().pivot_table("score", ax.get_ylabel(), ax.get_xlabel(), "max")
    np.testing.assert_array_equal(ax.images[0].get_array(), best)
    assert "best over loss" in ax.get_title()

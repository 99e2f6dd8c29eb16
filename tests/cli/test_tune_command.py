"""Searches, probabilities and LIBSVM's model files, from the command line."""

import csv
from pathlib import Path

import numpy as np
import pytest
from running import run, run_json
from sklearn.datasets import load_wine
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVR

import qpsvm
from support import DATA


@pytest.fixture
def curve():
    """A regression in `curve.csv`. With a fold for each of its rows, no score depends on the shuffle."""
    X = np.random.default_rng(0).uniform(0, 100, (12, 2))
    y = np.sin(X[:, 0] / 30) + X[:, 1] / 100
    np.savetxt("curve.csv", np.column_stack([X, y]), delimiter=",")
    words = "curve.csv --formulation epsilon_svr --scale minmax --cv 12 --scoring neg_mean_absolute_error"

    rows = minmax_scale(X, (-1, 1))
    gamma_of_all_rows = 1 / (2 * rows.var())

    def expected(C=1, gamma=gamma_of_all_rows):
        model = SVR(tol=1e-9, C=C, gamma=gamma)
        return cross_val_score(model, rows, y, cv=LeaveOneOut(), scoring="neg_mean_absolute_error").mean()

    return words.split(), expected


def interrupted(qp, request):
    raise KeyboardInterrupt


def test_each_cell_has_scikit_learn_s_score_on_the_rows_scaled_once(curve):
    words, expected = curve
    found = run_json("tune", *words, "-C", "0.1,10", "--gamma", "0.5", "--gamma", "2")
    scores = {(C, gamma): expected(C=C, gamma=gamma) for C in (0.1, 10) for gamma in (0.5, 2)}
    assert {(cell["C"], cell["gamma"]): cell["score"] for cell in found["cells"]} == pytest.approx(scores, abs=1e-4)
    assert (found["best"]["C"], found["best"]["gamma"]) == max(scores, key=scores.get)
    assert found["score"] == pytest.approx(max(scores.values()), abs=1e-4)


def test_fit_cross_validates_its_own_options_and_no_grid(curve):
    words, expected = curve
    assert run_json("fit", *words)["score"] == pytest.approx(expected(), abs=1e-4)
    assert "Cross-validated neg_mean_absolute_error" in run("fit", *words, "-o", "m").stdout
    assert qpsvm.load("m").settings.C == 1


def test_the_saved_model_is_the_best_cell_s_and_takes_raw_rows():
    best = run_json("tune", "wine", "--scale", "standard", "--cv", 3, "-o", "m", "--plot", "map.png")["best"]
    model = qpsvm.load("m")
    assert {"C": model.settings.C, "gamma": model.kernel.gamma} == best
    assert model.score(*load_wine(return_X_y=True)) > 0.97
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "axis", "values"),
    [
        ("-C 2^-1:3:2", "C", [0.5, 2, 8]),
        ("--gamma 2^3:-2:-2", "gamma", [8, 2, 0.5]),
        ("-C 10^-1:1,5 -C 1", "C", [0.1, 1, 10, 5]),
        ("-C 4^0:0.3:0.1", "C", [1, 4**0.1, 4**0.2, pytest.approx(4**0.3)]),
        ("--gamma scale,2^-1", "gamma", ["scale", 0.5]),
        ("--kernel linear,poly --degree 2", "kernel", ["linear", "poly"]),
        ("--intercept --no-intercept", "intercept", [True, False]),
        ("--class-weight none --class-weight no=2,yes=3", "class_weight", [None, {"no": 2, "yes": 3}]),
    ],
)
def test_lists_and_ranges_become_one_axis(words, axis, values):
    found = run_json("tune", "line.csv", "--cv", 2, *words.split())
    assert list(found["best"]) == [axis]
    assert [cell[axis] for cell in found["cells"]] == values


def test_a_failed_cell_has_its_cause_and_an_edge_is_pointed_out():
    words = "tune", "moons", "--kernel", "linear", "-C", "1e-4,1,inf"
    failed = run_json(*words)["cells"][2]
    assert (failed["C"], failed["score"]) == ("inf", None)
    assert "not separable" in failed["error"]
    assert "(C=inf, gamma=1), (C=inf, gamma=2)" in run(*words, "--gamma", "1,2").stdout
    assert "not separable" in run(*words).stdout
    words = "tune", "moons", "--gamma", "1e-6,1e-5,1"
    assert run_json(*words)["edges"] == {"gamma": "largest"}
    assert "largest" in run(*words).stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tune moons -C 1,,2", "not a number"),
        ("tune moons -C 2^0:1e9", "up to 1,000"),
        ("tune moons -C 2^0:5:0", "2^-5:15:2"),
        ("tune moons -C 2^5000", "not a number"),
        ("tune moons -o nowhere/m", "does not exist"),
        ("tune moons --plot nowhere/m.png", "does not exist"),
        ("tune moons --plot m.txt", ".png"),
        ("tune moons -o m.png --plot m.png", "of its own"),
        ("tune moons -o m --format libsvm --kernel rbf,laplacian", "laplacian"),
        ("fit xor", "Missing option '-o'"),
        ("fit xor -o m --scoring f1", "--cv"),
    ],
)
def test_what_would_fail_is_refused_before_any_solve(words, message):
    assert message in run(*words.split(), "--backend", f"{__name__}:interrupted", code=2).stderr
    assert [path.name for path in Path().iterdir()] == ["line.csv"]


def test_an_interrupted_search_exits_130_and_keeps_the_old_model():
    Path("m").write_text("precious")
    run("tune", "moons", "-o", "m", "--backend", f"{__name__}:interrupted", code=130)
    assert Path("m").read_text() == "precious"


def test_a_model_that_cannot_be_written_costs_neither_the_result_nor_the_picture(monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device", "m")

    monkeypatch.setattr(qpsvm.Model, "save", full)
    result = run("tune", "moons", "-C", "1,2", "-o", "m", "--plot", "curve.svg", "--json", code=2)
    assert "No space" in result.stderr
    assert '"best"' in result.stdout
    assert Path("curve.svg").exists()


@pytest.mark.parametrize("command", ["fit", "tune -C 1,10"])
def test_probabilities_have_a_column_for_each_class_in_either_format(command):
    tables = []
    for file_format in ("qpsvm", "libsvm"):
        run(*command.split(), "iris", "-o", "m", "--probability", "--format", file_format)
        header, *rows = csv.reader(run("predict", "m", "iris", "--probabilities").stdout.splitlines())
        assert header == ["prediction", "probability_0", "probability_1", "probability_2"]
        tables.append(np.array(rows, float)[:, 1:])
    assert Path("m").read_text().startswith("svm_type c_svc")
    np.testing.assert_allclose(*tables, atol=1e-9)
    np.testing.assert_allclose(tables[0].sum(axis=1), 1)
    assert np.mean(tables[0].argmax(axis=1) == np.repeat([0, 1, 2], 50)) > 0.9


def test_the_seed_decides_the_probabilities():
    def probabilities(seed):
        run("fit", "moons", "-o", "m", "--probability", "--seed", seed)
        return run_json("predict", "m", "moons", "--probabilities")["probabilities"]

    assert probabilities(1) == probabilities(1) != probabilities(2)
    run("fit", "moons", "-o", "m")
    assert "probability" in run("predict", "m", "moons", "--probabilities", code=2).stderr


@pytest.mark.skipif(not DATA.is_dir(), reason="the real data sets are absent")
def test_tuning_raw_svmguide1_reaches_the_practical_guide_s_accuracy():
    run("tune", DATA / "svmguide1.xz", "--scale", "minmax", "-o", "m")
    assert run_json("predict", "m", DATA / "svmguide1.t.xz")["accuracy"] == pytest.approx(0.96875, abs=0.003)

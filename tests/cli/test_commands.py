"""The `qpsvm` command, as a user runs it."""

import csv
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from running import run, run_json

import qpsvm
from support import DATA

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real data sets are absent")


def zeros(qp, request):
    return np.zeros(qp.n)


def talkative(qp, request):
    print("iteration 1")
    return qpsvm.solve(qp).alpha


def interrupted(qp, request):
    raise KeyboardInterrupt


def test_fit_reports_the_textbook_answer_and_predict_writes_only_labels():
    fitted = run_json("fit", "line.csv", "-o", "m", "--kernel", "linear", "-C", "inf")
    assert (fitted["status"], fitted["n_support"], fitted["n_rows"], fitted["n_features"]) == ("optimal", 2, 4, 1)
    assert (fitted["b"], fitted["objective"]) == pytest.approx((-5, -2))
    result = run("predict", "m", "line.csv")
    assert result.stdout == "no\nno\nyes\nyes\n"
    assert "4 of 4" in result.stderr
    unlabelled = run_json("predict", "m", "-", input="x\n9\n")
    assert unlabelled["predictions"] == ["yes"]
    assert "accuracy" not in unlabelled


def test_class_weights_go_by_the_labels_as_typed():
    Path("data").write_text("+1 1:1\n-1 1:1\n")
    for heavy in ("+1", "-1"):
        run("fit", "data", "-o", "m", "--class-weight", f"{heavy}=5")
        assert run("predict", "m", "data").stdout.split() == [heavy, heavy]


def test_a_regression_target_needs_its_formulation():
    Path("data").write_text("".join(f"{i * 7 % 30},{i * 7 % 30 * 2}\n" for i in range(30)))
    assert "--formulation epsilon_svr" in run("fit", "data", "-o", "m", code=2).stderr
    run("fit", "data", "-o", "m", "--formulation", "epsilon_svr", "--kernel", "linear", "--epsilon", "0")
    assert run_json("predict", "m", "data")["rmse"] < 1e-4


def test_fractions_are_classes_once_the_formulation_says_so():
    Path("data").write_text("0.50 1:1\n1.5 1:2\n2.5 1:3\n")
    run("fit", "data", "-o", "m", code=2)
    run("fit", "data", "-o", "m", "--formulation", "c_svc")
    result = run_json("predict", "m", "data")
    assert (result["predictions"], result["accuracy"]) == (["0.50", "1.5", "2.5"], 1)


def test_one_class_takes_every_column_without_a_label():
    Path("data").write_text("0,0\n0,1\n1,0\n1,1\n")
    assert run_json("fit", "data", "-o", "m", "--formulation", "one_class", "--no-label")["n_features"] == 2
    assert run("predict", "m", "-", input="50,50\n").stdout == "-1\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit absent.csv -o old.npz", "absent.csv: No such file"),
        ("fit . -o old.npz", "Cannot read"),
        ("fit line.csv -o line.csv", "also an input"),
        ("fit xor -o line.csv", "model's own file"),
        ("fit xor -o -", "model's own file"),
        ("compare xor --plot new.pgf", ".png"),
        ("fit line.csv -o nowhere/m", "does not exist"),
        ("fit line.csv -o old.npz --label z", "The columns are x, y"),
        ("fit line.csv -o old.npz --kernel gauss", "rbf"),
        ("fit line.csv -o old.npz --gamma wide", "not a number"),
        ("fit line.csv -o old.npz --backend gurobi", "cvxopt"),
        ("fit line.csv -o old.npz --class-weight maybe=2", "no, yes"),
        ("fit line.csv -o old.npz --formulation nu_svr", "regression needs numbers"),
        ("fit xor -o old.npz --kernel linear -C inf", "not separable"),
        ("predict absent line.csv -o old.npz", "Error: absent: No such file"),
        ("predict line.csv xor -o old.npz", "line.csv"),
        ("export iris -o old.npz", "3 classes"),
        ("compare xor --plot old.npz", ".png"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_damages_nothing(words, message):
    Path("old.npz").write_text("precious")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(*words.split(), code=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupted_fit_exits_130_and_keeps_the_old_model():
    Path("m").write_text("precious")
    run("fit", "xor", "-o", "m", "--backend", f"{__name__}:interrupted", code=130)
    assert Path("m").read_text() == "precious"


def test_compare_saves_a_reproducer_for_the_backend_that_failed():
    output = run(
        "compare", "moons", "--backends", "osqp", "--max-iter", 2, "--no-refine", "--reproducers", "bugs", code=1
    )
    assert f"osqp: Reproducer: {Path('bugs/osqp/reproduce.py')}" in output.stdout
    assert runpy.run_path("bugs/osqp/reproduce.py")["status"] == "maximum iterations reached"


def test_compare_exits_1_only_on_disagreement():
    report = run_json("compare", "xor", "--backends", "cvxopt,piqp", "--plot", "both.png")
    assert report["agree"]
    assert [row["backend"] for row in report["rows"]] == ["cvxopt", "piqp"]
    assert Path("both.png").read_bytes().startswith(b"\x89PNG")
    assert not run_json("compare", "xor", "--backends", f"cvxopt,{__name__}:zeros", code=1)["agree"]


def test_predictions_in_a_csv_file_are_one_cell_each_and_never_a_formula():
    Path("data").write_text('x,y\n1,"a, b"\n2,=1+1\n3,-\n4,+1\n')
    run("fit", "data", "-o", "m", "-C", 100)
    assert ".csv or .txt" in run("predict", "m", "data", "-o", "out.xlsx", code=2).stderr
    run("predict", "m", "data", "-o", "out.csv")
    assert Path("out.csv").read_text() == '"a, b"\n\'=1+1\n-\n+1\n'
    assert run("predict", "m", "data").stdout == "a, b\n=1+1\n-\n+1\n"


def test_kept_columns_and_decision_values_are_csv_under_a_header_and_never_a_formula():
    run("fit", "line.csv", "-o", "m", "--kernel", "linear", "-C", "inf", "--missing", "drop")
    Path("new").write_text('@id,x\n007,1\n"a, b",\n=1+1,4\n')
    how = "predict", "m", "new", "--keep", "@id", "--values"
    header, *rows = csv.reader(run(*how).stdout.splitlines())
    assert header == ["'@id", "prediction", "value"]
    assert [row[:2] for row in rows] == [["007", "no"], ["a, b", "NA"], ["'=1+1", "yes"]]
    assert (float(rows[0][2]), rows[1][2], float(rows[2][2])) == (pytest.approx(-3), "NA", pytest.approx(3))
    run(*how, "-o", "out.txt")
    assert Path("out.txt").read_text() == run(*how).stdout
    fields = run_json(*how)
    assert (fields["kept"]["@id"][2], fields["values"]["value"][1]) == ("=1+1", None)


def test_several_classes_have_a_decision_value_each():
    run("fit", "iris", "-o", "m")
    header, *rows = csv.reader(run("predict", "m", "iris", "--values").stdout.splitlines())
    assert header == ["prediction", "value_0", "value_1", "value_2"]
    expected = qpsvm.load("m").decision_function(qpsvm.files.read("iris").X)
    np.testing.assert_array_equal(np.array(rows, float)[:, 1:], expected)


def test_every_command_takes_libsvm_s_precomputed_kernel_file():
    Path("k").write_text("-1 0:1 1:1 2:3\n1 0:2 1:3 2:9\n")
    run("fit", "k", "-o", "m", "--kernel", "precomputed")
    assert run("predict", "m", "k").stdout == "-1\n1\n"
    assert run_json("compare", "k", "--kernel", "precomputed", "--backends", "piqp,smo")["agree"]
    assert run_json("export", "k", "-o", "qp.npz", "--kernel", "precomputed")["n_variables"] == 2


def test_the_options_that_refusals_name_reach_the_reader():
    Path("gap").write_text("a,b,y\n1,2,p\n2,3,p\n3,?,q\n")
    assert "removed the class 'q'" in run("fit", "gap", "-o", "m", "--missing", "drop", code=2).stderr
    assert run_json("fit", "gap", "-o", "m", "--missing", "fill", "--numeric", "a")["n_rows"] == 3
    assert run_json("predict", "m", "gap")["n_predicted"] == 3
    assert run_json("fit", "-", "-o", "m", "--index-base", 0, input="1 1:1\n2 2:1\n")["n_features"] == 3


def test_what_a_plug_in_prints_stays_out_of_the_json():
    assert run_json("fit", "xor", "-o", "m", "--backend", f"{__name__}:talkative")["status"] == "optimal"
    assert run_json("compare", "xor", "--backends", f"cvxopt,{__name__}:talkative")["agree"]


@pytest.mark.filterwarnings("always:--nu")
def test_an_option_that_the_model_does_not_use_is_pointed_out():
    assert "--nu has no effect" in run("fit", "xor", "-o", "m", "--nu", 0.2).stderr
    warned = run("fit", "xor", "-o", "m", "--formulation", "nu_svc", "--nu", 0.2, "-C", 2, "--coef0", 1).stderr
    assert sorted(warned.splitlines()) == [
        "Warning: --C has no effect unless --formulation is c_svc or epsilon_svr or nu_svr.",
        "Warning: --coef0 has no effect unless --kernel is poly or sigmoid.",
    ]
    assert not run("fit", "xor", "-o", "m", "--nu", 0.2, "--formulation", "nu_svc").stderr


def test_a_plug_in_is_found_in_the_current_folder(monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    Path("solver_here.py").write_text("from qpsvm import get_backend\nmine = get_backend('ipm').solve\n")
    assert run_json("fit", "line.csv", "-o", "m", "--backend", "solver_here:mine")["backend"] == "solver_here:mine"


def test_export_and_compare_scale_as_fit_does():
    how = "line.csv", "--kernel", "linear", "--scale", "maxabs"
    run("export", *how, "-o", "qp.npz")
    with np.load("qp.npz") as saved:
        np.testing.assert_allclose(np.diag(saved["P"]), np.array([1, 4, 9, 16]) / 16)
    row = run_json("compare", *how, "--backends", "piqp")["rows"][0]
    assert row["objective"] == pytest.approx(run_json("fit", *how, "-o", "m")["objective"])


def test_export_writes_the_dual():
    run("export", "line.csv", "-o", "qp.npz", "--kernel", "linear")
    with np.load("qp.npz") as saved:
        np.testing.assert_allclose(saved["P"], np.outer([-1, -2, 3, 4], [-1, -2, 3, 4]))


def test_backends_lists_the_reference():
    assert "cvxopt" in run("backends").stdout
    assert qpsvm.__version__ in run("--version").stdout


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "qpsvm", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--scale" in result.stdout
    assert "click" in result.stderr
    assert "numpy" not in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
def test_a_closed_pipe_ends_predict_quietly():
    run("fit", "line.csv", "-o", "m")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "qpsvm", "predict", "m", "line.csv"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@needs_data
@pytest.mark.parametrize(
    ("name", "options", "rows", "complete", "features"),
    [
        ("iris.csv", "", 150, 150, 4),
        ("sonar.csv", "", 208, 208, 60),
        ("winequality-red.csv", "", 1599, 1599, 11),
        ("penguins.csv", "--label species --missing drop", 344, 333, 9),
        ("Heart.csv", "--missing drop", 303, 297, 18),
        ("breast-cancer-wisconsin.data", "--drop 1 --missing drop", 699, 683, 9),
        ("svmlight_comments.txt", "", 3, 3, 20),
    ],
)
def test_published_files_train_and_predict(name, options, rows, complete, features):
    fitted = run_json("fit", DATA / "raw" / name, "-o", "m", *options.split())
    assert (fitted["status"], fitted["n_rows"], fitted["n_features"]) == ("optimal", complete, features)
    assert run_json("predict", "m", DATA / "raw" / name, "-o", "out")["n_labelled"] == complete
    assert len(Path("out").read_text().splitlines()) == rows


@needs_data
@pytest.mark.parametrize(
    ("options", "objective", "correct"),
    [
        ("--gamma 0.25", -1061.528967, 2677),
        ("--gamma 0.25 --scale minmax", -507.306990, 3845),
        ("--gamma 2 -C 2 --scale minmax", -595.595659, 3875),
    ],
)
def test_svmguide1_gives_the_known_results(options, objective, correct):
    fitted = run_json("fit", DATA / "svmguide1.xz", "-o", "m", *options.split())
    assert fitted["objective"] == pytest.approx(objective, abs=1e-5)
    assert run_json("predict", "m", DATA / "svmguide1.t.xz")["n_correct"] == correct

"""What a row of results holds, in today's format and in format 1."""

import json

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from stored_rows import STORED, graded, row, save

import qpsvm
import qpsvm_bench
from qpsvm_bench.study.runner import blank_row

TWO_POINTS = {"X": [[-1.0], [1.0]], "y": [0, 1], "kernel": "linear", "C": 10}
"""With both alphas at a, the objective is 2 a^2 - 2 a, and its least value is -1/2."""


def test_libsvm_at_a_large_C_falls_short_by_the_gap_and_is_solved_by_the_objectives_error():
    by_gap, by_objective = (graded("libsvm", {"data": "moons", "C": 300}, solved_by=by) for by in ("gap", "objective"))
    assert by_gap["suboptimality"] < 1e-9 < 1e-6 < by_gap["gap"]
    assert [(each["solved"], each["false_success"]) for each in (by_gap, by_objective)] == [
        (False, True),
        (True, False),
    ]


def test_a_row_has_the_objectives_error_the_violation_and_the_counts_and_may_be_solved_by_the_violation():
    def nearly(qp, request):
        return qpsvm.Answer([0.5 - 1e-5] * 2, counts={"products": 3})

    rows = [graded(nearly, TWO_POINTS, precondition=False, solved_by="violation", tol=tol) for tol in (3e-5, 5e-5)]
    assert [each["status"] for each in rows] == ["inaccurate", "optimal"]
    assert rows[0]["optimum"] == pytest.approx(-0.5, rel=1e-12)
    assert rows[0]["suboptimality"] == pytest.approx(4e-10, rel=1e-3)
    assert rows[0]["violation"] == pytest.approx(4e-5)  # The gradient of each alpha is 2 a - 1.
    assert rows[0]["counts"] == {"products": 3}


def test_the_right_objective_at_an_infeasible_point_is_not_solved():
    found = graded(lambda qp, request: [1.0, 0.0], TWO_POINTS, precondition=False, solved_by="objective")
    assert (found["suboptimality"], found["solved"]) == (pytest.approx(0, abs=1e-12), False)


def test_a_test_file_is_scaled_and_labelled_as_the_training_file_was(tmp_path):
    X, y = load_breast_cancer(return_X_y=True)
    for name, rows in (("train", slice(100)), ("test", slice(100, None))):
        dump_svmlight_file(X[rows], y[rows], str(tmp_path / name), zero_based=False)
    problem = {"data": "train", "test": "test", "scale": "standard", "positive": 0}
    theirs = make_pipeline(StandardScaler(), SVC(tol=1e-9)).fit(X[:100], y[:100]).score(X[100:], y[100:])
    assert graded("smo", problem, folder=tmp_path)["test_accuracy"] == pytest.approx(theirs)


def test_a_test_tables_label_is_found_by_its_name_and_must_be_of_the_same_classes(tmp_path):
    (tmp_path / "train.csv").write_text("size,kind\n1.5,small\n2,small\n8,large\n9,large\n")
    (tmp_path / "test.csv").write_text("kind,size\nsmall,1\nlarge,7.5\nlarge,2.5\nlarge,9\n")
    problem = {"data": "train.csv", "test": "test.csv"}
    assert graded("smo", problem, folder=tmp_path)["test_accuracy"] == 0.75
    (tmp_path / "test.csv").write_text("size,kind\n1,S\n9,L\n")
    with pytest.raises(qpsvm.InputError, match="Spell them alike"):
        graded("smo", problem, folder=tmp_path)


def test_a_share_of_the_rows_is_held_out_and_is_the_same_for_any_training_size():
    X = np.linspace(0, 3, 40)[:, None]
    table = {"X": X, "y": np.sin(X[:, 0]), "formulation": "epsilon_svr", "test": 0.25}
    few, many = qpsvm_bench.Study(backends="smo", problem=table | {"rows": [10, 30]}).problems
    assert np.array_equal(few.test.X, many.test.X)
    assert sorted([*many.X[:, 0], *many.test.X[:, 0]]) == sorted(X[:, 0])
    errors = SVR(tol=1e-9).fit(many.X, many.y).predict(many.test.X) - many.test.y
    assert graded("smo", table, tol=1e-9)["test_rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)


def test_a_problem_may_be_a_qp_in_a_file(tmp_path):
    np.savez(tmp_path / "dual.npz", P=np.ones((2, 2)), q=[-1, -1], A=[[-1, 1]], b=[0], lb=[0, 0], ub=[10, 10])
    found = graded("piqp", {"qp": "dual.npz"}, folder=tmp_path)
    assert (found["dataset"], found["size"], found["solved"]) == ("dual", 2, True)
    assert (found["objective"], found["optimum"]) == pytest.approx((-0.5, -0.5), rel=1e-5)


def test_the_data_set_each_setting_and_each_option_are_columns_of_a_frame(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "train.csv").write_text("1,1\n2,-1\n")
    problems = [{"data": ["a/train.csv", "b/train.csv"], "C": np.inf}, {"generate": {"rows": 9}, "kernel": "poly"}]
    study = qpsvm_bench.Study(folder=tmp_path, backends={"name": "my:Own", "rho": 2, "gamma": 3}, problem=problems)
    rows = [
        blank_row(run) | {"status": "failed", "planned": 3, "counts": {"products": 5}, "timings": {"kernel": 1}}
        for run in study.runs
    ]
    frame = qpsvm_bench.read(save(tmp_path, rows)).to_frame()
    assert frame["dataset"].tolist() == ["a train", "b train", "generated"]
    assert frame["C"].tolist() == [np.inf, np.inf, 1]
    columns = ["solver", "rho", "options.gamma", "gamma", "kernel", "rows", "products"]
    assert frame[columns].iloc[2].tolist() == ["my:Own", 2, 3, "scale", "poly", 9, 5]


def test_format_1_opens_whole_with_its_settings_as_fields(tmp_path):
    old = [json.loads(line) for line in STORED.read_text().splitlines()]
    old.append(old[0] | {"problem": "sets/a9a.xz kernel=poly C=100", "backend": "osqp(rho=0.1, precondition=False)"})
    old.append(old[0] | {"attempts": 2, "false_success": True})
    new = qpsvm_bench.read(save(tmp_path, old))
    for was, now in zip(old, new, strict=True):
        assert {field: now[field] for field in was} == was | {"format": 2}
    assert [each["solved"] for each in new] == [True] * 5 + [False]
    columns = ["dataset", "kernel", "C", "solver", "rho", "precondition"]
    assert new.to_frame()[columns].iloc[4].tolist() == ["a9a", "poly", 100, "osqp", 0.1, False]
    assert qpsvm_bench.read(save(tmp_path, new)) == new


def test_another_format_or_a_damaged_line_is_refused(tmp_path):
    with pytest.raises(qpsvm.InputError, match="has format 3"):
        qpsvm_bench.read(save(tmp_path, [row(format=3)]))
    with pytest.raises(qpsvm.InputError, match="has no 'backend'"):
        qpsvm_bench.read(save(tmp_path, [{"format": 1}]))
    with pytest.raises(qpsvm.InputError, match="is a study"):
        qpsvm_bench.read(STORED.with_name("stored.toml"))
    (tmp_path / "results.jsonl").write_text("{damaged\n" + STORED.read_text())
    with pytest.raises(qpsvm.InputError, match=r"Line 1 .* is not JSON"):
        qpsvm_bench.read(tmp_path)


@pytest.mark.parametrize("whole", [row(), json.loads(STORED.read_text().splitlines()[0])], ids=["today", "format 1"])
def test_each_missing_or_mistyped_field_is_named_with_its_line(tmp_path, whole):
    for field in whole.keys() - {"format"}:
        absent = {name: value for name, value in whole.items() if name != field}
        wrong = 1 if isinstance(whole[field], str) else "1"
        for faulty in (absent, whole | {field: wrong}, whole | {field: [[]]}):
            with pytest.raises(qpsvm.InputError, match=rf"Line 2 of .* has (no ')?{field}\b"):
                qpsvm_bench.read(save(tmp_path, [whole, faulty]))

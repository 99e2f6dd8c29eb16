import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import qpsvm
import qpsvm_bench
from qpsvm import estimators
from qpsvm_bench import Study
from qpsvm_bench._support.synthetic import Synthetic
from qpsvm_bench._support.timing import watched
from qpsvm_bench.cli import main
from qpsvm_bench.reporting.measures import Measures
from qpsvm_bench.reporting.tables import tables
from qpsvm_bench.study import grading, results
from qpsvm_bench.study.runner import Runner

HERE = Path(__file__).parent
XOR = {"X": [[-2, 2], [2, -2], [-2, -2], [2, 2]], "y": [1, 1, -1, -1], "kernel": "poly", "degree": 2}
XOR |= {"gamma": 1, "coef0": 1}
SMALL = {"generate": {"rows": 30}}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


def planted(*names, **settings):
    return Study(folder=HERE, backends=[f"planted_solvers:{name}" for name in names], **{"problem": XOR} | settings)


def gated_study(folder, size, rows):
    """The command for a study whose problem of `size` rows waits."""
    (folder / "study.toml").write_text(
        f"backends = [{{ name = 'planted_solvers:Gated', folder = '{folder}', size = {size} }}]\n"
        f"[[problem]]\ngenerate = {{ rows = {rows} }}"
    )
    command = [sys.executable, "-c", "from qpsvm_bench.cli import main; main()"]
    return [*command, "run", folder / "study.toml", "--out", folder]


def until(condition):
    """Wait for another process. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def waiting(folder):
    """The ids of a gated solver's process and of its parent."""
    return map(int, until(lambda: list(folder.glob("waiting-*")))[0].name.split("-")[1:])


def gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_a_file_beside_the_study_comes_before_a_built_in_set_and_is_read_as_told(tmp_path):
    (tmp_path / "diabetes").write_bytes("größe;y\n1,234;+1\n2,500;-1\n".encode("cp1252"))
    problem = {"data": "diabetes", "encoding": "cp1252", "class_weight": {"+1": 3}}
    with pytest.raises(qpsvm.InputError, match=r"--decimal.*In a study"):
        Study(folder=tmp_path, backends="smo", problem=problem)
    (found,) = Study(folder=tmp_path, backends="smo", problem=problem | {"decimal": ","}).problems
    assert found.X.ravel().tolist() == [1.234, 2.5]
    assert qpsvm.dual(found.X, found.y, **found.options).upper.tolist() == [3, 1]


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ({"data": "iris"}, r"3 classes.*positive = \[0\]"),
        ({"data": "diabetes"}, "epsilon_svr"),
        ({"data": "moons", "rows": 20, "sample_weight": [1, 2]}, "sample_weight"),
    ],
)
def test_a_problem_that_is_not_one_qp_is_refused_in_a_study_s_own_terms(problem, message):
    with pytest.raises(qpsvm.InputError, match=message):
        Study(backends="smo", problem=problem)


def test_the_positive_class_may_be_named_as_the_file_types_it(tmp_path):
    (tmp_path / "data").write_text("1,01\n2,02\n3,03\n")
    (found,) = Study(folder=tmp_path, backends="smo", problem={"data": "data", "positive": "02"}).problems
    assert found.y.tolist() == [0, 1, 0]


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **LOOPBACK) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("place", ["local", "dask"])
def test_good_wrong_crashing_and_hanging_backends_each_become_a_row(tmp_path, request, place):
    scheduler = request.getfixturevalue("client").scheduler.address if place == "dask" else None
    study = planted("hanging", "crashing", "wrong", "good", time_limit=1, warm_up_limit=1)
    rows = qpsvm_bench.run(study, tmp_path, scheduler=scheduler)
    assert [row["status"] for row in rows] == ["time_limit", "crashed", "inaccurate", "optimal"]
    assert sorted(map(str, qpsvm_bench.read(tmp_path))) == sorted(map(str, rows))
    _, crashed, wrong, good = rows
    assert "7" in crashed["message"]
    assert (wrong["claim"], wrong["false_success"], good["false_success"]) == ("solved", True, False)
    assert good["objective"] == pytest.approx(-1 / 64)  # Each alpha is 1/128, and the objective is -sum(alpha) / 2.
    assert good["decisions"] == pytest.approx([1, 1, -1, -1])
    assert good["seconds"] == pytest.approx(sum(good["timings"][phase] for phase in ("kernel", "setup", "solve")))
    assert good["versions"]["numpy"] == np.__version__
    assert good["peak_mib"] > 10
    assert good["optimum"] == pytest.approx(-1 / 64, rel=1e-12)
    assert tables(Measures(rows))["summary"].rows[0][1:3] == ["planted_solvers:good", 1]


def test_a_study_survives_the_death_of_a_dask_worker(tmp_path, client):
    backend = {"name": "planted_solvers:Gated", "folder": str(tmp_path), "size": 33}
    study = Study(folder=HERE, backends=[backend], problem={"generate": {"rows": range(30, 38)}})
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(qpsvm_bench.run, study, tmp_path, scheduler=client)
        try:
            solver, worker = waiting(tmp_path)
            assert worker in client.run(os.getpid).values()
            psutil.Process(worker).kill()
            until(lambda: gone(solver))
        finally:
            (tmp_path / "open").touch()
        running.result()
    rows = qpsvm_bench.read(tmp_path)
    assert sorted((row["size"], row["status"]) for row in rows) == [(n, "optimal") for n in range(30, 38)]


def test_a_scheduler_that_goes_away_gives_one_message_and_the_finished_runs_are_kept(tmp_path):
    distributed, config = pytest.importorskip("distributed"), pytest.importorskip("dask.config")
    cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK)
    command = [*gated_study(tmp_path, 31, [30, 31]), "--quiet", "--scheduler", cluster.scheduler_address]
    file = tmp_path / "results.jsonl"
    with subprocess.Popen(command, cwd=HERE, stderr=subprocess.PIPE, text=True) as study:
        try:
            until(lambda: file.exists() and file.read_text())
            cluster.sync(cluster.scheduler.close)
            (message,) = study.communicate(timeout=120)[1].splitlines()
        finally:
            (tmp_path / "open").touch()
            study.kill()
            with config.set({"distributed.comm.timeouts.connect": "0.1s"}):  # It looks for its scheduler.
                cluster.close()
    assert (study.returncode, message[:35]) == (2, "Error: The Dask scheduler went away")
    assert [(row["size"], row["status"]) for row in qpsvm_bench.read(tmp_path)] == [(30, "optimal")]


def test_grid_search_on_the_cluster_gives_scikit_learns_scores(client):
    X, y = load_iris(return_X_y=True)
    scoring = {"score": "accuracy", "process": lambda *fitted: os.getpid()}
    options = {"param_grid": {"C": [0.1, 10]}, "cv": 3, "scoring": scoring, "refit": False, "error_score": "raise"}
    client.wait_for_workers(2)  # With one thread in the cluster, joblib would stay in this process.
    with client.as_current(), joblib.parallel_config(backend="dask", client=client):
        ours = GridSearchCV(estimators.SVC(backend="piqp"), n_jobs=-1, **options).fit(X, y).cv_results_
    assert set(ours["split0_test_process"]) <= set(client.run(os.getpid).values())
    theirs = GridSearchCV(SVC(tol=1e-9), **options).fit(X, y).cv_results_
    assert ours["mean_test_score"] == pytest.approx(theirs["mean_test_score"])


def test_an_exception_and_too_much_memory_in_a_child_process_each_become_a_row(tmp_path, capsys):
    raised, greedy = qpsvm_bench.run(planted("raising", "greedy", memory_limit=0.4), tmp_path)
    assert raised["status"] == greedy["status"] == "crashed"
    assert greedy["peak_mib"] > 400
    assert re.search(r"(?s)planted_solvers.py.*ZeroDivisionError: the pivot vanished", raised["message"])
    assert "the pivot vanished" in capsys.readouterr().err
    assert "Out of memory" in greedy["message"]


def test_a_killed_study_resumes_after_a_half_written_line(tmp_path):
    command = gated_study(tmp_path, 32, [30, 31, 32, 33])
    with subprocess.Popen(command, cwd=HERE, stderr=subprocess.DEVNULL) as study:
        try:
            solver, _ = waiting(tmp_path)
            with pytest.raises(qpsvm.InputError, match="Another study"), results.writing(tmp_path):
                pass
        finally:
            study.kill()
    until(lambda: gone(solver))
    file = tmp_path / "results.jsonl"
    before = file.read_text()
    assert len(before.splitlines()) == 2
    file.write_text(before + before[:100])
    (tmp_path / "open").touch()
    finished = subprocess.run(command, cwd=HERE, capture_output=True, text=True, check=True)
    assert "4 optimal" in finished.stdout
    assert "chatter" not in finished.stdout
    assert file.read_text().startswith(before)
    assert [json.loads(line)["size"] for line in file.read_text().splitlines()] == [30, 31, 32, 33]


def test_an_edit_to_what_a_plug_in_imports_is_never_served_from_old_rows_and_loses_none(tmp_path):
    (tmp_path / "mine.py").write_text("def solve(qp, request):\n    import helper\n    return [helper.ALPHA] * 4\n")
    study = Study(folder=tmp_path, backends="mine:solve", problem=XOR, precondition=False)

    def run_with(alpha):
        (tmp_path / "helper.py").write_text(f"ALPHA = {alpha}")
        (row,) = qpsvm_bench.run(study, tmp_path / "out")
        assert qpsvm_bench.read(tmp_path / "out") == [row]
        return row

    first = run_with("1 / 128")
    assert (first["status"], run_with("1")["status"]) == ("optimal", "inaccurate")
    assert run_with("1 / 128") == first


def test_a_function_is_a_backend_and_the_optimum_is_solved_once_unless_all_is_forced(tmp_path, monkeypatch):
    solved, reference = [], grading.reference
    monkeypatch.setattr(grading, "reference", lambda *problem: solved.append(problem) or reference(*problem))
    study = {"backends": lambda qp, request: np.full(4, 1 / 128), "problem": XOR, "tol": [1e-3, 1e-6]}
    study |= {"precondition": False}
    qpsvm_bench.run(study, tmp_path, progress=False)
    rows = qpsvm_bench.run(study | {"repeats": 2}, tmp_path, progress=False)
    assert [(row["status"], row["optimum"]) for row in rows] == [("optimal", pytest.approx(-1 / 64))] * 4
    assert len(solved) == 1

    monkeypatch.setattr(Runner, "row", lambda *run: sys.exit())
    with pytest.raises(SystemExit):
        qpsvm_bench.run(study, tmp_path, progress=False, force=True)
    assert len(solved) == 2
    kept = qpsvm_bench.read(tmp_path / results.SUPERSEDED)
    assert sorted(row["seconds"] for row in kept) == sorted(row["seconds"] for row in rows)
    assert {row["key"] for row in kept}.isdisjoint(run.key for run in Study(**study).runs)


def test_each_change_of_data_or_settings_changes_the_key(tmp_path):
    def key(seed=0, problem=(), **settings):
        dump_svmlight_file(*Synthetic(rows=20, seed=seed).generate(), str(tmp_path / "data"), zero_based=False)
        problem = {"name": "fixed", "data": "data", **dict(problem)}
        return Study(folder=tmp_path, problem=problem, **{"backends": "osqp"} | settings).runs[0].key

    changed = [key(), key(seed=1), key(problem={"C": 2}), key(problem={"scale": "standard"}), key(tol=1e-3)]
    changed += [key(time_limit=5), key(threads=2), key(max_iter=9), key(precondition=False)]
    changed += [key(solved_by="objective"), key(curves=True), key(problem={"test": 0.2}), key(problem={"test": "data"})]
    changed += [key(backends={"name": "osqp", "label": "same", "rho": rho}) for rho in (1, 2)]
    assert len(set(changed)) == len(changed)
    assert key(repeats=3, tol=[1e-6, 1e-3], backends=["osqp", "smo"]) == key()


def test_lists_are_axes_and_name_the_runs():
    problems = [
        {"data": "xor", "kernel": "rbf", "C": np.array([1.0, 100.0])},
        {"name": "n", "generate": {"rows": [8, 9]}},
    ]
    study = Study(backends=["smo", {"name": "osqp", "rho": [1, 2]}], tol=[1e-3, 1e-6], repeats=3, problem=problems)
    assert [p.name for p in study.problems] == ["xor kernel=rbf C=1", "xor kernel=rbf C=100", "n rows=8", "n rows=9"]
    assert [solver.label for solver in study.solvers] == ["smo", "osqp(rho=1)", "osqp(rho=2)"]
    assert len({run.key for run in study.runs}) == 4 * 3 * 2 * 3


def test_a_problem_can_take_some_rows_of_one_class_against_the_rest():
    table = {"data": "iris", "positive": [0], "rows": 60, "class_weight": {"1": 3}}
    (problem,) = Study(backends="smo", problem=table).problems
    assert problem.size == 60
    assert (problem.y == (problem.X[:, 2] < 2.5)).all()  # Setosa's petals are under 2 cm, and all others' over 3.
    assert set(qpsvm.dual(problem.X, problem.y, **problem.options).upper) == {1, 3}


@pytest.mark.parametrize("name", ["quick", "hard"])
def test_a_shipped_study_is_valid_and_the_same_each_time(name):
    keys = [run.key for run in Study.read(name).runs]
    assert len(keys) > 50
    assert keys == [run.key for run in Study.read(name).runs]


@pytest.mark.parametrize(
    ("top", "problem", "cause"),
    [
        ('backends = ["smo", "nope"]', "", "Unknown backend 'nope'"),
        ('backends = [{ name = "osqp", nope = 1 }]', "", "Unknown option 'nope'"),
        ('backends = ["smo", "smo"]', "", "the backend 'smo' 2 times"),
        ('backends = ["smo"]\ntimelimit = 3', "", "'timelimit' is not a setting"),
        ('backends = ["smo"]\ntol = [1e-3, 0]', "", "tol = 0"),
        ("backends = [smo]", "", "line 1"),
        ("", "", "'backends' is missing"),
        ('backends = ["smo"]', "C = [1, -1]", "problem 1 C=-1: C"),
        ('backends = ["smo"]', "C = []", "C is an empty list"),
        ('backends = ["smo"]', "tol = 1e-3", "'tol' is not a setting"),
        ('backends = ["smo"]\nsolved_by = "luck"', "", "'gap', 'objective' or 'violation'"),
        ('backends = ["smo"]', "test = 25", "a share of the rows"),
        ('backends = ["smo"]', 'test = "absent.csv"', "absent.csv"),
        ('backends = ["smo"]', 'qp = "dual.npz"', "'data' cannot change it"),
        ('backends = ["smo"]', '[[problem]]\nqp = "absent.npz"', "absent.npz"),
        ('backends = ["smo"]', '[[problem]]\ndata = "absent.csv"', "absent.csv"),
        ('backends = ["smo"]', '[[problem]]\ndata = "iris"', "3 classes"),
    ],
)
def test_a_bad_study_is_refused_before_anything_runs(tmp_path, top, problem, cause):
    (tmp_path / "study.toml").write_text(f'{top}\n[[problem]]\ndata = "xor"\n{problem}')
    result = CliRunner().invoke(main, ["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")])
    assert result.exit_code == 2
    assert cause in result.output
    assert not (tmp_path / "out").exists()


def test_a_job_that_imports_or_compiles_is_noticed(tmp_path, monkeypatch):
    import numba

    (tmp_path / "imported_late.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    double = numba.njit(lambda x: 2 * x)
    double(1)
    for job in (lambda: __import__("imported_late"), lambda: double(1.5)):
        assert [watched(job)[2], watched(job)[2]] == [True, False]

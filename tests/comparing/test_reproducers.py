"""A reproducer repeats the solver's first call, in a process of its own."""

import pickle
import re
import runpy
import threading
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris

import faulty
import qpsvm
from qpsvm.testing import Problem

pytestmark = pytest.mark.usefixtures("one_thread")
PROBLEM = Problem(kernel="rbf", rows=24, C=0.01, weights="whole")


def saved_call(script):
    return pickle.loads(script.with_name("call.pickle").read_bytes())


def figure(name, output):
    return float(re.search(f"the solver's point:.* {name} ([^,\n]+)", output)[1])


def test_a_plug_ins_reproducer_holds_the_qp_and_the_request_that_it_saw(tmp_path):
    seen, how = [], {"tol": 1e-4, "max_iter": 7, "start": np.ones(24), "refine": False}
    qpsvm.solve(PROBLEM.qp(), lambda qp, request: seen.append((qp, request)), **how)
    _, qp, request = saved_call(qpsvm.save_reproducer(tmp_path, PROBLEM.qp(), backend=faulty.hangs, **how))
    np.testing.assert_equal(vars(qp.standard_form()), vars(seen[0][0].standard_form()))
    np.testing.assert_equal(vars(qpsvm.Request(**request)), vars(seen[0][1]))
    assert qp.n < 24
    assert qp.upper.max() > 0.1


@pytest.mark.parametrize("backend", [faulty.is_two_percent_off, "auto", "decomposed/piqp"])
def test_the_script_prints_the_gap_of_the_first_answer(backend, tmp_path, capsys):
    how = {"backend": backend, "tol": 1e-2, "refine": False}
    qp = replace(PROBLEM, C=10.0).qp()
    runpy.run_path(str(qpsvm.save_reproducer(tmp_path, qp, **how)))
    assert figure("gap", capsys.readouterr().out) == pytest.approx(qpsvm.solve(qp, **how).raw.gap, rel=0.06)


def test_a_failed_fit_is_saved_at_the_pair_of_classes_that_failed(tmp_path):
    X, y = load_iris(return_X_y=True)

    def fails_on_100_rows(qp, request):
        return None if qp.n == 100 else faulty.optimum(qp)

    with pytest.raises(qpsvm.NotCertifiedError):
        qpsvm.fit(X[5:], y[5:], fails_on_100_rows, C=3)
    assert saved_call(qpsvm.save_reproducer(tmp_path, X[5:], y[5:], fails_on_100_rows, C=3))[1].n == 100


def test_only_an_earlier_reproducer_is_replaced(tmp_path):
    for _ in range(2):
        qpsvm.save_reproducer(tmp_path / "new" / "bug", PROBLEM.qp())
    (tmp_path / "reproduce.py").write_text("mine")
    with pytest.raises(qpsvm.InputError, match="Name a new folder"):
        qpsvm.save_reproducer(tmp_path, PROBLEM.qp())
    assert (tmp_path / "reproduce.py").read_text() == "mine"


def test_a_note_stays_text(tmp_path):
    note = '"""\nraise SystemExit\rraise SystemExit\0 coding: rot13'
    assert "answer" in runpy.run_path(str(qpsvm.save_reproducer(tmp_path, PROBLEM.qp(), note=note)))


@pytest.mark.parametrize(
    ("problem", "how", "cause"),
    [
        (PROBLEM, {"y": "osqp"}, "already built"),
        (PROBLEM, {"backend": lambda qp, request, lock=threading.Lock(): None}, "does not pickle"),  # noqa: B008
        (Problem(kernel="sigmoid", gamma=10.0), {"backend": "piqp"}, "never called.*indefinite"),
    ],
)
def test_what_cannot_be_saved_is_refused_and_nothing_is_written(problem, how, cause, tmp_path):
    with pytest.raises(qpsvm.InputError, match=cause):
        qpsvm.save_reproducer(tmp_path / "bug", problem.qp(), **how)
    assert not list(tmp_path.iterdir())

"""A reproducer repeats the solver's first call, in a process of its own."""

import json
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
from qpsvm.solving.interception import first_call
from qpsvm.testing import Problem
from support import python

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


THIRD_PARTY = ["cvxopt", "osqp", "piqp", "slsqp", "libsvm", "cvxpy", "cvxpy/scs", "qpsolvers/osqp", "qpsolvers/highs"]
FORMS = [
    PROBLEM,
    Problem(shape="separable", C=np.inf, sparse=True),
    Problem(C=1e3, kernel="precomputed"),
    Problem(loss="squared", intercept=False),
    Problem("nu_svc", "poly", nu=0.9),
    Problem("one_class", "laplacian"),
    Problem("epsilon_svr", "linear", weights="whole"),
    Problem("nu_svr", "rbf", rows=8, nu=1.0, C=100.0),
]
WITHOUT_QPSVM = """
import contextlib, io, json, runpy, sys
sys.modules.update(qpsvm=None, qpsvm_backends=None)
results = []
for script in json.load(sys.stdin):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        results.append((list(map(float, runpy.run_path(script)["x"])), output.getvalue()))
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def replays(tmp_path_factory, one_thread):
    """By backend: the adapter's own answer, the QP that it saw, and the script's point and output."""
    calls, scripts = [], []
    for name in THIRD_PARTY:
        for at, problem in enumerate(FORMS):
            if name == "libsvm" and problem.loss == "squared":
                continue
            qp = problem.qp()
            how = {"tol": 1e-3, "start": np.ones(qp.n) if at % 2 else None}  # Loose, so that the settings show.
            backend, seen, request = first_call(qp, qpsvm.get_backend(name), **how)
            calls.append((name, backend.solve(seen, request).alpha, seen))
            scripts.append(str(qpsvm.save_reproducer(tmp_path_factory.mktemp("bug"), qp, backend=name, **how)))
    results = json.loads(python(WITHOUT_QPSVM, input=json.dumps(scripts)).splitlines()[-1])
    pairs = list(zip(calls, results, strict=True))
    return {name: [(*call[1:], *result) for call, result in pairs if call[0] == name] for name in THIRD_PARTY}


@pytest.mark.parametrize("name", THIRD_PARTY)
def test_without_qpsvm_a_script_reaches_the_adapters_own_point(name, replays):
    for alpha, qp, x, output in replays[name]:
        np.testing.assert_allclose(x, alpha, rtol=0, atol=1e-9 * np.abs(alpha).max())
        assert figure("objective", output) == pytest.approx(qpsvm.certify(qp, x).objective, rel=1e-9)
        assert float(output.rpartition("residual")[2]) < 1e-8, "at the known optimum"


def test_a_scripts_measure_is_the_one_known_by_hand(tmp_path, capsys):
    """Q is all ones and the optimum is (0.5, 0.5). From (2, 2) a projected gradient step ends at zero."""
    qp = qpsvm.dual([[-1], [1]], [-1, 1], kernel="linear", C=10)
    show = runpy.run_path(str(qpsvm.save_reproducer(tmp_path, qp, backend="piqp", precondition=False)))["show"]
    assert "a known optimum   : objective -0.5, infeasibility 0.0e+00" in capsys.readouterr().out
    show("far", np.array([2.0, 2.0]))
    show("apart", np.array([0.75, 0.25]))
    assert capsys.readouterr().out.splitlines() == [
        "far: objective 4, infeasibility 0.0e+00, residual 2.0e+00",
        "apart: objective -0.5, infeasibility 5.0e-01, residual 2.5e-01",
    ]


def test_a_plug_in_can_bring_its_own_script(tmp_path, capsys):
    class Mine:
        name, capabilities = "mine", qpsvm.Capabilities()
        reproducer_script = """
            status, x = settings["said"][0], np.minimum(qp["ub"], settings["most"]) * share
        """

        def solve(self, qp, request):
            qpsvm.hand_over(request, share=np.float64(0), settings={"said": ["it's {done}"], "most": np.inf})
            return np.zeros(qp.n)

    assert qpsvm.solve(PROBLEM.qp(), Mine()).rescued
    runpy.run_path(str(qpsvm.save_reproducer(tmp_path, PROBLEM.qp(), backend=Mine())))
    assert capsys.readouterr().out.startswith("status: it's {done}\nthe solver's point: objective 0,")


def test_a_script_shows_a_false_success_with_the_native_options_that_caused_it(tmp_path, capsys):
    loose = qpsvm.get_backend("osqp", eps_abs=0.1, polishing=False)
    names = runpy.run_path(str(qpsvm.save_reproducer(tmp_path, replace(PROBLEM, C=10.0).qp(), backend=loose)))
    assert (names["settings"]["eps_abs"], names["status"]) == (0.1, "solved")
    assert figure("residual", capsys.readouterr().out) > 1e-3

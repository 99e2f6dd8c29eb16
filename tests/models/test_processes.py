"""Interrupts, threads, forks, read-only installs and what gets imported."""

import os
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import qpsvm
import qpsvm_backends
from cases import every_backend, every_formulation, problem
from qpsvm._util import threads
from support import python

HERE = Path(__file__).parent
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def values(seed, backend="auto", n=900):
    X, y = problem("c_svc", n=n, d=30, classes=2 + 2 * (seed % 2), seed=seed)
    return qpsvm.fit(X / 3, y, backend, gamma=1).decision_function(X / 3, "ovo")


@posix
@pytest.mark.parametrize("job", ["fit", "fit pairs", "predict"])
def test_ctrl_c_stops_long_work_and_the_next_fit_is_unharmed(job):
    """Each job would take minutes. The interrupt is sent once the main thread is inside the compiled loops' caller."""
    rng, expected = np.random.default_rng(0), values(1)
    X, y = rng.normal(size=(60_000, 20)), rng.integers(0, 4 if job == "fit pairs" else 2, 60_000)
    model = qpsvm.fit(X[:3000], y[:3000]) if job == "predict" else None
    main, over = threading.main_thread().ident, threading.Event()

    def interrupt():
        while not over.wait(0.005):
            if Path(sys._current_frames()[main].f_code.co_filename).parent.name in ("compiled", "smo"):
                signal.pthread_kill(main, signal.SIGINT)
                return

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            model.predict(np.tile(X, (10, 1))) if model else qpsvm.fit(X, y, "smo", C=100)
    finally:
        over.set()
        signal.signal(signal.SIGINT, handler)
    assert any(Path(entry.path).parent.name in ("compiled", "smo") for entry in caught.traceback)
    assert_array_equal(values(1), expected)


@every_backend
def test_fits_from_several_threads_equal_fits_in_turn(backend):
    n = 900 if backend in ("auto", "smo") else 40
    results = []
    for workers in 4, 1:  # Neither is the main thread, whose small solves get one BLAS thread, and so round otherwise.
        with ThreadPoolExecutor(workers) as pool:
            results.append(list(pool.map(lambda seed: values(seed, backend, n), range(4))))
    for together, in_turn in zip(*results, strict=True):
        assert_array_equal(together, in_turn)


def test_one_model_predicts_from_several_threads():
    X, y = problem("c_svc", n=2000, classes=3)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(qpsvm.fit(X, y).decision_function, [X] * 8))
    assert_array_equal(together, [qpsvm.fit(X, y).decision_function(X)] * 8)


@posix
def test_a_forked_child_fits_after_its_parent_has_used_threads():
    code = """
        import multiprocessing
        from test_processes import values
        expected = [values(seed) for seed in range(2)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(all((a == b).all() for a, b in zip(pool.map(values, range(2)), expected)))
    """
    assert python(code, cwd=HERE) == "True"


@pytest.mark.parametrize("workers", ["loky", "threading"])
def test_joblib_workers_give_the_same_model_from_a_memory_map(workers):
    X, y = problem("c_svc", n=900, classes=4)
    models = Parallel(2, backend=workers, max_nbytes=1000)(delayed(qpsvm.fit)(X, y, C=C) for C in (1, 10))
    for C, model in zip((1, 10), models, strict=True):
        assert_array_equal(model.decision_function(X), qpsvm.fit(X, y, C=C).decision_function(X))


def test_compiled_code_runs_where_no_cache_folder_can_be_written(tmp_path):
    # Permissions do not stop root, so a plain file stands where each cache folder would go.
    for package in (qpsvm, qpsvm_backends):
        source = Path(package.__file__).parent
        shutil.copytree(source, tmp_path / source.name, ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(tmp_path.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    blocked = str(tmp_path / "qpsvm" / "__pycache__" / "below")
    before = set(tmp_path.rglob("*"))
    code = """
        import qpsvm
        model = qpsvm.fit([[0], [1], [2], [3]], [0, 0, 1, 1], "ipm")  # The judge is compiled, in a third of smo's time.
        print(model.status, qpsvm.__file__)
    """
    env = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    assert python(code, cwd=tmp_path, env=env) == f"optimal {tmp_path.resolve() / 'qpsvm' / '__init__.py'}"
    assert set(tmp_path.rglob("*")) == before


@every_backend
@pytest.mark.parametrize("limit", [1, 2])
def test_thread_limits_and_other_global_state_are_left_as_found(backend, limit, capfd):
    def state():
        return threadpool_info(), dict(os.environ), np.geterr(), signal.getsignal(signal.SIGINT)

    values(1, backend, 40)  # Whatever the backend loads is loaded now.
    with threadpool_limits(limit):
        before = state()
        values(1, backend, 40)
        assert state() == before
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("how", ["threadpoolctl", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_a_limit_of_one_thread_hands_no_work_to_another(how, monkeypatch):
    values(0, n=40)  # Numba objects to a change of its variable before it has compiled.
    monkeypatch.setattr(threads, "_pool", lambda: pytest.fail("a second thread was asked for"))
    if how != "threadpoolctl":
        monkeypatch.setenv(how, "1")
    with threadpool_limits(1 if how == "threadpoolctl" else None):
        assert len(values(0)) == len(values(1)) == 900


@every_formulation
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_same_input_gives_the_same_bits_on_any_number_of_threads(formulation, kernel, monkeypatch):
    X, y = problem(formulation, n=1500, d=20, classes=4 if formulation == "nu_svc" else 2)
    results = []
    for count in (1, 2, 3):
        monkeypatch.setattr(threads, "count", lambda count=count: count if threads._current.failures is None else 1)
        with threadpool_limits(1):  # BLAS's own rounding depends on its thread count.
            results.append(qpsvm.fit(X + 1, y, formulation=formulation, kernel=kernel).decision_function(X, "ovo"))
    assert_array_equal(results[1:], [results[0]] * 2)


def loaded_after(code):
    return set(python(f"import sys, qpsvm; {code}; print(*sys.modules)").split())


def test_importing_qpsvm_loads_nothing_heavy():
    heavy = {"numba", "sklearn", "pandas", "matplotlib", "cvxopt", "cvxpy", "osqp", "piqp", "qpsvm_backends"}
    assert not heavy & loaded_after("qpsvm.fit, qpsvm.solve, qpsvm.load")


def test_general_backends_on_small_data_load_neither_the_fast_solver_nor_scikit_learn():
    fit = "qpsvm.fit([[x] for x in range(300)], [x % 3 for x in range(300)], name).predict([[1]])"
    loaded = loaded_after(f"[{fit} for name in ('cvxopt', 'osqp', 'piqp', 'slsqp', 'ipm')]")
    assert "cvxopt" in loaded
    assert not {"qpsvm.kernel.compiled.engine", "sklearn", "pandas"} & loaded

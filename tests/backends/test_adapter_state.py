"""Adapters leave the process as they found it, and work from threads, after a fork and under Ctrl-C."""

import os
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cvxopt
import numpy as np
import pytest
from solver_cases import ADAPTERS, FORMULATIONS, qp_of

import qpsvm
from qpsvm_backends._support import guard
from support import python

pytestmark = pytest.mark.usefixtures("one_thread")
HERE = Path(__file__).parent
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def process_state():
    generator = np.random.get_state()  # noqa: NPY002
    handler = signal.getsignal(signal.SIGINT)
    return generator[1].tolist(), generator[2], np.geterr(), list(warnings.filters), sys.stdout, handler


@pytest.mark.parametrize("backend", ADAPTERS)
def test_threads_get_the_answers_of_one_thread_and_change_no_global_state(backend):
    qps = [qp_of(formulation) for formulation in FORMULATIONS]
    qpsvm.solve(qps[0], backend)  # Importing a library may add warning filters.
    before = process_state()
    alone = [qpsvm.solve(qp, backend, refine=False).alpha for qp in qps]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda qp: qpsvm.solve(qp, backend, refine=False).alpha, qps))
    assert process_state() == before
    assert np.concatenate(together) == pytest.approx(np.concatenate(alone), abs=1e-9)


def test_cvxopt_neither_reads_nor_writes_its_global_options(monkeypatch, capfd):
    monkeypatch.setitem(cvxopt.solvers.options, "maxiters", 1)
    monkeypatch.setitem(cvxopt.solvers.options, "show_progress", True)
    assert qpsvm.solve(qp_of(), "cvxopt").raw.close(1e-6)
    assert cvxopt.solvers.options == {"maxiters": 1, "show_progress": True}
    assert capfd.readouterr().out == ""


def test_only_the_solving_thread_is_muted(capsys):
    with guard.alone():
        print("the solver's error")
        other = threading.Thread(target=print, args=["the user's output"])
        other.start()
        other.join()
    assert capsys.readouterr().out == "the user's output\n"


@posix
def test_a_child_that_is_forked_during_a_solve_can_solve():
    """At 600 rows Clarabel would start a thread pool, which the child would wait for."""
    assert python(cwd=HERE, code="""
        import os, signal, threading, qpsvm
        from qpsvm_backends._support import guard
        from solver_cases import DIRECT, qp_of

        def solves():
            sizes = {"cvxpy": 600, "cvxpy/highs": 40, "cvxpy/scs": 200}
            return all(qpsvm.solve(qp_of(n=sizes.get(b, 40)), b).raw.close(1e-6) for b in {*DIRECT, *sizes})

        def hold():
            with guard.alone():
                held.set()
                threading.Event().wait()

        assert solves()
        held = threading.Event()
        threading.Thread(target=hold, daemon=True).start()
        held.wait()
        if not (child := os.fork()):
            signal.alarm(120)
            os._exit(0 if solves() else 1)
        print(os.waitpid(child, 0)[1])
    """) == "0"  # fmt: skip


@posix
def test_a_ctrl_c_that_the_solver_catches_is_raised_again():
    """Each solve would never end. The signal is sent once the solver has put its own handler in place."""
    assert python(cwd=HERE, code="""
        import ctypes, os, signal, threading, qpsvm
        from solver_cases import qp_of

        signal.signal(signal.SIGINT, signal.default_int_handler)
        installed = ctypes.pythonapi.PyOS_getsig
        installed.restype = ctypes.c_void_p
        pythons = installed(signal.SIGINT)

        def press():
            while not done.wait(0.05):
                if installed(signal.SIGINT) != pythons:
                    os.kill(os.getpid(), signal.SIGINT)

        never = {"eps_abs": 1e-300, "eps_rel": 1e-300}
        for backend in [
            qpsvm.get_backend("osqp", **never),
            *(qpsvm.get_backend(f"{a}/{b}", options=never) for a in ("cvxpy", "qpsolvers") for b in ("osqp", "scs")),
        ]:
            done = threading.Event()
            threading.Thread(target=press, daemon=True).start()
            try:
                backend.solve(qp_of(C=1e6, kernel="linear"), qpsvm.Request(max_iter=10**9))
            except KeyboardInterrupt:
                print(backend.name, end=" ")
            done.set()
    """) == "osqp cvxpy/osqp cvxpy/scs qpsolvers/osqp qpsolvers/scs"  # fmt: skip


@pytest.mark.skipif(sys.platform != "linux", reason="calls OSQP's C library")
def test_a_ctrl_c_after_osqps_last_iteration_is_raised(monkeypatch):
    """As during polishing: OSQP's own handler takes the signal, and the status is still "solved"."""
    import ctypes

    from osqp import OSQP

    solve = OSQP.solve

    def interrupted_late(solver, **options):
        result, library = solve(solver, **options), ctypes.CDLL(solver.ext.__file__)
        library.osqp_start_interrupt_listener()
        signal.raise_signal(signal.SIGINT)
        library.osqp_end_interrupt_listener()
        return result

    monkeypatch.setattr(OSQP, "solve", interrupted_late)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            qpsvm.solve(qp_of(), "osqp")
    finally:
        signal.signal(signal.SIGINT, previous)

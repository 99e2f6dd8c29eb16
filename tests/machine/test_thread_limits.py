"""The threads that qpsvm and BLAS get, under a container's quota and the user's limits."""

import os

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import qpsvm
from cases import blob
from qpsvm import cgroups
from qpsvm._util import threads
from qpsvm.solving import driver
from support import python, write_files

VERSION_1 = {"cpu.cfs_quota_us": "150000\n", "cpu.cfs_period_us": "100000\n"}
QUOTAS = {
    "version 2, nested": (
        "0::/jobs/one/step\n",
        {"jobs/one/step/cpu.max": "max 100000\n", "jobs/one/cpu.max": "50000 100000\n", "jobs/cpu.max": "800 100\n"},
        [1, 8],
    ),
    "version 1, nested": (
        "4:memory:/\n3:cpu,cpuacct:/jobs/one\n2:cpuset:/\n",
        {f"cpu,cpuacct/jobs/{name}": text for name, text in VERSION_1.items()},
        [2],
    ),
    "version 1, seen from inside a container": (
        "3:cpuacct,cpu:/docker/abc\n",
        {f"cpu/{name}": text for name, text in VERSION_1.items()},
        [2],
    ),
    "no quota": ("3:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
}


@pytest.mark.parametrize(("membership", "files", "cores"), QUOTAS.values(), ids=QUOTAS)
def test_a_containers_quota_is_found(membership, files, cores, tmp_path):
    write_files(tmp_path, {"membership": membership, **files})
    assert cgroups.container_cores(tmp_path, tmp_path / "membership") == cores


def blas_threads():
    return max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


def blas_threads_in_a_solve():
    seen = []
    qpsvm.solve(qpsvm.dual(*blob(20)), lambda qp, request: seen.append(blas_threads()) or np.zeros(qp.n))
    return seen[0]


@pytest.mark.parametrize(("is_small", "cores", "expected"), [(True, 2, 1), (False, 2, 2), (False, 1, 1)])
def test_blas_has_one_thread_in_a_small_solve_and_the_allowed_cores_in_a_large(is_small, cores, expected, monkeypatch):
    blas_threads_in_a_solve()  # Whatever a solve loads is loaded now.
    monkeypatch.setattr(driver, "SMALL_SOLVE", driver.SMALL_SOLVE * is_small)
    monkeypatch.setattr(threads, "_cores", lambda: cores)
    with threadpool_limits(2):
        assert [blas_threads_in_a_solve(), blas_threads()] == [expected, 2]


def test_a_quota_bounds_the_cores(monkeypatch):
    monkeypatch.setattr(threads, "container_cores", lambda: [1, 8])
    assert threads._cores.__wrapped__() == 1


def test_a_limit_that_is_set_before_scipy_is_loaded_holds_for_its_blas_too():
    code = """
        import sys, numpy as np, qpsvm
        from threadpoolctl import threadpool_info, threadpool_limits
        from qpsvm._util import threads
        assert "scipy.linalg" not in sys.modules
        with threadpool_limits(1):
            import scipy.linalg
            with threads.allowed_blas_threads():
                print(threads.count(), {library["num_threads"] for library in threadpool_info()})
    """
    assert python(code, env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}) == "1 {1}"


def test_a_blas_that_cannot_have_threads_is_no_limit():
    import cvxopt  # noqa: F401  (Its wheel brings one.)

    threads._blas.cache_clear()
    with threadpool_limits(2):
        assert threads._blas_threads() == 2

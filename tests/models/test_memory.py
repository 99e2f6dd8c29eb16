"""The memory budget, and work whose memory must not grow with rows x rows."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, hstack

import qpsvm
from cases import blob, every_backend, problem
from qpsvm import memory
from support import peak_of, python, write_files

GIB = 2**30


@every_backend
def test_a_dense_matrix_that_cannot_fit_is_refused_before_it_is_allocated(backend):
    X, y = blob(400_000)
    solver = qpsvm.get_backend(backend)

    def work():
        with pytest.raises(qpsvm.TooLargeError, match=r"400,000 x 400,000.*GiB.*smo"):
            qpsvm.fit(X, y, solver) if solver.capabilities.dense_copies else qpsvm.dual(X, y).standard_form()

    assert peak_of(work) < 20 * X.nbytes


def test_an_absurd_number_of_columns_is_refused():
    X = csr_array(([1.0, 2.0], [0, 10**13], [0, 1, 2]), shape=(2, 10**13 + 1))
    with pytest.raises(qpsvm.TooLargeError, match="10,000,000,000,001 columns"):
        qpsvm.fit(X, [0, 1])


def test_a_class_for_every_row_is_refused():
    with pytest.raises(qpsvm.TooLargeError, match=r"200,000 classes.*epsilon_svr"):
        qpsvm.fit(blob(200_000)[0], np.arange(200_000))


def test_the_stated_budget_refuses_dense_backends_but_not_smo(monkeypatch):
    monkeypatch.setenv("QPSVM_MEMORY_GIB", "0.05")
    X, y = blob(4000)
    with pytest.raises(qpsvm.TooLargeError, match=r"0\.05 GiB available"):
        qpsvm.fit(X, y, "cvxopt")
    qpsvm.fit(X[::100], y[::100], "smo")
    assert peak_of(lambda: qpsvm.fit(X, y, "smo")) < 0.05 * GIB


@pytest.mark.parametrize("stated", ["4GB", "0", "-1", "nan"])
def test_a_stated_budget_must_be_a_positive_number(stated, monkeypatch):
    monkeypatch.setenv("QPSVM_MEMORY_GIB", stated)
    with pytest.raises(qpsvm.InputError, match="QPSVM_MEMORY_GIB"):
        memory.budget()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_under_an_address_space_cap_dense_backends_are_refused_and_smo_fits():
    code = """
        import resource, numpy as np, psutil, qpsvm
        y = np.arange(12_000) % 2
        X = np.random.default_rng(0).normal(size=(12_000, 2)) + 2 * y[:, None]
        qpsvm.fit(X[:2000], y[:2000]), qpsvm.fit(X[:20], y[:20], "cvxopt")
        cap = psutil.Process().memory_info().vms + 2**29
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        try:
            qpsvm.fit(X[:5000], y[:5000], "cvxopt")
        except qpsvm.TooLargeError:
            print("refused", qpsvm.fit(X, y).status)
    """
    assert python(code) == "refused optimal"


CGROUPS = {
    "version 2": (
        "0::/jobs/one\n",
        {
            "jobs/one/memory.max": "max\n",
            "jobs/one/memory.current": "5\n",
            "jobs/memory.max": "1000\n",
            "jobs/memory.current": "700\n",
            "jobs/memory.stat": "anon 600\ninactive_file 100\n",
        },
        [400],
    ),
    "full of cache that was read twice": (
        "0::/\n",
        {"memory.max": "1000\n", "memory.current": "1000\n", "memory.stat": "active_file 800\ninactive_file 50\n"},
        [850],
    ),
    "memory.high alone": ("0::/\n", {"memory.max": "max\n", "memory.high": "800\n", "memory.current": "700\n"}, [100]),
    "both limits": ("0::/\n", {"memory.max": "1000\n", "memory.high": "900\n", "memory.current": "700\n"}, [200]),
    "version 1, seen from inside a container": (
        "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n",
        {
            "memory/memory.limit_in_bytes": "1000\n",
            "memory/memory.usage_in_bytes": "700\n",
            "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 50\nactive_file 2\ntotal_active_file 20\n",
        },
        [370],
    ),
    "no statistics": ("0::/\n", {"memory.max": "1000\n", "memory.current": "700\n"}, [300]),
    "no limit": ("0::/\n", {}, []),
}


@pytest.mark.parametrize(("membership", "files", "rooms"), CGROUPS.values(), ids=CGROUPS)
def test_a_containers_limit_is_found(membership, files, rooms, tmp_path):
    write_files(tmp_path, {"membership": membership, **files})
    assert memory.container_room(tmp_path, tmp_path / "membership") == rooms


def test_a_containers_limit_bounds_the_budget(monkeypatch):
    monkeypatch.setattr(memory, "container_room", lambda: [GIB, GIB // 8])
    with pytest.raises(qpsvm.TooLargeError, match=r"0\.10 GiB available"):
        qpsvm.fit(*blob(3000), "cvxopt")


@pytest.mark.parametrize("kernel", ["rbf", lambda A, B: A @ B.T], ids=["rbf", "callable"])
def test_prediction_does_not_hold_rows_times_support_vectors(kernel):
    model, rows = qpsvm.fit(*blob(1000), kernel=kernel), blob(100_000)[0]
    model.predict(rows[:2000])
    assert peak_of(lambda: model.predict(rows)) < 8 * len(rows) * len(model.support) / 20


def test_voting_does_not_hold_rows_times_pairs():
    X, y = problem("c_svc", n=120, classes=40)
    model, rows = qpsvm.fit(X, y), np.tile(X, (400, 1))
    assert_array_equal(model.predict(rows), np.tile(model.predict(X), 400))
    assert_allclose(model.decision_function(rows)[-120:], model.decision_function(X), atol=1e-9)
    for method in (model.predict, model.decision_function):
        assert peak_of(lambda method=method: method(rows)) < 8 * len(rows) * len(model.pairs) / 5


def test_ten_times_the_rows_take_smo_at_most_ten_times_the_memory():
    def peak(n):
        X, y = blob(n)
        return peak_of(lambda: qpsvm.fit(X + y[:, None], y, "smo"))

    peak(100)
    assert peak(40_000) <= 10 * peak(4000)


def test_a_wide_linear_model_of_many_classes_predicts_without_its_dense_w(monkeypatch):
    X, y = problem("c_svc", n=90, classes=30)
    wide = hstack([csr_array((90, 1_000_000)), csr_array(X)], "csr")
    model = qpsvm.fit(wide, y, kernel="linear")
    assert peak_of(lambda: model.predict(wide)) < 8 * wide.shape[1] * len(model.pairs) / 50
    expected = qpsvm.fit(X, y, kernel="linear").decision_function(X, "ovo")
    assert_allclose(model.decision_function(wide, "ovo"), expected, atol=1e-4)
    monkeypatch.setenv("QPSVM_MEMORY_GIB", "1")
    with pytest.raises(qpsvm.TooLargeError, match="435 weights"):
        _ = model.w

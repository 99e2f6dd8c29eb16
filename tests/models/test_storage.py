"""Model files and pickles."""

import copy
import json
import pickle
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import load_iris
from sklearn.svm import SVC

import qpsvm
from cases import blob, every_formulation, problem
from support import peak_of

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture
def saved(tmp_path):
    qpsvm.fit(*problem("c_svc", n=12, d=2, classes=3)).save(tmp_path / "model.qpsvm")
    return tmp_path / "model.qpsvm"


def rewrite(path, header=(), **arrays):
    with np.load(path) as archive:
        arrays = dict(archive) | arrays
    arrays["header"] = np.frombuffer(json.dumps(json.loads(arrays["header"].tobytes()) | dict(header)).encode(), "u1")
    with path.open("wb") as file:
        np.savez(file, **arrays)


@every_formulation
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "laplacian", "precomputed"])
@pytest.mark.parametrize("container", [np.asarray, csr_array], ids=["dense", "sparse"])
def test_a_loaded_or_unpickled_model_predicts_the_same_bits(formulation, kernel, container, tmp_path):
    X, y = problem(formulation, classes=3)
    X[:, 0] += 20 * (kernel in ("linear", "rbf"))
    X = X @ X.T if kernel == "precomputed" else X
    model = qpsvm.fit(container(X), y, formulation=formulation, kernel=kernel, gamma=0.05, nu=0.8)
    model.save(tmp_path / "model")
    for twin in (qpsvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        for rows in (container(X[:1]), container(np.tile(X, (50, 1)))):
            assert_array_equal(twin.decision_function(rows, "ovo"), model.decision_function(rows, "ovo"))
        assert str(twin) == str(model)
        for got, expected in zip(twin.solutions, model.solutions, strict=True):
            assert_array_equal(got.alpha, expected.alpha)
            assert vars(got) | {"alpha": 0} == vars(expected) | {"alpha": 0}


def test_column_names_and_an_infinite_C_are_kept(tmp_path):
    X, y = problem("c_svc", d=2)
    qpsvm.fit(pd.DataFrame(X, columns=["größe", 'a"b']), y, C=np.inf, gamma=5).save(tmp_path / "model")
    model = qpsvm.load(tmp_path / "model")
    assert (model.feature_names, model.settings.C) == (("größe", 'a"b'), np.inf)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_model_without_support_vectors_is_stored(classes, tmp_path):
    X, y = problem("c_svc", classes=classes)
    qpsvm.fit(X, y, formulation="epsilon_svr", epsilon=5).save(tmp_path / "model")
    model = qpsvm.load(tmp_path / "model")
    assert len(model.support) == 0
    assert_allclose(model.predict(X), (classes - 1) / 2)


def test_the_stored_file_of_format_1_still_predicts_as_scikit_learn_does():
    iris = load_iris()
    model = qpsvm.load(Path(__file__).parents[1] / "data" / "iris-v1.qpsvm")
    expected = SVC(tol=1e-9).fit(iris.data, iris.target_names[iris.target])
    assert model.status == "optimal"
    assert_array_equal(model.predict(iris.data), expected.predict(iris.data))
    assert_allclose(model.decision_function(iris.data), expected.decision_function(iris.data), atol=1e-5)


def test_a_truncated_file_is_refused(saved):
    whole = saved.read_bytes()
    for size in [*range(0, len(whole), 97), len(whole) - 1]:
        saved.write_bytes(whole[:size])
        with pytest.raises(qpsvm.InputError, match="truncated"):
            qpsvm.load(saved)


def test_a_damaged_byte_is_refused_or_harmless(saved):
    whole, rows = saved.read_bytes(), np.eye(2)
    expected, refused = qpsvm.load(saved).predict(rows), 0
    for at in range(0, len(whole), 11):
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            assert_array_equal(qpsvm.load(saved).predict(rows), expected)
        except qpsvm.InputError:
            refused += 1
    assert refused > len(whole) / 11 / 2


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"solver_type L2R_LR\nkernel_type rbf\n"),
        lambda file: pickle.dump(qpsvm.fit(*blob(10)), file),
        lambda file: np.save(file, np.eye(2)),
        lambda file: np.savez(file, X=np.eye(2)),
        lambda file: np.savez(file, header=np.eye(2)),
        lambda file: np.savez(file, header=np.array([{}])),
    ],
    ids=["text", "pickle", "npy", "npz", "other header", "pickled header"],
)
def test_a_foreign_file_is_refused(write, tmp_path):
    with (tmp_path / "other").open("wb") as file:
        write(file)
    with pytest.raises(qpsvm.InputError, match="not a qpsvm model"):
        qpsvm.load(tmp_path / "other")


@pytest.mark.parametrize(
    "change",
    [{"vectors": np.eye(2)}, {"bias": np.zeros(1)}, {"shift": np.zeros(7)}, {"classes": np.arange(2)}],
    ids=lambda change: next(iter(change)),
)
def test_arrays_that_do_not_fit_together_are_refused(saved, change):
    rewrite(saved, **change)
    with pytest.raises(qpsvm.InputError, match="do not fit together"):
        qpsvm.load(saved)


@pytest.mark.parametrize(
    ("header", "arrays"),
    [
        ({"n_rows": 3}, {}),
        ({"n_features": "2"}, {}),
        ({"formulation": "one_class"}, {}),
        ({"feature_names": ["a"]}, {}),
        ({"kernel": {"name": "poly", "degree": -1}}, {}),  # The compiled power would never end.
        ({"kernel": {"name": "rbf", "function": "print"}}, {}),
        ({}, {"bias": np.full(3, np.nan)}),
        ({}, {"bias": np.array(["a", "b", "c"])}),
        ({}, {"classes": np.zeros(3)}),
    ],
    ids=str,
)
def test_a_value_that_no_fit_gives_is_refused(saved, header, arrays):
    rewrite(saved, header, **arrays)
    with pytest.raises(qpsvm.InputError, match="damaged"):
        qpsvm.load(saved)


@pytest.mark.parametrize("name", ["coefficients.indices", "coefficients.indptr", "support", "support_classes"])
@pytest.mark.parametrize("index", [-1, 10**6])
def test_an_index_outside_its_array_is_refused(saved, name, index):
    with np.load(saved) as archive:
        places = archive[name]
    places[1] = index
    rewrite(saved, **{name: places})
    with pytest.raises(qpsvm.InputError, match="damaged"):
        qpsvm.load(saved)


def repack(path, compression, **extra):
    with np.load(path) as archive:
        arrays = dict(archive) | extra
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)


@pytest.mark.parametrize("name", ["junk", "vectors.data"])
def test_a_huge_member_that_the_model_does_not_use_is_never_unpacked(saved, name):
    expected = qpsvm.load(saved).decision_function(np.eye(2))
    repack(saved, zipfile.ZIP_DEFLATED, **{name: np.zeros(2**21)})
    assert peak_of(lambda: qpsvm.load(saved)) < 2**20
    assert_array_equal(qpsvm.load(saved).decision_function(np.eye(2)), expected)


@pytest.mark.parametrize("name", ["header", "alpha"])
def test_a_member_that_unpacks_to_far_more_than_the_file_is_refused(saved, name):
    repack(saved, zipfile.ZIP_DEFLATED, **{name: np.zeros(2**21)})
    with pytest.raises(qpsvm.InputError, match=f"{name} would unpack to 16,777,"):
        qpsvm.load(saved)


def test_a_compression_whose_output_cannot_be_bounded_is_refused(saved):
    repack(saved, zipfile.ZIP_BZIP2)
    with pytest.raises(qpsvm.InputError, match="compressed in a way"):
        qpsvm.load(saved)


def test_a_model_beyond_the_budget_is_refused_before_it_is_read(saved, monkeypatch):
    rewrite(saved, alpha=np.zeros(2**21))
    monkeypatch.setenv("QPSVM_MEMORY_GIB", "0.02")
    with pytest.raises(qpsvm.TooLargeError, match="alpha"):
        qpsvm.load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, {"version": 3, "solutions": "laid out otherwise"})
    with pytest.raises(qpsvm.InputError, match=r"version 3.*Upgrade"):
        qpsvm.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="space"):
        qpsvm.fit(*blob(10)).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("options", [{"kernel": lambda A, B: A @ B.T}, {"y": [Decimal(1), Decimal(2)] * 5}])
def test_what_only_pickle_can_store_is_refused(options, tmp_path):
    X, y = blob(10)
    with pytest.raises(qpsvm.InputError, match="pickle"):
        qpsvm.fit(**{"X": X, "y": y} | options).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
def test_neither_file_nor_pickle_holds_the_training_set(kernel, tmp_path):
    X, y = problem("c_svc", n=1000, d=200)
    X = X @ X.T if kernel == "precomputed" else X
    model = qpsvm.fit(X, y, kernel=kernel)
    model.predict(X)
    model.save(tmp_path / "model")
    allowed = model.support_vectors.nbytes + 20_000
    assert max(len(pickle.dumps(model)), (tmp_path / "model").stat().st_size) < allowed < X.nbytes / 3

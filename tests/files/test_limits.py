"""A small file cannot ask for much memory or time."""

import bz2
import gzip
import io
import lzma
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from saving import book_of, written
from scipy import sparse
from scipy.io import savemat

from qpsvm import TooLargeError, files

MIB = 1 << 20
ROWS = b"10,20,30,p\n" * (MIB // 11)


@pytest.fixture
def peak():
    """The most MiB that Python and NumPy have held since the last call."""

    def peak():
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        return most / MIB

    tracemalloc.start()
    yield peak
    tracemalloc.stop()


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.csv", content)
    return file.getvalue()


@pytest.mark.parametrize("module", [bz2, lzma])
def test_a_file_that_expands_to_10_gb_is_refused_early(load, peak, module):
    bomb = module.compress(bytes(4 * MIB)) * 2500
    with pytest.raises(TooLargeError, match="expands over 1,000 times"):
        load(bomb)
    assert peak() < 200


TOO_LARGE = {
    "gzip": lambda: gzip.compress(ROWS) * 1000,
    "zip": lambda: zipped(ROWS * 20),
    "many short lines": lambda: ROWS * 4,
    "many short LIBSVM lines": lambda: b"1 1:1\n" * MIB,
    "one long label": lambda: "x,y\n1," + "a" * 100_000 + "\n" + "1,p\n" * 2000,
    "many categories": lambda: "c,y\n" + "".join(f"c{i % 900},p\n" for i in range(20_000)),
    "npz of small integers": lambda: written(lambda file: np.savez_compressed(file, np.zeros((10_000, 1000), bool))),
    "npz of empty rows": lambda: written(lambda file: sparse.save_npz(file, sparse.coo_array((10**9, 2)))),
    "MATLAB": lambda: written(lambda file: savemat(file, {"X": np.zeros((10_000, 1000), "i1")}, do_compression=True)),
    "Parquet": lambda: pd.DataFrame(np.zeros((2 * MIB, 2), bool)).to_parquet(),
    "sparse ARFF": lambda: (
        "@relation r\n" + "".join(f"@attribute a{j} real\n" for j in range(3000)) + "@data\n" + "{}\n" * 9000
    ),
}


@pytest.mark.parametrize("make", TOO_LARGE.values(), ids=TOO_LARGE)
def test_what_would_pass_the_budget_is_refused_within_it(save, peak, monkeypatch, make):
    files.read("iris")  # What scikit-learn's import takes is not the reader's.
    path = save(make())
    monkeypatch.setenv("QPSVM_MEMORY_GIB", str(64 / 1024))
    peak()
    with pytest.raises(TooLargeError, match="available"):
        files.read(path)
    assert peak() < 64


def test_a_matlab_file_is_stopped_while_it_unpacks(load, monkeypatch):
    content = written(lambda file: savemat(file, {"X": np.zeros((MIB, 200), "i1")}, do_compression=True))
    monkeypatch.setenv("QPSVM_MEMORY_GIB", "0.1")
    with pytest.raises(TooLargeError, match="MATLAB file does not fit"):
        load(content)


@pytest.mark.parametrize("cell", ["Z1048576", "XFD9000"])
def test_a_stray_cell_is_named_before_its_rectangle_is_made(load, cell):
    book = book_of(data=[["x", "y"], [1, "p"]])
    book["data"][cell] = "oops"
    with pytest.raises(TooLargeError, match=cell):
        load(written(book.save))


def test_a_linear_model_of_many_classes_and_a_huge_index_predicts_without_dense_weights(load, save, peak):
    text = "".join(f"{k} {k + 1}:1 {{0}}:{k % 2}\n" for k in range(30))
    narrow, wide = (load(text.format(last)).fit(kernel="linear") for last in (31, 16_000_000))
    peak()
    result = files.predict(wide, save(text.format(16_000_000)), decisions=True)
    assert peak() < 400
    np.testing.assert_allclose(result.decisions, files.predict(narrow, save(text.format(31)), decisions=True).decisions)


def test_matching_columns_compares_each_name_a_few_times():
    class Name(str):
        comparisons, __hash__ = 0, str.__hash__

        def __eq__(self, other):
            Name.comparisons += 1
            return str.__eq__(self, other)

    rng, d = np.random.default_rng(0), 2000
    frame = pd.DataFrame(rng.normal(size=(4, d)), columns=[f"gene {j}" for j in range(d)])
    model = files.read(frame.assign(y=list("pqpq"))).fit()
    assert model.preparation.locate([Name(name) for name in frame.columns[::-1]]) == list(range(d))[::-1]
    assert Name.comparisons < 5 * d
    assert files.predict(model, frame.rename(columns=str.upper)).lines == list("pqpq")

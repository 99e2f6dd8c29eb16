"""ARFF, Parquet, MATLAB, npz and data frames."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from saving import written
from scipy import sparse
from scipy.io import savemat

from qpsvm import InputError
from qpsvm.files import read

X, Y = np.array([[1.5, 0], [0, 2], [3, 4]]), np.array(["no", "yes", "no"])
ARFF = """% A comment, with commas
@RELATION weather of 1986

@attribute\t'wind speed'\tINTEGER
@attribute doors{2, 4, '5 or more'}
@attribute day date "yyyy-MM-dd"
@attribute note string
@attribute play {да, нет}
@data
1.5,2,2020-01-01,'a, b',да
% Another
?,4,2020-01-02,c,нет
{0 3, 1 4, 2 2020-01-03, 3 c, 4 нет}
{2 2020-01-04, 3 c}
"""


def test_arff_keeps_its_types_gaps_and_sparse_rows(load):
    data = load(ARFF, drop="day", missing="drop")
    assert data.feature_names == ("wind speed", "doors=2", "doors=4", "note=a, b", "note=c")
    assert data.X.tolist() == [[1.5, 1, 0, 1, 0], [3, 0, 1, 0, 1], [0, 1, 0, 0, 1]]
    assert data.y.tolist() == ["да", "нет", "да"]


def test_a_frame_and_its_parquet_file_hold_the_data_of_its_csv_file(load):
    frame = pd.DataFrame({"n": pd.array([1, None, 3]), "t": ["p", "q", "q"], "b": [True, True, False], "y": Y})
    frame.index = [7, 8, 9]
    expected = load(frame.to_csv(index=False), missing="fill")
    for data in (read(frame, missing="fill"), load(frame.to_parquet(), missing="fill")):
        assert (data.preparation, data.notes) == (expected.preparation, expected.notes)
        assert data.X.tolist() == expected.X.tolist() == [[1, 1, 0, 0, 1], [2, 0, 1, 0, 1], [3, 0, 1, 1, 0]]


def test_a_frame_s_categorical_numbers_are_categories():
    assert read(pd.DataFrame({"c": pd.Categorical([4, 2, 4]), "y": Y})).feature_names == ("c=2", "c=4")


def test_parquet_without_its_library_names_the_extra(load, monkeypatch):
    content = pd.DataFrame(X).to_parquet()
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"qpsvm\[parquet\]"):
        load(content)


@pytest.mark.parametrize("labels", [Y, Y.astype(object)], ids=["characters", "cells"])
def test_matlab_s_text_labels_are_read(load, labels):
    data = load(written(lambda file: savemat(file, {"features": X, "labels": labels})))
    assert (data.X.tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())


def npz(kind, **changes):
    parts = dict(np.load(sparse_file(kind)))
    return written(lambda file: np.savez(file, **parts | changes))


def sparse_file(kind):

    return io.BytesIO(written(lambda file: sparse.save_npz(file, sparse.coo_array(X).asformat(kind))))


MAT = written(lambda file: savemat(file, {"X": X}))
BROKEN = {
    "an index beyond the shape": (npz("csr", indices=[0, 1, 0, 10**6]), "indices must be <"),
    "a negative index": (npz("csc", indices=[0, -9, 1, 2]), "indices must be >="),
    "a row beyond the shape": (npz("coo", row=[0, 1, 2, 99]), "exceeds"),
    "pointers that go back": (npz("csr", indptr=[0, 4, 1, 4]), "indptr"),
    "pointers without values": (npz("csr", indptr=[0, 10**6, 5, 0]), "indptr"),
    "complex values": (npz("csr", data=[1j, 2, 3, 4]), "complex128"),
    "too few labels": (npz("csr", y=[1, 2]), r"\(3, 2\).*\(2,\)"),
    "a matrix of labels": (npz("csr", y=np.ones((3, 3))), r"\(3, 3\)"),
    "MATLAB's HDF5": (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400), "-v7"),
    "MATLAB's other arrays": (written(lambda file: savemat(file, {"a": X, "b": X, "c": X})), "Expected a matrix"),
    "a type that MATLAB lacks": (MAT[:176] + b"\xee" + MAT[177:], "MATLAB file is damaged"),
    "Parquet cut short": (pd.DataFrame(X).to_parquet()[:-20], "Parquet file is damaged"),
    "an undeclared ARFF value": (ARFF.replace("1.5,2", "1.5,3"), "line 10"),
    "an ARFF word for a number": (ARFF.replace("1.5,2", "abc,2"), "line 10"),
    "ARFF without rows": (ARFF.partition("1.5")[0], "no rows"),
}


@pytest.mark.parametrize(("content", "message"), BROKEN.values(), ids=BROKEN)
def test_a_broken_file_is_refused_with_its_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize("source", [X, pd.Series([1, 2]), pd.DataFrame(), None])
def test_what_is_neither_a_path_nor_a_table_is_refused(source):
    with pytest.raises(InputError, match=r"DataFrame|no rows"):
        read(source)

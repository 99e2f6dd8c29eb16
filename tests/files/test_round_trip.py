"""Whatever the usual libraries write is read back exactly, or refused for a doubt that an option then settles."""

import bz2
import csv
import gzip
import lzma
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from saving import workbook, written
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file
from sklearn.externals import _arff

from qpsvm import InputError
from qpsvm.files import Format, read

several = settings(max_examples=3 * settings().max_examples, suppress_health_check=list(HealthCheck))
one_of = st.sampled_from
PACKINGS = one_of([bytes, bytes, gzip.compress, bz2.compress, lzma.compress])
WORDS = [
    "red",
    "dark blue",
    "a,b",
    "c;d",
    'say "hi"',
    "it's",
    "нет",
    "山",
    "x|y",
    "12:30 pm",
    "#1",
    "None",
    "-",
    "e\tf",
]
NAMES = ["age", "Body mass (kg)", "a,b", "größe", "x.1", "y", "class", "per cent %", "p;q"]
NUMBERS = {
    "bits": lambda rng, n: rng.integers(2, size=n),
    "digits": lambda rng, n: rng.integers(5, size=n),
    "integers": lambda rng, n: rng.integers(-(10**6), 10**6, n),
    "three decimals": lambda rng, n: rng.integers(1000, 9999, n) / 1000,
    "floats": lambda rng, n: rng.normal(size=n).astype(np.float32).round(5).astype(str).astype(float),
    "any size": lambda rng, n: np.array(
        [float(f"{x:.14e}") for x in rng.normal(size=n) * 10.0 ** rng.integers(-30, 30)]
    ),
}


@st.composite
def tables(draw):
    rng, n = np.random.default_rng(draw(st.integers(0, 2**32))), draw(one_of([2, 5, 30, 260]))
    kinds = [draw(one_of(list(NUMBERS))), *draw(st.lists(one_of([*NUMBERS, "words"]), min_size=1, max_size=6))]
    columns = [
        rng.choice(rng.choice(WORDS, 3, replace=False), n) if kind == "words" else NUMBERS[kind](rng, n)
        for kind in draw(st.permutations(kinds))
    ]
    names = rng.permutation(NAMES).tolist() if draw(st.booleans()) else range(len(columns))
    return pd.DataFrame(dict(zip(names, columns, strict=False)))


def assert_holds(data, frame):
    features = frame.iloc[:, :-1]
    blocks = [pd.get_dummies(cells) if cells.dtype.kind not in "if" else cells for _, cells in features.items()]
    np.testing.assert_array_equal(data.X, np.column_stack(blocks).astype(float))
    assert data.y.tolist() == frame.iloc[:, -1].tolist()


def read_or_settled(load, content, **truth):
    """A refusal must name an option that is true of the file, and is not yet given."""
    given = {}
    while True:
        try:
            return load(content, form=Format(**given))
        except InputError as error:
            named = [name for name in truth if name not in given and re.search(f"--(no-)?{name}", str(error))]
            if not named:
                raise
            given[named[0]] = truth[named[0]]


@several
@given(
    frame=tables(),
    marks=one_of([",.", ";.", ";,", "\t.", "\t,", "|.", " .", ",,"]),
    header=st.booleans(),
    index=st.booleans(),
    quoting=one_of([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
    end=one_of(["\n", "\r\n"]),
    encoding=one_of(["utf-8", "utf-8-sig", "utf-16"]),
    pack=PACKINGS,
)
def test_pandas_text_is_read_back(load, frame, marks, header, index, quoting, end, encoding, pack):
    separator, decimal = marks
    if separator == " ":  # In aligned text, a tab is a space.
        frame = frame.replace("e\tf", "e f")
    options = {"header": header, "index": index and header, "quoting": quoting, "lineterminator": end}
    content = pack(frame.to_csv(sep=separator, decimal=decimal, **options).encode(encoding))
    assert_holds(read_or_settled(load, content, header=header, separator=separator, decimal=decimal), frame)


@several
@given(frame=tables(), header=st.booleans(), index=st.booleans(), corner=one_of([0, 3]), by_pandas=st.booleans())
def test_a_workbook_is_read_back(load, frame, header, index, corner, by_pandas):
    if by_pandas:
        options = {"header": header, "index": index and header, "startrow": corner, "startcol": corner}
        content = written(lambda file: frame.to_excel(file, **options))
    else:
        content = workbook(data=[list(frame)] * header + frame.astype(object).values.tolist())
    assert_holds(read_or_settled(load, content, header=header), frame)


@several
@given(frame=tables(), compression=one_of([None, "snappy", "zstd"]), index=st.booleans())
def test_a_frame_parquet_and_arff_are_read_back(load, frame, compression, index):
    assert_holds(read(frame), frame)
    assert_holds(load(frame.to_parquet(compression=compression, index=index)), frame)
    kinds = [(str(name), "REAL" if cells.dtype.kind in "if" else sorted(set(cells))) for name, cells in frame.items()]
    assert_holds(
        load(_arff.dumps({"relation": "r", "attributes": kinds, "data": frame.astype(object).values.tolist()})), frame
    )


@st.composite
def matrices(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(one_of([1, 2, 9, 250])), draw(one_of([1, 2, 9, 40]))
    X = NUMBERS[draw(one_of(list(NUMBERS)))](rng, n * d).reshape(n, d) * (
        rng.random((n, d)) < draw(one_of([0.05, 0.5, 1]))
    )
    return X, NUMBERS[draw(one_of(list(NUMBERS)))](rng, n)


@several
@given(
    matrix=matrices(), zero_based=st.booleans(), comment=one_of([None, "a, b: 1:2"]), qid=st.booleans(), pack=PACKINGS
)
def test_scikit_learn_s_libsvm_text_is_read_back(load, matrix, zero_based, comment, qid, pack):
    (X, y), options = matrix, {"zero_based": zero_based, "comment": comment}
    options["query_id"] = np.arange(len(y)) if qid else None
    content = pack(written(lambda file: dump_svmlight_file(sparse.csr_array(X), y, file, **options)))
    if not X.any() and not qid:
        with pytest.raises(InputError, match="No feature"):
            load(content)
        return
    # The format shows neither its last columns of zeros nor, if the first is one, where it counts from.
    data = load(content, form=Format(index_base=0 if zero_based and not X[:, 0].any() else None))
    np.testing.assert_array_equal(np.pad(data.X.toarray(), [(0, 0), (0, X.shape[1] - data.X.shape[1])]), X)
    np.testing.assert_array_equal(data.y, y)


@several
@given(matrix=matrices(), kind=one_of(["csr", "csc", "coo", "bsr", "dia"]), compressed=st.booleans(), pack=PACKINGS)
@pytest.mark.filterwarnings("ignore:Constructing a DIA matrix")
def test_arrays_are_read_back(load, matrix, kind, compressed, pack):
    X, y = matrix
    writers = [
        lambda file: (np.savez_compressed if compressed else np.savez)(file, X=X, y=y),
        lambda file: np.savez(file, y, np.asfortranarray(X)),
        lambda file: sparse.save_npz(file, sparse.coo_array(X).asformat(kind), compressed),
    ]
    for write in writers:
        data = load(pack(written(write)))
        np.testing.assert_array_equal(sparse.csr_array(data.X).toarray(), X)
        np.testing.assert_array_equal(data.y, None if write is writers[-1] else y)


@settings(several, max_examples=settings().max_examples // 2)  # Each starts a process.
@given(matrix=matrices(), is_sparse=st.booleans(), compressed=st.booleans(), vector=one_of(["row", "column"]))
def test_matlab_s_arrays_are_read_back(load, matrix, is_sparse, compressed, vector):
    X, y = matrix
    arrays = {"X": sparse.csc_array(X, dtype=float) if is_sparse else X, "Y": y}
    data = load(written(lambda file: savemat(file, arrays, do_compression=compressed, oned_as=vector)))
    np.testing.assert_array_equal(sparse.csr_array(data.X).toarray(), X)
    np.testing.assert_array_equal(data.y, y)

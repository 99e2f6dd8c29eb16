"""A sparse matrix whose indices are not valid is refused at every entrance, before any compiled loop follows them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import qpsvm
import qpsvm_bench
from qpsvm.estimators import SVC

DENSE, Y = np.eye(6) + np.eye(6, k=2) + np.eye(6, k=-2), np.arange(6) % 2
FORMATS = ["csr", "csc", "bsr", "coo", "dia", "lil", "dok"]


def put(attribute, at, value):
    return lambda X: getattr(X, attribute).__setitem__(at, value)


FAULTS = {
    "index beyond the shape": ("csr csc bsr", put("indices", 0, 10**8)),
    "negative index": ("csr csc bsr", put("indices", 0, -5)),
    "pointer beyond the values": ("csr csc bsr", put("indptr", -1, 10**8)),
    "pointers that end at zero": ("csr csc bsr", put("indptr", slice(-2, None), [10**8, 0])),
    "pointers whose steps overflow": ("csr", put("indptr", slice(1, 3), [2**31 - 1, -2])),
    "too few values": ("csr csc coo dia", lambda X: setattr(X, "data", X.data[:1])),
    "NaN for an index": ("csr", lambda X: setattr(X, "indices", X.indices * np.nan)),
    "row beyond the shape": ("coo", put("row", 0, 10**8)),
    "column beyond the shape": ("lil", lambda X: X.rows[0].__setitem__(0, 10**8)),
    "more values than columns": ("lil", lambda X: X.data[0].extend([1.0] * 1000)),
    "key beyond the shape": ("dok", lambda X: X._dict.update({(10**8, 0): 1.0})),
}
CASES = {f"{kind}, {name}": (kind, spoil) for name, (kinds, spoil) in FAULTS.items() for kind in kinds.split()}


def linear(A, B):
    return A @ B.T


@pytest.fixture(scope="module")
def entrances():
    model, estimator = qpsvm.fit(DENSE, Y), SVC().fit(DENSE, Y)
    return [
        lambda X: qpsvm.fit(X, Y),
        lambda X: qpsvm.dual(X, Y, kernel="precomputed"),
        lambda X: qpsvm.fit(DENSE, Y, kernel=lambda A, B: X),
        lambda X: SVC().fit(X, Y),
        lambda X: SVC(kernel=linear).fit(X, Y),
        lambda X: qpsvm_bench.Study(backends="smo", problem={"X": X, "y": Y, "rows": 4}),
        model.predict,
        estimator.predict,
        SVC(kernel=linear).fit(DENSE, Y).predict,
        qpsvm.files.read("iris").fit(scale="standard").predict,
    ]


@pytest.mark.parametrize(("kind", "spoil"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csr_matrix])
def test_invalid_indices_are_refused(kind, spoil, container, entrances):
    spoil(X := container(DENSE).asformat(kind))
    for enter in entrances:
        with pytest.raises(qpsvm.InputError, match=f"not a valid {kind.upper()} matrix"):
            enter(X)


def test_a_single_row_is_checked_too():
    with pytest.raises(qpsvm.InputError, match="indices must be < 6"):
        qpsvm.fit(DENSE, Y).predict(sparse.csr_array(([1.0], [10**8], [0, 1]), shape=(1, 6)))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_valid_matrix_of_any_format_is_taken_and_keeps_its_own_arrays(kind):
    X = sparse.csr_array(DENSE).asformat(kind)
    before, expected = dict(vars(X)), qpsvm.fit(DENSE, Y).decision_function(DENSE)
    for model in (qpsvm.fit(X, Y), SVC().fit(X, Y)):
        assert_allclose(model.decision_function(X), expected, atol=1e-9)
    assert all(vars(X)[name] is value for name, value in before.items())
    assert_array_equal(X.toarray(), DENSE)

"""Kernel matrices that are made from shared distances, against long double."""

import numpy as np
import pytest

from qpsvm._util import recycling
from qpsvm.kernel.distances import Distances
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.points import Points


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
@pytest.mark.parametrize("gamma", [1e-6, 0.05, 30.0])
@pytest.mark.parametrize(("n", "d"), [(1, 1), (37, 3), (301, 50)])
def test_products_are_within_their_stated_bounds(name, gamma, n, d, monkeypatch):
    monkeypatch.setattr("qpsvm.kernel.distances.PIECE", 1024)
    random = np.random.default_rng(n)
    X, weights, every = 5 + random.normal(size=(n, d)), 1e4 * random.normal(size=n), np.arange(n)
    apart = np.abs(X[:, None].astype(np.longdouble) - X)
    exact = np.exp(-np.longdouble(gamma) * (apart ** (2 if name == "rbf" else 1)).sum(axis=2)) @ weights
    gram = Distances(Kernel(name), Points(X)).gram(Kernel(name, gamma))
    bound = gram.error_bound(every, every, np.abs(weights))
    assert (np.abs(gram.product(every, every, weights) - exact) <= bound).all()
    assert (bound < 1e-14 * np.abs(weights).sum()).all()
    sums, bound = gram.precise_product(every, every, weights)
    assert (np.abs(sums - exact) <= 2 * bound + np.spacing(np.abs(sums))).all()


def test_memory_is_used_again_only_once_no_view_of_it_is_left():
    with recycling.recycling():
        first = recycling.empty(recycling.FROM_SIZE)
        address, view = first.ctypes.data, first[5:].view(np.float32)
        del first
        second = recycling.empty(recycling.FROM_SIZE)
        assert not np.shares_memory(second, view)
        del view
        assert recycling.empty(recycling.FROM_SIZE).ctypes.data == address

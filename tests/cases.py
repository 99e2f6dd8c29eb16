"""Data and backends that the tests of this folder share."""

import numpy as np
import pytest

import qpsvm

FORMULATIONS = ["c_svc", "nu_svc", "epsilon_svr", "nu_svr", "one_class"]
# The small working set makes the outer loop run even on these problems.
DECOMPOSED = pytest.param(qpsvm.get_backend("decomposed/piqp", working_set=32), id="decomposed")

every_backend = pytest.mark.parametrize("backend", [*qpsvm.available_backends(), DECOMPOSED])
every_formulation = pytest.mark.parametrize("formulation", FORMULATIONS)


def column(*x):
    return np.array(x, float)[:, None]


def blob(n, seed=0):
    """Two overlapping classes, -1 and then +1, in two features."""
    y = np.repeat([-1, 1], n // 2)
    return np.random.default_rng(seed).normal(size=(n, 2)) + y[:, None] / 2, y


def problem(formulation, n=60, d=4, classes=2, seed=0):
    """Rows and targets that suit the formulation."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % classes
    X = rng.normal(size=(n, d)) + rng.normal(size=(classes, d))[y]
    if formulation.endswith("svr"):
        return X, np.sin(X[:, 0]) + X[:, 1] / 2 + rng.normal(size=n) / 5
    return X, None if formulation == "one_class" else y

"""Data and backends that the tests of this folder share."""

import lzma
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

import qpsvm

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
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


def real(name):
    if not (path := DATA / f"{name}.xz").exists():
        pytest.skip(f"{path.name} is not here")
    with lzma.open(path) as file:
        X, y = load_svmlight_file(file)
    return X.toarray(), y


def python(code, **options):
    """What `code` prints in a new interpreter. The timeout only turns a hang into a failure."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()

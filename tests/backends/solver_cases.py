"""Problems and backends that the tests of this folder share."""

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
DIRECT = ["cvxopt", "piqp", "osqp", "cvxpy", "slsqp", "libsvm"]
SOLVERS = ["osqp", "piqp", "scs", "highs"]
INDIRECT = [f"cvxpy/{name}" for name in SOLVERS] + [f"qpsolvers/{name}" for name in [*SOLVERS, "clarabel", "cvxopt"]]
ADAPTERS = DIRECT + INDIRECT
FORMULATIONS = ["c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"]


def data(formulation="c_svc", n=40, apart=0.5):
    rng = np.random.default_rng(0)
    y = np.tile([-1, 1], n // 2)
    X = rng.normal(size=(n, 3)) + apart * y[:, None] + 1
    if formulation.endswith("svr"):
        return X, np.sin(X[:, 0]) + rng.normal(size=n) / 3
    return X, None if formulation == "one_class" else y


def qp_of(formulation="c_svc", n=40, apart=0.5, **options):
    return qpsvm.dual(*data(formulation, n, apart), formulation=formulation, **options)


def real(name):
    if not (path := DATA / f"{name}.xz").exists():
        pytest.skip(f"{path.name} is not here")
    with lzma.open(path) as file:
        X, y = load_svmlight_file(file)
    return X.toarray(), y


def python(code):
    """What `code` prints in a new interpreter that can import this module. The timeout turns a hang into a failure."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=Path(__file__).parent, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()

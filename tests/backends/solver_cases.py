"""Problems and backends that the tests of this folder share."""

import numpy as np

import qpsvm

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

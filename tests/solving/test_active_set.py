"""The active-set method by itself, on the blocks that make such methods cycle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import qpsvm
from qpsvm._util.deadline import Deadline
from qpsvm.qp.feasibility import feasible_start
from qpsvm.qp.judge import examine
from qpsvm.solving.refine import refine
from qpsvm.testing import Oracle

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(120, 3)), np.arange(120) % 2
SHAPES = {
    "twins": (np.tile(X[:10], (12, 1)) + LABELS[:, None], "rbf"),
    "contradictory twins": (np.repeat(X[:60] + np.arange(60)[:, None] % 3, 2, axis=0), "rbf"),
    "singular": (X + LABELS[:, None], "linear"),
    "all rows alike": (np.ones((120, 2)), "rbf"),
    "on a lattice": (RNG.integers(3, size=(120, 2)) + 0.5 * LABELS[:, None], "linear"),
}
MODELS = [
    {"C": 1e-4},  # Its optimum is a vertex, with no free variable.
    {"C": 1e4},
    {"intercept": False},
    {"loss": "squared"},
    {"formulation": "one_class"},
    {"formulation": "nu_svc"},
    {"formulation": "epsilon_svr", "C": 100.0},
    {"formulation": "nu_svr"},
]


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("shape", SHAPES)
def test_pivots_alone_go_from_a_vertex_to_the_optimum(shape, model):
    rows, kernel = SHAPES[shape]
    options = {"kernel": kernel, "gamma": 0.5, **model}
    qp = qpsvm.dual(rows, LABELS, **options)
    verdict = refine(qp, examine(qp, feasible_start(qp.batch)), 1e-6, Deadline())
    assert verdict.reaches(1e-6)
    reading = Oracle(rows, LABELS, **options).read(verdict.point)
    assert_allclose(reading.objective, qpsvm.solve(qp, "cvxopt").certificate.objective, rtol=1e-7, atol=1e-9)


def test_contradictory_twins_at_a_huge_C_take_few_steps():
    rows = np.random.default_rng(1).normal(size=(600, 20))
    labels = (rows[:, 0] > 0).astype(int)
    rows[-30:], labels[-30:] = rows[:30], 1 - labels[:30]
    model = qpsvm.fit(rows, labels, C=1e8, max_iter=50 * len(rows))
    assert model.status == "optimal"
    assert np.count_nonzero(model.alpha > 0.99e8) == 60


def test_a_small_solve_has_one_blas_thread_and_then_gives_the_others_back():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def looks(qp, request):
        seen.append(counts())
        raise KeyboardInterrupt

    seen = []
    with threadpool_limits(2):
        before = counts()
        for rows in 50, 2000:
            with pytest.raises(KeyboardInterrupt):
                qpsvm.solve(qpsvm.dual(np.arange(rows)[:, None], np.arange(rows) % 2), looks)
        assert seen == [{1}, before]
        assert counts() == before

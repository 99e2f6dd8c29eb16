"""A start changes the work, never the answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

import qpsvm
from cases import blob, every_backend, every_formulation, problem

pytestmark = pytest.mark.usefixtures("one_thread")


def assert_same_function(model, expected, X):
    assert model.status == "optimal"
    assert_allclose(model.decision_function(X, "ovo"), expected.decision_function(X, "ovo"), atol=1e-4)


def steps(model):
    return sum(solution.iterations for solution in model.solutions)


@every_backend
@every_formulation
def test_a_start_from_other_settings_gives_the_cold_answer(backend, formulation):
    X, y = problem(formulation, n=36, classes=3)
    start = qpsvm.fit(X, y, formulation=formulation, C=7, nu=0.8, gamma=2)
    warm = qpsvm.fit(X, y, backend, formulation=formulation, start=start)
    assert_same_function(warm, qpsvm.fit(X, y, "cvxopt", formulation=formulation), X)


@every_formulation
def test_an_infeasible_start_is_taken(formulation):
    X, y = problem(formulation)
    cold = qpsvm.fit(X, y, formulation=formulation)
    start = np.random.default_rng(0).normal(size=len(cold.alpha)) * 1e6
    assert_same_function(qpsvm.fit(X, y, formulation=formulation, start=start), cold, X)


@every_formulation
def test_a_start_at_the_optimum_leaves_almost_no_work(formulation):
    X, y = problem(formulation, n=600, classes=3)
    cold = qpsvm.fit(X, y, "smo", formulation=formulation)
    assert steps(qpsvm.fit(X, y, "smo", formulation=formulation, start=cold)) <= steps(cold) / 10


def test_an_unfinished_model_can_be_finished_after_saving(tmp_path):
    X, y = blob(400)
    with pytest.warns(qpsvm.UnfinishedWarning, match="start=model"):
        qpsvm.fit(X, y, max_iter=20).save(tmp_path / "model")
    unfinished = qpsvm.load(tmp_path / "model")
    assert unfinished.status == "iteration_limit"
    assert_same_function(qpsvm.fit(X, y, start=unfinished), qpsvm.fit(X, y, "cvxopt"), X)


@pytest.mark.parametrize(("rows", "classes"), [(40, 2), (60, 3)])
def test_a_start_from_other_data_is_refused(rows, classes):
    with pytest.raises(qpsvm.InputError, match="start"):
        qpsvm.fit(*problem("c_svc"), start=qpsvm.fit(*problem("c_svc", n=rows, classes=classes)))


@every_backend
@pytest.mark.parametrize("formulation", ["c_svc", "epsilon_svr", "nu_svr"])
def test_a_path_gives_each_cold_fit_in_the_order_asked(backend, formulation):
    X, y = problem(formulation, n=30, classes=3)
    options, values = {"formulation": formulation, "sample_weight": np.arange(30) % 4}, [10, 0.01, 1, 1]
    for C, model in zip(values, qpsvm.path(X, y, values, backend, **options), strict=True):
        assert_same_function(model, qpsvm.fit(X, y, "cvxopt", C=C, **options), X)


def test_a_path_may_end_at_the_hard_margin():
    X, y = problem("c_svc")
    assert_same_function(qpsvm.path(X, y, [1, np.inf])[1], qpsvm.fit(X, y, "cvxopt", C=np.inf), X)


def test_a_fine_path_takes_fewer_steps_than_cold_fits():
    (X, y), values = problem("c_svc", n=800), np.geomspace(1, 4, 12)
    assert sum(map(steps, qpsvm.path(X, y, values, "smo"))) < sum(steps(qpsvm.fit(X, y, "smo", C=C)) for C in values)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_path_on_a_dense_backend_evaluates_the_kernel_no_more_than_one_fit(classes):
    X, y = problem("c_svc", classes=classes)
    sizes = []

    def kernel(A, B):
        sizes.append(len(A) * len(B))
        return rbf_kernel(A, B)

    qpsvm.fit(X, y, "cvxopt", kernel=kernel)
    once = sum(sizes)
    qpsvm.path(X, y, [0.1, 1, 10, 100], "cvxopt", kernel=kernel)
    assert sum(sizes) <= 2 * once


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"C": 1}, "list"),
        ({"C": []}, "list"),
        ({"C": [1, -1]}, "positive"),
        ({"C": [1], "formulation": "nu_svc"}, "no C"),
    ],
)
def test_a_bad_path_is_refused(options, cause):
    with pytest.raises(qpsvm.InputError, match=cause):
        qpsvm.path(*blob(20), **options)

"""Many QPs in one call: each pair's answer is the one that it would get alone, and is judged as it would be alone."""

import pickle
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import make_blobs
from threadpoolctl import threadpool_info, threadpool_limits

import qpsvm
from qpsvm.kernel.on_rows import KernelGram
from qpsvm.models import fitting, sharing, training
from qpsvm.testing import Oracle
from qpsvm.testing.shortcuts import lowered
from qpsvm_backends.smo import Smo

KERNELS = {
    "linear": {},
    "poly": {"gamma": 0.1, "coef0": 1.0},
    "rbf": {"gamma": 0.1},
    "laplacian": {"gamma": 0.1},
    "sigmoid": {"gamma": 0.02},
}
MODELS = [{"C": 10.0}, {"formulation": "nu_svc", "nu": 0.4}, {"intercept": False}, {"loss": "squared", "C": 0.1}]


def blobs(rows=150, classes=5, d=9):
    X, y = make_blobs(rows, d, centers=classes, cluster_std=4.0, random_state=0)
    return X / 4, y


@pytest.fixture(params=["evaluated", "stored"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(fitting, "is_worth_storing", lambda *_: request.param == "stored")


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_pair_of_a_batch_is_what_the_oracle_and_a_fresh_judge_find(kernel, model, either_way):
    (X, y), options = blobs(), {"kernel": kernel, **KERNELS[kernel], **model}
    weights = np.random.default_rng(0).choice([0.0, 1.0, 1.0, 2.5], len(y))
    fitted, task = qpsvm.fit(X, y, sample_weight=weights, **options), qpsvm.Task(X, y, sample_weight=weights, **options)
    assert not fitted.solutions.built or task.qp().may_be_unbounded
    for pair, solution in enumerate(fitted.solutions):
        rows, fresh = task.rows(pair), qpsvm.certify(task.qp(pair), solution)
        assert_array_equal(rows, np.flatnonzero(np.isin(y, task.pairs[pair])))
        assert Oracle(X[rows], y[rows], sample_weight=weights[rows], **options).objections(solution) == []
        assert solution.convexity is qpsvm.solve(task.qp(pair)).convexity
        assert solution.certificate.floor == pytest.approx(fresh.floor, rel=1e-6)
        assert solution.certificate.objective == pytest.approx(fresh.objective, rel=1e-12)
        assert_allclose(solution.certificate.multipliers, fresh.multipliers, atol=1e-9)


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_neither_sharing_nor_the_size_of_a_batch_changes_the_model(layout, either_way, monkeypatch):
    X, y = blobs(400, 12)
    expected = qpsvm.fit(X, y, "cvxopt", gamma=0.1).decision_function(X, "ovo")
    whole = qpsvm.fit(layout(X), y, gamma=0.1)
    monkeypatch.setattr(training, "BATCH_ROWS", 400)
    monkeypatch.setattr(training, "FEWEST_EACH", 1)
    for model in whole, qpsvm.fit(layout(X), y, gamma=0.1), qpsvm.path(layout(X), y, [0.3, 1], gamma=0.1)[1]:
        assert_allclose(model.decision_function(X, "ovo"), expected, atol=1e-7)


@pytest.mark.parametrize("thresholds", [nullcontext, lowered])
@pytest.mark.parametrize("model", [MODELS[0], *MODELS[2:]], ids=str)
@pytest.mark.parametrize("kernel", ["linear", "rbf", "sigmoid"])
def test_each_pair_at_each_C_of_a_path_is_what_the_oracle_and_a_fresh_judge_find(kernel, model, thresholds, either_way):
    (X, y), options = blobs(90, 3), {"kernel": kernel, **KERNELS[kernel], **model}
    X, y, values = np.vstack([X, X[:20]]), np.append(y, y[:20]), [0.3, 0.001, 0.1, 0.1, 0.01, 0.2]
    weights = np.random.default_rng(0).choice([0.0, 1.0, 1.0, 2.5], len(y))
    options.pop("C", None)
    with thresholds():
        models = qpsvm.path(X, y, values, sample_weight=weights, **options)
    for C, fitted in zip(values, models, strict=True):
        task = qpsvm.Task(X, y, C=C, sample_weight=weights, **options)
        for pair, solution in enumerate(fitted.solutions):
            rows, fresh = task.rows(pair), qpsvm.certify(task.qp(pair), solution)
            assert not solution.rescued
            assert Oracle(X[rows], y[rows], C=C, sample_weight=weights[rows], **options).objections(solution) == []
            assert solution.certificate.objective == pytest.approx(fresh.objective, rel=1e-12)


def test_a_large_path_makes_one_float64_pass_for_all_its_models(monkeypatch):
    X, y = make_blobs(9000, 5, centers=2, cluster_std=6.0, random_state=0)
    product, products, columns = KernelGram.product, KernelGram.products, []

    def counted(gram, rows, used, weights, precision=np.float64):
        if precision is np.float64 and len(rows) == len(X):
            columns.append(len(used))
        return product(gram, rows, used, weights, precision)

    def shared(gram, rows, segments, weights, alike=1):
        columns.append(np.count_nonzero(weights.reshape(-1, alike, len(X)).any(axis=1)))
        return products(gram, rows, segments, weights, alike)

    monkeypatch.setattr(KernelGram, "product", counted)
    monkeypatch.setattr(KernelGram, "products", shared)
    models = qpsvm.path(X, y, np.geomspace(0.03, 1, 6))
    assert all(model.status == "optimal" for model in models)
    assert 0 < sum(columns) < 2 * len(models[0].support)


def test_small_pairs_with_many_features_share_one_matrix_and_large_ones_with_few_do_not():
    assert sharing.is_worth_storing(qpsvm.Task(*blobs(400, 40, 500)).sample)
    assert not sharing.is_worth_storing(qpsvm.Task(*blobs(6000, 5, 4)).sample)


@dataclass(frozen=True)
class SpoilsOnePair(Smo):
    def solve_all(self, batch, request):
        answers = super().solve_all(batch, request)
        if len(batch) > 1:
            answers.alpha[batch.segments[3]] = 0.0
        return replace(answers, backend=self)


def test_a_wrong_answer_in_a_batch_counts_as_that_pairs_first():
    X, y = blobs()
    model = qpsvm.fit(X, y, SpoilsOnePair())
    assert [solution.rescued for solution in model.solutions] == [pair == 3 for pair in range(10)]
    assert model.solutions[3].raw.objective == 0
    assert_allclose(model.decision_function(X), qpsvm.fit(X, y, "cvxopt").decision_function(X), atol=1e-7)


def test_solutions_read_like_a_tuple():
    model = qpsvm.fit(*blobs())
    solutions = model.solutions
    assert solutions[-1] is solutions[9] is list(solutions)[9]
    assert solutions[2:4] == (solutions[2], solutions[3])
    with pytest.raises(IndexError):
        solutions[10]
    assert [each.certificate for each in pickle.loads(pickle.dumps(model)).solutions] == [
        each.certificate for each in solutions
    ]


def test_max_iter_holds_for_each_pair_of_a_batch():
    with pytest.warns(qpsvm.UnfinishedWarning):
        model = qpsvm.fit(*blobs(), max_iter=3)
    assert [(each.status, each.iterations) for each in model.solutions] == [("iteration_limit", 3)] * 10


def test_max_iter_is_exact_while_pivots_run():
    X, y = make_blobs(180, 5, centers=2, cluster_std=9.0, random_state=0)
    qp = qpsvm.dual(X, y, kernel="linear", C=100)
    limits = range(1, qpsvm.solve(qp, "smo").iterations, 7)
    assert [qpsvm.solve(qp, "smo", max_iter=limit).iterations for limit in limits] == list(limits)


def test_a_time_limit_that_passes_before_the_first_step_still_gives_a_model():
    with pytest.warns(qpsvm.UnfinishedWarning):
        assert qpsvm.fit(*blobs(), time_limit=1e-9).status == "time_limit"


def test_a_row_without_weight_does_not_make_a_kernel_indefinite():
    X, y = blobs()
    K, weights = X @ X.T, np.arange(len(y)) > 0
    K[0, 0] = -500
    assert qpsvm.fit(K, y, kernel="precomputed", sample_weight=weights).status == "optimal"


def test_pairs_that_are_solved_on_other_threads_leave_the_limits_to_the_user():
    X, y = make_blobs(120, centers=6, cluster_std=0.05, random_state=0)
    with threadpool_limits(2):
        before = threadpool_info()
        qpsvm.fit(X, y, C=np.inf), qpsvm.fit(X, y, C=np.inf)
        assert threadpool_info()[: len(before)] == before
    with threadpool_limits(1):
        assert {each["num_threads"] for each in threadpool_info()} == {1}


def test_no_margin_suggests_scaling_only_where_the_columns_are_uneven():
    X = np.random.default_rng(0).normal(size=(60, 2))
    for stretch, advised in (1, False), (1000, True):
        with pytest.raises(qpsvm.NotSeparableError) as caught:
            qpsvm.fit(np.tile(X * [stretch, 1], (2, 1)), np.repeat([0, 1], 60), formulation="nu_svc")
        assert ("scale them first" in str(caught.value)) == advised


def test_a_batch_that_finds_no_margin_is_not_solved_again(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.delattr(Smo, "solve")
    with pytest.raises(qpsvm.NotSeparableError, match="no margin") as caught:
        qpsvm.fit(rng.normal(size=(800, 3)), np.arange(800) % 2, formulation="nu_svc", kernel="linear", nu=0.2)
    assert [(each.backend, each.claim) for each in caught.value.solution.attempts] == [("smo", "inaccurate")]


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"formulation": "epsilon_svr", "epsilon": 0.45}])
def test_blocks_that_are_evaluated_without_whole_rows_lead_to_the_optimum(options):
    X, y = make_blobs(1500, n_features=20, centers=2, cluster_std=4.0, random_state=0)
    options = {"C": 10.0, "gamma": 0.001} | options
    solution = qpsvm.solve(qpsvm.dual(X, y, **options), "smo")
    assert solution.counts["kernel_values"] % len(X)  # Whole rows alone would give a multiple of their length.
    assert solution.raw.violation <= 1e-6
    model = qpsvm.Model.from_solutions(qpsvm.Task(X, y, **options), [solution])
    assert Oracle(X, y, **options).model_objections(model) == []


def test_class_pairs_that_would_be_too_large_alone_are_solved_in_the_batch():
    X, y = make_blobs(3600, n_features=5, centers=3, cluster_std=2.0, random_state=0)
    model = qpsvm.fit(X, y, gamma=0.1)
    assert not model.solutions.built
    pair = qpsvm.fit(X[y < 2], y[y < 2], gamma=0.1)
    assert model.solutions[0].certificate.objective == pytest.approx(pair.solution.certificate.objective, rel=1e-7)

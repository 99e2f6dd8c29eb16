"""The compiled loops give the kernel values of scikit-learn and SciPy, whatever the shape, layout and precision."""

import os
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from qpsvm._util import threads
from qpsvm.kernel.compiled import engine as engine_module
from qpsvm.kernel.compiled.engine import Engine, padded
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.points import Points

KERNELS = ("linear", "poly", "rbf", "sigmoid", "laplacian")
SHAPES = [(1, 1, 1), (7, 5, 3), (8, 6, 8), (9, 47, 9), (33, 49, 17), (64, 48, 32), (65, 385, 7), (131, 97, 70)]
"""Targets, sources and features, on both sides of a transposed square, a panel, a tile and a run."""
ERROR = {np.float32: 1e-5, np.float64: 1e-13}
"""Some hundreds of roundings, against the largest kernel value."""

pytestmark = pytest.mark.usefixtures("one_thread")
every_kernel = pytest.mark.parametrize("name", KERNELS)
every_precision = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def rows_of(n, d, layout, seed):
    """The rows as an array, and as the engine gets them. The engine itself compresses wide "zeros" rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    if layout != "dense":
        X *= rng.random((n, d)) < 0.2
        X[::4] = 0.0
    return X, Points(csr_array(X) if layout == "sparse" else X)


def kernel_of(name, d, degree=3):
    return Kernel(name, 1 / d, degree, -0.5 if name == "sigmoid" else 0.5)


def expected(kernel, A, B):
    options = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    return pairwise_kernels(A, B, kernel.name, filter_params=True, **options)


def assert_sums(engine, points, rows, columns, weights, K, dtype):
    size = np.abs(K).max() * abs(weights).sum(axis=0).max()
    sums = engine.sums(points, rows, columns, weights, dtype)
    assert_allclose(sums.T, K[np.ix_(rows, columns)] @ weights, rtol=0, atol=ERROR[dtype] * size)


@every_kernel
@every_precision
@pytest.mark.parametrize("source", ["dense", "zeros", "sparse"])
def test_weighted_sums_match_scikit_learn_for_dense_and_sparse_queries(name, dtype, source):
    rng = np.random.default_rng(0)
    for (n, m, d), target in product(SHAPES, ["dense", "sparse"]):
        (A, points), (B, sources), kernel = rows_of(n, d, target, 1), rows_of(m, d, source, 2), kernel_of(name, d)
        engine, K = Engine(kernel, sources), expected(kernel, A, B)
        several = csr_array(rng.normal(size=(m, 3)) * (rng.random((m, 3)) < 0.6))
        for weights in (rng.normal(size=m), several):
            assert_sums(engine, points, rng.permutation(n), rng.permutation(m), weights, K, dtype)


@every_kernel
@every_precision
@pytest.mark.parametrize("layout", ["dense", "zeros", "sparse"])
def test_a_block_matches_scikit_learn_and_leaves_its_surroundings_alone(name, dtype, layout):
    rng = np.random.default_rng(0)
    for n, m, d in SHAPES:
        (X, points), kernel = rows_of(100, d, layout, 1), kernel_of(name, d)
        rows, columns, K = rng.integers(100, size=m), rng.integers(100, size=n), expected(kernel, X, X)
        width = padded(n, dtype)
        out = np.full((m + 2, width + 16), -7.0, dtype)
        Engine(kernel, points).block(rows, columns, out[1:].reshape(-1), out.shape[1])
        assert_allclose(out[1:-1, :n], K[np.ix_(rows, columns)], rtol=0, atol=ERROR[dtype] * np.abs(K).max())
        out[1:-1, :width] = -7.0
        assert (out == -7.0).all()


@every_kernel
@every_precision
def test_sparse_rows_that_share_few_features_match_scikit_learn(name, dtype, monkeypatch):
    monkeypatch.setattr(engine_module, "LISTED_SOURCES", 50)
    rng = np.random.default_rng(0)
    A, B = (random_array((n, 20_011), density=0.005, format="csr", random_state=rng) for n in (150, 130))
    kernel = kernel_of(name, 100)
    engine, K = Engine(kernel, Points(B)), expected(kernel, A, B)
    assert engine.by_feature == (name != "laplacian")
    for targets in (A, A.toarray()):
        assert_sums(engine, Points(targets), np.arange(150), np.arange(130), rng.normal(size=130), K, dtype)


@pytest.mark.parametrize(("name", "metric"), [("rbf", "sqeuclidean"), ("laplacian", "cityblock")])
@pytest.mark.parametrize("target", [np.asarray, csr_array])
def test_distances_keep_their_digits_in_clusters_far_from_the_origin(name, metric, target):
    rng = np.random.default_rng(0)
    A, B = (rng.normal(size=(n, 11)) + 1e7 * rng.choice([-1, 1], (n, 1)) for n in (70, 53))
    engine, K = Engine(Kernel(name, 0.1), Points(B)), np.exp(-0.1 * cdist(A, B, metric))
    assert_sums(engine, Points(target(A)), np.arange(70), np.arange(53), rng.normal(size=53), K, np.float64)


@pytest.mark.parametrize(
    ("name", "exact"), [("laplacian", lambda x: np.exp(-np.abs(x - 1))), ("sigmoid", np.tanh)], ids=["exp", "tanh"]
)
def test_exp_and_tanh_have_a_small_relative_error_over_their_range(name, exact):
    x = np.outer([-1, 1], np.geomspace(1e-12, 150, 1000)).ravel()
    engine = Engine(Kernel(name), Points(np.ones((1, 1))))
    values = engine.sums(Points(x[:, None]), np.arange(len(x)), np.arange(1), np.ones(1), np.float64)
    assert_allclose(values, exact(x), rtol=1e-13)


@pytest.mark.parametrize("degree", [1, 2, 4, 5, 10])
def test_every_degree_matches_scikit_learn(degree):
    (X, points), kernel, every = rows_of(40, 5, "dense", 0), kernel_of("poly", 5, degree), np.arange(40)
    assert_sums(Engine(kernel, points), points, every, every, X[:, 0], expected(kernel, X, X), np.float64)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_work_cut_into_pieces_gives_the_same_bits_on_any_number_of_threads(layout, monkeypatch):
    for constant in ("SOURCE_VALUES", "PIECE", "THREADED_FROM"):
        monkeypatch.setattr(engine_module, constant, 1)
    (X, points), kernel, every = rows_of(777, 13, layout, 0), kernel_of("rbf", 13), np.arange(777)
    engine, weights, results = Engine(kernel, points), np.cos(every), []
    for count in (1, 2, 3):
        monkeypatch.setattr(threads, "count", lambda count=count: count)
        assert_sums(engine, points, every, every, weights, expected(kernel, X, X), np.float64)
        results.append(engine.sums(points, every, every, weights, np.float64))
    assert_array_equal(results[1:], [results[0]] * 2)


NARROW = """
import numpy as np, test_compiled_kernels as tests
assert tests.padded(1, np.float64) == 8
for name, dtype, layout in tests.product(tests.KERNELS, tests.ERROR, ["dense", "zeros", "sparse"]):
    tests.test_weighted_sums_match_scikit_learn_for_dense_and_sparse_queries(name, dtype, layout)
    tests.test_a_block_matches_scikit_learn_and_leaves_its_surroundings_alone(name, dtype, layout)
for name, dtype in tests.product(tests.KERNELS, tests.ERROR):
    tests.test_sparse_rows_that_share_few_features_match_scikit_learn(name, dtype, tests.pytest.MonkeyPatch())
"""


@pytest.mark.skipif(padded(1, np.float64) == 8, reason="the tests above already run without AVX-512")
def test_the_loops_are_right_without_avx_512(tmp_path):
    cpu = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+avx", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-c", NARROW],
        cwd=os.path.dirname(__file__),
        env=os.environ | cpu,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr

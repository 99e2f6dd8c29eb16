"""Each of these is a failure that the comparison, the property tests or the deep run once found."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_iris

import qpsvm
from qpsvm.testing import Oracle, Problem, assert_backends_agree
from qpsvm.testing.deep import examine
from qpsvm.testing.oracle import EXTENDED
from qpsvm.testing.trials import FAULTS, examine_default

pytestmark = pytest.mark.usefixtures("one_thread")


def test_a_speck_off_a_bound_does_not_move_b_from_the_middle_of_its_interval():
    def nearly(qp, request):
        return qp.upper * [1 - 1e-15, 1, 1, 1]

    model = qpsvm.fit([[0], [1], [2], [10]], [-1, -1, 1, 1], nearly, kernel="linear", C=1e-3)
    assert model.b == pytest.approx((-1 + 0.89) / 2)


@pytest.mark.parametrize(
    ("problem", "backend"),
    [
        (Problem(kernel="rbf", shape="low_rank", rows=15, features=5, C=0.01, gamma=0.3, seed=187), "ipm"),
        (Problem("epsilon_svr", "rbf", "imbalanced", rows=6, C=0.01, epsilon=0.5, seed=28), "slsqp"),
        (Problem("nu_svr", "laplacian", "low_rank", rows=8, C=0.1, seed=7), "libsvm"),
    ],
    ids=str,
)
def test_backends_agree_on_b_without_a_free_support_vector(problem, backend):
    assert_backends_agree(problem.qp(), backends=[backend])


def test_a_gap_is_never_negative():
    qp = qpsvm.dual(load_iris().data, formulation="one_class", kernel="linear")
    assert qpsvm.solve(qp, "osqp").raw.gap >= 0


def test_sparse_rows_with_an_offset_give_the_laplacian_model_of_dense_rows():
    X = np.random.default_rng(0).normal(size=(20, 3)) + 1000
    sparse, dense = (qpsvm.fit(each, formulation="one_class", kernel="laplacian") for each in (csr_array(X), X))
    np.testing.assert_allclose(sparse.alpha, dense.alpha, atol=1e-5)


@pytest.mark.parametrize(
    "problem",
    [
        # The two variables of a row were both large, and cancelled.
        Problem("nu_svr", shape="low_rank", rows=2, C=1e-6, nu=1.0, weights="spread", scale=1e7, targets=1e-6, seed=50),
        # The first solver ended at a far-off point, where the floor is high.
        Problem("epsilon_svr", rows=16, C=1e8, epsilon=0.5, targets=1e-7, seed=25121276),
    ],
    ids=str,
)
def test_auto_certifies_a_problem_whose_optimum_has_a_low_floor(problem):
    assert examine(problem, "auto")[0].outcome in ("optimal", "rescued")


def test_identical_rows_under_a_hard_margin_are_unbounded_without_a_warning():
    assert examine(Problem(shape="identical", rows=3, features=1, C=np.inf), "auto")[0].outcome == "unbounded"


@pytest.mark.parametrize(
    "problem",
    [
        Problem("epsilon_svr", shape="lone", rows=27, C=1e6, weights="spread", scale=1e6, targets=0.1, seed=2968),
        Problem(
            "epsilon_svr", "laplacian", "contradictory", rows=25, features=1, C=1e8, gamma=1e4, epsilon=0.01,
            weights="spread", scale=1e-6, targets=1e-6, target_offset=1e6, seed=3279,
        ),
    ],
    ids=["linear", "laplacian"],
)  # fmt: skip
def test_smo_ends_by_itself_where_both_inner_solvers_stall(problem):
    assert qpsvm.solve(problem.qp(), "smo", max_iter=10**7).iterations < 10**7


@pytest.mark.skipif(not EXTENDED, reason="no extended precision")
def test_the_floor_covers_the_rounding_of_an_rbf_matrix_near_the_identity():
    problem = Problem("c_svc", "rbf", "separable", 21, 5, C=np.inf, gamma=10.0, weights="whole", seed=1717)
    alpha = qpsvm.solve(problem.qp()).alpha
    certificate, exact = qpsvm.certify(problem.qp(), alpha), Oracle(problem.X, problem.y, **problem.options).read(alpha)
    assert abs(certificate.violation - exact.violation) <= 2 * certificate.floor


def test_auto_shows_the_floor_of_a_precomputed_problem_beyond_float64():
    problem = Problem.drawn(17166)
    with pytest.raises(qpsvm.NotCertifiedError, match="float64 cannot certify"):
        qpsvm.fit(problem.X, problem.y, **problem.options)


@pytest.mark.skipif(not EXTENDED, reason="no extended precision")
@pytest.mark.parametrize("seed", [5210, 17945], ids=["a floor just over the limit", "a start that misleads"])
def test_auto_tries_again_where_another_answer_can_be_certified(seed):
    assert examine_default(Problem.drawn(seed))[0].outcome not in FAULTS

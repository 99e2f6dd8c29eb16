"""QPs that are given as arrays, or read from files."""

import cvxopt
import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import NuSVC

import qpsvm
from qpsvm import QP, export

N = 20
Y = np.tile([-1.0, 1.0], N // 2)
X = np.random.default_rng(0).normal(size=(N, 3)) + 0.5 * Y[:, None]
P, ONES, EYE = np.outer(Y, Y) * rbf_kernel(X), np.ones(N), np.eye(N)
DUAL = {"P": P, "q": -ONES, "A": Y[None], "b": np.zeros(1), "lb": 0 * ONES, "ub": 2 * ONES}
QUADPROG = {"H": P, "f": -ONES[:, None], "Aeq": Y, "beq": 0, "lb": 0 * ONES, "ub": 2 * ONES}
BOUNDS = np.vstack([-EYE, EYE]), np.r_[0 * ONES, 2 * ONES]


def without(arrays, *names):
    return {name: array for name, array in arrays.items() if name not in names}


def assert_is_the_textbook_dual(qp):
    for name, array in DUAL.items():
        assert getattr(qp.standard_form(), name) == pytest.approx(array, abs=1e-15)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"P": sparse.csc_matrix(P), "A": sparse.coo_array(Y[None]), "b": 0, "lb": None, "ub": 2},
        {"P": P.tolist(), "q": -1, "A": Y, "lb": 0, "ub": [2] * N},
        {"q": -ONES[None], "A": Y[:, None], "b": [[0]]},
        {"A": [0 * Y, Y / 3, -7 * Y], "b": [0, 0, 0]},
        {"P": cvxopt.matrix(P), "q": cvxopt.matrix(-ONES), "A": cvxopt.matrix(Y, (1, N)), "b": cvxopt.matrix(0.0)},
        {"P": cvxopt.sparse(cvxopt.matrix(P)), "A": cvxopt.sparse(cvxopt.matrix(Y, (1, N)))},
    ],
)
def test_every_usual_form_of_the_arrays_gives_the_same_qp(changes):
    assert_is_the_textbook_dual(QP.from_arrays(**DUAL | changes))


def test_the_qp_shares_no_array_with_the_caller():
    arrays = {name: array.copy() for name, array in DUAL.items()}
    qp = QP.from_arrays(**arrays)
    for array in arrays.values():
        array += 1
    assert_is_the_textbook_dual(qp)


def test_the_overlapping_equalities_of_the_textbook_nu_svc_give_libsvms_alpha():
    alpha = qpsvm.solve(QP.from_arrays(P, 0, [Y, ONES], [0, 0.5], ub=1 / N)).alpha
    model = NuSVC(nu=0.5, gamma="auto", tol=1e-9).fit(X, Y)
    expected = np.bincount(model.support_, np.abs(model.dual_coef_[0]), N)
    assert alpha == pytest.approx(expected / expected.sum() / 2, abs=1e-6)


@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_a_qp_that_is_no_svms_is_solved_by_every_general_backend_whatever_its_size(size):
    rng = np.random.default_rng(1)
    group = np.arange(N) % 5  # Three equalities, one on fixed variables alone, and some variables in none.
    A, q = (group == np.arange(4)[:, None]) * rng.choice([-1, 1], N) * [[1], [-3], [0.1], [1]], rng.normal(size=N)
    ub = np.where(group == 3, 0, rng.choice([0.5, 3, np.inf], N))
    b, x, bounded = A @ np.minimum(ub, 0.3), cp.Variable(N), np.isfinite(ub)
    problem = cp.Problem(cp.Minimize(cp.quad_form(x, P) / 2 + q @ x), [A @ x == b, x >= 0, x[bounded] <= ub[bounded]])
    qp, optimum = QP.from_arrays(size * P, size * q, A, b, ub=ub), problem.solve(solver="CLARABEL")
    for backend in [*set(qpsvm.available_backends()) - {"libsvm"}, "decomposed/piqp"]:
        solution = qpsvm.solve(qp, backend)
        assert (solution.status, solution.rescued) == ("optimal", False)
        assert solution.certificate.objective / size == pytest.approx(optimum, rel=1e-6)
    assert qpsvm.certify(qp, np.minimum(ub, 0.3)).violation > 0.1
    assert qpsvm.trace(qp, "osqp").columns["objective"][-1] / size == pytest.approx(optimum, rel=1e-6)


def test_an_indefinite_p_gets_a_stationary_point_or_a_refusal():
    qp = QP.from_arrays(**DUAL | {"P": P - EYE})
    assert [qpsvm.solve(qp, backend).status for backend in ("smo", "piqp")] == ["stationary", "non_convex"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"P": P[:5]}, "square"),
        ({"P": []}, "square"),
        ({"P": np.triu(P)}, r"not symmetric.*P \+ P.T - diag"),
        ({"P": np.where(EYE[3], np.nan, P)}, r"P contains NaN at \[0, 3\]"),
        ({"P": 1j * P}, "Complex"),
        ({"q": ONES[:7]}, "length 20"),
        ({"q": None}, "q contains NaN"),
        ({"A": Y[None, :7]}, "a column for each of the 20"),
        ({"b": None}, "A is given without b"),
        ({"b": np.inf}, "b contains infinity"),
        ({"A": Y * np.arange(N)}, "row 0 of A has 1 and 19"),
        ({"A": [np.arange(N) < 12, np.arange(N) > 8], "b": [1, 1]}, "variable 9 is in rows 0 and 1"),
        ({"A": [Y, 2 * Y], "b": [1, 1]}, "contradicts"),
        ({"A": 0 * Y, "b": 1}, "row 0 is zero"),
        ({"A": ONES, "b": 41}, "between 0 and 40, and b asks for 41"),
        ({"lb": -2}, r"lb\[0\] is -2.*x - lb"),
        ({"lb": -np.inf}, r"lb\[0\] is -inf"),
        ({"ub": Y}, r"ub\[0\] is -1"),
        ({"ub": np.nan}, r"ub\[0\] is nan"),
        ({"ub": 0}, "nothing to solve"),
    ],
)
def test_arrays_of_another_shape_are_refused_with_the_cause(changes, words):
    with pytest.raises(qpsvm.InputError, match=words):
        QP.from_arrays(**DUAL | changes)


@pytest.mark.parametrize(
    ("options", "suffix"),
    [
        *(({"formulation": formulation}, ".npz") for formulation in qpsvm.FORMULATIONS),
        ({"C": np.inf}, ".npz"),
        ({"sample_weight": np.arange(N) % 3, "kernel": "linear"}, ".npz"),
        ({"loss": "squared", "intercept": False}, ".npz"),
        ({"loss": "squared", "intercept": False}, ".mat"),
        ({"formulation": "nu_svr"}, ".mat"),
    ],
)
def test_a_written_qp_reads_back_to_the_last_digit_and_all_backends_agree_on_it(options, suffix, tmp_path):
    is_regression = options.get("formulation", "").endswith("svr")
    written = qpsvm.dual(X, 1e-4 * X[:, 0] if is_regression else Y, epsilon=1e-5, **options)
    export.write(written, path := tmp_path / f"dual{suffix}")
    qp = export.read(path)
    for name in DUAL:
        assert np.array_equal(getattr(qp.standard_form(), name), getattr(written.standard_form(), name))
    assert qp.gradient_unit == pytest.approx(written.gradient_unit, rel=0.5)
    verdicts = [row.verdict for row in qpsvm.compare(qp).rows if row.backend != "libsvm" or not qp.ungrouped]
    assert set(verdicts) == {"reference", "agrees"}


def saved(folder, name, arrays):
    if name.endswith(".mat"):
        savemat(folder / name, arrays, do_compression=True)
    else:
        np.savez_compressed(folder / name, **arrays)
    return folder / name


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("workspace.mat", QUADPROG | {"H": sparse.csc_matrix(P), "X": X, "b": 0.3, "title": "my SVM"}),
        ("problem.mat", {"problem": QUADPROG | {"Aineq": [], "bineq": [], "solver": "quadprog"}}),
        ("inequalities.npz", without(QUADPROG, "lb", "ub") | {"A": BOUNDS[0], "b": BOUNDS[1]}),
        ("cvxopt.npz", without(DUAL, "lb", "ub") | {"G": BOUNDS[0], "h": BOUNDS[1]}),
        ("short.npz", {"Q": P, "p": -1, "A": Y.astype(np.int8), "b": 0, "UB": 2}),
    ],
)
def test_a_file_that_was_saved_by_hand_is_read_as_its_solver_would(name, arrays, tmp_path):
    assert_is_the_textbook_dual(export.read(saved(tmp_path, name, arrays)))


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"X": X, "y": Y}, "P and q, or H and f, but found X, y"),
        (without(DUAL, "ub") | {"upper": 2}, "lacks ub, and holds upper"),
        (without(QUADPROG, "lb"), r"lb\[0\] is -inf"),
        (without(QUADPROG, "beq"), "Aeq is given without beq"),
        (without(QUADPROG, "Aeq", "beq") | {"A": Y, "b": 0}, "An equality belongs in Aeq and beq"),
        (QUADPROG | {"Aineq": ONES, "bineq": 3}, "Aineq x <= bineq may hold only bounds"),
        (DUAL | {"P": np.array([{}])}, "not Python objects"),
    ],
)
def test_a_file_that_is_in_doubt_is_refused_by_name(arrays, words, tmp_path):
    with pytest.raises(qpsvm.InputError, match=f"dual.npz: .*{words}"):
        export.read(saved(tmp_path, "dual.npz", arrays))


def test_a_missing_or_cut_file_or_one_of_another_format_is_refused(tmp_path):
    export.write(QP.from_arrays(**DUAL), tmp_path / "dual.qps")
    (tmp_path / "cut.npz").write_bytes(saved(tmp_path, "dual.npz", DUAL).read_bytes()[:900])
    for name, words in {"none.npz": "No such file", "cut.npz": "cut short", "dual.qps": "this is neither"}.items():
        with pytest.raises(qpsvm.InputError, match=words):
            export.read(tmp_path / name)

"""What a search chooses and reports, and how it fails."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, make_moons

import qpsvm
from qpsvm.testing.shortcuts import lowered

pytestmark = pytest.mark.usefixtures("one_thread")
X, y = make_moons(80, noise=0.25, random_state=0)


def test_the_model_is_the_best_cells_on_all_rows():
    search = qpsvm.tune(X, y, C=[0.01, 10], gamma=[1e-4, 1])
    assert search.best == {"C": 10, "gamma": 1}
    assert search.model.decision_function(X) == pytest.approx(qpsvm.fit(X, y, C=10, gamma=1).decision_function(X))
    frame = search.to_frame()
    assert list(frame.columns[:4]) == ["C", "gamma", "score", "std"]
    assert frame.score.max() == search.score


def test_ties_go_to_the_smaller_c_and_then_the_wider_kernel():
    search = qpsvm.tune(X + 20 * y[:, None], y, C=[100, 1, 10], gamma=[0.1, 0.01, 0.03])
    assert {cell.score for cell in search.cells} == {1.0}
    assert search.best == {"C": 1, "gamma": 0.01}


@pytest.mark.filterwarnings("ignore::qpsvm.SearchWarning")
@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"kernel": "laplacian"}, {"formulation": "nu_svc"}])
def test_the_default_grid_follows_the_scale_of_the_features(options):
    small, large = (qpsvm.tune(X * scale, y, refit=False, **options) for scale in (1, 1024))
    assert small.best_index == large.best_index
    assert small.score == large.score > 0.8


@pytest.mark.filterwarnings("ignore::qpsvm.SearchWarning")
def test_the_default_grid_follows_the_scale_of_the_targets():
    target = np.sin(2 * X[:, 0])
    small, large = (qpsvm.tune(X, s * target, formulation="epsilon_svr", epsilon=0.05 * s) for s in (1, 1024))
    assert large.best == {"C": 1024 * small.best["C"], "gamma": small.best["gamma"]}
    assert small.score > 0.95


def test_a_best_cell_on_the_edge_of_the_default_grid_is_a_warning():
    with pytest.warns(qpsvm.SearchWarning, match="edge of the grid, at the smallest C"):
        search = qpsvm.tune(X + 20 * y[:, None], y)
    assert search.edges["C"] == "smallest"


def test_the_seed_draws_the_folds():
    first, again, other = (qpsvm.tune(X, y, C=[1], seed=seed).cells[0].scores.tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_no_group_is_on_both_sides_of_a_fold():
    random = np.random.default_rng(0)
    rows, labels, groups = (
        a.repeat(4, axis=0) for a in (random.normal(size=(40, 9)), np.arange(40) % 2, np.arange(40))
    )
    assert qpsvm.tune(rows, labels, C=[100], gamma=1).score > 0.95
    assert qpsvm.tune(rows, labels, C=[100], gamma=1, groups=groups).score < 0.75


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"C": [1, np.inf], "kernel": "linear"}, "separa|margin"),
        ({"nu": [0.2, 0.99], "formulation": "nu_svc", "sample_weight": 1.0 + y}, "nu=0.99 is infeasible"),
        ({"max_iter": [None, 1]}, "max_iter"),
        ({"degree": [2, 400], "kernel": "poly", "gamma": 10}, "too large for float64"),
    ],
)
def test_a_cell_that_cannot_be_solved_has_its_cause_and_the_search_goes_on(options, cause):
    with pytest.warns(qpsvm.SearchWarning, match=f"1 of 2 cells could not be solved.*({cause})"):
        search = qpsvm.tune(X, y, **options)
    assert search.best_index == 0
    assert np.isnan(search.cells[1].score)


def test_a_nu_that_only_a_fold_rules_out_names_the_fold():
    folds = [(np.arange(60), np.arange(60, 80)), (np.append((y == 0).nonzero()[0], y.argmax()), np.arange(80))]
    with pytest.warns(qpsvm.SearchWarning, match="In fold 2: nu=0.4 is infeasible"):
        assert qpsvm.tune(X, y, formulation="nu_svc", nu=[0.04, 0.4], gamma=20, cv=folds).best == {"nu": 0.04}


def test_a_wrong_backend_gets_no_score():
    def broken(qp, request):
        return qpsvm.Answer(None, qpsvm.Claim.FAILED, message="no licence")

    with pytest.raises(qpsvm.NotCertifiedError, match="no licence"):
        qpsvm.tune(X, y, broken, C=[1, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": []}, "empty list"),
        ({"C": [1, -1]}, "C must"),
        ({"kernel": ["rbf", "rfb"]}, "rfb"),
        ({"c": [1, 2]}, "Unknown option 'c'"),
        ({"cv": 1}, "cv must"),
        ({"cv": 81}, "at least 81 rows"),
        ({"cv": [([0, 1], [80])]}, "Fold 1"),
        ({"cv": iter([])}, "no folds"),
        ({"scoring": "acuracy"}, "Unknown scoring"),
        ({"groups": [0, 1]}, "groups"),
        ({"formulation": "one_class"}, "no labels"),
        ({"formulation": ["c_svc", "nu_svr"]}, "all classify"),
        ({"start": np.zeros(80)}, "no start"),
    ],
)
def test_bad_input_is_named_before_anything_is_solved(options, message, monkeypatch):
    monkeypatch.setattr("qpsvm.tuning.schedule.run", None)
    with pytest.raises(qpsvm.InputError, match=message):
        qpsvm.tune(X, y, **options)


def test_progress_counts_every_fit_and_an_interrupt_stops_all_threads():
    seen, grid = [], {"C": [1, 2, 4], "gamma": list(np.logspace(-2, 1, 8))}
    qpsvm.tune(*load_iris(return_X_y=True), progress=lambda *state: seen.append(state), **grid)
    assert seen == sorted(seen)
    assert seen[-1] == (120, 120)

    def interrupt(done, total):
        seen.append(done)
        if len(seen) == 1:
            raise KeyboardInterrupt

    seen.clear()
    with lowered(), pytest.raises(KeyboardInterrupt):
        qpsvm.tune(X, y, progress=interrupt, **grid)
    assert seen[-1] < 60


def test_a_small_memory_budget_gives_the_same_scores(monkeypatch):
    rows, labels = make_moons(800, noise=0.3, random_state=0)
    roomy = qpsvm.tune(rows, labels, C=[1, 10], gamma=[1, 4], cv=2)
    monkeypatch.setenv("QPSVM_MEMORY_GIB", "0.02")
    monkeypatch.setattr("qpsvm.tuning.schedule._Matrices.of", None)
    tight = qpsvm.tune(rows, labels, C=[1, 10], gamma=[1, 4], cv=2, refit=False)
    assert [cell.score for cell in tight.cells] == [cell.score for cell in roomy.cells]


def test_wide_sparse_rows_are_not_made_dense_even_if_one_is_full(monkeypatch):
    rows = sparse.vstack([sparse.random_array((39, 2000), density=0.002, random_state=0), np.ones((1, 2000))], "csr")
    monkeypatch.setattr("qpsvm.kernel.distances.Distances", None)
    assert not any(cell.error for cell in qpsvm.tune(rows, y[:40], C=[1, 10], gamma=[0.1, 1]).cells)

"""Convergence curves. Where time matters, the clock is one that only the test moves."""

import sys
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics.pairwise import rbf_kernel

import qpsvm
from qpsvm import plots
from qpsvm.comparing import curve as curves
from qpsvm.comparing import recording, tracing

COLUMNS = ["iteration", "seconds", "objective", "gap", "infeasibility", "violation", "objective_error"]


def data(n=40):
    y = np.tile([-1, 1], n // 2)
    return np.random.default_rng(0).normal(size=(n, 3)) + 0.5 * y[:, None], y


X, Y = data()
BOX = qpsvm.dual(X, Y, C=10, gamma=0.5, intercept=False)


def descent(qp, steps):
    """Projected gradient steps, all in one array."""
    Q, alpha = qp.Q(), np.zeros(qp.n)
    length = 1 / np.linalg.norm(Q, 2)
    for _ in range(steps):
        np.clip(alpha - length * (Q @ alpha + qp.p), 0, qp.upper, out=alpha)
        yield alpha


def recorded(qp, request):
    for step, alpha in enumerate(descent(qp, request.max_iter or 30), 1):
        request.record(alpha, {"products": 2 * step})
    return alpha


def silent(qp, request):
    return list(descent(qp, request.max_iter or 30))[-1]


def objectives_of_descent(weights):
    """The same steps on the textbook dual. They do not depend on its scale."""
    used = weights > 0
    Q, alpha = (np.outer(Y, Y) * 50 * rbf_kernel(X, gamma=0.5))[used][:, used], np.zeros(used.sum())
    for _ in range(30):
        alpha = np.clip(alpha - (Q @ alpha - 1) / np.linalg.norm(Q, 2), 0, 0.1 * weights[used])
        yield alpha @ Q @ alpha / 2 - alpha.sum()


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(recording, "perf_counter", lambda: now[0])
    return now


@pytest.mark.parametrize(("solver", "method"), [(recorded, "recorded"), (silent, "iteration limits")])
def test_iterates_of_the_scaled_and_reduced_qp_are_judged_on_the_callers(solver, method, clock):
    weights = np.arange(40) % 3
    qp = qpsvm.dual(
        50 * rbf_kernel(X, gamma=0.5), Y, kernel="precomputed", C=0.1, sample_weight=weights, intercept=False
    )
    curve = qpsvm.trace(qp, solver, max_iter=30)
    frame, expected = curve.to_frame().fillna({"iteration": 30}), np.array([*objectives_of_descent(weights)])
    assert curve.method == method
    assert list(frame)[:7] == COLUMNS
    assert len(frame) >= 9
    assert frame.objective.to_numpy() == pytest.approx(expected[frame.iteration.astype(int) - 1], rel=1e-10)
    optimum = qpsvm.solve(qp, "cvxopt").certificate.objective
    assert frame.objective_error.to_numpy() == pytest.approx(1 - frame.objective.to_numpy() / optimum, rel=1e-6)


@pytest.mark.parametrize(
    "backend", [*qpsvm.available_backends(), "decomposed/piqp", "cvxpy/scs", "qpsolvers/osqp", "qpsolvers/highs"]
)
def test_every_backend_has_a_curve_from_far_off_to_its_first_raw_answer(backend):
    qp = qpsvm.dual(rbf_kernel(X), Y, C=3, kernel="precomputed")  # The same K to the last bit, for both solves.
    frame, solution = qpsvm.trace(qp, backend).to_frame(), qpsvm.solve(qp, backend, refine=False)
    assert frame.seconds.is_monotonic_increasing
    assert frame.iteration.dropna().is_monotonic_increasing
    assert frame.gap.iloc[0] > 1e-4
    assert frame.objective_error.iloc[-1] < 1e-5
    end = frame.iloc[-1][["objective", "gap"]].tolist()
    assert end == pytest.approx([solution.raw.objective, solution.raw.gap])
    assert frame.iloc[-1][7:].to_dict() == solution.attempts[0].counts


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        (qpsvm.get_backend("smo", working_set=64), {}),
        (qpsvm.get_backend("decomposed/piqp", working_set=64), {}),
        ("smo", {"kernel": "linear", "C": 1e9}),  # The loop for small QPs gives up, and the other goes on.
    ],
)
def test_decomposition_records_its_working_sets_as_its_counts_grow(backend, options):
    qp = qpsvm.dual(*data(300), **options)
    curve = qpsvm.trace(qp, backend)
    frame = curve.to_frame()
    assert (curve.method, frame.iteration[0]) == ("recorded", 0)
    assert len(frame) > 3
    assert frame.iteration.is_monotonic_increasing
    assert frame.kernel_values.is_monotonic_increasing
    assert frame.iteration.iloc[-1] == qpsvm.solve(qp, backend, refine=False).attempts[0].iterations


def test_smo_counts_the_values_that_it_asks_of_a_kernel_function(monkeypatch):
    asked = []

    def kernel(A, B):
        asked.append(len(A) * len(B))
        return rbf_kernel(A, B)

    with monkeypatch.context() as patch:
        patch.setattr(qpsvm.memory, "fits", lambda size: False)  # The function's matrix would be stored.
        qp = qpsvm.dual(*data(300), kernel=kernel)
    asked.clear()
    answer = qpsvm.get_backend("smo", working_set=64, newton=False).solve(qp, qpsvm.Request(tol=1e-3))
    assert answer.counts == {"kernel_values": sum(asked)}


def test_only_the_first_attempt_is_traced_and_it_is_not_refined():
    def idle_at_first(qp, request):
        return np.zeros(qp.n) if request.tol >= 1e-6 else qpsvm.get_backend("piqp").solve(qp, request)

    curve = qpsvm.trace(BOX, idle_at_first)
    assert (curve.method, curve.to_frame().objective_error.tolist()) == ("end point", [1.0])


def test_a_backend_that_heeds_only_tol_is_rerun_at_looser_ones():
    def piqp(qp, request):
        return qpsvm.get_backend("piqp").solve(qp, qpsvm.Request(tol=request.tol)).alpha

    curve = qpsvm.trace(BOX, piqp)
    assert curve.method == "tolerances"
    assert np.isnan(curve.columns["iteration"]).all()
    assert (np.diff(curve.columns["gap"]) < 0).all()


def test_a_random_backend_is_not_taken_to_heed_a_limit_that_it_ignores():
    rng = np.random.default_rng(0)
    assert qpsvm.trace(BOX, lambda qp, request: rng.random(qp.n)).method != "iteration limits"


def test_neither_recording_nor_judging_nor_a_first_call_is_on_the_clock(clock, monkeypatch):
    limits, examine = [], curves.examine

    def after(seconds, value):
        clock[0] += seconds
        return value

    def solver(qp, request):
        limits.append(after(0 if limits else 1000, request.time_limit))
        for alpha in descent(qp, 5):
            request.record(after(1, lambda alpha=alpha: after(100, alpha)))
        return alpha

    monkeypatch.setattr(curves, "examine", lambda *answer: after(100, examine(*answer)))
    assert qpsvm.trace(BOX, solver, time_limit=60).columns["seconds"] == pytest.approx([1, 2, 3, 4, 5], abs=0.9)
    assert limits[-1] == pytest.approx(60, abs=0.9)


def test_an_import_that_the_warm_up_did_not_reach_is_not_on_the_clock(clock, monkeypatch):
    def solver(qp, request):
        if request.max_iter is None and "a_late_import" not in sys.modules:
            monkeypatch.setitem(sys.modules, "a_late_import", sys)
            clock[0] += 1000
        return recorded(qp, request)

    assert qpsvm.trace(BOX, solver).columns["seconds"][-1] < 100


def test_a_rerun_that_was_held_up_does_not_make_time_run_backwards(clock):
    @dataclass(frozen=True)
    class Disturbed:
        capabilities = qpsvm.Capabilities(max_iter=True)

        def solve(self, qp, request):
            steps = request.max_iter or 30
            clock[0] += 1000 if steps == 3 else 10 * steps
            return qpsvm.Answer(silent(qp, request), iterations=steps)

    columns = qpsvm.trace(BOX, Disturbed()).columns
    assert columns["iteration"].tolist() == [1, 2, 3, 4, 6, 9, 13, 19, 28, 30]
    assert columns["seconds"] == pytest.approx([10, 20, 40, 40, 60, 90, 130, 190, 280, 300], abs=5)


def idling(qp, request):
    alpha = np.zeros(qp.n)
    for _ in range(1_000_000):
        request.record(alpha)
    return alpha


def test_a_million_iterates_are_thinned_out_evenly_on_a_logarithmic_axis():
    iterations = qpsvm.trace(BOX, idling, points=100, reference=-1.0).columns["iteration"]
    assert (iterations[0], iterations[-1]) == (1, 1_000_000)
    assert 50 <= len(iterations) <= 100
    assert (iterations[1:] / iterations[:-1])[10:].max() < 1.6


def test_the_copies_of_a_large_qps_iterates_stay_within_their_room(monkeypatch):
    def solver(qp, request):
        for _ in range(2000):
            request.record(np.zeros(qp.n))

    monkeypatch.setattr(tracing, "MOST_BYTES", room := 4 << 20)
    solver.capabilities, qp = qpsvm.Capabilities(dense_copies=0), qpsvm.dual(*data(20_000), kernel="linear")
    qpsvm.certify(qp, np.zeros(qp.n))
    tracemalloc.start()
    curve, peak = qpsvm.trace(qp, solver, reference=-1.0), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(curve) > 10
    assert peak < 4 * room  # 500 copies would be 19 times it.


def test_a_diverged_iterate_has_an_infinite_gap_and_the_curve_outlives_a_missing_answer():
    def diverging(qp, request):
        request.record(np.zeros(qp.n), {"gap": 1}, iteration=0)
        request.record(np.full(qp.n, np.nan), iteration=7)
        return qpsvm.Answer(None, qpsvm.Claim.FAILED, message="it blew up")

    curve = qpsvm.trace(BOX, diverging)
    assert curve.columns["iteration"].tolist() == [0, 7]
    assert np.isinf(curve.columns["gap"]).tolist() == [False, True]
    assert curve.columns["gap_count"][0] == 1
    assert "it blew up" in repr(curve)


def test_a_backend_with_no_answer_has_an_empty_curve_that_says_why():
    curve = qpsvm.trace(BOX, lambda qp, request: np.zeros(3))
    assert (list(curve.to_frame()), len(curve)) == (COLUMNS, 0)
    assert "length 40" in repr(curve)


def test_a_recorded_witness_is_judged_with_its_alpha():
    def solver(qp, request):
        alpha = qpsvm.get_backend("piqp").solve(qp, request).alpha
        for factor in (2, 1):
            request.record(alpha, w=factor * qp.factor().T @ alpha)

    gaps = qpsvm.trace(qpsvm.dual(X, Y, kernel="linear", C=5), solver).columns["gap"]
    assert gaps[0] > 1e-2 > 1e-5 > gaps[1]


@pytest.mark.parametrize(
    ("qp", "backend", "options", "error", "words"),
    [
        (X, "smo", {}, qpsvm.InputError, "takes the QP"),
        (BOX, "smo", {"points": 1}, qpsvm.InputError, "points"),
        (BOX, "smo", {"reference": "best"}, qpsvm.InputError, "reference"),
        (BOX, "libsvm", {}, qpsvm.InputError, "needs an equality"),
        (BOX, lambda qp, request: request.record(np.zeros(3)), {}, qpsvm.InputError, "40 variables"),
        (qpsvm.dual(X, Y, kernel="sigmoid", gamma=2), "piqp", {}, qpsvm.NonConvexError, "indefinite"),
        (qpsvm.dual(X, Y, kernel="linear", C=np.inf), "piqp", {}, qpsvm.NotSeparableError, "unbounded"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_cause(qp, backend, options, error, words):
    with pytest.raises(error, match=words):
        qpsvm.trace(qp, backend, **options)


def test_the_plot_draws_the_curves_that_have_the_chosen_columns():
    mine, ipm = qpsvm.trace(BOX, recorded), qpsvm.trace(BOX, "ipm")
    ax = plots.convergence([mine, ipm], "products", "gap", ax=Figure().subplots())
    assert [(line.get_label(), line.get_xdata()[-1]) for line in ax.lines] == [("recorded", 60)]
    ax = plots.convergence({"$a": mine.to_frame(), "b": ipm}, ax=Figure().subplots(), styles={"b": {"c": "red"}})
    assert [line.get_label() for line in ax.lines] == [r"\$a", "b"]
    assert (ax.lines[1].get_color(), ax.get_yscale()) == ("red", "log")
    with pytest.raises(qpsvm.InputError, match="factorisations"):
        plots.convergence(ipm, "products")

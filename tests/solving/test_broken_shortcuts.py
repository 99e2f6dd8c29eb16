"""Each of the solver's shortcuts is broken in turn. The solve may be slow or uncertified, but it may not be false."""

from pkgutil import resolve_name

import numpy as np
import pytest

import qpsvm
from qpsvm.testing import Problem
from qpsvm.testing.oracle import EXTENDED
from qpsvm.testing.shortcuts import lowered
from qpsvm.testing.trials import FAULTS, examine

pytestmark = [pytest.mark.usefixtures("one_thread"), pytest.mark.skipif(not EXTENDED, reason="no extended precision")]
SMO = "qpsvm_backends._decomposition."


def single_precision_is_off(sums):
    return lambda *args: sums(*args) * (1.01 if args[-1] is np.float32 else 1.0)


def blocks_are_halved(fill):
    def broken(gram, rows, columns, scale, out, stride):
        fill(gram, rows, columns, 2 * scale, out, stride)

    return broken


def scores_are_never_refreshed(refresh):
    def broken(state):
        state.relative_gap = lambda: 0.0
        return 0.0

    return broken


def answers_are_rounded(solve_some):
    def broken(source, qps, problems, *rest):
        more = solve_some(source, qps, problems, *rest)
        problems.alpha[:] = problems.alpha.round(3)
        return more

    return broken


def starts_are_reversed(start_for):
    return lambda task, start: None if start is None else start_for(task, start)[::-1] * 1e3


BREAKS = {
    "qpsvm.kernel.compiled.engine.Engine.sums": single_precision_is_off,
    "qpsvm.kernel.on_rows.KernelGram.fill": blocks_are_halved,
    SMO + "steps.carry_over": lambda right: lambda K, stride, old, new, places: min(len(old), len(new)) // 2,
    SMO + "state.SLACK": lambda right: -1.0,
    SMO + "state.State.refresh": scores_are_never_refreshed,
    SMO + "state.State.propagate": lambda right: lambda state, members, *_: len(members),
    SMO + "state.State.alpha": lambda right: lambda state: right(state).round(3),
    SMO + "refresh._could_matter": lambda right: lambda qp, *_: np.zeros(qp.n, bool),
    SMO + "small.batch.rules_for": lambda right: lambda *args: right(*args)._replace(rank=0, fewest_fresh=1),
    SMO + "small.loop.solve_some": answers_are_rounded,
    "qpsvm.qp.presolve._identities": lambda right: lambda qp, twins: 2 * (twins[qp.index] // 3) + (qp.sign > 0),
    "qpsvm.qp.presolve._fill_in_turn": lambda right: lambda *args: right(*args) * 0.999,
    "qpsvm.qp.presolve.scaled": lambda right: lambda qp: right(right(qp).restricted(np.arange(qp.n), p=qp.p * 2)),
    SMO + "refresh.Anchor.times": lambda right: lambda anchor, k: right(anchor, k)._replace(sums=anchor.sums),
    SMO + "chains.follow": lambda right: lambda *args: 2 * right(*args),
    "qpsvm.models.fitting.start_for": starts_are_reversed,
    "qpsvm.solving.attempts.without_dust": lambda right: lambda *args: right(*args).round(3),
    "qpsvm_backends.proximal._matched": lambda right: lambda *args: right(*args) * 0.999,
}
PROBLEMS = [
    Problem(kernel="rbf", shape="heavy_repeats", rows=90, C=3.0, seed=1),
    Problem(kernel="rbf", rows=90, features=8, C=10.0, route="path"),
    Problem("epsilon_svr", "poly", rows=60, C=1e4, route="warm"),
    Problem("nu_svc", "laplacian", rows=90, features=3),
    Problem(kernel="rbf", rows=14, features=3, C=10.0),
    Problem(shape="raw_table", rows=60, features=5, C=10.0),
]


def outcomes():
    with lowered():
        results = [examine(problem, "auto", time_limit=0.3) for problem in PROBLEMS]
    work = [result and (result.solution.iterations, result.solution.raw.objective) for _, result in results]
    return [record for record, _ in results], work


@pytest.fixture(scope="module")
def sound():
    with lowered():  # Compiled before any time limit runs.
        for problem in PROBLEMS:
            qpsvm.solve(problem.qp())
    return outcomes()


@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_shortcut_is_felt_but_never_reaches_the_verdict(name, sound, monkeypatch):
    monkeypatch.setattr(name, BREAKS[name](resolve_name(name)))
    records, work = outcomes()
    assert [record for record in records if record.outcome in FAULTS] == []
    assert (records, work) != sound

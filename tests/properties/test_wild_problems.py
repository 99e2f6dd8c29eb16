"""On any problem and by any route, a backend may fail, but it may not be wrong. The deep run does the same at length.

`examine` has the oracle judge each certified model, which holds its violation to the reported one and its floor, and
compares the reported certificate with a fresh `certify`.
"""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claims import at_both_thresholds, capable, on_every_backend, on_every_formulation, times
from qpsvm.testing import COMFORTABLE, LARGE, Problem
from qpsvm.testing.oracle import EXTENDED
from qpsvm.testing.strategies import problems, wild_problems
from qpsvm.testing.trials import FAULTS, SOLVED, examine, examine_default

pytestmark = [pytest.mark.usefixtures("one_thread"), pytest.mark.skipif(not EXTENDED, reason="no extended precision")]


@on_every_backend
@at_both_thresholds
@pytest.mark.parametrize("route", COMFORTABLE["route"])
@given(data=st.data())
def test_every_certificate_is_fresh_and_true_and_no_exception_is_foreign(name, thresholds, route, data):
    problem = data.draw(wild_problems(route=route))
    capable(name, problem)
    with thresholds():
        record, _ = examine(problem, name, time_limit=1)
    assert record.outcome not in FAULTS, record.detail


@on_every_formulation
@at_both_thresholds
@times(10)
@given(data=st.data())
def test_auto_certifies_whatever_float64_can(formulation, thresholds, data):
    problem = data.draw(wild_problems(formulation=formulation))
    with thresholds():
        record, _ = examine_default(problem)
    assert record.outcome not in FAULTS, record.detail


@times(10)
@given(problems(formulation=["c_svc", "epsilon_svr"], kernel="linear", shape="raw_table", rows=[12, 30, 100, 300]))
def test_auto_certifies_a_linear_model_of_a_raw_table(problem):
    record, _ = examine(problem, "auto")
    assert record.outcome in SOLVED, record.detail


@pytest.mark.parametrize("seed", range(8))
def test_a_large_problem_has_a_true_certificate(seed):
    record, _ = examine(Problem.drawn(seed, LARGE), "auto", time_limit=0.25)
    assert record.outcome not in FAULTS, record.detail

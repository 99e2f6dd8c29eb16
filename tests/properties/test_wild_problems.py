"""On wild problems a backend may fail, but it may not be wrong. The deep run does the same at length."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claims import on_every_backend, on_every_formulation, times
from qpsvm.testing.deep import FAULTS, examine, trial
from qpsvm.testing.oracle import EXTENDED
from qpsvm.testing.strategies import wild_problems

pytestmark = [pytest.mark.usefixtures("one_thread"), pytest.mark.skipif(not EXTENDED, reason="no extended precision")]


@on_every_backend
@times(3)
@given(wild_problems())
def test_no_backend_is_falsely_optimal_or_raises_a_foreign_exception(name, problem):
    record, _ = examine(problem, name, time_limit=3)
    assert record.outcome not in FAULTS, record.detail


@on_every_formulation
@times(10)
@given(data=st.data())
def test_auto_certifies_whatever_float64_can(formulation, data):
    [record] = trial(data.draw(wild_problems(formulation=formulation)), "auto")
    assert record.outcome not in FAULTS, record.detail

"""The outer loop refines each subproblem, which must not hide the backend that it was given."""

import numpy as np
import pytest

import qpsvm


def problem(rows):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    return qpsvm.dual(X, X[:, 0] > 0)


@pytest.mark.parametrize("broken", ["returns_zeros", "is_right_only_when_pressed", "answers_only_when_pressed"])
@pytest.mark.parametrize("rows", [100, 300, 600, 2500])
def test_a_broken_backend_gets_no_credit_however_few_working_sets_there_are(rows, broken):
    solution = qpsvm.solve(problem(rows), f"decomposed/faulty:{broken}")
    assert solution.rescued or solution.status == "failed"


@pytest.mark.parametrize("rows", [100, 300, 600, 2500])
def test_a_sound_backend_gets_its_credit(rows):
    honest = qpsvm.solve(problem(rows), "decomposed/piqp")
    assert (honest.status, honest.rescued) == ("optimal", False)

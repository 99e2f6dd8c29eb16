"""The outer loop refines each subproblem, which must not hide the backend that it was given."""

import numpy as np
import pytest

import qpsvm


def zeros(qp, request):
    return np.zeros(qp.n)


@pytest.mark.parametrize("rows", [100, 300, 600, 2500])
def test_a_broken_backend_gets_no_credit_however_few_working_sets_there_are(rows):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    qp = qpsvm.dual(X, X[:, 0] > 0)
    solution = qpsvm.solve(qp, f"decomposed/{__name__}:zeros")
    assert solution.rescued or solution.status == "failed"
    honest = qpsvm.solve(qp, "decomposed/piqp")
    assert (honest.status, honest.rescued) == ("optimal", False)

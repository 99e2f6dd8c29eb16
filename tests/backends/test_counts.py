"""What a backend says of its own cost."""

import pickle

import numpy as np
import pytest
from solver_cases import data, qp_of

import qpsvm


def lazy_at_first(qp, request):
    request.record(np.zeros(qp.n), {"products": 1})
    if request.tol >= 1e-6:
        return qpsvm.Answer(np.zeros(qp.n), iterations=3, counts={"products": np.int64(7)})
    alpha = qpsvm.get_backend("piqp").solve(qp, request).alpha
    return qpsvm.Answer(alpha, iterations=np.int32(40), counts={"products": 410, "passes": np.float32(2.5)})


def test_the_first_answers_cost_stays_readable_after_a_retry():
    solution = qpsvm.solve(qp_of(), lazy_at_first, refine=False)
    assert (solution.iterations, solution.counts) == (40, {"products": 410, "passes": 2.5})
    assert (solution.attempts[0].iterations, solution.attempts[0].counts) == (3, {"products": 7})


def test_counts_survive_a_model_file_and_a_pickle(tmp_path):
    model = qpsvm.fit(*data(), backend=lazy_at_first, refine=False)
    model.save(tmp_path / "model")
    for solution in (qpsvm.load(tmp_path / "model").solution, pickle.loads(pickle.dumps(model.solution))):
        assert solution.counts == {"products": 410, "passes": 2.5}
        assert solution.attempts == model.solution.attempts


@pytest.mark.parametrize("counts", [410, {"products": "many"}, {1: 2}])
def test_counts_that_are_not_named_numbers_are_refused(counts):
    with pytest.raises(qpsvm.InputError, match="a number for each name"):
        qpsvm.solve(qp_of(), lambda qp, request: qpsvm.Answer(np.zeros(qp.n), counts=counts))

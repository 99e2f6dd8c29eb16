"""The drawn problems and the lowered thresholds are what they are said to be."""

from pkgutil import resolve_name

import numpy as np
import pytest

from qpsvm.testing import LARGE, Problem
from qpsvm.testing.shortcuts import LOWERED, lowered
from qpsvm.testing.trials import backend_named, examine, reach, suits

pytestmark = pytest.mark.usefixtures("one_thread")


def test_lowered_thresholds_are_set_and_put_back():
    before = {name: resolve_name(name) for name in LOWERED}
    with lowered():
        assert {name: resolve_name(name) for name in LOWERED} == LOWERED
    assert {name: resolve_name(name) for name in LOWERED} == before


def test_heavy_repeats_are_thousands_of_draws_from_a_few_dozen_rows():
    assert 24 <= len(np.unique(Problem(shape="heavy_repeats", rows=5000).X, axis=0)) < 60


def test_near_twins_have_the_other_label():
    problem = Problem(shape="near_twins")
    assert 0 < np.abs(problem.X[-5:] - problem.X[-10:-5]).max() < 1e-2
    assert (problem.y[-5:] == -problem.y[-10:-5]).all()


def test_an_outlying_row_was_an_ordinary_one_earlier():
    problem = Problem(shape="outlying", features=8)
    ratios = np.sort(problem.X[:, 0] / problem.earlier_X[:, 0])
    assert ratios[-2] == 1
    assert 30 <= ratios[-1] <= 1e4


def test_a_raw_table_is_positive_and_off_centre_over_many_decades():
    X = Problem(shape="raw_table", rows=300, features=130).X
    assert (X > 0).all()
    assert (X.mean(axis=0) > X.std(axis=0)).all()
    assert 1e-3 < X.mean(axis=0).min() < 1e-2 < 1e8 < X.mean(axis=0).max() < 1e9


def test_a_large_problems_repr_rebuilds_it():
    for seed in range(50):
        assert eval(repr(Problem.drawn(seed, LARGE))) == Problem.drawn(seed, LARGE)


def test_a_path_that_fails_keeps_the_models_before_the_failure():
    results = reach(Problem(shape="identical", C=np.inf, route="path"), backend_named("auto"))
    assert [result.solution.status for result in results] == ["optimal"] * 4 + ["unbounded"]
    assert results[-1].problem.C == np.inf


def test_a_time_limit_is_an_ending_and_not_a_fault():
    assert examine(Problem(kernel="rbf", rows=2000, C=1e3), "auto", time_limit=1e-6)[0].outcome == "time_limit"


def test_a_dense_backend_suits_a_large_problem_only_in_factored_form():
    linear, rbf = (Problem(kernel=kernel, rows=8000).qp() for kernel in ("linear", "rbf"))
    assert [suits(backend_named("ipm"), qp) for qp in (linear, rbf)] == [True, False]
    assert suits(backend_named("smo"), rbf)

"""The certificate against the oracle's extended precision, at good, poor and infeasible points."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import qpsvm
from claims import EPS, times
from qpsvm.qp.feasibility import project
from qpsvm.testing import Oracle, Problem
from qpsvm.testing.oracle import EXTENDED
from qpsvm.testing.strategies import problems, wild_problems

pytestmark = [pytest.mark.usefixtures("one_thread"), pytest.mark.skipif(not EXTENDED, reason="no extended precision")]

CONVEX = ["linear", "rbf", "poly", "laplacian", "precomputed"]
hard_margins = wild_problems(formulation="c_svc", shape="separable", kernel=CONVEX, C=np.inf)
convex_problems = problems() | wild_problems(kernel=CONVEX) | hard_margins
errors = st.sampled_from([0.0, 1e-12, 1e-9, 1e-6, 1e-3, 0.1, 1.0])


def near_the_optimum(problem, error):
    """The QP, its oracle, its optimum, and a point off it by about `error` of the largest alpha, in some entries."""
    qp = problem.qp()
    best = qpsvm.solve(qp)
    assume(best.status == "optimal")
    rng = np.random.default_rng(problem.seed)
    noise = rng.normal(size=qp.n) * (rng.random(qp.n) < rng.choice([0.2, 1.0]))
    alpha = best.alpha + error * noise * (best.alpha.max() or qp.unit)
    return qp, Oracle(problem.X, problem.y, **problem.options), best.alpha, alpha


def terms(qp, oracle, alpha):
    """A bound on the terms of a gradient's sum. Features may lie some way off centre before they are shifted."""
    own = np.abs(qp.p) + (0 if qp.ridge is None else qp.ridge * np.abs(alpha))
    return 300 * np.abs(alpha).sum() * oracle.size + 20 * own.max()


@times(30)
@given(convex_problems, errors)
def test_the_gap_bounds_the_error_of_the_objective(problem, error):
    qp, oracle, best, alpha = near_the_optimum(problem, error)
    alpha = project(qp, alpha)
    certificate, here, there = qpsvm.certify(qp, alpha), oracle.read(alpha), oracle.read(best)
    mass = max(alpha.sum(), best.sum())
    rounding = (EPS * mass + here.equality + there.equality) * max(terms(qp, oracle, each) for each in (alpha, best))
    rounding += (qp.gram.rounding - EPS) * mass**2 * oracle.size  # Distances from norms lose digits of K itself.
    assert abs(certificate.objective - here.objective) <= rounding
    # Any feasible point bounds the optimum from above, so this does not rest on `best` being optimal.
    excess = here.objective - there.objective - rounding
    assert excess <= certificate.absolute_gap
    assert 0 <= certificate.gap < np.inf
    assert excess <= certificate.gap * max(abs(there.objective), qp.least_objective) * (1 + 1e-9)


@times(30)
@given(convex_problems, errors)
def test_the_violation_is_right_to_within_the_floor(problem, error):
    qp, oracle, _, alpha = near_the_optimum(problem, error)
    alpha = project(qp, alpha)
    certificate, exact = qpsvm.certify(qp, alpha), oracle.read(alpha)
    # Near the limit of 1e-3 the floor is that of one gradient, and a violation is the difference of two.
    allowed = 2 * certificate.floor * certificate.margin + oracle.shift_error(exact) + 1e-12 * exact.violation
    assert certificate.violation * certificate.margin == pytest.approx(exact.violation, rel=0, abs=allowed)


@times(30)
@given(convex_problems, errors)
def test_the_floor_is_no_more_than_rounding_explains(problem, error):
    qp, oracle, _, alpha = near_the_optimum(problem, error)
    alpha = project(qp, alpha)
    certificate = qpsvm.certify(qp, alpha)
    assert 0 <= certificate.floor * certificate.margin <= 2 * qp.gram.rounding * terms(qp, oracle, alpha)


@times(30)
@given(convex_problems, st.sampled_from([1e-9, 1e-6, 1e-3, 0.1, 1.0]))
def test_an_infeasible_alpha_is_measured_and_still_has_a_true_gap(problem, error):
    qp, oracle, best, alpha = near_the_optimum(problem, error)
    certificate, exact, size = qpsvm.certify(qp, alpha), oracle.read(alpha), np.abs(alpha)
    assume(size.max() > 1e-3 * qp.unit)  # Below that, alpha has no scale of its own.
    expected = max(exact.box / size.max(), exact.equality / size.sum())
    assert certificate.infeasibility == pytest.approx(expected, rel=1e-9, abs=1e-14)
    assert expected < 1e-11 or not certificate.meets(np.inf)

    # Off the equalities the objective depends on the origin of the features, so it is read from the QP's own Q.
    Q = qp.Q().astype(np.longdouble)
    here, there = (a @ (Q @ a / 2 + qp.p) for a in (alpha, best))
    rounding = 1e-12 * size.sum() * terms(qp, oracle, alpha)
    assert abs(here - there) <= certificate.absolute_gap + qpsvm.certify(qp, best).absolute_gap + rounding


def test_the_oracle_reads_a_problem_that_is_solved_by_hand():
    # x = -1, 1 with C = 10: the optimum is alpha = 1/2 each, w = 1, b = 0. At alpha = 1/4, w = 1/2.
    oracle = Oracle([[-1.0], [1.0]], [-1, 1], kernel="linear", C=10)
    best, short, lopsided = oracle.read([0.5, 0.5]), oracle.read([0.25, 0.25]), oracle.read([11, 0.5])
    assert (best.objective, best.violation, best.b) == (-0.5, 0, (0, 0))
    assert (short.objective, short.violation) == (-0.375, 1)
    assert (lopsided.box, lopsided.equality) == (1, 10.5)


@pytest.mark.parametrize("formulation", qpsvm.FORMULATIONS)
@pytest.mark.parametrize("change", [{"gamma": 1.01}, {"C": 1.01, "nu": 0.505}], ids=["kernel", "bounds"])
def test_the_oracle_objects_to_the_optimum_of_a_slightly_different_problem(formulation, change):
    problem = Problem(formulation, "rbf")
    other = Problem(formulation, "rbf", **change)
    oracle = Oracle(problem.X, problem.y, **problem.options)
    assert not oracle.objections(qpsvm.solve(problem.qp()))
    assert oracle.objections(qpsvm.solve(other.qp()))

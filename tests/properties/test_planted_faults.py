"""The tests can fail: a table of planted bugs, each with the layers that must catch it."""

import runpy
from dataclasses import replace
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import faulty
import qpsvm
from claims import agrees_with_the_reference, raw_answer_is_close, tolerances
from faulty import declaring
from qpsvm.comparing.reproducer import Reproducers
from qpsvm.kernel.gram import ScaledGram
from qpsvm.testing import Problem, assert_backends_agree, check_backend, deep, trials
from qpsvm.testing.strategies import problems

pytestmark = pytest.mark.usefixtures("one_thread")
PROBLEM = Problem(kernel="rbf", shape="imbalanced", rows=30, weights="whole")


# The layers. Each raises AssertionError when it finds a bug.


def conformance(backend):
    check_backend(backend)


def compare(backend):
    assert_backends_agree(PROBLEM.X, PROBLEM.y, [backend], **PROBLEM.options)


def compare_unrefined(backend):
    assert_backends_agree(PROBLEM.qp(), backends=[backend], refine=False)


def search(claim, backend, *more):
    """As the property tests do, but without shrinking."""
    for formulation in qpsvm.FORMULATIONS:

        @settings(phases=[Phase.generate], report_multiple_bugs=False)
        @given(problems(formulation=formulation), st.tuples(*more))
        def run(problem, arguments):
            claim(problem, backend, *arguments)

        run()


def raw_property(backend):
    search(raw_answer_is_close, backend, tolerances)


def agreement_property(backend):
    search(agrees_with_the_reference, backend)


def deep_run(backend):
    """The first fault of each route."""
    examine = trials.examine_default if backend == "auto" else lambda problem: trials.examine(problem, backend)
    records = {route: examine(replace(PROBLEM, route=route))[0] for route in ("fit", "warm", "path")}
    faults = [f"{route}: {r.outcome}, {r.detail}" for route, r in records.items() if r.outcome in trials.FAULTS]
    assert not faults, " / ".join(faults)


LAYERS = [conformance, compare, compare_unrefined, raw_property, agreement_property, deep_run]


# Wrong parts of the library. Each takes the right part, and returns what replaces it.


def k_is_doubled(scaled):
    return lambda qp: replace(right := scaled(qp), gram=ScaledGram(right.gram, 2.0))


def bounds_are_not_scaled(scaled):
    return lambda qp: replace(scaled(qp), upper=qp.upper)


def linear_term_is_not_centred(centred):
    return lambda qp: replace(centred(qp), p=qp.p)


def rows_come_back_reversed(expand):
    return lambda reduction, alpha: expand(reduction, alpha if reduction.owner is None else alpha[::-1])


def tolerance_is_not_passed_on(call):
    return lambda job, backend, tol, scaled: call(job, backend, 1e-3, scaled)


def sees_no(field):
    def wrong(assess):
        def blind(*arguments):
            certificates = assess(*arguments)
            for name in field.split():
                certificates.figures[list(vars(certificates[0])).index(name)] = 0.0
            return certificates

        return blind

    return wrong


def weights_are_ignored(row_weights):
    return lambda weights, n: np.sign(row_weights(weights, n))


def intercept_is_shifted(build):
    def shifted(task, solutions):
        model = build(task, solutions)
        return replace(model, expansion=replace(model.expansion, bias=model.expansion.bias + 1e-3))

    return shifted


def reports_another(field, at_C=None):
    def stale(solution):
        certificate = solution.certificate
        return replace(solution, certificate=replace(certificate, **{field: getattr(certificate, field) + 5e-7}))

    def wrong(build):
        return lambda task, found: build(task, list(map(stale, found)) if at_C in (None, task.settings.C) else found)

    return wrong


def gives_up(auto):
    return lambda backend: qpsvm.get_backend(lambda qp, request: None) if backend == "auto" else auto(backend)


class Bug(NamedTuple):
    backend: object
    caught_by: dict
    """Each layer that must catch it, with a pattern for what that says."""
    part: str = ""
    wrong: object = None


def grossly(hint):
    return {conformance: hint, compare: "rescued", raw_property: None, agreement_property: None}


def on_every_route(finding):
    return {deep_run: f"fit: {finding}.* / warm: {finding}.* / path: {finding}"}


SLIGHTLY = {conformance: "declare Capabilities", compare: "inexact", raw_property: "off by", agreement_property: None}
BAD_SCALING = {conformance: "(?s)qpsvm's scaling is wrong.*a scaled and an unscaled QP differ", raw_property: None}
SCALED, ASSESS, BUILD = "qpsvm.qp.presolve.scaled", "qpsvm.qp.judge.assess", "qpsvm.Model.from_solutions"
PRESSED = faulty.is_right_only_when_pressed
BUGS = {
    # Wrong adapters. Refinement or a retry repairs each of their answers.
    "returns zeros": Bug(faulty.returns_zeros, grossly("all zeros")),
    "ignores C": Bug(faulty.ignores_c, grossly("above its bound")),
    "drops the equality": Bug(faulty.drops_the_equality, grossly("A alpha is")),
    "claims success early": Bug(faulty.claims_success_early, grossly("stops too early")),
    "is 2% off": Bug(faulty.is_two_percent_off, grossly("the gap is")),
    "forgets the half": Bug(faulty.forgets_the_half, grossly("minimises something other")),
    "returns signed alphas": Bug(lambda qp, _: qp.sign * faulty.optimum(qp), {conformance: "product with qp.sign"}),
    "returns too few alphas": Bug(lambda qp, _: faulty.optimum(qp)[1:], {conformance: "no usable alpha"}),
    "is right only when pressed": Bug(PRESSED, grossly("all zeros") | {compare_unrefined: "rescued"}),
    "the same, decomposed": Bug(qpsvm.get_backend("decomposed/piqp", backend=PRESSED), grossly("all zeros")),
    "stops at 100 tol": Bug(faulty.stops_at_100_tol, SLIGHTLY | {conformance: "asked for 0.001"}),
    "stops at 5e-4": Bug(faulty.stops_at_5e_4, SLIGHTLY | {compare_unrefined: "failed"}),
    "is 0.01% off": Bug(faulty.is_slightly_off, SLIGHTLY),
    "leaves the work to refinement": Bug(faulty.is_lazy_before_refinement, SLIGHTLY),
    "OSQP with tolerances of 1e-3": Bug(
        qpsvm.get_backend("osqp", eps_abs=1e-3, eps_rel=1e-3), {conformance: "asked for 1e-06", raw_property: "off by"}
    ),
    "OSQP asked for 1e-3": Bug(faulty.osqp_at_a_fixed_tolerance, {conformance: "many optima", raw_property: "off by"}),
    "declares more than it reaches": Bug(declaring(faulty.stops_at_5e_4, accuracy=1e-4), SLIGHTLY),
    "declares that junk is its best": Bug(declaring(faulty.returns_zeros, accuracy=np.inf), grossly("from 0 to 0.001")),
    "has a wrong ridge": Bug(
        faulty.forgets_the_ridge, {conformance: "squared loss: .*ridge=False", raw_property: None}
    ),
    "always has an intercept": Bug(faulty.adds_an_equality, {conformance: "ungrouped=False", raw_property: None}),
    "is right only when scaled": Bug(
        faulty.takes_the_margin_for_1, {conformance: "1 failed.*\n  scaled: on a QP that"}
    ),
    # A wrong driver.
    "K is doubled for OSQP": Bug("osqp", BAD_SCALING | {compare: "rescued"}, SCALED, k_is_doubled),
    "K is doubled for SLSQP": Bug("slsqp", BAD_SCALING | {compare: "rescued"}, SCALED, k_is_doubled),
    "the bounds are not scaled": Bug("piqp", BAD_SCALING, SCALED, bounds_are_not_scaled),
    "centring forgets p": Bug(
        "piqp", {conformance: "precomputed"}, "qpsvm.qp.presolve.centred", linear_term_is_not_centred
    ),
    "a reduction is undone wrongly": Bug(
        "piqp",
        {conformance: "unequal weights", compare: "rescued"},
        "qpsvm.qp.presolve.Reduction.expand",
        rows_come_back_reversed,
    ),
    "tol is not passed on": Bug("piqp", SLIGHTLY, "qpsvm.solving.attempts.Job._call", tolerance_is_not_passed_on),
    "the default backend gives up": Bug(
        "auto", on_every_route("missed"), "qpsvm.testing.trials.backend_named", gives_up
    ),
    # A wrong judge, which shows only on a wrong answer.
    "the judge sees no violation": Bug(
        "faulty:returns_zeros", on_every_route("false optimal"), ASSESS, sees_no("violation gap absolute_gap")
    ),
    "the judge sees no gap": Bug(
        faulty.is_two_percent_off, {compare_unrefined: "differs"}, ASSESS, sees_no("gap absolute_gap")
    ),
    "the judge sees no infeasibility": Bug(
        faulty.drops_the_equality,
        {compare_unrefined: "differs"},
        "qpsvm.qp.judge.infeasibility",
        lambda right: lambda *args: 0 * right(*args),
    ),
    # A wrong QP, model or certificate, which the judge cannot see.
    "the QP ignores weights": Bug(
        "auto", on_every_route("false optimal"), "qpsvm.models.task.row_weights", weights_are_ignored
    ),
    "the intercept is off": Bug("auto", {deep_run: "decision values are off"}, BUILD, intercept_is_shifted),
    **{
        f"the {field} is stale": Bug(
            "auto", on_every_route(f"stale certificate, it reports {field}"), BUILD, reports_another(field)
        )
        for field in ("objective", "violation", "absolute_gap")
    },
    "one certificate of a path is stale": Bug(
        "auto", {deep_run: r"^path: .*\(at C = 0.3\)"}, BUILD, reports_another("objective", 0.3)
    ),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_no_layer_objects_where_nothing_is_planted(layer):
    layer("auto" if layer is deep_run else "osqp")


@pytest.mark.parametrize(("name", "layer"), [(name, layer) for name, bug in BUGS.items() for layer in bug.caught_by])
def test_a_planted_bug_is_caught(name, layer, monkeypatch):
    bug = BUGS[name]
    if bug.part:
        monkeypatch.setattr(bug.part, bug.wrong(resolve_name(bug.part)))
    with pytest.raises(AssertionError, match=bug.caught_by[layer]):
        layer(bug.backend)


def test_an_assertion_of_agreement_can_bound_the_raw_answer_itself():
    assert_backends_agree(PROBLEM.qp(), backends=[faulty.is_slightly_off], tol=1e-3)
    with pytest.raises(AssertionError, match="raw answer of is_slightly_off"):
        assert_backends_agree(PROBLEM.qp(), backends=[faulty.is_slightly_off], tol=1e-3, accuracy=1e-5)


def test_a_fault_in_the_middle_of_a_path_is_saved_with_its_own_c_and_start(monkeypatch, tmp_path):
    monkeypatch.setattr(BUILD, reports_another("objective", 0.3)(qpsvm.Model.from_solutions))
    problem = replace(PROBLEM, route="path", weights="equal")
    trials.save_fault(problem, trials.examine(problem, "smo")[0], Reproducers(tmp_path), "bug", None)
    names = runpy.run_path(tmp_path / "bug" / "reproduce.py")
    assert names["qp"].upper.max() == 0.3
    assert names["request"]["start"].max() == pytest.approx(0.3)


@pytest.mark.parametrize(("name", "fault"), [("hangs", "HANG"), ("dies", "EXCEPTION"), ("raises", "EXCEPTION")])
def test_the_deep_run_survives_a_backend_and_says_how_to_replay_it(name, fault, tmp_path):
    saving = ["--reproducers", str(tmp_path)] * (name == "raises")  # The others would need one more worker.
    result = CliRunner().invoke(
        deep.main, [*f"--problems 1 --seed 1 --backend faulty:{name} --limit 3".split(), *saving]
    )
    assert result.exit_code == 1
    assert f"{fault}, faulty:{name}" in result.output
    assert f"--problems 1 --seed 1 --backend faulty:{name}" in result.output
    assert "faults: 1." in result.output
    assert (tmp_path / f"faulty-{name}-seed-1" / "reproduce.py").exists() == bool(saving)


def test_the_deep_run_counts_each_solve_once():
    result = CliRunner().invoke(deep.main, "--problems 6 --backend piqp --backend ipm")
    assert result.exit_code == 0, result.output
    for row in ("| auto | 6 |", "| piqp | 3 |", "| ipm | 3 |"):
        assert row in result.output

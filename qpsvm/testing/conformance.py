"""Assertions about backends. They grade raw answers, so refinement cannot pass a test for a solver."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.display import html_table, text_table
from qpsvm.comparing.comparison import compare
from qpsvm.comparing.report import Comparison
from qpsvm.errors import InputError
from qpsvm.qp.problem import QP
from qpsvm.solving.admission import check_capable
from qpsvm.solving.driver import solve
from qpsvm.solving.protocol import Backend, BackendLike, Claim
from qpsvm.solving.registry import REFERENCE, get_backend
from qpsvm.solving.solution import POOR, Solution, Status
from qpsvm.testing.recipes import Problem

_BASE = Problem(kernel="rbf", rows=24, features=3)
CASES = {
    "C-SVC": _BASE,
    "small C": replace(_BASE, C=0.01, seed=1),
    "large C": replace(_BASE, C=30.0, gamma=3.0, seed=2),
    "linear kernel": replace(_BASE, kernel="linear", seed=3),
    "polynomial kernel": replace(_BASE, kernel="poly", seed=4),
    "precomputed kernel": replace(_BASE, kernel="precomputed", seed=5),
    "sparse features": replace(_BASE, kernel="linear", sparse=True, seed=6),
    "imbalanced classes": replace(_BASE, shape="imbalanced", seed=7),
    "repeated rows": replace(_BASE, shape="repeated", seed=8),
    "unequal weights": replace(_BASE, weights="whole", seed=9),
    "two rows": replace(_BASE, rows=2),
    "hard margin": replace(_BASE, shape="separable", C=np.inf, seed=10),
    "nu-SVC": replace(_BASE, formulation="nu_svc", nu=0.7, seed=11),
    "one-class": replace(_BASE, formulation="one_class", seed=12),
    "epsilon-SVR": replace(_BASE, formulation="epsilon_svr", seed=13),
    "nu-SVR": replace(_BASE, formulation="nu_svr", seed=14),
}
"""Small and well conditioned, so that a first-order method can pass: they test correctness, not strength."""
_INDEFINITE = replace(_BASE, kernel="sigmoid", gamma=10.0)
_INSEPARABLE = replace(_BASE, kernel="linear", features=1, C=np.inf)


class Check(NamedTuple):
    name: str
    outcome: str
    """passed, failed or skipped."""
    detail: str


@dataclass(frozen=True, repr=False)
class Conformance:
    """What `check_backend` found."""

    backend: str
    checks: tuple[Check, ...]

    @property
    def title(self) -> str:
        outcomes = [check.outcome for check in self.checks]
        return f"{self.backend}: " + ", ".join(f"{outcomes.count(o)} {o}" for o in ("passed", "failed", "skipped"))

    def __repr__(self) -> str:
        return text_table(self.title, Check._fields, self.checks)

    def _repr_html_(self) -> str:
        return html_table(self.title, Check._fields, self.checks)


def check_backend(backend: BackendLike, *, tol: float = 1e-6, accuracy: float = POOR) -> Conformance:
    """Raise AssertionError unless the backend solves every formulation and does what its capabilities declare.

    It is asked for `tol`, and each raw answer must have a gap and an infeasibility within `accuracy`.
    The backend's own exception propagates, with a note that names the check.
    """
    suite, checks = _Suite(get_backend(backend), tol, accuracy), []
    for name, check, reason in suite.checks():
        try:
            checks.append(Check(name, "skipped", reason) if reason else Check(name, "passed", check()))
        except _Failure as failure:
            checks.append(Check(name, "failed", str(failure)))
        except Exception as error:
            error.add_note(f"Raised in check_backend's check {name!r}.{_how_to_repeat(name)}")
            raise
    report = Conformance(suite.backend.name, tuple(checks))
    if failed := [check for check in checks if check.outcome == "failed"]:
        lines = [f"  {check.name}: {check.detail}" for check in failed]
        raise AssertionError("\n".join([report.title, *lines]) + _how_to_repeat(failed[0].name))
    return report


def assert_backends_agree(
    X: Any, y: Any = None, backends: Iterable[BackendLike] | None = None, *, accuracy: float = np.inf, **options: Any
) -> Comparison:
    """`compare`, raising AssertionError unless the backends agree. A lone backend is compared with the reference.

    A named backend may not be skipped. `accuracy` bounds each raw answer's gap and infeasibility, for a test that
    is stricter than "not rescued".
    """
    if backends is not None:
        backends = [backends] if isinstance(backends, str) or not isinstance(backends, Iterable) else list(backends)
        backends = [REFERENCE, *backends] if len(backends) == 1 else backends
    report = compare(X, y, backends, **options)
    if not report.agree:
        raise AssertionError(f"The backends do not agree.\n{report}")
    if len(report.solutions) < (2 if backends is None else len(backends)):
        raise AssertionError(f"Not every backend ran.\n{report}")
    for name, solutions in report.solutions.items():
        if (error := max(max(each.raw.gap, each.raw.infeasibility) for each in solutions)) > accuracy:
            raise AssertionError(f"The raw answer of {name} is off by {error:.1e}, above {accuracy:g}.\n{report}")
    return report


class _Failure(Exception):
    """A check's finding, kept apart from an AssertionError that the backend itself raises."""


@dataclass(frozen=True)
class _Suite:
    backend: Backend
    tol: float
    accuracy: float

    def checks(self) -> Iterator[tuple[str, Callable[[], str], str]]:
        """Each check's name, what runs it, and the reason to skip it if there is one."""
        for name, problem in CASES.items():
            yield name, partial(self.solves, problem), self._beyond(problem)
        yield "no state", self.keeps_no_state, ""
        declared: dict[str, Callable[[], str]] = {
            "warm_start": self.starts_warm,
            "max_iter": self.counts_iterations,
            "time_limit": self.watches_the_clock,
            "indefinite": partial(self.solves, _INDEFINITE),
            "rays": self.finds_rays,
        }
        for name, check in declared.items():
            beyond = self._beyond(_INSEPARABLE) if name == "rays" else ""
            yield name, check, beyond if getattr(self.backend.capabilities, name) else "not declared"

    def _beyond(self, problem: Problem) -> str:
        try:
            check_capable(self.backend, problem.qp())
        except InputError:
            return "beyond its declared capabilities"
        return ""

    def _raw(self, qp: QP, **request: Any) -> Solution:
        return solve(qp, self.backend, tol=self.tol, refine=False, **request)

    def solves(self, problem: Problem, **request: Any) -> str:
        solution = self._raw(qp := problem.qp(), **request)
        if not solution.raw.close(self.accuracy):
            raise _Failure(_diagnosis(qp, solution, self.accuracy))
        if solution.claim in (Claim.UNBOUNDED, Claim.NON_CONVEX):
            raise _Failure(f"its alpha is right, but it claimed '{solution.claim}'. Check its table of statuses.")
        return f"gap {solution.raw.gap:.1e}, infeasibility {solution.raw.infeasibility:.1e}"

    def keeps_no_state(self) -> str:
        import cloudpickle

        try:
            clone = cloudpickle.loads(cloudpickle.dumps(self.backend))
        except Exception as error:  # Whatever an attribute raises as it is pickled.
            raise _Failure(f"it does not pickle ({error}). Make the solver's objects inside solve.") from error
        first = self._raw(_BASE.qp()).raw
        self._raw(replace(_BASE, seed=1).qp())
        for again in (self._raw(_BASE.qp()).raw, replace(self, backend=clone)._raw(_BASE.qp()).raw):
            if first.close(self.accuracy) != again.close(self.accuracy):
                raise _Failure(
                    f"one QP had a gap of {first.gap:.1e}, then {again.gap:.1e}. Keep nothing between solves."
                )
        return "it pickles, and solves a QP again after another"

    def starts_warm(self) -> str:
        qp = _BASE.qp()
        best = solve(qp).alpha
        self.solves(_BASE, start=qp.upper / 2)
        self.solves(_BASE, start=best)
        cold, warm = self._raw(qp).iterations, self._raw(qp, start=best).iterations
        if cold is not None and warm is not None and warm > cold:
            raise _Failure(f"it took {warm:,} iterations from the optimum, and {cold:,} from no start.")
        return f"{warm} iterations from the optimum, {cold} from no start"

    def counts_iterations(self) -> str:
        solution = self._raw(CASES["large C"].qp(), max_iter=2)
        if solution.iterations is not None and solution.iterations > 2:
            raise _Failure(f"it took {solution.iterations:,} iterations, and request.max_iter was 2.")
        return self._stopped(solution, Claim.ITERATION_LIMIT)

    def watches_the_clock(self) -> str:
        return self._stopped(self._raw(CASES["large C"].qp(), time_limit=1e-6), Claim.TIME_LIMIT)

    def _stopped(self, solution: Solution, limit: Claim) -> str:
        claim = solution.attempts[0].claim
        if claim is not limit and not solution.raw.close(self.accuracy):
            raise _Failure(
                f"it stopped at a gap of {solution.raw.gap:.1e} and claimed '{claim}'. When a limit ends the solve, "
                f"return Answer(alpha, Claim.{limit.name})."
            )
        return f"it claimed '{claim}'"

    def finds_rays(self) -> str:
        solution = solve(_INSEPARABLE.qp(), self.backend, tol=self.tol, time_limit=30)
        if solution.status is not Status.UNBOUNDED:
            raise _Failure(
                f"inseparable data under a hard margin ended as '{solution.status}'. Return a point far along the "
                "ray, or declare rays=False, and the driver finds such problems first."
            )
        return "inseparable data ended as 'unbounded'"


def _diagnosis(qp: QP, solution: Solution, accuracy: float) -> str:
    """What is wrong with a raw answer, and the likely cause."""
    alpha, raw = solution.alpha, solution.raw
    said = f"it claimed '{solution.claim}'" + f" ({solution.message})" * bool(solution.message)
    if not raw.answered:
        hint = " If it takes no infinite bound, declare hard_margin=False." * bool(np.isinf(qp.upper).any())
        return f"it gave no usable alpha; {said}.{hint}"
    room = accuracy * np.abs(alpha).max()
    if not alpha.any():
        return f"alpha is all zeros; {said}."
    if alpha.min() < -room:
        return f"alpha[{alpha.argmin()}] is {alpha.min():.3g}. Return alpha itself, not its product with qp.sign."
    if (over := alpha - qp.upper).max() > room:
        at = over.argmax()
        return f"alpha[{at}] is {alpha[at]:.3g}, above its bound of {qp.upper[at]:.3g}. Each variable has its own ub."
    if raw.infeasibility > accuracy:
        hint = " If it takes only one equality, declare max_groups=1." * (len(qp.total) > 1)
        sums, totals = (", ".join(f"{value:.3g}" for value in values) for values in (qp.sums(alpha), qp.total))
        return f"A alpha is [{sums}], and must be [{totals}].{hint}"
    cause = "It stops too early, or minimises something other than a'Pa / 2 + q'a."
    if solution.claim is not Claim.SOLVED:
        cause = "Let it run longer, or pass a looser `accuracy`."
    return f"the gap is {raw.gap:.1e}, above {accuracy:g}; {said}. {cause}"


def _how_to_repeat(name: str) -> str:
    if name not in CASES:
        return ""
    return f"\nTo repeat it: qpsvm.solve(qpsvm.testing.{CASES[name]!r}.qp(), backend, refine=False)"

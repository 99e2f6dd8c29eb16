"""Assertions about backends. They grade raw answers, so refinement cannot pass a test for a solver."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import number
from qpsvm._util.display import html_table, text_table
from qpsvm.comparing.comparison import compare
from qpsvm.comparing.grading import SLACK, declared_accuracy, raw_error
from qpsvm.comparing.report import Comparison
from qpsvm.comparing.reproducer import Reproducers
from qpsvm.errors import InputError
from qpsvm.solving.admission import check_capable
from qpsvm.solving.driver import solve
from qpsvm.solving.protocol import Backend, BackendLike, Claim
from qpsvm.solving.registry import REFERENCE, get_backend
from qpsvm.solving.solution import POOR, Solution, Status
from qpsvm.testing.diagnosis import diagnosis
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
    "many optima": replace(_BASE, kernel="linear", shape="low_rank", C=0.1, seed=50),
    "two rows": replace(_BASE, rows=2),
    "hard margin": replace(_BASE, shape="separable", C=np.inf, seed=10),
    "nu-SVC": replace(_BASE, formulation="nu_svc", nu=0.7, seed=11),
    "one-class": replace(_BASE, formulation="one_class", seed=12),
    "precomputed one-class": replace(_BASE, formulation="one_class", kernel="precomputed", seed=20),
    "epsilon-SVR": replace(_BASE, formulation="epsilon_svr", seed=13),
    "nu-SVR": replace(_BASE, formulation="nu_svr", seed=14),
    "no intercept": replace(_BASE, intercept=False, seed=15),
    "squared loss": replace(_BASE, loss="squared", seed=16),
    "linear squared loss": replace(_BASE, kernel="linear", loss="squared", seed=17),
    "squared SVR, no intercept": replace(_BASE, formulation="epsilon_svr", loss="squared", intercept=False, seed=18),
}
"""Small and well conditioned, so that a first-order method can pass: they test correctness, not strength."""
_INDEFINITE = replace(_BASE, kernel="sigmoid", gamma=10.0)
_INSEPARABLE = replace(_BASE, kernel="linear", features=1, C=np.inf)
_RESCALED = replace(_BASE, formulation="epsilon_svr", kernel="poly", C=3.0, targets=5.0, seed=19)
"""The driver's scaling changes its K, its linear term and its bounds."""

TOLERANCES = (1e-3, 1e-6, 1e-8)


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
    accuracy: float = 0.0
    """The best that was asked of it, where that is short of some tolerance."""

    @property
    def title(self) -> str:
        outcomes = [check.outcome for check in self.checks]
        counts = ", ".join(f"{outcomes.count(o)} {o}" for o in ("passed", "failed", "skipped"))
        return f"{self.backend}: {counts}" + f", to a declared accuracy of {self.accuracy:g}" * bool(self.accuracy)

    def __repr__(self) -> str:
        return text_table(self.title, Check._fields, self.checks)

    def _repr_html_(self) -> str:
        return html_table(self.title, Check._fields, self.checks)


def check_backend(
    backend: BackendLike,
    *,
    tol: float | Iterable[float] = TOLERANCES,
    accuracy: float | None = None,
    reproducers: str | os.PathLike[str] | None = None,
) -> Conformance:
    """Raise AssertionError unless the backend solves every formulation and does what its capabilities declare.

    It is asked for each `tol`, and its first answer must be within five times that, or within the accuracy that it
    declares. `accuracy` stands in for that declaration. Each failed solve is saved in the folder `reproducers`.
    The backend's own exception propagates, with a note that names the check.
    """
    backend = get_backend(backend)
    tolerances = sorted(number(each, "tol", 0) for each in (tol if isinstance(tol, Iterable) else [tol]))
    if not tolerances:
        raise InputError("tol is empty. Give a tolerance, or several.")
    if accuracy is None and (accuracy := backend.capabilities.accuracy) != declared_accuracy(backend):
        raise AssertionError(
            f"{backend.name} declares an accuracy of {accuracy!r}. It must be from 0 to {POOR:g}, beyond which an "
            "answer counts as wrong."
        )
    accuracy = number(accuracy, "accuracy", 0, ends="[)")
    suite = _Suite(backend, tolerances[::-1], accuracy, None if reproducers is None else Reproducers(reproducers))
    checks, repeats = [], []
    for name, check, reason in suite.checks():
        try:
            checks.append(Check(name, "skipped", reason) if reason else Check(name, "passed", check()))
        except _Failure as failure:
            checks.append(Check(name, "failed", str(failure)))
            repeats.append(suite.how_to_repeat(name, str(failure)))
        except Exception as error:
            error.add_note(f"Raised in check_backend's check {name!r}.\n{suite.how_to_repeat(name, repr(error))}")
            raise
    report = Conformance(backend.name, tuple(checks), accuracy if accuracy > SLACK * tolerances[0] else 0.0)
    if repeats:
        lines = [f"  {check.name}: {check.detail}" for check in checks if check.outcome == "failed"]
        raise AssertionError("\n".join([report.title, *lines, repeats[0]]).rstrip())
    return report


def assert_backends_agree(
    X: Any, y: Any = None, backends: Iterable[BackendLike] | None = None, *, accuracy: float = np.inf, **options: Any
) -> Comparison:
    """`compare`, raising AssertionError unless the backends agree. A lone backend is compared with the reference.

    A named backend may not be skipped. `accuracy` bounds each raw answer's gap and infeasibility, whatever the
    tolerance and the problem's conditioning.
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


@dataclass
class _Suite:
    backend: Backend
    tolerances: list[float]
    """The loosest first."""
    accuracy: float
    reproducers: Reproducers | None
    last: tuple[Problem, dict[str, Any]] | None = None
    """The running check's latest solve, with the keywords of `solve`."""

    @property
    def tol(self) -> float:
        """For the checks that need only one."""
        return self.tolerances[len(self.tolerances) // 2]

    def allowed(self, tol: float) -> float:
        return max(SLACK * tol, self.accuracy)

    def checks(self) -> Iterator[tuple[str, Callable[[], str], str]]:
        """Each check's name, what runs it, and the reason to skip it if there is one."""
        checks: dict[str, tuple[Callable[[Problem], str], Problem]] = {
            **{name: (self.meets_each_tolerance, problem) for name, problem in CASES.items()},
            "no state": (self.keeps_no_state, _BASE),
            "scaled": (self.agrees_with_the_unscaled_qp, _RESCALED),
            "warm_start": (self.starts_warm, _BASE),
            "max_iter": (self.counts_iterations, CASES["large C"]),
            "time_limit": (self.watches_the_clock, CASES["large C"]),
            "indefinite": (self.solves, _INDEFINITE),
            "rays": (self.finds_rays, _INSEPARABLE),
        }
        able = self.backend.capabilities
        for name, (check, problem) in checks.items():
            problem = replace(problem, intercept=False) if able.max_groups == 0 else problem
            is_declared = getattr(able, name, True)  # A check with a capability's name is of that capability.
            yield name, partial(check, problem), self._beyond(problem) if is_declared else "not declared"

    def _beyond(self, problem: Problem) -> str:
        try:
            check_capable(self.backend, problem.qp())
        except InputError:
            return "beyond its declared capabilities"
        return ""

    def _solve(self, problem: Problem, **how: Any) -> Solution:
        self.last = problem, {"tol": self.tol, "refine": False} | how
        return solve(problem.qp(), self.backend, **self.last[1])

    def how_to_repeat(self, name: str, finding: str) -> str:
        if self.last is None:
            return ""
        (problem, how), self.last = self.last, None
        keywords = ", ".join(f"{key}={np.asarray(value).tolist()!r}" for key, value in how.items())
        line = f"To repeat it: qpsvm.solve(qpsvm.testing.{problem!r}.qp(), backend, {keywords})"
        if self.reproducers is None:
            return line
        where, note = f"{self.backend.name} {name}", f"In the conformance check {name!r}: {finding}"
        return f"{line}\n{self.reproducers.save(where, problem.qp(), backend=self.backend, note=note, **how)}"

    def meets_each_tolerance(self, problem: Problem) -> str:
        """One is asked for as `fit` asks, with refinement to follow, and the others as a study does."""
        has_others = len(self.tolerances) > 1
        errors = [self._error(problem, tol=tol, refine=has_others and tol == self.tol) for tol in self.tolerances]
        return ", ".join(f"{error:.0e} at {tol:.0e}" for error, tol in zip(errors, self.tolerances, strict=True))

    def solves(self, problem: Problem, **how: Any) -> str:
        return f"{self._error(problem, **how):.0e} at {self.tol:.0e}"

    def _error(self, problem: Problem, **how: Any) -> float:
        """That of the first answer, if it passes."""
        how = {"tol": self.tol, "refine": False} | how
        solution, allowed = self._solve(problem, **how), self.allowed(how["tol"])
        if not (error := raw_error(solution.raw, how["refine"])) <= allowed:
            raise _Failure(f"asked for {how['tol']:g}, {diagnosis(problem.qp(), self.backend, solution, allowed, how)}")
        if solution.claim in (Claim.UNBOUNDED, Claim.NON_CONVEX):
            raise _Failure(f"its alpha is right, but it claimed '{solution.claim}'. Check its table of statuses.")
        return error

    def agrees_with_the_unscaled_qp(self, problem: Problem) -> str:
        """The tolerance is in the scaled QP's terms, so the unscaled one need only not be answered wrongly."""
        unscaled = self._solve(problem, precondition=False).raw
        if not unscaled.close(max(self.allowed(self.tol), POOR)):
            raise _Failure(
                f"on a QP that was not scaled, its gap was {unscaled.gap:.1e} and its infeasibility "
                f"{unscaled.infeasibility:.1e}. It gets such QPs on a retry, and with precondition=False."
            )
        scaled = self._solve(problem).raw
        apart = abs(scaled.objective / unscaled.objective - 1)
        if not apart <= unscaled.gap + self.allowed(self.tol):
            raise _Failure(f"the objectives of its answers to a scaled and an unscaled QP differ by {apart:.1e}.")
        return f"the objectives differ by {apart:.0e}; {self.solves(problem)}"

    def keeps_no_state(self, problem: Problem) -> str:
        import cloudpickle

        self.last = None
        try:
            clone = cloudpickle.loads(cloudpickle.dumps(self.backend))
        except Exception as error:  # Whatever an attribute raises as it is pickled.
            raise _Failure(f"it does not pickle ({error}). Make the solver's objects inside solve.") from error
        first, allowed = self._solve(problem).raw, self.allowed(self.tol)
        self._solve(replace(problem, seed=1))
        for again in (self._solve(problem).raw, replace(self, backend=clone)._solve(problem).raw):
            if first.close(allowed) != again.close(allowed):
                raise _Failure(
                    f"one QP had a gap of {first.gap:.1e}, then {again.gap:.1e}. Keep nothing between solves."
                )
        return "it pickles, and solves a QP again after another"

    def starts_warm(self, problem: Problem) -> str:
        qp = problem.qp()
        best = solve(qp).alpha
        self.solves(problem, start=qp.upper / 2)
        self.solves(problem, start=best)
        cold, warm = (self._solve(problem, **how).attempts[0].iterations for how in ({}, {"start": best}))
        if cold is not None and warm is not None and warm > cold:
            raise _Failure(f"it took {warm:,} iterations from the optimum, and {cold:,} from no start.")
        return f"{warm} iterations from the optimum, {cold} from no start"

    def counts_iterations(self, problem: Problem) -> str:
        solution = self._solve(problem, max_iter=2)
        if (iterations := solution.attempts[0].iterations or 0) > 2:
            raise _Failure(f"it took {iterations:,} iterations, and request.max_iter was 2.")
        return self._stopped(solution, Claim.ITERATION_LIMIT)

    def watches_the_clock(self, problem: Problem) -> str:
        return self._stopped(self._solve(problem, time_limit=1e-6), Claim.TIME_LIMIT)

    def _stopped(self, solution: Solution, limit: Claim) -> str:
        claim = solution.attempts[0].claim
        if claim is not limit and not solution.raw.close(self.allowed(self.tol)):
            raise _Failure(
                f"it stopped at a gap of {solution.raw.gap:.1e} and claimed '{claim}'. When a limit ends the solve, "
                f"return Answer(alpha, Claim.{limit.name})."
            )
        return f"it claimed '{claim}'"

    def finds_rays(self, problem: Problem) -> str:
        solution = self._solve(problem, refine=True, time_limit=30)
        if solution.status is not Status.UNBOUNDED:
            raise _Failure(
                f"inseparable data under a hard margin ended as '{solution.status}'. Return a point far along the "
                "ray, or declare rays=False, and the driver finds such problems first."
            )
        return "inseparable data ended as 'unbounded'"

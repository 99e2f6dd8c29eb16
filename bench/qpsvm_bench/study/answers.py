"""What a row keeps of an answer, and how far two answers to one problem may lie apart."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

import qpsvm
from qpsvm.agreement import uncertainty
from qpsvm_bench.study.results import ResultRow

PROBES = 64
"""Training rows whose decision values are kept, evenly spaced. That keeps a row near 2 kB."""
ROUNDING = 1e-12
"""Relative: what another BLAS or thread count does to a long float64 sum."""
BOUNDS = {"objective": "objective_error", "b": "b_error", "decisions": "decision_error"}
FIELDS = (*BOUNDS, *BOUNDS.values())

Case = tuple[str, str, float]
"""Problem, backend and tolerance."""


def summarise(qp: qpsvm.QP, solution: qpsvm.Solution) -> dict[str, Any]:
    """The objective, with a bound on its distance from the optimum's."""
    certificate = solution.certificate
    objective = certificate.objective
    if not math.isfinite(objective):
        return {}
    # For an indefinite kernel, or an answer that is off by more than its own size, the gap bounds nothing.
    if solution.convexity.name not in ("BY_CONSTRUCTION", "VERIFIED") or not certificate.close(1):
        return {"objective": objective}
    return {"objective": objective, "objective_error": uncertainty(qp, solution).objective + ROUNDING * abs(objective)}


def decisions(X: Any, task: qpsvm.Task, qp: qpsvm.QP, model: qpsvm.Model) -> dict[str, Any]:
    """The same for b and some decision values, where the objective has a bound."""
    solution = model.solution
    certificate, doubt = solution.certificate, uncertainty(qp, solution)
    values = model.decision_function(X[np.linspace(0, task.n_rows - 1, min(PROBES, task.n_rows)).astype(int)])

    size = max(np.abs(values).max(), abs(model.b))
    # A linear model is solved about the data's centre, and its b is carried back from there.
    lever = np.linalg.norm(task.shift) if task.shift is not None and model.kernel.name == "linear" else 0
    # A kernel that is definite only once centred bounds the decision values, but not b by itself.
    errors = np.array([doubt.b + doubt.w * lever if qp.gram.definite else np.inf, 2 * doubt.b])
    # With an equality for each class, the margin rho is solved for. It divides the values, and is itself uncertain.
    if model.kind == "classification" and len(certificate.multipliers) == 2:
        rho = solution.alpha.sum() / model.alpha.sum()
        errors = (errors + size * doubt.b) / (rho - doubt.b) if rho > doubt.b else errors + np.inf
    if model.kind == "outliers":  # Its model moves b outwards, so that a point on the boundary is an inlier.
        errors += abs(model.b - certificate.multipliers[0])
    errors += ROUNDING * size
    return {"b": model.b, "b_error": errors[0], "decisions": values.tolist(), "decision_error": errors[1]}


def error(row: ResultRow) -> float:
    """The larger of the gap and the infeasibility."""
    return max(math.inf if row[name] is None else row[name] for name in ("gap", "infeasibility"))


def differences(old: ResultRow, new: ResultRow) -> dict[str, str]:
    """Which of objective, b and predictions differ by more than the two rows' bounds allow, and by how much."""
    found = {}
    for what, (field, bound) in zip(("objective", "b", "predictions"), BOUNDS.items(), strict=True):
        if None in (old[field], new[field], old[bound], new[bound]):
            continue
        a, b, allowed = np.array(old[field], float), np.array(new[field], float), old[bound] + new[bound]
        if a.shape != b.shape:
            found[what] = "the data has another number of rows"
        elif (apart := np.abs(a - b)).max() > allowed:
            if a.ndim:
                most = f"the furthest {a[apart.argmax()]:.6g} -> {b[apart.argmax()]:.6g}"
                change = f"{(apart > allowed).sum()} of {a.size} decision values moved, {most}"
            else:
                change = f"{a:.10g} -> {b:.10g}, a move of {apart:.2g}"
            found[what] = f"{change}; {allowed:.2g} is allowed"
    return found


def by_case(rows: list[ResultRow]) -> dict[Case, list[ResultRow]]:
    """The repeats of each case."""
    cases = defaultdict(list)
    for row in rows:
        cases[row["problem"], row["backend"], row["tol"]].append(row)
    return dict(cases)


def worst(repeats: list[ResultRow]) -> ResultRow:
    """A repeat that failed, if any did."""
    return max(repeats, key=lambda row: (not row["solved"], row["status"], row["attempts"]))

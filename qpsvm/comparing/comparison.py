"""`compare`: one problem on several backends, and whether their answers agree."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util.display import counted
from qpsvm.agreement import Reference
from qpsvm.comparing.entrants import Entrant, entrants_for, has_point
from qpsvm.comparing.grading import shortfall
from qpsvm.comparing.report import Comparison
from qpsvm.comparing.reproducer import Reproducers
from qpsvm.errors import InputError, NotSeparableError, TooLargeError
from qpsvm.models.model import Model
from qpsvm.models.task import Task
from qpsvm.qp import presolve
from qpsvm.qp.problem import QP
from qpsvm.solving.admission import is_dense
from qpsvm.solving.driver import ProgressLike, checked_request, solve, watching
from qpsvm.solving.protocol import BackendLike
from qpsvm.solving.registry import REFERENCE
from qpsvm.solving.solution import Status

LARGE_WARM_UP = 5000
"""A backend that takes small QPs in batches has other code for large ones, and one step on so many loads that."""
WARM_UP = 64
"""Variables of the untimed solve in which a backend imports and compiles what it needs."""


def compare(
    X: Any,
    y: Any = None,
    backends: Iterable[BackendLike] | BackendLike | None = None,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    refine: bool = True,
    precondition: bool = True,
    progress: ProgressLike = False,
    reproducers: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Comparison:
    """Solve one problem with several backends. X is the data, with `fit`'s options, or a QP from `dual`.

    By default every available backend runs that suits the problem's size, but for `auto`, which only repeats
    another's answer. A named backend is skipped only if it cannot take the problem. The limits hold for each solve.
    `reproducers` is a folder, in which each backend's first failure is saved.
    """
    checked_request(tol, max_iter, time_limit)
    if isinstance(X, QP) and (options or y is not None):
        extra = next(iter(options), "y")
        raise InputError(f"A QP is already built, so {extra} has no effect. Use compare(qp, backends=[...]).")
    entrants, saved = entrants_for(backends), None if reproducers is None else Reproducers(reproducers)
    task = None if isinstance(X, QP) else Task(X, y, **options)
    pairs = range(len(task.pairs) if task else 1)
    largest = task.qp(max(pairs, key=lambda pair: len(task.rows(pair)))) if task else X
    for entrant in entrants:
        entrant.admit(presolve.reduce(largest, False).qp if precondition else largest, named=backends is not None)

    how = {"tol": tol, "max_iter": max_iter, "time_limit": time_limit, "refine": refine, "precondition": precondition}
    kernel_seconds = 0.0
    with watching(progress) as report:
        for pair in pairs:  # One pair at a time, so that only one dense matrix is held.
            kernel_seconds += _run(task.qp(pair) if task else X, entrants, how, report, saved)
    ran = [entrant for entrant in entrants if entrant.refusal is None]
    if not ran:
        raise next(entrant.refusal for entrant in entrants if entrant.refusal)

    models = {}
    for entrant in ran:
        if task and all(map(has_point, entrant.solutions)):
            try:
                models[entrant.name] = Model.from_solutions(task, entrant.solutions)
            except NotSeparableError:
                entrant.remark = "the optimum is w = 0, so there is no model; raise nu"
    agreements = [agreement for entrant in ran for agreement in entrant.agreements]
    return Comparison(
        _title(task, largest),
        tuple(entrant.row(models.get(entrant.name), None if task else X, tol) for entrant in entrants),
        bool(agreements) and all(agreement.unique for agreement in agreements),
        kernel_seconds,
        {entrant.name: tuple(entrant.solutions) for entrant in ran},
        models,
    )


def _run(
    qp: QP, entrants: list[Entrant], how: dict[str, Any], progress: ProgressLike, saved: Reproducers | None
) -> float:
    """Solve one QP with every entrant, and measure each against the reference. Returns the dense matrix's seconds."""
    entrants, seconds = [entrant for entrant in entrants if entrant.refusal is None], 0.0
    if any(is_dense(entrant.backend, qp) for entrant in entrants) and memory.fits(16 * qp.gram.n**2):
        started = perf_counter()
        qp = qp.stored()
        seconds = perf_counter() - started

    memory.budget()  # Its first call imports psutil, which the miniature is too small to need.
    optimal = []
    for entrant in entrants:
        if not entrant.solutions:
            with suppress(Exception):  # If it matters, the real solve raises it again.
                solve(_miniature(qp, WARM_UP), entrant.backend, time_limit=how["time_limit"])
                if entrant.backend.capabilities.batches and qp.n > WARM_UP:
                    solve(_miniature(qp, LARGE_WARM_UP), entrant.backend, max_iter=1)
        try:
            solution = solve(qp, entrant.backend, progress=progress, **how)
        except (InputError, TooLargeError) as error:
            entrant.refusal = error
            continue
        except Exception as error:
            if saved:
                error.add_note(saved.save(entrant.name, qp, backend=entrant.backend, note=repr(error), **how))
            raise
        entrant.solutions.append(solution)
        if solution.status is Status.OPTIMAL:
            optimal.append((entrant, solution))
            entrant.shortfall = entrant.shortfall or shortfall(qp, entrant.backend, solution, how["tol"], how["refine"])
    if sound := [(entrant, solution) for entrant, solution in optimal if not solution.rescued]:
        first, solution = min(sound, key=lambda each: (bool(each[0].shortfall), each[0].name != REFERENCE))
        first.referred_to += 1
        reference = Reference(qp, solution)
        for entrant, solution in optimal:
            entrant.agreements.append(reference.agreement(solution))
    for entrant in entrants:
        if saved and entrant.refusal is None and not entrant.reproducer and entrant.is_at_fault:
            note = f"In a comparison, {entrant.finding}."
            entrant.reproducer = saved.save(entrant.name, qp, backend=entrant.backend, note=note, **how)
    return seconds


def _miniature(qp: QP, size: int) -> QP:
    """A small, bounded QP of the same make: the same kernel and storage, and some variables of each sign."""
    sides = [np.flatnonzero((qp.sign == sign) & (qp.upper > 0))[: size // 2] for sign in (1, -1)]
    chosen = np.sort(np.concatenate(sides))
    part = qp.restricted(chosen, upper=np.full(len(chosen), 2 * qp.unit))
    return replace(part, total=part.sums(part.upper / 2) * (qp.total != 0))


def _title(task: Task | None, qp: QP) -> str:
    if task is None:
        return repr(qp)
    pairs = f", {len(task.pairs)} pairs of classes" * (len(task.pairs) > 1)
    size = f"{counted(task.n_rows, 'row')} x {counted(task.n_features, 'feature')}"
    return f"{task.formulation}, {task.kernel.name} kernel, {size}{pairs}"

"""`compare`: one problem on several backends, and whether their answers agree."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from html import escape
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import read_only
from qpsvm._util.display import counted, html_table, plain, text_table
from qpsvm.agreement import Agreement, Reference
from qpsvm.errors import InputError, NotSeparableError, QPSVMError, TooLargeError
from qpsvm.models.model import Model
from qpsvm.models.task import Task
from qpsvm.qp import presolve
from qpsvm.qp.certificate import WORST_FLOOR
from qpsvm.qp.problem import QP
from qpsvm.solving.driver import check_capable, checked_request, is_dense, solve
from qpsvm.solving.progress import reporter
from qpsvm.solving.protocol import Backend, BackendLike
from qpsvm.solving.registry import available_backends, get_backend
from qpsvm.solving.solution import Solution, Status

if TYPE_CHECKING:
    from pandas import DataFrame

REFERENCE = "cvxopt"
WIDTH = 110
"""Columns of the terminal that the report fits."""
WARM_UP = 64
"""Variables of the untimed solve in which a backend imports and compiles what it needs."""
_HEADER = ("backend", "status", "seconds", "iter", "raw gap", "KKT", "b", "SVs", "distance", "verdict")
_MEANINGS = {
    Status.UNBOUNDED: "the classes are not separable, so there is no optimum to compare",
    Status.NON_CONVEX: "the kernel matrix is indefinite, which this solver does not take",
    Status.STATIONARY: "the QP is not known to be convex, so stationary points need not agree",
}


@dataclass(frozen=True)
class Row:
    """One backend. Over several pairs of classes, work is summed and every error is the worst."""

    backend: str
    status: str
    """A `Status`, or "skipped"."""
    verdict: str
    """One of reference, agrees, differs, rescued, failed and skipped. Only the first two count as agreeing."""
    seconds: float | None = None
    """Set-up, solve, refinement and certificate, without the shared dense kernel matrix."""
    iterations: int | None = None
    objective: float | None = None
    raw_gap: float | None = None
    violation: float | None = None
    b: float | list[float] | None = None
    n_support: int | None = None
    distance: float | None = None
    """From the reference: see `Agreement.distance`."""
    rescued: bool = False
    note: str = ""

    @property
    def agrees(self) -> bool:
        return self.verdict in ("reference", "agrees")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    title: str
    rows: tuple[Row, ...]
    unique: bool
    """Whether every optimum was shown to be unique, so that alphas were compared entry by entry."""
    kernel_seconds: float
    solutions: dict[str, tuple[Solution, ...]]
    """For each backend that ran, one per QP."""
    models: dict[str, Model]
    """For each backend that gave an answer, if data was given."""

    @property
    def agree(self) -> bool:
        """Whether every backend that ran is optimal without rescue, and within tolerance of the reference."""
        return all(row.agrees or row.verdict == "skipped" for row in self.rows)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. What is missing or not finite is None."""
        rows = [asdict(row) | {"agrees": row.agrees} for row in self.rows]
        return {"agree": self.agree, "unique": self.unique, "kernel_seconds": self.kernel_seconds, "rows": rows}

    def to_frame(self) -> DataFrame:
        """A pandas frame with a row for each backend."""
        from pandas import DataFrame

        return DataFrame(self.to_dict()["rows"])

    def notes(self) -> list[str]:
        """What the table leaves unsaid, and then the verdict."""
        alike: dict[str, list[str]] = {}
        for row in self.rows:
            alike.setdefault(row.note, []).append(row.backend)
        notes = [f"{', '.join(names)}: {note.rstrip('.')}." for note, names in alike.items() if note]
        if any(isinstance(row.b, list) for row in self.rows):
            notes.append("b is the first pair's. Time and iterations are summed over the pairs; errors are the worst.")
        if self.kernel_seconds >= 0.001:
            notes.append(f"The shared dense kernel matrix took {self.kernel_seconds:.3f} s, which is in no row's time.")
        ran = [row for row in self.rows if row.verdict != "skipped"]
        if sum(row.distance is not None for row in ran) > 1:
            notes.append(
                "The optimum is unique, so alphas were compared. Distance is relative to the largest alpha."
                if self.unique
                else "Alpha may not be unique (repeats, low rank), so Q alpha was compared. Distance is in margins."
            )
        if not self.agree:
            agreeing = sum(row.agrees for row in ran)
            return [*notes, f"NO AGREEMENT: {len(ran) - agreeing} of {counted(len(ran), 'backend')} did not agree."]
        if len(ran) == 1:
            return [
                *notes,
                f"Only {ran[0].backend} ran. Its answer is certified, but there is none to compare it with.",
            ]
        return [*notes, f"All {len(ran)} backends{' that ran' * (len(ran) < len(self.rows))} agree."]

    def __repr__(self) -> str:
        cells = [_cells(row) for row in self.rows]
        widths = [max(map(len, column)) + 2 for column in zip(_HEADER, *cells, strict=True)]
        room = max(WIDTH - sum(widths[1:]) - 2, len(_HEADER[0]))
        cells = [[name if len(name) <= room else "~" + name[1 - room :], *rest] for name, *rest in cells]
        notes = [textwrap.fill(plain(note), WIDTH, subsequent_indent="  ") for note in self.notes()]
        return "\n".join([text_table(textwrap.fill(self.title, WIDTH), _HEADER, cells), "", *notes])

    def _repr_html_(self) -> str:
        notes = "<br>".join(escape(plain(note)) for note in self.notes())
        table = html_table(self.title, _HEADER, map(_cells, self.rows))
        return f'{table}<p class="tex2jax_ignore mathjax_ignore">{notes}</p>'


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
    progress: bool = False,
    **options: Any,
) -> Comparison:
    """Solve one problem with several backends. X is the data, with `fit`'s options, or a QP from `dual`.

    By default every available backend runs that suits the problem's size, but for `auto`, which only repeats
    another's answer. A named backend is skipped only if it cannot take the problem. The limits hold for each solve.
    """
    checked_request(tol, max_iter, time_limit)
    if isinstance(X, QP) and (options or y is not None):
        extra = next(iter(options), "y")
        raise InputError(f"A QP is already built, so {extra} has no effect. Use compare(qp, backends=[...]).")
    entrants = _entrants(backends)
    task = None if isinstance(X, QP) else Task(X, y, **options)
    pairs = range(len(task.pairs) if task else 1)
    largest = task.qp(max(pairs, key=lambda pair: len(task.rows(pair)))) if task else X
    for entrant in entrants:
        entrant.admit(presolve.reduce(largest, False).qp if precondition else largest, named=backends is not None)

    how = {"tol": tol, "max_iter": max_iter, "time_limit": time_limit, "refine": refine, "precondition": precondition}
    kernel_seconds = 0.0
    with reporter(progress) as report:
        for pair in pairs:  # One pair at a time, so that only one dense matrix is held.
            kernel_seconds += _run(task.qp(pair) if task else X, entrants, how | {"progress": report})
    ran = [entrant for entrant in entrants if entrant.refusal is None]
    if not ran:
        raise next(entrant.refusal for entrant in entrants if entrant.refusal)

    models = {}
    for entrant in ran:
        if task and all(map(_has_point, entrant.solutions)):
            try:
                models[entrant.name] = Model.from_solutions(task, entrant.solutions)
            except NotSeparableError:
                entrant.remark = "the optimum is w = 0, so there is no model; raise nu"
    agreements = [agreement for entrant in ran for agreement in entrant.agreements]
    return Comparison(
        _title(task, largest),
        tuple(entrant.row(models.get(entrant.name), None if task else X) for entrant in entrants),
        bool(agreements) and all(agreement.unique for agreement in agreements),
        kernel_seconds,
        {entrant.name: tuple(entrant.solutions) for entrant in ran},
        models,
    )


@dataclass
class _Entrant:
    """A backend, and what it has done on the QPs so far."""

    name: str
    backend: Backend
    refusal: QPSVMError | None = None
    solutions: list[Solution] = field(default_factory=list)
    agreements: list[Agreement] = field(default_factory=list)
    referred_to: int = 0
    remark: str = ""

    def admit(self, qp: QP, named: bool) -> None:
        most = self.backend.capabilities.max_size
        factored = self.backend.capabilities.factored and qp.rank is not None
        if not named and most is not None and qp.n > most and not factored:
            self.refusal = TooLargeError(f"{qp.n:,} variables are beyond its usual {most:,}; name it to run it anyway")
            return
        try:
            check_capable(self.backend, qp)
        except (InputError, TooLargeError) as error:
            self.refusal = error

    def row(self, model: Model | None, qp: QP | None) -> Row:
        if self.refusal is not None:
            return Row(self.name, "skipped", "skipped", note=str(self.refusal))
        solutions = self.solutions
        worst = max(solutions, key=lambda solution: (list(Status).index(solution.status), solution.rescued))
        counts = [solution.iterations for solution in solutions if solution.iterations is not None]
        b = n_support = None
        if model is not None:
            b, n_support = np.asarray(model.b).tolist(), len(model.support)
        elif qp is not None and _has_point(worst):
            b = float(np.mean(worst.certificate.multipliers))
            n_support = int(np.count_nonzero(np.bincount(qp.index, qp.sign * worst.alpha)))
        verdict, note = self._verdict(worst)
        distances = [agreement.distance for agreement in self.agreements]
        return Row(
            self.name,
            str(worst.status),
            verdict,
            sum(sum(solution.timings.values()) - solution.timings.kernel for solution in solutions),
            int(sum(counts)) if counts else None,
            _finite(sum(solution.certificate.objective for solution in solutions)),
            _finite(max(solution.raw.gap for solution in solutions)),
            _finite(max(solution.certificate.violation for solution in solutions)),
            b,
            n_support,
            max(distances) if len(distances) == len(solutions) else None,
            any(solution.rescued for solution in solutions),
            note or self.remark,
        )

    def _verdict(self, worst: Solution) -> tuple[str, str]:
        if worst.status is not Status.OPTIMAL:
            said = f"it claimed '{worst.claim}'" + f" ({worst.message})" * bool(worst.message)
            if worst.certificate.floor >= WORST_FLOOR:
                said = "float64 cannot certify this problem; scale the features, or lower C"
            return "failed", _MEANINGS.get(worst.status, said)
        if worst.rescued:
            raw = f"a gap of {worst.raw.gap:.1e} and an infeasibility of {worst.raw.infeasibility:.1e}"
            return "rescued", f"its own answer had {raw}; the optimum is refinement's work"
        if apart := [agreement for agreement in self.agreements if not agreement.agree]:
            return "differs", str(apart[0])
        return "reference" if self.referred_to == len(self.solutions) else "agrees", ""


def _entrants(backends: Any) -> list[_Entrant]:
    if backends is None:
        backends = [name for name in available_backends() if name != "auto"]
    elif isinstance(backends, str) or not isinstance(backends, Iterable):
        backends = [backends]
    entrants: list[_Entrant] = []
    for backend in map(get_backend, backends):
        twins = sum(entrant.backend.name == backend.name for entrant in entrants)
        entrants.append(_Entrant(f"{backend.name}#{twins + 1}" if twins else backend.name, backend))
    if not entrants:
        raise InputError("backends is empty. Name at least one, or leave it out to compare all.")
    return entrants


def _run(whole: QP, entrants: list[_Entrant], how: dict[str, Any]) -> float:
    """Solve one QP with every entrant, and measure each against the reference. Returns the dense matrix's seconds."""
    # Rows of weight zero go here, once; each solve would drop them into a matrix of its own.
    reduction = presolve.reduce(whole, False) if how["precondition"] else presolve.Reduction(whole, whole)
    qp, entrants = reduction.qp, [entrant for entrant in entrants if entrant.refusal is None]
    seconds = 0.0
    if any(is_dense(entrant.backend, qp) for entrant in entrants):
        started = perf_counter()
        qp.gram.dense()
        seconds = perf_counter() - started

    memory.budget()  # Its first call imports psutil, which the miniature is too small to need.
    optimal = []
    for entrant in entrants:
        if not entrant.solutions:
            with suppress(Exception):  # If it matters, the real solve raises it again.
                solve(_miniature(qp), entrant.backend, time_limit=how["time_limit"])
        try:
            solution = solve(qp, entrant.backend, **how)
        except (InputError, TooLargeError) as error:
            entrant.refusal = error
            continue
        entrant.solutions.append(replace(solution, alpha=read_only(reduction.expand(solution.alpha))))
        if solution.status is Status.OPTIMAL:
            optimal.append((entrant, solution))
    if sound := [(entrant, solution) for entrant, solution in optimal if not solution.rescued]:
        first, solution = min(sound, key=lambda each: each[0].name != REFERENCE)
        first.referred_to += 1
        reference = Reference(qp, solution)
        for entrant, solution in optimal:
            entrant.agreements.append(reference.agreement(solution))
    return seconds


def _miniature(qp: QP) -> QP:
    """A small, bounded QP of the same make: the same kernel and storage, and some variables of each sign."""
    sides = [np.flatnonzero(qp.sign == sign)[: WARM_UP // 2] for sign in (1, -1)]
    chosen = np.sort(np.concatenate(sides))
    rows, index = np.unique(qp.index[chosen], return_inverse=True)
    upper, sign, group = np.full(len(chosen), 2 * qp.unit), qp.sign[chosen], qp.group[chosen]
    total = np.bincount(group, sign * upper / 2, len(qp.total)) * (qp.total != 0)
    return QP(qp.gram.take(rows), qp.p[chosen], upper, sign, index, group, total, qp.margin)


def _title(task: Task | None, qp: QP) -> str:
    if task is None:
        return repr(qp)
    pairs = f", {len(task.pairs)} pairs of classes" * (len(task.pairs) > 1)
    size = f"{counted(task.n_rows, 'row')} x {counted(task.n_features, 'feature')}"
    return f"{task.formulation}, {task.kernel.name} kernel, {size}{pairs}"


def _has_point(solution: Solution) -> bool:
    return bool(solution.certificate.multipliers) and solution.status is not Status.UNBOUNDED


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _cells(row: Row) -> list[str]:
    b = row.b[0] if isinstance(row.b, list) else row.b
    figures = (row.seconds, row.iterations, row.raw_gap, row.violation, b, row.n_support, row.distance)
    formats = (".3f", ",", ".1e", ".1e", ".6g", ",", ".1e")
    shown = ["-" if value is None else format(value, how) for value, how in zip(figures, formats, strict=True)]
    return [plain(row.backend), row.status, *shown, row.verdict]

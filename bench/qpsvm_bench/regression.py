"""Checking a study's results against a stored baseline. The baseline sets every allowance, and a new answer none."""

import os
import shlex
import statistics
from dataclasses import dataclass
from itertools import groupby, product
from typing import Any

from qpsvm import InputError
from qpsvm._util.display import plain
from qpsvm_bench.study import answers, results
from qpsvm_bench.study.definition import DEFINITION
from qpsvm_bench.study.results import ResultRow

NOISE_SECONDS = 0.01
"""A slowdown by less than this is within what a busy machine does to a solve of milliseconds."""
MORE_WORK, NOISE_STEPS = 1.5, 2
"""Other rounding can send a solver along another path. It is allowed this factor, or this many steps, more."""
LESS_ACCURATE = 2
"""The same for the error of an answer that falls short of its tolerance."""


@dataclass(frozen=True)
class Finding:
    problem: str
    backend: str
    tol: float
    what: str
    """missing, status, accuracy, objective, b, predictions, attempts, iterations, counts or time."""
    detail: str
    """With the old and the new figures."""
    replay: str = ""
    """The command that runs the case again. For a study that only Python can state, it is a line of Python."""

    @property
    def case(self) -> answers.Case:
        return self.problem, self.backend, self.tol

    def __str__(self) -> str:
        return f"{self.backend} on {self.problem}, tol {self.tol:g}: {self.what}: {self.detail}"


@dataclass(frozen=True)
class Verdict:
    compared: int
    added: int
    regressions: list[Finding]
    improvements: list[Finding]
    versions: dict[str, tuple[str, str]]
    """Those that changed: the baseline's, and today's."""

    @property
    def ok(self) -> bool:
        return not self.regressions

    def __str__(self) -> str:
        regressions: list[Any] = []
        for (_, replay), findings in groupby(self.regressions, lambda finding: (finding.case, finding.replay)):
            regressions += [*findings, *[f"  Replay: {replay}"] * bool(replay)]
        changes = [f"{name}: {old} -> {new}" for name, (old, new) in self.versions.items()]
        lines = []
        sections: list[list[Any]] = [regressions, self.improvements, changes]
        for title, items in zip(("Regressions", "Improved", "Versions"), sections, strict=True):
            if items:
                lines += [f"{title}:", *(f"  {plain(str(item))}" for item in items)]
        failed = len({finding.case for finding in self.regressions})
        added = f" {self.added:,} more are not in the baseline." if self.added else ""
        return "\n".join([*lines, f"{failed or 'None'} of the baseline's {self.compared:,} cases regressed.{added}"])


def check(
    folder: str | os.PathLike[str],
    baseline: str | os.PathLike[str],
    *,
    slowdown: float | None = None,
    more_work: float | None = None,
) -> Verdict:
    """Compare each problem, backend and tolerance.

    `more_work` is the factor by which iterations and counts may grow, by default 1.5. Time is judged only if
    `slowdown` gives a factor for it.
    """
    new_rows, old_rows = results.read(folder), results.read(baseline)
    new, old = answers.by_case(new_rows), answers.by_case(old_rows)
    factors = {"more-work": more_work, "slowdown": slowdown}
    regressions, improvements = [], []
    for case in old:
        if case not in new:
            regressions.append(Finding(*case, "missing", "it is in the baseline, and has no result"))
            continue
        worse, better = changes(old[case], new[case], slowdown, more_work)
        replay = _replay(folder, baseline, case, factors) if worse else ""
        regressions += [Finding(*case, what, detail, replay) for what, detail in worse.items()]
        improvements += [Finding(*case, what, detail) for what, detail in better.items()]
    was_on, now_on = results.versions(old_rows), results.versions(new_rows)
    pairs = {name: (was_on.get(name, "absent"), now_on.get(name, "absent")) for name in sorted(was_on | now_on)}
    changed = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    return Verdict(len(old), len(new.keys() - old.keys()), regressions, improvements, changed)


def check_row(
    row: ResultRow, baseline: str | os.PathLike[str], slowdown: float | None, more_work: float | None
) -> list[Finding]:
    """The regressions of a replayed case."""
    (case,) = answers.by_case([row])
    if not (old := answers.by_case(results.read(baseline)).get(case)):
        raise InputError(f"The baseline {baseline} does not have this case. Replay it without one.")
    return [Finding(*case, *finding) for finding in changes(old, [row], slowdown, more_work)[0].items()]


def changes(
    old: list[ResultRow], new: list[ResultRow], slowdown: float | None, more_work: float | None
) -> tuple[dict[str, str], dict[str, str]]:
    """What got worse and what got better in one case, each with its figures."""
    before, after = answers.worst(old), answers.worst(new)
    worse: dict[str, str] = {}
    better: dict[str, str] = {}
    # Format 1 describes a retried run by its best answer, to which no first answer can be held.
    is_like_for_like = before["first_answer"] == after["first_answer"]
    if before["solved"] != after["solved"] or (is_like_for_like and before["status"] != after["status"]):
        figures = f"gap {_figure(before['gap'])} -> {_figure(after['gap'])}"
        (better if after["solved"] else worse)["status"] = f"{_ending(before)} -> {_ending(after)} ({figures})"
    # How far a solver gets by its time limit depends on the machine.
    on_the_clock = "time_limit" in (before["status"], after["status"])
    if not on_the_clock:
        worse |= _attempts(before, after)
    if is_like_for_like or before["solved"]:
        worse |= _answers(old, new, on_the_clock)
    is_more_accurate = not after["solved"] and LESS_ACCURATE * answers.error(after) < answers.error(before)
    if is_like_for_like and not on_the_clock and "status" not in better and not is_more_accurate:
        more, less = _work(old, new, more_work or MORE_WORK, after["solved"])
        worse, better = worse | more, better | less
    was, now = (statistics.median(row["seconds"] for row in rows) for rows in (old, new))
    if slowdown and before["solved"] and after["solved"] and now > max(slowdown * was, was + NOISE_SECONDS):
        worse["time"] = f"{was:.3g} s -> {now:.3g} s{_times(was, now)}"
    # Generated or scaled data can differ in its last bits between machines, so this alone is no regression.
    cause = " (the data or its options changed)" if before["data"] != after["data"] else ""
    return {what: detail + cause for what, detail in worse.items()}, better


def _answers(old: list[ResultRow], new: list[ResultRow], on_the_clock: bool) -> dict[str, str]:
    """A new answer may be as far off as the baseline's tolerance or its error allowed, and no further."""
    found = {}
    before = max(old, key=answers.error)
    allowed = max(before["tol"], LESS_ACCURATE * answers.error(before))
    for was, now in product(old, new):
        if answers.error(now) > allowed and not on_the_clock:
            measures = [name for name in ("gap", "infeasibility") if now[name] is None or now[name] > allowed]
            moves = ", ".join(f"{name} {_figure(before[name])} -> {_figure(now[name])}" for name in measures)
            found["accuracy"] = f"{moves}; the baseline allows {allowed:.2g}"
            now = now | {bound: was[bound] for bound in answers.BOUNDS.values()}
        found |= answers.differences(was, now)
    return found


def _attempts(before: ResultRow, after: ResultRow) -> dict[str, str]:
    is_lost = before["rescued"] and after["rescued"] is False
    if is_lost or 0 < before["attempts"] < after["attempts"]:
        return {"attempts": f"{before['attempts']} -> {after['attempts']}{', and no retry succeeds' * bool(is_lost)}"}
    return {}


def _work(
    old: list[ResultRow], new: list[ResultRow], factor: float, solved: bool
) -> tuple[dict[str, str], dict[str, str]]:
    """Iterations and counts that grew, and those that shrank. One that is no longer reported could hide a growth."""
    more: dict[str, str] = {}
    less: dict[str, str] = {}
    was_spent, now_spent = _spent(old), _spent(new)
    for (what, name), was in was_spent.items():
        if (now := now_spent.get((what, name))) is None:
            found, text = more, f"{was:,.10g} -> not reported"
        else:
            found, text = more if now > was else less, f"{was:,.10g} -> {now:,.10g}{_times(was, now)}"
        has_moved = now is None or max(was, now) > max(factor * min(was, now), min(was, now) + NOISE_STEPS)
        if has_moved and (solved or (now is not None and now > was)):
            found[what] = "; ".join(filter(None, [found.get(what), f"{name} {text}".strip()]))
    return more, less


def _spent(rows: list[ResultRow]) -> dict[tuple[str, str], float]:
    """The median over the repeats, by the finding that it would be and the count's name."""
    values: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        costs = {("iterations", ""): row["iterations"]} | {("counts", name): n for name, n in row["counts"].items()}
        for key, value in costs.items():
            if value is not None:
                values.setdefault(key, []).append(value)
    return {key: statistics.median(each) for key, each in values.items()}


def _ending(row: ResultRow) -> str:
    return row["status"] + " after a retry" * (not row["first_answer"])


def _figure(value: float | None) -> str:
    return "none" if value is None else f"{value:.2g}"


def _times(was: float, now: float) -> str:
    return f", {now / was:.2g} times as much" if was > 0 else ""


def _replay(
    folder: str | os.PathLike[str],
    baseline: str | os.PathLike[str],
    case: answers.Case,
    factors: dict[str, float | None],
) -> str:
    problem, backend, tol = case
    if not ((home := results.home(folder)) / DEFINITION).exists():
        return f"qpsvm_bench.replay(study, problem={problem!r}, backend={backend!r}, tol={tol!r})"
    options = {"problem": problem, "backend": backend, "tol": tol, "baseline": os.fspath(baseline)} | factors
    words = [word for name, value in options.items() if value is not None for word in (f"--{name}", str(value))]
    place = os.path.join(".", home) if str(home).startswith("-") else str(home)
    return shlex.join(["qpsvm-bench", "replay", place, *words])

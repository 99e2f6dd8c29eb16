"""Checking a study's results against a stored baseline."""

import os
import statistics
from dataclasses import dataclass
from itertools import product
from typing import Any

from qpsvm._util.display import plain
from qpsvm_bench.study import answers, results

NOISE_SECONDS = 0.01
"""A slowdown by less than this is within what a busy machine does to a solve of milliseconds."""


@dataclass(frozen=True)
class Finding:
    problem: str
    backend: str
    tol: float
    what: str
    """missing, status, objective, b, predictions or time."""
    detail: str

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
        changes = [f"{name}: {old} -> {new}" for name, (old, new) in self.versions.items()]
        lines = []
        sections: list[list[Any]] = [self.regressions, self.improvements, changes]
        for title, items in zip(("Regressions", "Improved", "Versions"), sections, strict=True):
            if items:
                lines += [f"{title}:", *(f"  {plain(str(item))}" for item in items)]
        failed = len({(finding.problem, finding.backend, finding.tol) for finding in self.regressions})
        added = f" {self.added:,} more are not in the baseline." if self.added else ""
        return "\n".join([*lines, f"{failed or 'None'} of the baseline's {self.compared:,} cases regressed.{added}"])


def check(
    folder: str | os.PathLike[str], baseline: str | os.PathLike[str], *, slowdown: float | None = None
) -> Verdict:
    """Compare each problem, backend and tolerance. Time is judged only if `slowdown`, a factor, is given."""
    new_rows, old_rows = results.read(folder), results.read(baseline)
    new, old = answers.by_case(new_rows), answers.by_case(old_rows)
    regressions, improvements = [], []
    for case in old:
        if case not in new:
            regressions.append(Finding(*case, "missing", "it is in the baseline, and has no result"))
            continue
        before, after = answers.worst(old[case]), answers.worst(new[case])
        moved: dict[str, str] = {}
        if before["status"] != after["status"]:
            change = f"{before['status']} -> {after['status']}"
            if after["status"] == "optimal":
                improvements.append(Finding(*case, "status", change))
            else:
                moved["status"] = change
        for pair in product(old[case], new[case]):
            moved |= answers.differences(*pair)
        was, now = (statistics.median(row["seconds"] for row in rows[case]) for rows in (old, new))
        both_solved = before["status"] == after["status"] == "optimal"
        if slowdown and both_solved and now > max(slowdown * was, was + NOISE_SECONDS):
            moved["time"] = f"{was:.3g} s -> {now:.3g} s, {now / was:.1f} times as long"
        # Generated or scaled data can differ in its last bits between machines, so this alone is no regression.
        cause = " (the data or its options changed)" if before["data"] != after["data"] else ""
        regressions += [Finding(*case, what, detail + cause) for what, detail in moved.items()]
    was_on, now_on = results.versions(old_rows), results.versions(new_rows)
    pairs = {name: (was_on.get(name, "absent"), now_on.get(name, "absent")) for name in sorted(was_on | now_on)}
    changed = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    return Verdict(len(old), len(new.keys() - old.keys()), regressions, improvements, changed)

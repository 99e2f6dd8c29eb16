"""Timing many fits through the estimators, each contestant in a process of its own, and listing every loss."""

import statistics
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import qpsvm
from qpsvm._util.display import Column, Table, digits
from qpsvm._util.worker import TimedOut, Worker
from qpsvm_bench._support.timing import median_seconds
from qpsvm_bench.speed.contestants import OURS, estimator_of
from qpsvm_bench.speed.draws import Fit
from qpsvm_bench.speed.race import SETUP_SECONDS, Rules
from qpsvm_bench.speed.summary import BEST, Heat, lead, ratio_text, time_of

ENOUGH_LEAD, LEAST_LIMIT = 30, 3.0
"""A peer is stopped at this many times our own time, but not before so many seconds. Its time is then a lower bound."""
SLOWEST = 5
"""The fits with the least lead that are listed even if they are no losses."""


def timed(contestant: str, fit: Fit, threads: int, budget: float) -> dict[str, Any]:
    """The median seconds of the fit. Saying that no model exists is an answer too, and is timed as one."""
    result: dict[str, Any] = {}
    X = fit.X.astype("float32") if contestant.endswith("float32") else fit.X

    def job() -> None:
        try:
            estimator_of(contestant, fit.estimator, threads, fit.options).fit(X, fit.y)
        except qpsvm.NotSeparableError as error:
            result["refusal"] = str(error)

    with warnings.catch_warnings(action="ignore"):
        result["fit"] = median_seconds(job, budget)
    return result


def _warm_up(contestant: str, threads: int) -> None:
    estimator_of(contestant, "SVC", threads, {}).fit([[0.0], [1.0]], [0, 1])


def run(fits: Iterable[Fit], names: list[str], rules: Rules, say: Callable[[str], None]) -> "Results":
    """Time every contestant on every fit. Ctrl-C ends the run with the fits that are complete."""
    heats: list[Heat] = []
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        workers = {name: stack.enter_context(Worker(rules.threads)) for name in names}
        for number, fit in enumerate(fits, 1):
            heat: Heat = {}
            for name, worker in workers.items():
                ours = heat.get(OURS, {}).get("fit", rules.time_limit)
                limit = min(rules.time_limit, max(ENOUGH_LEAD * ours, LEAST_LIMIT))
                heat[name] = {"contestant": name, "workload": str(fit)} | _race(worker, name, fit, rules, limit)
            say(f"[{number}] {fit}: " + ", ".join(f"{name} {time_of(heat, name, 'fit', 1e3)} ms" for name in names))
            heats.append(heat)
    return Results(heats)


def _race(worker: Worker, name: str, fit: Fit, rules: Rules, limit: float) -> dict[str, Any]:
    try:
        if not worker.running:
            worker.call(_warm_up, name, rules.threads, limit=SETUP_SECONDS)
        # A first run may be dropped, so one run is known to be at the limit only after all of this.
        allowed = 2 * limit + rules.budget + SETUP_SECONDS * (name == OURS)
        return worker.call(timed, name, fit, rules.threads, rules.budget, limit=allowed)
    except TimedOut:
        overdue = {"error": f"The fit passed the time limit of {limit:g} s."} if name == OURS else {}
        return {"fit": limit, "exceeded": "fit"} | overdue
    except Exception as error:  # One contestant's failure must not cost the whole run.
        return {"error": f"{type(error).__name__}: {error}"}


@dataclass(frozen=True)
class Results:
    heats: list[Heat]

    @property
    def results(self) -> list[dict[str, Any]]:
        return [result for heat in self.heats for result in heat.values()]

    def to_json(self) -> dict[str, Any]:
        return {"results": self.results}

    def tables(self) -> list[Table]:
        leads = [(value, heat) for heat in self.heats if (value := lead([heat], BEST, "fit"))]
        if not leads:
            return []
        leads.sort(key=lambda each: each[0])
        losses = sum(value.number < 1 for value, _ in leads)
        rows = [
            [heat[OURS]["workload"], time_of(heat, OURS, "fit", 1e3), time_of(heat, BEST, "fit", 1e3), value]
            for value, heat in leads[: max(losses, SLOWEST)]
        ]
        columns = [Column("qpsvm, ms", str), Column("best peer, ms", str), Column("lead", ratio_text)]
        overall = [
            ["fits", str(len(self.heats))],
            ["failed", str(len(self.heats) - len(leads))],
            ["refused, as no margin exists", str(sum("refusal" in heat[OURS] for _, heat in leads))],
            ["slower than the best peer", str(losses)],
            ["median lead", f"{digits(statistics.median(value.number for value, _ in leads))}x"],
            ["geometric mean of the leads", f"{lead([heat for _, heat in leads], BEST, 'fit')}x"],
        ]
        return [
            Table("Every loss, or else the least leads", ["fit", *columns], rows),
            Table("Against the best peer", ["measure", "value"], overall),
        ]

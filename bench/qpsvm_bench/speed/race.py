"""Timing one contestant on one workload, in a process of its own."""

import statistics
from dataclasses import dataclass
from typing import Any

from qpsvm._util.worker import TimedOut, Worker
from qpsvm_bench.speed.contestants import BATCH_ROWS, OURS, Entry, enter, step
from qpsvm_bench.speed.searches import SEPARATE, SearchEntry
from qpsvm_bench.speed.workloads import Workload

KKT_TOLERANCE = 1e-6
"""qpsvm's default `tol`, which its models are timed at."""
SETUP_SECONDS = 120
"""Allowed for a warm-up beyond the time limit: it may have to compile."""


@dataclass(frozen=True)
class Rules:
    threads: int
    time_limit: float
    budget: float
    """A job is repeated until this many seconds are spent, and its median counts."""
    predict: bool = True
    path: bool = False
    probability: bool = False
    search: bool = False

    @property
    def job(self) -> str:
        """The name of the main measure."""
        return "search" if self.search else "fit"


def race(contestant: str, workload: Workload, X: Any, y: Any, rules: Rules) -> dict[str, Any]:
    """One result. `exceeded` names the measure that passed the time limit, and then holds that limit as a bound."""
    result: dict[str, Any] = {"kind": workload.kind, "workload": workload.name, "contestant": contestant}
    entry, options = (SearchEntry, workload.search_options) if rules.search else (Entry, workload.options)
    result |= {"rows": X.shape[0], "features": X.shape[1], "options": options}
    limit, budget, measure = rules.time_limit, rules.budget, "warm_up"
    with Worker(rules.threads) as worker:
        try:
            worker.call(enter, entry, contestant, X, y, options, rules.threads)
            worker.call(step, "warm_up", limit=limit + SETUP_SECONDS)
            measure = rules.job
            seconds, cold = worker.call(step, "fit", limit=limit)
            if not rules.search or contestant in (OURS, SEPARATE):  # A peer searches in further processes.
                result["peak_mib"] = worker.peak / 2**20
            times = worker.call(step, "refit", budget) if cold or seconds < budget else []
            times += [] if cold else [seconds]
            result |= {measure: statistics.median(times), f"{measure}_times": times} | worker.call(step, "outcome")
            if rules.predict and not rules.search:
                for measure, n_rows in (("batch", BATCH_ROWS), ("single", 1)):
                    # A step holds a first run and then repeats, so one run is at the limit only after all of this.
                    result[measure] = worker.call(step, "predict", n_rows, budget / 4, limit=2 * limit + budget)
            if contestant == OURS:
                if rules.path:
                    result["path"], result["separate_fits"] = worker.call(step, "path", budget)
                if rules.probability and not workload.regression:
                    result["probability"] = worker.call(step, "probability", budget)
                result["kkt"] = worker.call(step, "violation")
                if not result["kkt"] <= KKT_TOLERANCE:
                    result["error"] = f"The KKT violation is {result['kkt']:.2g}, over {KKT_TOLERANCE:g}."
        except TimedOut:
            result |= {measure: limit, "exceeded": measure}
            if contestant == OURS or measure == "warm_up":
                result["error"] = f"The {measure} step passed the time limit of {limit:g} s."
        except Exception as error:  # One contestant's failure must not cost the whole run.
            result["error"] = f"{type(error).__name__}: {error}"
    return result

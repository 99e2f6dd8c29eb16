"""A whole speed run."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from qpsvm import InputError
from qpsvm_bench._support import machine
from qpsvm_bench.speed import startup
from qpsvm_bench.speed.contestants import MODULES, OURS, installed
from qpsvm_bench.speed.race import Rules, race
from qpsvm_bench.speed.searches import SEPARATE
from qpsvm_bench.speed.summary import FLOAT64_PEERS, Heat, Summary, time_of
from qpsvm_bench.speed.workloads import Workload

SCORE_TOLERANCE = 0.005
"""How far two searches' best scores may differ. The peers stop at 1e-3, which moves a few rows across the boundary."""


def present(names: list[str], say: Callable[[str], None]) -> list[str]:
    """Those of `names`, or of all contestants, that are installed."""
    for name in names:
        if name not in MODULES:
            raise InputError(f"{name!r} is not a contestant. Choose from: {', '.join(MODULES)}.")
    wanted = [name for name in MODULES if name in (names or MODULES)]
    for name in wanted:
        if not installed(name):
            say(f"Skipping {name}: scikit-learn-intelex is not installed. It comes with qpsvm's 'peers' extra.")
    return [name for name in wanted if installed(name)]


def run(workloads: list[Workload], names: list[str], rules: Rules, starts: bool, say: Callable[[str], None]) -> Summary:
    """Time every contestant on every workload. Ctrl-C ends the run with the workloads that are complete."""
    heats: list[Heat] = []
    times = startup.measure(rules.threads) if starts else {}
    try:
        for number, workload in enumerate(workloads, 1):
            X, y = workload.load()
            heat: Heat = {}
            is_beyond_peers = rules.search and workload.kind == "large" and OURS in names and len(names) > 1
            for name in [OURS, SEPARATE] if is_beyond_peers else names:
                heat[name] = race(name, workload, X, y, rules)
                outcome = heat[name].get("error") or f"{time_of(heat, name, rules.job)} s"
                say(f"[{number}/{len(workloads)}] {workload.kind} {workload.name}, {name}: {outcome}")
            check_score(heat)
            heats.append(heat)
    except KeyboardInterrupt:
        if not heats:
            raise
        say(f"Interrupted after {len(heats)} of {len(workloads)} workloads.")
    return Summary(heats, times)


def check_score(heat: Heat) -> None:
    """Fail our search if others were finished, and none of them has about its best score."""
    scores = {name: result["score"] for name, result in heat.items() if "score" in result}
    others = [scores[name] for name in (*FLOAT64_PEERS, SEPARATE) if name in scores]
    if OURS in scores and others and not any(abs(scores[OURS] - score) <= SCORE_TOLERANCE for score in others):
        heat[OURS]["error"] = f"The best score is {scores[OURS]:.4f}, and another search found {others[0]:.4f}."


def setting(threads: int) -> dict[str, Any]:
    """What the figures of a run depend on."""
    packages = ["qpsvm", "numpy", "scipy", "numba", "scikit-learn"] + ["scikit-learn-intelex"] * installed("intelex")
    versions = {package: version(package) for package in packages}
    return {"format": 1, "machine": machine.describe(), "threads": threads, "versions": versions}


def sentence(setting: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in setting["versions"].items())
    return f"{machine.sentence(setting['machine'])}. Threads: {setting['threads']}. {versions}."

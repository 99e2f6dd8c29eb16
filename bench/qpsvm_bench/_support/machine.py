"""The hardware and the libraries that a timing was taken on."""

import platform
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import psutil
import threadpoolctl


@cache
def describe() -> dict[str, Any]:
    import numpy  # noqa: F401  (threadpoolctl sees a BLAS only once it is loaded.)

    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    name = re.search(r"model name\s*: (.+)", text)
    blas = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    return {
        "cpu": name[1] if name else platform.processor() or platform.machine(),
        "simd": next((flag for flag in ("avx512f", "avx2", "asimd") if f" {flag}" in text), None),
        "cores": joblib.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "blas": sorted({f"{p['internal_api']} {p['version']} ({p.get('architecture', 'any')} kernel)" for p in blas}),
    }


def distinct(machines: Iterable[dict[str, Any]]) -> list[str]:
    """A sentence for each machine. Processes on one machine differ in which BLAS libraries their solvers brought."""
    groups: dict[str, dict[str, Any]] = {}
    for machine in machines:
        group = groups.setdefault(sentence(machine | {"blas": []}), dict(machine))
        group["blas"] = sorted({*group["blas"], *machine["blas"]})
    return [sentence(group) for group in groups.values()]


def sentence(machine: dict[str, Any]) -> str:
    simd = f" ({machine['simd']})" if machine["simd"] else ""
    return (
        f"{machine['cpu']}{simd}, {machine['cores']} cores, {machine['memory_gib']} GiB, {machine['system']}, "
        f"Python {machine['python']}, BLAS: {', '.join(machine['blas']) or 'unknown'}"
    )

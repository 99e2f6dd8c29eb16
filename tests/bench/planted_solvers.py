"""Backends for the studies under test."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import qpsvm


def good(qp, request):
    print("a solver's chatter")
    return qpsvm.solve(qp, "ipm", tol=1e-9).alpha


def wrong(qp, request):
    return np.zeros(qp.n)


def crashing(qp, request):
    os._exit(7)


def hanging(qp, request):
    sum(range(10**15))  # One call that holds the GIL, as a compiled solver may.


def raising(qp, request):
    raise ZeroDivisionError("the pivot vanished")


def greedy(qp, request):
    subprocess.run([sys.executable, "-c", "import time; held = b'1' * 400_000_000; time.sleep(10)"], check=True)


@dataclass(frozen=True)
class Gated:
    """Solves QPs of `size` variables only once the gate is open, and meanwhile leaves its own and its parent's id."""

    folder: str
    size: int

    def solve(self, qp, request):
        while qp.n == self.size and not Path(self.folder, "open").exists():
            Path(self.folder, f"waiting-{os.getpid()}-{os.getppid()}").touch()
            time.sleep(0.05)
        return good(qp, request)

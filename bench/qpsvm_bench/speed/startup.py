"""What a user waits for in a new process."""

import os
import statistics
import subprocess
import sys
from tempfile import TemporaryDirectory

from qpsvm._util.worker import THREAD_VARIABLES

RUNS = 3
IMPORT = "import qpsvm"
FIT = """import qpsvm, numpy as np
y = np.arange({rows}) % 2
qpsvm.fit(np.random.default_rng(0).normal(size=({rows}, 12)) + y[:, None] / 2, y, backend={backend!r})"""


def measure(threads: int) -> dict[str, float]:
    """Seconds from a program's first line to its last, imports included."""
    small = FIT.format(rows=300, backend="auto")
    env = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))

    def cold(code: str) -> float:
        with TemporaryDirectory() as cache:
            return _seconds(code, env | {"NUMBA_CACHE_DIR": cache})

    def warm(code: str) -> float:
        _seconds(code, env)
        return statistics.median(_seconds(code, env) for _ in range(RUNS))

    return {
        "import qpsvm": warm(IMPORT),
        "first fit in a new process, 300 rows": warm(small),
        "first fit ever (empty Numba cache), 300 rows": cold(small),
        "first fit ever, 10,000 rows": cold(FIT.format(rows=10_000, backend="auto")),
        "first fit ever with cvxopt, 300 rows": cold(FIT.format(rows=300, backend="cvxopt")),
    }


def _seconds(code: str, env: dict[str, str]) -> float:
    timed = f"import time\nstart = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", timed], env=env, text=True))

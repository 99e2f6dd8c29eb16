"""A child process that runs one call at a time, under limits on time and memory."""

import faulthandler
import math
import multiprocessing
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil
from joblib.externals import loky  # The standalone loky and this one would each claim the same start method.

T = TypeVar("T")

THREAD_VARIABLES = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")]
THREAD_VARIABLES += ["VECLIB_MAXIMUM_THREADS"]
POLL_SECONDS = 0.05
"""Between two looks at the child's memory. A look takes some 0.1 ms, so it does not disturb a timing."""
ORPHAN_SECONDS = 10
"""How long past its time limit a child lives when its parent is no longer there to kill it."""
MEMORY_SHARE = 0.9
"""The default memory limit, as a share of what is free: the child goes before the system has to choose a victim."""


class Stopped(Exception):
    """The child died, or was killed. The next call starts a new one."""


class TimedOut(Stopped):
    """The child was killed at its time limit."""


class Worker:
    """One loky process. `peak` is its peak resident memory during the last call, in bytes.

    With `children`, that includes the processes which it starts. Each look for them takes milliseconds.
    """

    def __init__(
        self,
        threads: int,
        *,
        memory: float | None = None,
        path: Sequence[str] = (),
        env: Mapping[str, str] = {},
        children: bool = False,
    ) -> None:
        self._children = children
        self._env = dict.fromkeys(THREAD_VARIABLES, str(threads)) | dict(env)
        self._memory = memory or MEMORY_SHARE * psutil.virtual_memory().available
        self._path = list(path)
        self._pool: Any = None
        self.peak = 0

    @property
    def running(self) -> bool:
        return self._pool is not None

    def call(self, function: Callable[..., T], *args: Any, limit: float = math.inf) -> T:
        """Return `function(*args)`, or raise its exception, or `Stopped`. Starting the child is outside `limit`."""
        try:
            if not self.running:
                self._start()
            return self._watch(function, args, limit)
        except loky.process_executor.TerminatedWorkerError as error:
            self.close()
            code = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
            raise Stopped(f"The process died: {code[1] if code else 'unknown cause'}.") from None
        except (Stopped, loky.BrokenProcessPool):
            self.close()
            raise

    def _start(self) -> None:
        # Dask's workers are daemons, which may have no children lest those be orphaned. Ours end with their parent.
        multiprocessing.current_process().daemon = False
        self._pool = loky.ProcessPoolExecutor(1, env=self._env, initializer=_set_up, initargs=(os.getpid(), self._path))
        self._process = psutil.Process(self._pool.submit(os.getpid).result())

    def _watch(self, function: Callable[..., T], args: tuple[Any, ...], limit: float) -> T:
        self.peak = 0
        with suppress(OSError):  # This resets VmHWM, Linux's exact peak: see proc(5).
            Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")
        deadline = time.monotonic() + limit
        future = self._pool.submit(_run, function, args, limit)
        while True:
            done = wait([future], POLL_SECONDS).done
            self.peak = max(self.peak, _own_peak(self._process), _with_children(self._process) if self._children else 0)
            if self.peak > self._memory:
                raise Stopped(
                    f"Out of memory: {self.peak / 2**30:.2f} GiB, over the limit of {self._memory / 2**30:.2f}."
                )
            if done:
                return future.result()
            if time.monotonic() > deadline:
                raise TimedOut(f"Killed after {limit:.3g} s.")

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(kill_workers=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _own_peak(process: psutil.Process) -> int:
    peaks = [0]
    with suppress(OSError, psutil.Error):
        peaks.append(process.memory_info().rss)
        status = Path(f"/proc/{process.pid}/status").read_text()
        peaks += [int(kib) * 1024 for kib in re.findall(r"VmHWM:\s*(\d+)", status)]
    return max(peaks)


def _with_children(process: psutil.Process) -> int:
    """What the process and its descendants hold now."""
    held = []
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                held.append(each.memory_info())
    # Until it starts its own program, a child shows its parent's memory.
    return sum(memory.rss for place, memory in enumerate(held) if not place or memory != held[0])


def _set_up(parent: int, path: list[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then kills the child.
    os.dup2(2, 1)  # What a solver prints must not land in the command's own output.
    sys.path[:0] = path
    # loky replaces a process that has grown by 300 MB, which would undo the warm-up.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)


def _run(function: Callable[..., T], args: tuple[Any, ...], limit: float) -> T:
    if math.isfinite(limit):  # This timer needs no GIL, so it also ends an orphan that hangs in compiled code.
        faulthandler.dump_traceback_later(limit + ORPHAN_SECONDS, exit=True)
    try:
        return function(*args)
    finally:
        faulthandler.cancel_dump_traceback_later()

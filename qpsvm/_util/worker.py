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
    """One loky process. `peak` is its peak resident memory during the last call, in bytes."""

    def __init__(
        self, threads: int, *, memory: float | None = None, path: Sequence[str] = (), env: Mapping[str, str] = {}
    ) -> None:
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
        proc = Path(f"/proc/{self._process.pid}")
        self.peak = 0
        with suppress(OSError):
            (proc / "clear_refs").write_text("5")  # Resets VmHWM, Linux's exact peak: see proc(5).
        deadline = time.monotonic() + limit
        future = self._pool.submit(_run, function, args, limit)
        while True:
            done = wait([future], POLL_SECONDS).done
            with suppress(OSError, psutil.Error):
                self.peak = max(self.peak, self._process.memory_info().rss)
                for kib in re.findall(r"VmHWM:\s*(\d+)", (proc / "status").read_text()):
                    self.peak = max(self.peak, int(kib) * 1024)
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

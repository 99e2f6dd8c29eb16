"""Running pieces of work on a few threads, within the user's limits.

These are Python threads around compiled loops that release the GIL. Numba's own threading layers are not used,
because one is unsafe after fork and another under concurrent callers.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any


class _Current(threading.local):
    failures: list[BaseException] | None = None
    """Shared by the threads of the job that this thread is working on, if any."""


_current = _Current()
_limit_lock = threading.Lock()
_limited: list[None] = []
_own_limits: dict[str, tuple[Any, int]] = {}
"""While `one_blas_thread` holds, each library with the number of threads that it had."""


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="qpsvm")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(
        before=_limit_lock.acquire, after_in_parent=_limit_lock.release, after_in_child=_limit_lock.release
    )


@lru_cache(maxsize=1)
def _loaded_blas(modules: int) -> list[Any]:
    """Looking takes milliseconds, and only an import can bring another library."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _blas() -> list[Any]:
    return _loaded_blas(len(sys.modules))


@cache
def _cores() -> int:
    """What the machine and the container's quota allow. Importing joblib takes 40 ms, which small fits never pay."""
    try:
        import joblib
    except RuntimeError:  # Python is shutting down, and starts no more threads.
        return 1
    return joblib.cpu_count()


def count() -> int:
    """The threads that a job may use: as many as BLAS may, so threadpoolctl and joblib govern qpsvm too."""
    if is_in_job():
        return 1
    limits = [_cores()]
    if hasattr(os, "sched_getaffinity"):  # It can narrow after the cores were counted.
        limits.append(len(os.sched_getaffinity(0)))
    if _blas():
        limits.append(max(_own_limits.get(each.filepath, (each, each.num_threads or 1))[1] for each in _blas()))
    limits += [int(v) for name in ("OMP", "NUMBA") if (v := os.environ.get(f"{name}_NUM_THREADS", "")).isdigit()]
    return max(1, min(limits))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small dense solves, where BLAS's threads gain nothing, and on a busy machine wait for each other's turns.

    The limit is the whole process's, so it is lifted when the last of the threads that want it is done.
    """
    with _limit_lock:
        for library in _loaded_blas(len(sys.modules)):
            if library.filepath not in _own_limits:
                _own_limits[library.filepath] = library, library.num_threads or 1
                library.set_num_threads(1)
        _limited.append(None)
    try:
        yield
    finally:
        with _limit_lock:
            _limited.pop()
            while _own_limits and not _limited:
                library, before = _own_limits.popitem()[1]
                library.set_num_threads(before)


def is_in_job() -> bool:
    """Whether this thread is one of several on a job. A job within a job gets no more."""
    return _current.failures is not None


def checkpoint() -> None:
    """Leave a long piece if another thread of the same job has failed or was interrupted."""
    if _current.failures:
        raise CancelledError


def spread(work: Callable[[int], None], pieces: int, threads: int, done: Callable[[], bool] = lambda: False) -> None:
    """Call work(0) to work(pieces - 1), on this thread and up to `threads - 1` others.

    `done` may tell that all results are in, which saves waiting for the other threads to report back.
    """
    if min(pieces, threads) <= 1:
        for piece in range(pieces):
            checkpoint()
            work(piece)
        return
    queue = iter(range(pieces))
    failures: list[BaseException] = []

    def drain() -> None:
        try:
            _current.failures = failures
            for piece in queue:
                checkpoint()
                work(piece)
        except BaseException as error:
            failures.append(error)
        finally:
            _current.failures = None

    helpers = []
    with suppress(RuntimeError):  # Python starts no thread once it is shutting down, and this one can do it all.
        helpers = [_pool().submit(drain) for _ in range(min(pieces, threads) - 1)]
    try:
        drain()
        started = [helper for helper in helpers if not helper.cancel()]
        if not done():
            wait(started)
    except BaseException as error:
        failures.append(error)
        raise
    if failures:
        raise next((error for error in failures if isinstance(error, KeyboardInterrupt)), failures[0])

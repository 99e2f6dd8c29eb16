"""Running pieces of work on a few threads, within the user's limits.

These are Python threads around compiled loops that release the GIL. Numba's own threading layers are not used,
because one is unsafe after fork and another under concurrent callers.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, lru_cache
from typing import Any

from qpsvm.cgroups import container_cores


class _Current(threading.local):
    failures: list[BaseException] | None = None
    """Shared by the threads of the job that this thread is working on, if any."""


_current = _Current()
_before_limit: list[int] = []
"""For each limit on BLAS that now holds, the threads that the user gave it."""


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="qpsvm")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@lru_cache(maxsize=1)
def _loaded_blas(modules: int) -> Any:
    """Looking takes milliseconds, and only an import can bring another library."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _blas() -> list[Any]:
    """Those that can have threads. cvxopt brings one that cannot."""
    libraries = _loaded_blas(len(sys.modules)).lib_controllers
    return [each for each in libraries if getattr(each, "threading_layer", "") not in ("disabled", "sequential")]


def _blas_threads() -> int:
    """As the user has set them. The least counts, because a limit misses each library that is loaded after it."""
    return min(_before_limit[:1] or [library.num_threads or 1 for library in _blas()] or [sys.maxsize])


@cache
def _cores() -> int:
    """What the machine and the container's quota allow. Importing joblib takes 40 ms, which small fits never pay."""
    try:
        import joblib
    except RuntimeError:  # Python is shutting down, and starts no more threads.
        return 1
    return min([joblib.cpu_count(), *container_cores()])  # joblib sees only a quota on the root group.


def count() -> int:
    """The threads that a job may use: as many as BLAS may, so threadpoolctl and joblib govern qpsvm too."""
    if is_in_job():
        return 1
    limits = [_cores()]
    if hasattr(os, "sched_getaffinity"):  # It can narrow after the cores were counted.
        limits.append(len(os.sched_getaffinity(0)))
    limits.append(_blas_threads())
    limits += [int(v) for name in ("OMP", "NUMBA") if (v := os.environ.get(f"{name}_NUM_THREADS", "")).isdigit()]
    return max(1, min(limits))


def one_blas_thread() -> AbstractContextManager[None]:
    """For small dense solves, where BLAS's threads gain nothing, and on a busy machine wait for each other's turns."""
    return _blas_limit(1)


def allowed_blas_threads() -> AbstractContextManager[None]:
    """For large ones. BLAS knows nothing of a quota, nor of a limit that was set before it was loaded."""
    return _blas_limit(min(_blas_threads(), _cores()))


@contextmanager
def _blas_limit(most: int) -> Iterator[None]:
    """The limit is the whole process's, so only the main thread sets it: two would restore each other's values."""
    import scipy.linalg  # noqa: F401  (The solve would load its BLAS, too late for the limit.)

    is_main = threading.current_thread() is threading.main_thread()
    libraries = _loaded_blas(len(sys.modules)).lib_controllers if is_main else []
    if all((library.num_threads or 1) <= most for library in libraries):
        yield
        return
    _before_limit.append(_blas_threads())
    try:
        with _loaded_blas(len(sys.modules)).limit(limits=most):
            yield
    finally:
        _before_limit.pop()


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

"""The memory budget: what this process can still allocate, under the machine's, container's and its own limits."""

import os
from contextlib import suppress
from time import monotonic

from qpsvm.cgroups import container_room
from qpsvm.errors import InputError, TooLargeError

SHARE = 0.8
"""The part of the free memory that one job may plan to use. The rest is for what the estimates leave out."""
ALWAYS_FITS = 16 << 20
"""Requests below this are not worth the system calls."""
SMALL_SHARE, RECENT_SECONDS = 0.1, 2.0
"""Nor are those for this part of what was free so recently. Looking takes a millisecond, as a small fit does."""

_last_look = [0.0, 0.0]


def budget() -> int:
    """The bytes that one job may use. QPSVM_MEMORY_GIB lowers it."""
    _last_look[:] = monotonic(), (room := _room())
    return _capped(room)


def _room() -> float:
    import psutil

    free = [psutil.virtual_memory().available, *container_room()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(limit - taken)
    return max(SHARE * min(free), 0)


def _capped(room: float) -> int:
    stated = os.environ.get("QPSVM_MEMORY_GIB") or "inf"
    with suppress(ValueError):
        if float(stated) > 0:
            return int(min(room, float(stated) * 2**30))
    raise InputError(f"QPSVM_MEMORY_GIB must be a positive number of GiB, not {stated!r}.")


def fits(n_bytes: float) -> bool:
    if n_bytes <= ALWAYS_FITS:
        return True
    when, room = _last_look
    is_small = n_bytes <= SMALL_SHARE * room and monotonic() - when < RECENT_SECONDS
    return n_bytes <= (_capped(room) if is_small else budget())


def require(n_bytes: float, what: str, advice: str, afresh: bool = True) -> None:
    """Raise TooLargeError unless `n_bytes` fit in the budget. Unless it is to look `afresh`, it may go by `fits`."""
    if (afresh or not fits(n_bytes)) and n_bytes > ALWAYS_FITS and n_bytes > budget():
        raise TooLargeError(f"{what} ({n_bytes / 2**30:,.2f} GiB; {budget() / 2**30:,.2f} GiB available). {advice}")

"""How loops are compiled. Importing this loads Numba, so other modules reach such loops only when they need them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core import event

from qpsvm._util.deadline import Deadline
from qpsvm._util.machine_code import Cache

Deadline.compiling = event.TimingListener()
event.register("numba:compile", Deadline.compiling)

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_jit: Any = njit
inline: Any = _jit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
"""For a function that only compiled code calls."""
nested: Any = _jit(no_cpython_wrapper=True, **_OPTIONS)
"""The same, for one that is too long to copy into each of its callers."""
unordered: Any = _jit(forceinline=True, no_cpython_wrapper=True, fastmath={"reassoc", "contract"}, **_OPTIONS)
"""As `inline`, for one whose sums may be taken in any order, and so in vector registers."""


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, and cache on disk where some folder is writable. The caller allocates all arrays."""
    dispatcher = _jit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # No folder is writable, or the source cannot be read.
        dispatcher._cache = Cache(function)
    return dispatcher

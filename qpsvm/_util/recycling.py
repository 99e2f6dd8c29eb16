"""Large arrays that a long job needs again and again. A fresh page costs several times as much as writing to it."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from qpsvm._util.arrays import Array

FROM_SIZE = 1 << 16
"""Floats below which the allocator reuses its memory by itself."""


class _Current(threading.local):
    unused: list[Array] | None = None


_current = _Current()


class _Lease:
    """Every view of the array keeps this alive, so its end shows that nobody can read the array any more."""

    def __init__(self, array: Array) -> None:
        self.array, self.__array_interface__ = array, array.__array_interface__


@contextmanager
def recycling() -> Iterator[None]:
    """Within it, `empty` gives this thread the memory of its earlier arrays, once those have gone."""
    before, _current.unused = _current.unused, []
    try:
        yield
    finally:
        _current.unused.clear()
        _current.unused = before


def empty(size: int, dtype: type = np.float64) -> Array:
    unused = _current.unused
    if unused is None or size < FROM_SIZE or dtype is not np.float64:
        return np.empty(size, dtype)
    sizes = [len(each) for each in unused]
    array = unused.pop(sizes.index(size)) if size in sizes else np.empty(size)
    del unused[:-1]  # Sizes that do not come again must not pile up.
    lease = _Lease(array)
    weakref.finalize(lease, unused.append, array)
    return np.asarray(lease)

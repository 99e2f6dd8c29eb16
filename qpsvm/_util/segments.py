"""Many short vectors, held end to end in one array."""

from typing import Any

import numpy as np

from qpsvm._util.arrays import Array, Index


class Segments:
    """Segment k is the entries from starts[k] up to starts[k + 1]. None is empty."""

    def __init__(self, sizes: Any) -> None:
        self.sizes: Index = np.asarray(sizes, np.intp)
        self.count = len(self.sizes)
        self.longest = int(self.sizes[self.sizes.argmax()]) if self.count else 0
        self.starts: Index = np.zeros(self.count + 1, np.intp)
        self._firsts = self.starts[:-1]
        np.add.accumulate(self.sizes, out=self.starts[1:])

    def __getitem__(self, k: int) -> slice:
        return slice(self.starts[k], self.starts[k + 1])

    def take(self, chosen: Index) -> tuple["Segments", Index]:
        """The chosen segments, end to end, and the entries that they hold."""
        taken = Segments(self.sizes[chosen])
        return taken, np.arange(taken.starts[-1]) + taken.each(self.starts[chosen] - taken._firsts)

    def each(self, values: Any) -> Any:
        """For each entry, its segment's value. A lone segment's is left for NumPy to broadcast."""
        return values if self.count == 1 else values.repeat(self.sizes)

    def sum(self, values: Any) -> Any:
        return np.add.reduceat(values, self._firsts)

    def max(self, values: Any) -> Any:
        return np.maximum.reduceat(values, self._firsts)

    def typical(self, sizes: Array) -> Array:
        """The median of each segment's sizes that are not zero, which no outlier inflates."""
        if not np.count_nonzero(sizes != sizes[0]):
            return sizes[self._firsts]
        if self.count == 1:
            positive = np.sort(sizes[sizes > 0])
            return (positive[len(positive) // 2, None] + positive[(len(positive) - 1) // 2]) / 2
        order, owner = sizes.argsort(), self.each(np.arange(self.count, dtype=np.min_scalar_type(self.count)))
        ordered = sizes[order[owner[order].argsort(kind="stable")]]  # That sort of small integers takes linear time.
        counts, last = np.maximum(self.sum(sizes > 0), 1), self.starts[1:] - 1
        return (ordered[last - counts // 2] + ordered[last - (counts - 1) // 2]) / 2

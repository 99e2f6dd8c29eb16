"""The float64 rows of K that a small QP keeps. Half of the variables in working sets never move, and need none."""

from typing import Any

from qpsvm._util.jit import nested
from qpsvm.kernel.compiled.rows import AT_ONCE, STORED, Source, evaluate
from qpsvm.solving.active_set import Rows
from qpsvm_backends._decomposition import costs
from qpsvm_backends._decomposition.small import space as at
from qpsvm_backends._decomposition.small.space import Space


@nested
def fetch(source: Source, own: Any, rows: Rows, variables: Any, size: int, space: Space) -> float:
    """Evaluate the rows that the first `size` variables lack. Returns the nanoseconds that it took, roughly."""
    before, wanted, count = int(space.state[at.FETCHED]), space.indices[at.WANTED], 0
    for place in range(size):
        row = rows.of[variables[place]]
        if rows.slot[row] < 0:
            rows.slot[row], wanted[count] = before + count, own[row]
            count += 1
    for done in range(0, count, AT_ONCE):
        part = wanted[done : min(done + AT_ONCE, count)]
        evaluate(source, own, space.panels, part, space.K[(before + done) * rows.stride :], rows.stride)
    space.state[at.FETCHED] += count
    space.state[at.EVALUATED] += count * len(own)
    return count * len(own) * (costs.GATHER + costs.KERNEL * source.d * (source.term != STORED))

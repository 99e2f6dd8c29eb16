"""What the compiled loop is given: its rules, the QPs' arrays, and each thread's own space."""

from typing import Any, NamedTuple

import numpy as np

from qpsvm._util import recycling
from qpsvm._util.arrays import Array, Index, Mask, read_only
from qpsvm.kernel.compiled.engine import aligned, padded
from qpsvm.kernel.compiled.rows import AT_ONCE, Source
from qpsvm.solving.active_set import Factor, empty_factor
from qpsvm_backends._decomposition.selection import BINS

MOST_MEMBERS = 6143
"""The side of the largest factor, which takes 290 MiB. An odd one keeps its rows out of each other's cache sets."""

FEW_MEMBERS = 4
"""A working set of up to one in so many rows has its block evaluated by itself. A larger one has whole rows fetched."""

X, LOW, HIGH, SCORE, BASE, RIDGE, LENGTH, SPARE = range(8)
"""The rows of `Space.floats`. LENGTH is the row norm, and there are two spare ones."""
GROUP, ROW, SLOT, ACTIVE, MEMBERS, OTHERS, WANTED, IN_BLOCK, COLUMNS, PART = range(10)
"""The rows of `Space.indices`. COLUMNS holds the members' rows, and PART those as rows of K."""

# The entries of `Space.state`.
CURRENT, BOUND, FETCHED, EVALUATED = range(4)
"""The QP that the thread is on; whose rows of K it has, counting those alike from 1, and how many; and its kernel
values so far."""
LOADED, STRIDE, SCALE = range(4, 7)
"""The float32 block: its variables, the room in each row, and what its entries are to be multiplied by."""
NOISE, DRIFT = range(7, 9)
"""The rounding of the scores: their own, and what they took over from earlier QPs of their chain."""
BEGUN, STEPS, VIOLATION, TOLERANCE = range(9, 13)
"""Whether the QP has begun, its SMO steps, and two figures in margins. From here on, each QP starts at zero."""
LOWEST, IDLE, CRAWLED = range(13, 16)
"""SMO's record: the violation when it last halved, the rounds since, and the nanoseconds of steps beyond the usual."""
PIVOTING, TURNS, POLISHED, FIELDS = range(16, 20)
"""The active-set method's: the nanoseconds left of its turn, its turns so far, and whether this is the last."""


class Rules(NamedTuple):
    variables: int
    """The most that any QP has."""
    gap: float
    """The relative duality gap to reach."""
    worst_noise: float
    """It gives up once rounding moves the scores by so many margins."""
    steps: float
    pivots: bool
    polish_up_to: int
    """Variables up to which pivots always finish."""
    finish_up_to: int
    """Variables up to which it goes on once the optimum is known to be w = 0."""
    rank: int
    """A bound on that of K + D."""
    chunk: int
    """QPs that a thread takes at a time, so that two seldom write to one cache line."""
    alike: int
    """`Batch.alike`."""
    fresh: float
    fewest_fresh: int
    """New variables in each working set: over the root of n, and at least."""


class Problems(NamedTuple):
    rows: Index
    row_starts: Index
    place: Index
    row_norm: Array
    growth: Array
    tol: Array
    """In margins. A QP whose entry is zero is left out."""
    gradient: Array
    """At the start, and then at the end. Empty if it is not known."""
    alpha: Array
    solved: Mask
    iterations: Index


class Space(NamedTuple):
    """Room for any one of the QPs."""

    state: Array
    floats: Array
    indices: Index
    chosen: Mask
    ends: Array
    level: Array
    shares: Array
    panels: Array
    part: Index
    """The row PART, read-only as a QP's rows are."""
    part_panels: Array
    strip: Array
    """For some rows of the members' block, in float64."""
    K: Array
    kept: Array
    """The same array, read-only as a stored K is."""
    block: Any
    work: Any
    factor: Factor


def peak_bytes(variables: int, rows: int) -> float:
    """Of a `Space` whose every variable is free: K, the float32 block and the factor."""
    return 8 * rows**2 + 4 * variables**2 + 8 * min(variables, MOST_MEMBERS) ** 2


def new_space(source: Source, variables: int, rows: int, equalities: int) -> Space:
    """The large arrays are parts of one, whose pages take no memory until they are written."""
    room, groups, side = max(variables, rows) + 1, equalities + 1, min(variables | 1, MOST_MEMBERS)
    wide = padded(variables + 1, np.float32) + padded(1, np.float32)
    panels_end = padded(source.workspace(rows), np.float64)
    part_end = panels_end + padded(source.workspace(rows), np.float64)
    strip_end = part_end + AT_ONCE * padded(room, np.float64)
    K_end = strip_end + rows * (padded(rows, np.float64) + padded(1, np.float64))
    work_end = K_end + (3 + 2 * groups) * wide // 2
    block_end = work_end + (variables + 1) * wide // 2
    large, state = aligned(block_end + side**2, np.float64, recycling.empty), np.zeros(FIELDS)
    K, R, state[CURRENT] = large[strip_end:K_end], large[block_end:].reshape(side, side), -1
    indices, panels = np.empty((PART + 1, room), np.intp), large[:panels_end]
    return Space(
        state, np.zeros((SPARE + 2, room)), indices, np.zeros(variables, bool), np.empty((groups, 4)), np.empty(groups),
        np.empty((2 * groups, BINS + 1)), panels, read_only(indices[PART]), large[panels_end:part_end],
        large[part_end:strip_end], K, read_only(K), large[work_end:block_end].view(np.float32),
        large[K_end:work_end].view(np.float32), empty_factor(R, variables, equalities),
    )  # fmt: skip

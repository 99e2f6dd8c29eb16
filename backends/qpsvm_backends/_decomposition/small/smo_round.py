"""One round of SMO: choose a working set, have its block in float32, step, and see whether pivots would be cheaper."""

from typing import Any

import numpy as np

from qpsvm._util.jit import inline, nested
from qpsvm.kernel.compiled.rows import AT_ONCE, WIDTH, Source, bind, evaluate, stride_of
from qpsvm.kernel.compiled.simd import count_of, item
from qpsvm.kernel.gram import NEGLIGIBLE_SINGLE
from qpsvm.solving.active_set import PIVOTS, Point, Rows, diagonal, start_of
from qpsvm_backends._decomposition import costs
from qpsvm_backends._decomposition.selection import choose, shrink
from qpsvm_backends._decomposition.small import space as at
from qpsvm_backends._decomposition.small.fetching import fetch
from qpsvm_backends._decomposition.small.space import Rules, Space
from qpsvm_backends._decomposition.steps import BLIND, LIMIT, descend

REDUCTION, WHOLE_REDUCTION = 0.1, 1e-2
"""A working set is solved until its violation is this part of the QP's. The second figure is for a set that holds
every variable, from where pivots are the quicker way on. At 0.05 chains gain 3% and lone QPs lose as much."""
SLACK = 0.25
"""A variable that its score holds at a bound by so many violations stays out of the next working set."""
PATIENCE = 0.025
"""`costs.PATIENCE` where pivots cost no Python."""
SPARE_MEMBERS, SCALE_RANGE = 1.5, 1e6
"""A block is kept while it has at most so many times the wanted variables, and their diagonal fits its scale."""
TURN_LENGTH = 3
"""The active-set method's first turn, against its expected cost. Each later one is that much longer."""


@inline
def select(rules: Rules, point: Point, space: Space, violation: float, free: int) -> int:
    """List the working set as the members, and return its size."""
    n, members, near = len(point.x), space.indices[at.MEMBERS], space.indices[at.COLUMNS]
    fresh = max(rules.fewest_fresh, int(rules.fresh * np.sqrt(n)), free // 4)
    for v in range(n):
        near[v] = v
    size = n if n <= 1.5 * fresh else shrink(point, near[:n], SLACK * violation)
    if size > free + 1.5 * fresh:
        others, shares = space.indices[at.OTHERS], space.shares[: 2 * len(point.level)]
        return choose(
            point, near[:size], violation, near[:0], free, n, fresh, space.chosen, members[:n], others, shares
        )
    for place in range(size):
        members[place] = near[place]
    return size


@nested
def _write_row(space: Space, i: int, entries: Any, ridge: float) -> None:
    stride, shrinkage = int(space.state[at.STRIDE]), 1 / space.state[at.SCALE]
    to = space.block[i * stride : (i + 1) * stride]
    for j in range(len(entries)):
        to[j] = entries[j] * shrinkage if abs(entries[j]) * shrinkage > NEGLIGIBLE_SINGLE else 0.0
    for j in range(len(entries), stride):
        to[np.uintp(j)] = 0.0
    to[i] += ridge * shrinkage


@inline
def _load_block(source: Source, own: Any, rows: Rows, space: Space, size: int, n: int) -> int:
    """Make the block hold the members' K + D. Where it can, it keeps the last round's, which join the members.

    Returns their new number.
    """
    state, block, known, entries = space.state, space.block, space.chosen, space.floats[at.SPARE]
    members, in_block, columns = space.indices[at.MEMBERS], space.indices[at.IN_BLOCK], space.indices[at.COLUMNS]
    kept = joined = int(state[at.LOADED])
    longest = 0.0
    for i in range(kept):
        known[in_block[i]] = True
    for i in range(size):
        in_block[joined], longest = members[i], max(longest, space.floats[at.LENGTH, members[i]] ** 2)
        joined += not known[members[i]]
    for i in range(kept):
        known[in_block[i]] = False
    if joined > SPARE_MEMBERS * size or joined >= state[at.STRIDE] or longest > SCALE_RANGE * state[at.SCALE]:
        kept, state[at.SCALE] = 0, longest if longest > 0 else 1.0
        state[at.STRIDE] = stride_of(min(int(SPARE_MEMBERS * size), n) + 1, count_of(block))
    size, stride = joined if kept else size, int(state[at.STRIDE])
    for i in range(size):
        in_block[i] = members[i] = in_block[i] if kept else members[i]
        columns[i] = rows.of[members[i]]
    wanted, count = space.indices[at.WANTED], 0
    for i in range(kept, size):
        if rows.slot[columns[i]] < 0:
            wanted[count] = i
            count += 1
            continue
        row = start_of(rows, columns[i])
        for j in range(size):  # Apart from the gathering, the rest goes through vector registers.
            entries[j] = item(rows.K, row + item(columns, j))
        _write_row(space, i, entries[:size], rows.ridge[members[i]])
    if count:
        for i in range(size):
            space.indices[at.PART, i] = own[columns[i]]
        bind(source, space.part[:size], space.part_panels)
    for done in range(0, count, AT_ONCE):
        some, wide = wanted[done : min(done + AT_ONCE, count)], size + -size % WIDTH
        for k in range(len(some)):
            space.indices[at.OTHERS, k] = space.part[some[k]]
        evaluate(source, space.part[:size], space.part_panels, space.indices[at.OTHERS, : len(some)], space.strip, wide)
        for k in range(len(some)):
            _write_row(space, some[k], space.strip[k * wide : k * wide + size], rows.ridge[members[some[k]]])
    state[at.EVALUATED] += count * size
    for i in range(kept):
        for j in range(kept, size):
            block[np.uintp(i * stride + j)] = item(block, j * stride + i)
    state[at.LOADED] = size
    return size


@inline
def _pair_step(point: Point, rows: Rows, u: int, v: int, apart: float) -> bool:
    """Raise x[u] and lower x[v] to a bound, if their scores stay `apart` all the way there."""
    x, cross = point.x, rows.K[start_of(rows, rows.of[u]) + rows.of[v]]
    up, down = point.high[u] - x[u], x[v] - point.low[v]
    if not min(up, down) * abs(diagonal(rows, u) + diagonal(rows, v) - 2 * cross) < apart:
        return False
    x[u], x[v] = point.high[u] if up <= down else x[u] + down, point.low[v] if down <= up else x[v] - up
    return True


@nested
def smo_round(source: Source, own: Any, rules: Rules, point: Point, rows: Rows, space: Space, size: int,
              violation: float, margin: float, target: float, unit: float) -> float:  # fmt: skip
    """Move x, and fetch the rows that `propagate` will need. Returns the nanoseconds that it took, roughly.

    Against `unit`, the violation shows whether the variables have settled.
    """
    state, floats, members, n, free = space.state, space.floats, space.indices[at.MEMBERS], len(point.x), 0
    # Without an equality, one more variable that has no cost and no bounds lets a pair step move a single alpha.
    size = _load_block(source, own, rows, space, size, n)
    q, lanes = size + (len(point.level) > point.equalities), count_of(space.block)
    members[size], point.group[n], floats[at.X, n] = n, point.equalities, 0.0
    point.low[n], point.high[n], point.score[n] = -np.inf, np.inf, 0.0
    stride, scale = int(state[at.STRIDE]), state[at.SCALE]
    work = space.work[: (3 + 2 * len(point.level)) * (q + -q % lanes)]
    for place in range(size * stride, q * stride):
        space.block[place] = 0.0
    for place in range(len(work)):
        work[place] = 0.0
    for place in range(size):
        v = members[place]
        floats[at.SPARE, place], free = (
            point.score[v],
            free + (point.low[v] < point.x[v]) * (point.x[v] < point.high[v]),
        )

    per_step, usual = costs.STEP * (size + costs.STEP_OVERHEAD), costs.FEWEST_STEPS * size
    by_pivots = costs.of_pivots(min(max(free, size // 4), rules.rank), len(rows.slot), violation / margin)
    patience = usual + max(PATIENCE * by_pivots - state[at.CRAWLED], 0.0) / per_step if rules.pivots else np.inf
    limit = min(patience, costs.SLICE / per_step, rules.steps - state[at.STEPS] - space.factor.state[PIVOTS])
    aim = min(max(target / 2, (REDUCTION if size < n else WHOLE_REDUCTION) * violation), violation / 2)
    wider = Point(floats[at.X], point.low, point.high, point.score, point.group, point.ends, point.level,
                  point.equalities)  # fmt: skip
    steps, why, riser, faller = descend(space.block, stride, scale, members[:q], wider, margin, work, aim, int(limit))
    apart = point.score[riser] - point.score[faller]
    movers, moved = space.indices[at.OTHERS], np.intp(0)  # For a literal, Numba would compile `fetch` again.
    for place in range(size):
        v = movers[moved] = members[place]
        point.score[v] = floats[at.SPARE, place]
        moved += (point.x[v] != rows.base[v]) | ((why == BLIND) & ((v == riser) | (v == faller)))
    spent, fetching = steps * per_step + costs.GATHER * size * size, fetch(source, own, rows, movers, moved, space)
    state[at.STEPS] += steps
    state[at.CRAWLED] += max(steps - usual, 0) * per_step
    if not rules.pivots:
        return spent + fetching

    # A step too long for float32 is often between twins, which one step in float64 settles.
    is_blind, is_idle = why == BLIND, why != BLIND and steps == 0
    if is_blind and max(riser, faller) < n and steps < limit and _pair_step(point, rows, riser, faller, apart):
        state[at.STEPS], state[at.IDLE] = state[at.STEPS] + 1, 0.0
        state[at.CRAWLED] += spent
        is_blind = state[at.CRAWLED] > TURN_LENGTH * by_pivots
    rounds_left = np.log(violation / target) / np.log(1 / REDUCTION)
    by_smo = rounds_left * (spent + costs.of_round(n, len(rows.slot), free))
    is_crawling = why == LIMIT and patience <= limit
    if is_blind or is_crawling or is_idle or (violation < costs.SETTLED * unit and by_smo > by_pivots):
        state[at.TURNS] += 1
        state[at.PIVOTING] = TURN_LENGTH * state[at.TURNS] * by_pivots
    return spent + fetching

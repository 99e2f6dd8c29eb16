"""A monotone active-set method on a dense block: Newton steps on the free variables, each stopped at the first bound.

It works on x = s a, between `low` and `high`, with the matrix K and the gradient g. Each step keeps the groups' sums.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import cho_solve, cholesky, qr_delete, solve_triangular

from qpsvm._util import threads
from qpsvm._util.arrays import EPS, Array, Index, Mask, mix
from qpsvm._util.deadline import Deadline
from qpsvm._util.schur import Schur

DUST = 8 * EPS
"""A step that ends this near to a bound, relative to its length and origin, has reached it."""
PATIENCE = 6
"""Steps in a row that change no bound. The first is exact but for rounding, so more than a few achieve nothing."""


class FreeSet:
    """The free variables, and a Cholesky factor R of their block that is updated as they come and go.

    The factored matrix adds a constant within each group, which no feasible step feels, and a ridge. Where the block
    is singular, the ridge turns the Newton step into a long move along a null direction, which ends at a bound.
    """

    def __init__(self, K: Array, group: Index) -> None:
        self.K, self.group = K, group
        size = np.abs(K.diagonal())
        self.constant = float(np.median(size)) or float(np.abs(K).max()) or 1e-150
        self.ridge = 4 * EPS * (size + self.constant)
        self.members: Index = np.empty(0, np.intp)
        self.R = np.empty((0, 0))

    def _matrix(self, rows: Index, columns: Index) -> Array:
        return self.K[rows[:, None], columns] + self.constant * (self.group[rows, None] == self.group[columns])

    def become(self, free: Mask) -> None:
        """Make the variables of this mask the members."""
        leaving = (~free[self.members]).nonzero()[0]
        joining = np.setdiff1d(free.nonzero()[0], self.members, assume_unique=True)
        if len(leaving) + len(joining) > 2 or len(self.members) < 64:
            return self._factor(free.nonzero()[0])
        for at in leaving[::-1]:
            identity = np.eye(len(self.R), order="F")
            self.R = qr_delete(identity, self.R, at, which="col", overwrite_qr=True, check_finite=False)[1][:-1]
            self.members = np.delete(self.members, at)
        for new in joining:
            self.members = np.append(self.members, new)
            column = self._matrix(self.members, self.members[-1:])[:, 0]
            above = solve_triangular(self.R, column[:-1], trans="T", check_finite=False)
            pivot = column[-1] + self.ridge[new] - above @ above
            if pivot <= 0:
                return self._factor(free.nonzero()[0])
            R = np.zeros((len(column), len(column)), order="F")
            R[:-1, :-1], R[:-1, -1], R[-1, -1] = self.R, above, pivot**0.5
            self.R = R

    def _factor(self, members: Index) -> None:
        self.members = members
        while len(members):
            H = self._matrix(members, members)
            H.flat[:: len(H) + 1] += self.ridge[members]
            try:
                self.R = cholesky(H.T, overwrite_a=True, check_finite=False)
                return
            except np.linalg.LinAlgError:
                self.ridge = self.ridge * 8

    def newton(self, residual: Array) -> Array:
        """The step on the members that cancels `residual` and keeps each group's sum."""
        group = self.group[self.members]
        A = (np.unique(group)[:, None] == group).astype(float)
        solved = cho_solve((self.R, False), np.vstack([-residual, A]).T, check_finite=False).T
        try:
            step = Schur(A, solved[1:]).constrain(solved[0], 0.0)[0]
        except np.linalg.LinAlgError:
            return np.zeros(len(group))
        share = A * np.abs(step)  # What rounding left of the sums is taken from where it does least harm.
        return step - mix(A @ step / np.maximum(share.sum(axis=1), 1e-300), share)


def minimise(
    K: Array, x: Array, g: Array, low: Array, high: Array, group: Index, target: float, steps: int, deadline: Deadline
) -> int:
    """Improve x in place until no pair violates by more than `target`. Returns the steps taken."""
    free_set, idle = FreeSet(K, group), 0
    groups = [group == each for each in np.unique(group)]
    # Without upper bounds the steps may follow a ray, and the caller must look before rounding takes over.
    far = 1e3 * np.abs(x).sum() if x.any() and np.isinf(high - low).any() else np.inf
    for taken in range(steps):
        threads.checkpoint()
        rises, falls = x < high, x > low
        free = rises & falls
        pairs = [(np.where(rises & each, g, np.inf), np.where(falls & each, g, -np.inf)) for each in groups]
        up, down = max(pairs, key=lambda pair: pair[1].max() - pair[0].min())
        violation = down.max() - up.min()
        if not violation > target or idle >= PATIENCE or np.abs(x).sum() > far or deadline.passed:
            return taken

        pair = np.array([up.argmin(), down.argmax()])
        residual = g.copy()
        for each in groups:
            residual[each] -= g[free & each].mean() if (free & each).any() else g[pair].mean()
        # Another variable is let go only once the free ones are in balance, or that would cycle.
        moving = free.copy()
        if idle >= 2 or np.abs(residual[free]).max(initial=0.0) < violation / 100:
            moving[pair if not free[group == group[pair[0]]].any() else pair[np.abs(residual[pair]).argmax()]] = True
        free_set.become(moving)
        members = free_set.members
        if not _advance(K, x, g, low, high, members, free_set.newton(residual[members]), residual):
            _advance(K, x, g, low, high, pair, np.array([1.0, -1.0]), residual)
        idle = idle + 1 if (free == ((x < high) & (x > low))).all() and (rises == (x < high)).all() else 0
    return steps


def _advance(K: Array, x: Array, g: Array, low: Array, high: Array, moving: Index, way: Array, residual: Array) -> bool:
    """Move to the lowest point along `way` inside the box. False if that is no move."""
    if not 0 < (size := np.abs(way).max(initial=0.0)) < np.inf:
        return False
    way = way / size
    rows, start = K[moving], x[moving]
    bound = np.where(way > 0, high[moving], low[moving])
    with np.errstate(all="ignore"):
        room = np.where(way != 0, (bound - start) / way, np.inf)
    slope, curvature = residual[moving] @ way, mix(way, rows)[moving] @ way
    # Curvature below its own rounding error is not known to be zero. This also keeps a ray finite.
    unknown = EPS * (np.abs(way) @ np.sqrt(np.abs(K.diagonal()[moving]))) ** 2 / 16
    length = min(room.min(), -slope / max(curvature, unknown, 1e-100 * abs(slope), 1e-300))
    if not length > 0:
        return False
    end = start + length * way
    arrived = (way != 0) & (np.abs(end - bound) <= DUST * (np.abs(start) + length))
    x[moving] = end = np.clip(np.where(arrived, bound, end), low[moving], high[moving])
    g += mix(end - start, rows)
    return bool((end != start).any())

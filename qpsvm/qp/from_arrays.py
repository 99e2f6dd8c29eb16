"""From the arrays that general solvers take to the QP of `problem.py`, where they have its shape.

minimise x'Px / 2 + q'x subject to A x = b and lb <= x <= ub
"""

from __future__ import annotations

from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Array, Index, as_floats, checked_csr, is_sparse, name_of, one_each, sum_by
from qpsvm._util.segments import Segments
from qpsvm.errors import InputError
from qpsvm.kernel.gram import MatrixGram, symmetric
from qpsvm.qp.feasibility import FEASIBLE
from qpsvm.qp.problem import QP

LARGEST = 1e100
"""The objective has products of three entries, which must stay within float64. A larger bound stands for none."""
DIGITS = 13
"""Those in which two coefficients of an equality must agree, to be of one size."""
LEAST_MARGIN = 1e-4
"""The smallest unit of violations, as a part of what the totals make one variable add to the gradient."""


def from_arrays(P: Any, q: Any, A: Any, b: Any, lb: Any, ub: Any) -> QP:
    K = _symmetric(P)
    p, upper = finite(vector(q, "q", len(K)), "q"), _upper(lb, ub, len(K))
    sign, group, total = _equalities(*system(A, b, len(K), "A", "b"))
    group, total = _reachable(sign, group, total, upper)
    K *= sign
    K *= sign[:, None]
    gram, index = _kernel_rows(K)
    curvature = _typical(gram.row_norm[index][upper > 0]) ** 2
    if total.any() and not p.any() and curvature:  # As in the nu models, the solution sets the unit of violations.
        return QP(gram, p, upper, sign, index, group, total, None, _typical(upper) * curvature)
    least = LEAST_MARGIN * curvature * float(np.abs(total).sum()) / len(p)
    margin = max(_size_of_scores((sign * p)[upper > 0], group[upper > 0], len(total)), least)
    return QP(gram, p, upper, sign, index, group, total, margin or 1.0)


def dense(values: Any, name: str) -> Array:
    """Of a NumPy, SciPy or cvxopt matrix, or of nested lists."""
    if all(hasattr(values, part) for part in ("I", "J", "V", "CCS")):  # NumPy cannot read cvxopt's spmatrix.
        from scipy.sparse import coo_array

        entries, *places = (np.array(list(part)) for part in (values.V, values.I, values.J))
        values = coo_array((entries, tuple(place.astype(np.intp) for place in places)), shape=values.size)
    if is_sparse(values):
        shape = " x ".join(f"{side:,}" for side in values.shape)
        memory.require(
            16 * np.prod(values.shape, dtype=float), f"{name} is made dense, {shape}", "Use fewer variables."
        )
        values = checked_csr(values, name).toarray()
    return as_floats(values, name)


def vector(values: Any, name: str, n: int, per: str = "variable") -> Array:
    """A new one, from a row, a column, or one number for all."""
    array = dense(values, name)
    return np.full(n, array.item()) if array.size == 1 else one_each(array.squeeze(), name, n, per).copy()


def finite(array: Array, name: str) -> Array:
    if array.size and not max(array.max(), -array.min()) < LARGEST:
        at = np.unravel_index(np.argmin(np.abs(array) < LARGEST), array.shape)
        raise InputError(f"{name} contains {name_of(array[at])} at {list(map(int, at))}. Replace it, or scale the QP.")
    return array


def system(matrix: Any, side: Any, n: int, name: str, side_name: str) -> tuple[Array, Array]:
    """The rows and the right-hand side of some constraints. None, or an empty array, stands for no rows."""
    rows, values = (dense([] if each is None else each, what) for each, what in ((matrix, name), (side, side_name)))
    if bool(rows.size) != bool(values.size):
        given, missing = (name, side_name) if rows.size else (side_name, name)
        raise InputError(f"{given} is given without {missing}. Give both, or neither.")
    if not rows.size:
        return np.zeros((0, n)), np.zeros(0)
    if rows.shape in ((), (n,), (n, 1)):
        rows = rows.T if values.size == 1 else rows
    if (rows := np.atleast_2d(rows)).shape[1:] != (n,):
        raise InputError(f"{name} has shape {rows.shape}, but it needs a column for each of the {n:,} variables.")
    return finite(rows, name), vector(values, side_name, len(rows), f"row of {name}")


def _symmetric(given: Any) -> Array:
    P = finite(np.atleast_2d(dense(given, "P")), "P")
    if P.shape != (len(P), len(P)):
        raise InputError(f"P must be a square matrix with a row for each variable, but its shape is {P.shape}.")
    try:
        return symmetric(P, "P")
    except InputError:
        i, j = np.unravel_index(np.abs(P - P.T).argmax(), P.shape)
        raise InputError(
            f"P is not symmetric: P[{i}, {j}] = {P[i, j]:g} but P[{j}, {i}] = {P[j, i]:g}. If it is one triangle, as "
            "OSQP and cvxopt read it, pass P + P.T - diag(P). If x'Px is meant as it stands, pass (P + P.T) / 2."
        ) from None


def _upper(lb: Any, ub: Any, n: int) -> Array:
    lower, upper = vector(0.0 if lb is None else lb, "lb", n), vector(np.inf if ub is None else ub, "ub", n)
    if lower.any():
        at = int(np.argmax(lower != 0))
        advice = "Solve for x - lb: use q + P lb, b - A lb and ub - lb."
        advice = (
            advice if np.isfinite(lower).all() else "An SVM's dual has lb = 0, and its primal is not of this shape."
        )
        raise InputError(f"Every lower bound must be 0, but lb[{at}] is {lower[at]:g}. {advice}")
    if not (upper >= 0).all():
        at = int(np.argmin(upper >= 0))
        raise InputError(f"Every upper bound must be at least 0, or inf for none, but ub[{at}] is {upper[at]:g}.")
    if not upper.any():
        raise InputError("Every upper bound is 0, so there is nothing to solve. Use inf, or None, for no bound.")
    return np.where(upper < LARGEST, upper, np.inf)


def _equalities(A: Array, b: Array) -> tuple[Array, Index, Array]:
    """The signs, groups and totals that say the same as A x = b.

    Variables whose columns of A are the same up to sign form a group. That also reads rows which overlap, as the
    textbook's y'a = 0 and sum(a) = nu do, provided that they settle each group's total.
    """
    size = np.abs(A).max(axis=1)
    A, b = A / np.where(size > 0, size, 1.0)[:, None], finite(b, "b") / np.where(size > 0, size, 1.0)
    grouped = A.any(axis=0)
    sign, group = np.ones(A.shape[1]), np.zeros(A.shape[1], np.intp)
    columns: Array = np.zeros((len(A), 0))
    total: Any = np.zeros(0)
    if grouped.any():
        own = A[:, grouped]
        sign[grouped] = np.sign(own[(own != 0).argmax(axis=0), np.arange(own.shape[1])])
        own *= sign[grouped]
        first, group[grouped] = np.unique(-own.round(DIGITS), True, True, axis=1)[1:]  # In the order of the rows.
        columns = own[:, first]
        if len(first) > len(A) or np.linalg.matrix_rank(columns) < len(first):
            raise _unlike_groups(A * size[:, None])
        used = size > 0
        is_square = np.count_nonzero(used) == len(first)  # Elimination is then exact for disjoint rows.
        total = np.linalg.solve(columns[used], b[used]) if is_square else np.linalg.lstsq(columns, b, rcond=None)[0]
        group[~grouped] = len(total)
    if (missed := np.abs(columns @ total - b) > FEASIBLE * np.abs(b).max(initial=0.0)).any():
        raise InputError(f"No x satisfies A x = b: row {missed.argmax()} is zero, or contradicts the others. Check b.")
    return sign, group, total


def _unlike_groups(A: Array) -> InputError:
    for number, row in enumerate(np.abs(A)):
        if len(sizes := row[row > 0]) and sizes.min() < sizes.max() * (1 - 10.0**-DIGITS):
            return InputError(
                f"An equality's coefficients may differ only in sign, but row {number} of A has {sizes.min():.15g} "
                f"and {sizes.max():.15g} in size. Scale each variable so that its coefficient is 1 or -1."
            )
    shared = int(np.count_nonzero(A, axis=0).argmax())
    rows = A[:, shared].nonzero()[0]
    return InputError(
        f"The equalities must be on disjoint groups of variables, but variable {shared} is in rows {rows[0]} and "
        f"{rows[1]} of A. Such a QP needs a general solver."
    )


def _reachable(sign: Array, group: Index, total: Array, upper: Array) -> tuple[Index, Array]:
    """The groups and totals, without any equality whose variables are all fixed. Raises if one cannot hold."""
    high, low = (side * sum_by(group, np.where(sign == side, upper, 0.0), len(total) + 1)[:-1] for side in (1, -1))
    within = np.clip(total, low, high)
    if (missed := np.abs(total - within) > FEASIBLE * np.abs(total)).any():
        g = int(missed.argmax())
        raise InputError(
            f"The QP is infeasible: within the bounds, the signed sum of equality {g}'s variables lies between "
            f"{low[g] + 0:g} and {high[g]:g}, and b asks for {total[g]:g}. Change b or ub."
        )
    kept = np.append(high > low, False)
    return np.where(kept, np.cumsum(kept) - 1, kept.sum())[group], within[kept[:-1]]


def _kernel_rows(K: Array) -> tuple[MatrixGram, Index]:
    """The two halves of a regression's variables share their rows."""
    half = len(K) // 2
    if np.array_equal(K[:half], K[half:]):
        return MatrixGram(K[:half, :half].copy()), np.tile(np.arange(half), 2)
    return MatrixGram(K), np.arange(len(K))


def _size_of_scores(scores: Array, group: Index, equalities: int) -> float:
    """Their size or, if less, their spread: an equality takes up what they share, such as an offset of the targets."""
    centres = [np.quantile(scores[group == g], 0.5, method="lower") for g in range(equalities)]
    apart = np.abs(scores - np.array([*centres, 0.0])[group])
    size, spread = _typical(np.abs(scores)), _typical(apart * (apart > FEASIBLE * np.abs(scores).max()))
    return min(size, spread or size)


def _typical(sizes: Array) -> float:
    return float(Segments([len(sizes)]).typical(sizes)[0])

"""The gradient at an answer, with a bound on what rounding has done to the KKT violation.

The bound is a worst case, and each way to find it is dearer and sharper than the one before.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import EPS, ROUNDOFF, Array, Index, dot, frozen, sum_by
from qpsvm._util.segments import Segments
from qpsvm.kernel.points import Points
from qpsvm.qp.batch import Batch
from qpsvm.qp.kkt import extremes, movable
from qpsvm.qp.problem import QP

ROUNDED_ALPHA = 1000
"""The roundings of its terms by which Z'a may miss a witness. That is exact for rows that differ by as little."""
TINY = 1e-300


class Gradient(NamedTuple):
    """Its figures are numbers or, for a batch, arrays."""

    values: Array
    quadratic: Any
    """a'(Q + D)a / 2."""
    terms: Any
    """See `margin_at`."""
    error: Any
    """A bound on the error of the violation that `values` give."""
    noise: Any
    """The violation that a float64 solver can be expected to leave."""
    mismatch: float = 0.0
    """With a witness w, |w - Z'a|^2 / 2."""
    distance: float = 0.0
    """With a witness, that against the objective or, beyond what rounding alpha explains, against |w|^2 / 2."""
    least_distance: float = 0.0
    """The `distance` that rounding alpha can cause."""
    tight: bool = False
    """Whether `error` is as small as it can be made, and no longer covers `noise`."""


def first_pass(batch: Batch, alpha: Array) -> tuple[Gradient, Array]:
    """The gradient by one float64 pass, with a bound that costs nothing more, and each variable's own such bound."""
    from qpsvm.qp import conditions

    gram, segments, rows, parts, place = batch.gram, batch.segments, batch.rows, batch.row_segments, batch.place
    in_support, repeats, twins = alpha != 0, 2, gram.twins() if len(rows) == len(batch) * gram.n else None
    if twins is not None:  # Identical rows are evaluated once.
        place = place + (twins - np.arange(gram.n))[rows[place]]
        repeats = parts.max(sum_by(place, in_support, len(rows)))
    weights, norms = sum_by(place, batch.sign * alpha, len(rows)), gram.row_norm[rows]
    is_needed = None
    if twins is not None or np.count_nonzero(batch.upper) < len(alpha):
        in_use = np.bincount(place, in_support | (batch.upper > 0), len(rows)) > 0
        norms, is_needed = norms * in_use, np.bincount(rows, in_use, gram.n) > 0  # Alike QPs must stay alike.
    if is_needed is None or is_needed.all():
        sums = gram.products(rows, parts, weights, batch.alike)
    else:
        used = is_needed[rows]
        rows, parts, sums = rows[used], Segments(parts.sum(used)), np.zeros(len(used))
        sums[used] = gram.products(rows, parts, weights[used], batch.alike)
    roundings = gram.roundings(rows, parts, segments.sum(in_support), repeats)
    values, error, facts = np.empty(len(alpha)), np.empty(len(alpha)), np.empty((4, len(batch)))
    of_rows = frozen(place, np.intp), sums, norms
    conditions.gradients(batch.vectors, frozen(alpha), *of_rows, roundings, gram.rounding, values, error, facts)
    return Gradient(values, facts[0], facts[1], facts[2], facts[3]), error


def from_alpha(qp: QP, alpha: Array) -> Iterator[Gradient]:
    """The `first_pass`; then the same gradient with a sharper bound; then a more precise one."""
    first, error = first_pass(qp.batch, alpha)
    figures = first.quadratic.item(), first.terms.item(), first.error.item(), first.noise.item()
    yield (gradient := Gradient(first.values, *figures))

    gram, support, twins, values = qp.gram, alpha.nonzero()[0], qp.gram.twins(), gradient.values
    place = qp.index if twins is None else twins[qp.index]
    columns, sizes, weight = place[support], alpha[support], gradient.terms**0.5
    repeats, of_ridge = int(np.bincount(columns).max(initial=0)), 0.0 if qp.ridge is None else qp.ridge * alpha
    own, own_size = qp.p + of_ridge, np.abs(qp.p) + of_ridge

    def that_matter(radius: Array) -> tuple[Index, Index, Index]:
        """Those variables, their distinct rows, and each one's place among those."""
        variables = _rows_that_matter(qp, alpha, values, radius)
        return variables, *np.unique(place[variables], return_inverse=True)

    variables, rows, at = that_matter(error)
    columns, sizes = _merged(columns, sizes)
    bounds = gram.error_bound(rows, columns, sizes, repeats, sharp=True)
    error[variables] = np.minimum(error[variables], bounds[at] + 3 * ROUNDOFF * own_size[variables])
    yield gradient._replace(error=2 * float(error[variables].max(initial=0.0)))

    variables, rows, at = that_matter(error)
    used, coefficients = _merged(qp.index, qp.sign * alpha)
    sums, bounds = gram.precise_product(rows, used, coefficients)
    values = values.copy()
    values[variables] = qp.sign[variables] * sums[at] + own[variables]
    error[variables] = bounds[at] + 2 * ROUNDOFF * (np.abs(values) + own_size)[variables]

    # A model predicts in float64, so that rounding counts too. Two variables on one row cancel before anything is
    # multiplied: the net terms limit what can be verified, and the gross ones what a solver can reach.
    variables, rows, at = that_matter(error + gram.rounding * (weight * qp.row_norm + own_size))
    net = gram.magnitudes(rows, *_merged(used if twins is None else twins[used], np.abs(coefficients)))
    gross = net if len(used) == len(support) else gram.magnitudes(rows, columns, sizes)
    of_a_model, of_a_solver = (gram.rounding * (each[at] + own_size[variables]) for each in (net, gross))
    measured = 2 * float(error[_rows_that_matter(qp, alpha, values, error)].max(initial=0.0))
    error, noise = measured + of_a_model.max(initial=0.0), 2 * float(of_a_solver.max(initial=0.0))
    yield Gradient(values, dot(alpha, values - qp.p) / 2, gradient.terms, float(error), noise, tight=True)


def from_witness(qp: QP, alpha: Array, w: Array) -> Iterator[Gradient]:
    """The gradient Z w + D a + p, for a w that stands for Z'a, and how far it is from that."""
    features, coefficients = Points(qp.gram.factor()), qp.coefficients(alpha)
    ridge = np.zeros(qp.n) if qp.ridge is None else qp.ridge * alpha
    values = qp.sign * features.project(w)[qp.index] + ridge + qp.p
    of_scores = features.projection_error(w)[qp.index]
    error = of_scores + 3 * ROUNDOFF * (np.abs(qp.p) + ridge)
    worst = 2 * float(error[_rows_that_matter(qp, alpha, values, error)].max(initial=0.0))

    of_alpha, sizes = features.combine_exactly(coefficients), features.absolute()
    quadratic, apart = (dot(of_alpha, of_alpha) + dot(alpha, ridge)) / 2, np.abs(w - of_alpha)
    net, gross = (EPS * sizes.combine(each) for each in (np.abs(coefficients), sum_by(qp.index, alpha, qp.gram.n)))
    objective, length = abs(quadratic + dot(alpha, qp.p)), max(dot(w, w), TINY)

    def distance(residual: Array) -> float:
        beyond = np.maximum(residual - ROUNDED_ALPHA * net, 0.0)
        return max(dot(residual, residual) / max(2 * objective, length), dot(beyond, beyond) / length)

    terms, mismatch = dot(alpha, of_scores) / EPS, dot(apart, apart) / 2
    yield Gradient(values, quadratic, terms, worst, worst, mismatch, distance(apart), distance(gross), tight=True)


def _merged(places: Index, weights: Array) -> tuple[Index, Array]:
    """The places whose weights do not cancel, and those sums."""
    sums = sum_by(places, weights)
    return (used := sums.nonzero()[0]), sums[used]


def _rows_that_matter(qp: QP, alpha: Array, gradient: Array, error: Array) -> Index:
    """The variables whose true score may be their group's highest that can rise, or its lowest that can fall."""
    score, (rises, falls) = -qp.sign * gradient, movable(qp, alpha)
    least, most = score - error, score + error
    high, low = extremes(qp, least, rises, falls)[0], extremes(qp, most, rises, falls)[1]
    return np.flatnonzero((rises & (most >= high)) | (falls & (least <= low)))

"""The judge's arithmetic, compiled: feasibility, and the KKT conditions of an alpha whose gradient is known.

With x = s a, a variable's `score` is -s times its gradient: the multiplier at which it would be in balance. At an
optimum each group has a multiplier m with score <= m wherever x can rise, and score >= m wherever it can fall.
Variables in no equality have m = 0. `rise` and `fall` are how far each x can move.
"""

from typing import Any

import numpy as np

from qpsvm._util.arrays import ROUNDOFF
from qpsvm._util.jit import compiled, inline, nested
from qpsvm.kernel.exact import add
from qpsvm.qp.batch import SMALLEST, Vectors
from qpsvm.qp.certificate import LEAST_MARGIN
from qpsvm.qp.feasibility import FEASIBLE, GOLDEN, SPECK

UNLIMITED = 1e30
"""Times the sum of alpha, it stands for an infinite room in a running total."""
LARGE_GAP, NOTICEABLE_GAP = 1e-4, 1e-7
"""Relative gaps from which a second primal point is tried: always, and where the bounds are far above the alphas."""
FAR_BOUND = 100
"""How far that is."""
FEW_BOUND = 0.15
"""The share of support vectors at their bound up to which a larger C starts from the same alpha. 0.3 times alike."""
HALVINGS = 64
"""Those of the interval that holds a multiplier, after which it is as narrow as float64 allows."""


@nested
def _shortfall(qps: Vectors, k: int, alpha: Any, g: int) -> tuple[float, float]:
    missing, lost = qps.total[k, g], 0.0
    for v in range(qps.starts[k], qps.starts[k + 1]):
        missing, lost = add(missing, lost, -qps.sign[v] * alpha[v] * (qps.group[v] == g))
    return missing, lost


@compiled
def infeasibility(qps: Vectors, alpha: Any, errors: Any) -> None:
    """Each QP's box error against its largest alpha, or its equality error against their sum, whichever is worse."""
    for k in range(len(errors)):
        outside = largest = mass = 0.0
        for v in range(qps.starts[k], qps.starts[k + 1]):
            outside = max(outside, max(-alpha[v], alpha[v] - qps.upper[v]))
            largest, mass = max(largest, abs(alpha[v])), mass + abs(alpha[v])
        error = outside / max(largest, SMALLEST * qps.unit[k])
        for g in range(qps.total.shape[1]):
            missing, lost = _shortfall(qps, k, alpha, g)
            error = max(error, abs(missing + lost) / max(mass, SMALLEST * qps.unit[k]))
        errors[k] = error if mass < np.inf else np.nan


@compiled
def pour(qps: Vectors, alpha: Any) -> None:
    """Make up what each equality misses from a point in the box: with free variables if they suffice, and with few.

    It strides over the variables, in case the rows are sorted.
    """
    for k in range(len(qps.total)):
        first, n = qps.starts[k], qps.starts[k + 1] - qps.starts[k]
        stride = int(GOLDEN * n) + 1
        while np.gcd(stride, n) > 1:
            stride += 1
        for g in range(qps.total.shape[1]):
            missing, lost = _shortfall(qps, k, alpha, g)
            speck = SPECK * abs(qps.total[k, g])
            for step in range(2 * n):
                if abs(missing + lost) <= speck:
                    break
                v = first + step * stride % n
                before, upper = alpha[v], qps.upper[v]
                if qps.group[v] == g and (step >= n or 0 < before < upper):
                    speck = max(speck, SPECK * before)
                    wanted = before + qps.sign[v] * (missing + lost)
                    alpha[v] = 0.0 if wanted <= speck else upper if wanted >= upper - speck else wanted
                    missing, lost = add(missing, lost, qps.sign[v] * (before - alpha[v]))


@compiled
def carry(qps: Vectors, first: int, last: int, growth: float, earlier: Any, alpha: Any) -> float:
    """Start the QPs from `first` up to `last` at their `earlier` optima, for a C that has changed by `growth`.

    Alpha changes along with C, unless few bounds bind and so the optimum moves little. Returns the last QP's factor.
    """
    offset, factor = qps.starts[first], 1.0
    for k in range(first, last):
        scales = growth < 1 and len(qps.ridge) == 0
        for g in range(qps.total.shape[1]):
            scales |= qps.total[k, g] != 0
        own = slice(qps.starts[k], qps.starts[k + 1])
        before, upper, after = earlier[qps.starts[k] - offset :], qps.upper[own], alpha[own]
        bound = support = 0
        for v in range(len(upper)):
            bound += (growth * before[v] >= (1 - SPECK) * upper[v]) & (upper[v] > 0)
            support += before[v] > 0
        factor = growth if scales or bound > FEW_BOUND * support else 1.0
        for v in range(len(upper)):
            scaled = factor * before[v]
            after[v] = upper[v] if scaled >= (1 - SPECK) * upper[v] else scaled
    return factor


@compiled
def gradients(qps: Vectors, alpha: Any, place: Any, sums: Any, norms: Any, roundings: Any, usual_error: float,
              values: Any, errors: Any, facts: Any) -> None:  # fmt: skip
    """Each variable's gradient and a bound on its error, from the `sums` K x and the `norms` of its row's `place`.

    The rows of `facts` become the first four figures of each QP's `Gradient`.
    """
    for k in range(len(qps.total)):
        quadratic = lost = weight = longest = largest_own = worst = 0.0
        for v in range(qps.starts[k], qps.starts[k + 1]):
            weight, longest = weight + abs(alpha[v]) * norms[place[v]], max(longest, norms[place[v]])
        for v in range(qps.starts[k], qps.starts[k + 1]):
            of_ridge = qps.ridge[v] * alpha[v] if len(qps.ridge) else 0.0
            values[v], own_size = qps.sign[v] * sums[place[v]] + (qps.p[v] + of_ridge), abs(qps.p[v]) + of_ridge
            errors[v] = ROUNDOFF * (roundings[k] * weight * norms[place[v]] + 3 * own_size)
            largest_own, worst = max(largest_own, own_size), max(worst, errors[v])
            quadratic, lost = add(quadratic, lost, alpha[v] * (values[v] - qps.p[v]))
        facts[0, k], facts[1, k], facts[2, k] = (quadratic + lost) / 2, weight * weight, 2 * worst
        facts[3, k] = 2 * usual_error * (weight * longest + largest_own)


@nested
def _crossing(scores: Any, rise: Any, fall: Any, ridge: Any, smooth: bool, slope: float, ends: Any) -> float:
    """The least m between the `ends` at which the gap's slope reaches `slope`.

    Without D the gap is piecewise linear in m, and that is at one of the scores. With D it is `smooth`: each x would
    move by (score - m) / D, within its room.
    """
    low, high = ends
    for _ in range(HALVINGS):
        if not low < high:
            break
        middle = low + (high - low) / 2
        middle = middle if middle < high else low
        found, below, above = 0.0, low, high
        for v in range(len(scores)):
            wish = abs(scores[v] - middle) / ridge[v] if smooth and ridge[v] > 0 else np.inf
            if scores[v] <= middle:
                found, below = found + min(fall[v], wish), max(below, scores[v])
            else:
                found, above = found - min(rise[v], wish), min(above, scores[v])
        if found >= slope:
            high = middle if smooth else below
        else:
            low = middle if smooth else above
    return high


@nested
def _extremes(group: Any, score: Any, rise: Any, fall: Any, g: int, equalities: int) -> tuple[float, float]:
    """A group's lowest score among the variables that can fall, and its highest among those that can rise."""
    bottom, top = (np.inf, -np.inf) if g < equalities else (0.0, 0.0)
    for v in range(len(score)):
        if (group[v] == g) & (rise[v] > 0) & (score[v] > top):
            top = score[v]
        if (group[v] == g) & (fall[v] > 0) & (score[v] < bottom):
            bottom = score[v]
    return bottom, top


@nested
def _conditions(group: Any, ridge: Any, work: Any, mass: float, multipliers: Any) -> tuple[float, float]:
    """The violation, and the gap at the best `multipliers`. `work` has score, rise and fall, and four spare rows."""
    n, equalities, smooth = len(group), len(multipliers), len(ridge) > 0
    score, rise, fall = work[0, :n], work[1, :n], work[2, :n]
    violation, most = 0.0, UNLIMITED * (mass if mass else 1.0)
    for g in range(equalities + 1):
        bottom, top = _extremes(group, score, rise, fall, g, equalities)
        violation = max(violation, top - bottom)
        if g == equalities:
            break
        if not top > bottom:
            lower, higher = top if top > -np.inf else bottom, bottom if bottom < np.inf else top
            multipliers[g] = (lower + higher) / 2 if abs(lower) < np.inf else 0.0
            continue
        near = 0
        for v in range(n):
            if (group[v] == g) & (bottom <= score[v]) & (score[v] <= top):
                work[3, near], work[4, near], work[5, near] = score[v], min(rise[v], most), min(fall[v], most)
                work[6, near] = ridge[v] if smooth else 0.0
                near += 1
        # The middle of where the slope is zero, to rounding.
        flat, multipliers[g] = 0.0 if smooth else FEASIBLE * mass, 0.0
        for slope in (-flat, flat):
            multipliers[g] += _crossing(work[3, :near], work[4], work[5], work[6], smooth, slope, (bottom, top)) / 2

    gap = 0.0
    for v in range(n):
        excess = score[v] - (multipliers[group[v]] if group[v] < equalities else 0.0)
        gap += gain(excess, work[1 + int(excess <= 0), v], ridge[v] if smooth else 0.0)
    return violation, gap


@inline
def gain(excess: float, move: float, ridge: float) -> float:
    """What a variable could gain by itself, with room to `move` so far the way that it is pushed.

    Summed, that bounds the objective's error, for any multipliers.
    """
    if not move > 0 or excess == 0:
        return 0.0
    if ridge == 0:
        return abs(excess) * move
    move = min(move, abs(excess) / ridge)
    return (abs(excess) - ridge * move / 2) * move


@compiled
def margin_at(qps: Vectors, k: int, multipliers: Any, terms: float) -> float:
    """The unit of violations. `terms` is the sum over the variables of alpha times the size of its score's terms.

    Where the QP states no unit, it is the model's rho, but at most what one row adds to a gradient, so that decision
    values are accurate on large data too.
    """
    if qps.margin:
        return qps.margin
    mass = rho = 0.0
    for g in range(qps.total.shape[1]):
        mass, rho = mass + abs(qps.total[k, g]), rho + multipliers[g] * qps.total[k, g]
    margin = max(min(abs(rho) / mass, qps.largest_margin[k]), LEAST_MARGIN * terms / mass)
    return margin if margin else 1.0


@compiled
def assess(qps: Vectors, implied_upper: Any, alpha: Any, gradient: Any, facts: Any, figures: Any, multipliers: Any,
           work: Any) -> None:  # fmt: skip
    """Write the certificates of feasible alphas: `Certificate`'s first seven fields are the rows of `figures`.

    The rows of `facts` are `Gradient`'s figures. `implied_upper` may be empty. `work` has eight rows for any one QP.
    """
    equalities = qps.total.shape[1]
    for k in range(len(qps.total)):
        first, last = qps.starts[k], qps.starts[k + 1]
        n, group, ridge = last - first, qps.group[first:last], qps.ridge[first:last]
        quadratic, terms, error, noise = facts[0, k], facts[1, k], facts[2, k], facts[3, k]
        mismatch, distance, least_distance = facts[4, k], facts[5, k], facts[6, k]

        linear = lost = mass = largest_bound = 0.0
        support, ungrouped = 0, False
        for v in range(first, last):
            linear, lost = add(linear, lost, alpha[v] * qps.p[v])
            mass, support, largest_bound = mass + alpha[v], support + (alpha[v] != 0), max(largest_bound, qps.upper[v])
            ungrouped |= qps.group[v] == equalities
            most = implied_upper[v] if len(implied_upper) else np.inf
            up, down = min(qps.upper[v] - alpha[v], most), min(alpha[v], most)
            work[0, v - first] = -qps.sign[v] * gradient[v]
            positive = int(qps.sign[v] > 0)
            work[2 - positive, v - first], work[1 + positive, v - first] = up, down
        objective = quadratic + (linear + lost)
        violation, gap = _conditions(group, ridge, work, mass, multipliers[k])
        margin, gap = margin_at(qps, k, multipliers[k], terms), gap + mismatch

        # A large bound multiplies every small violation. A slightly longer w has none, and is a primal point too.
        far_bounds = gap > NOTICEABLE_GAP * abs(objective) and largest_bound * support > FAR_BOUND * mass
        if len(ridge) == 0 and (gap > LARGE_GAP * abs(objective) or far_bounds):
            for v in range(first, last):
                roomy = qps.sign[v] * (qps.upper[v] > 2 * alpha[v])
                work[3, v - first], work[4, v - first] = roomy, -roomy
            short = 0.0
            for g in range(equalities + 1):
                bottom, top = _extremes(group, work[0, :n], work[3, :n], work[4, :n], g, equalities)
                short = max(short, top - bottom)
            short = (short + min(noise, error)) / margin
            missed = short if ungrouped else short / 2  # With an intercept, b takes up half of the shortfall.
            if missed < 1:
                stretch = (1 + 1e-3 * short) / (1 - missed)
                for v in range(first, last):
                    work[0, v - first] = -qps.sign[v] * (stretch * (gradient[v] - qps.p[v]) + qps.p[v])
                longer = _conditions(group, ridge, work, mass, work[7, :equalities])[1]
                gap = min(gap, longer + ((stretch - 1) * np.sqrt(abs(quadratic)) + np.sqrt(mismatch)) ** 2)

        # The optimum lies in [objective - gap, objective]; measure against the least size that it can have.
        least = qps.least_objective[k]
        relative = gap / max(-objective, objective - gap, least) if gap != np.inf else 1 + max(objective, 0.0) / least
        figures[0, k], figures[2, k], figures[5, k], figures[6, k] = objective, relative, gap, margin
        figures[3, k], figures[4, k] = max(violation / margin, distance), error / margin + least_distance

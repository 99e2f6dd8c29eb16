"""What SMO and the active-set method cost, in nanoseconds of one AVX2 core. Only their ratios decide anything."""

from qpsvm._util.jit import compiled, inline

ROUND = 12.0
"""For each variable of the QP, to measure and to choose."""
PROPAGATE, GATHER = 0.25, 0.6
"""For each entry of K that updates a score, and for each that is copied into a block."""
STEP, STEP_OVERHEAD = 0.25, 200
"""An SMO step, for each variable of its working set, and its fixed cost in variables."""
PIVOT = 0.2
"""A multiply-add of the active-set method."""
KERNEL, DEAREST_ENTRY = 0.06, 1e3
"""A float64 multiply-add of a kernel value, and the most of those that an entry is taken to cost."""
FEWEST_STEPS = 4
"""Steps for each variable of a working set that SMO may always take. A well-conditioned set needs fewer."""
PATIENCE = 0.06
"""The part of the cost of pivots that SMO may spend on more steps than those, in all its rounds."""
SETTLED = 0.05
"""The violation, in margins, below which few variables have yet to meet or leave a bound."""
SLICE = 5e7
"""Between two chances to see Ctrl-C."""


@inline
def of_round(variables: int, rows: int, moved: int) -> float:
    return ROUND * variables + PROPAGATE * rows * moved


@compiled
def of_pivots(free: int, rows: int, violation: float) -> float:
    """To finish from a point with so many free variables: one factorisation, then pivots and rounds by the distance."""
    distance = min(violation, 1.0) ** 0.5
    return free**3 * (0.025 + 0.3 * distance) + (2 + 20 * distance) * (rows * (ROUND + PROPAGATE * free) + free**2)

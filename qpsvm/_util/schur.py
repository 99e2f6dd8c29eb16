"""Equality constraints on a linear system: H x + A'm = r and A x = b, where H can be inverted and A has few rows."""

import numpy as np

from qpsvm._util.arrays import Array, mix

PASSES = 3
"""Where H is nearly singular the first correction cancels badly, and the equalities would drift."""


class Schur:
    def __init__(self, A: Array, solved: Array) -> None:
        """`solved` holds H^-1 times each row of A. Raises LinAlgError if the Schur complement is singular."""
        self.A, self.solved = A, solved
        self.inverse = np.linalg.inv(np.einsum("gi,hi->gh", A, solved))

    def constrain(self, x: Array, b: Array | float) -> tuple[Array, Array]:
        """The solution and its multipliers m, given x = H^-1 r."""
        multipliers = np.zeros(len(self.A))
        for _ in range(PASSES):
            change = self.inverse @ ((self.A * x).sum(axis=1) - b)
            x, multipliers = x - mix(change, self.solved), multipliers + change
        return x, multipliers

"""What the outer loop and the working-set solvers share."""

from enum import Enum
from typing import Any, Protocol

import numpy as np

from qpsvm.arrays import Array, Index
from qpsvm.problem import QP


class State:
    """The point as x = s a between `low` and `high`, and each variable's score, -s (Q a + p).

    Scores are current only for the active variables.
    """

    def __init__(self, qp: QP, alpha: Array, gradient: Array) -> None:
        self.qp = qp
        self.x = qp.sign * alpha
        self.score = -qp.sign * gradient
        bound = qp.sign * qp.upper
        self.low, self.high = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
        self.active: Index = np.arange(qp.n)
        self.level = np.zeros(len(qp.total))
        """Each group's multiplier, roughly."""
        self.margin = qp.gradient_unit


class Outcome(Enum):
    REACHED = "reached its target"
    STALLED = "stalled"
    FAILED = "failed"


class Inner(Protocol):
    """A solver for working sets."""

    most: int
    """The largest working set that it takes."""
    fresh: int
    """How many new variables it likes in each."""
    precision: Any
    """The precision in which scores need updating."""
    message: str

    def improve(
        self, state: State, members: Index, target: float, steps: float, deadline: float
    ) -> tuple[Outcome, int]:
        """Update x and the score of `members`, until they violate by at most `target`. Also returns its steps."""

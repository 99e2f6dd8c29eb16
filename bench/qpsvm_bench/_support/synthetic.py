"""Seeded data, for benchmarks and studies that need no download."""

from typing import Any

import numpy as np
import scipy.sparse
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from qpsvm_bench._support.settings import Settings

CLUSTERS_PER_CLASS = 3
"""With fewer, a line separates the classes as well as any kernel does."""


class Synthetic(Settings):
    """Gaussian clusters of unit variance, and the ways of making them hard for a solver."""

    rows: int = Field(200, ge=4)
    features: PositiveInt = 10
    classes: int = Field(2, ge=2)
    separation: PositiveFloat = 3.0
    """The typical distance between two cluster centres."""
    rank: PositiveInt | None = None
    copies: PositiveInt = 1
    """How many times each row occurs."""
    magnitude: PositiveFloat = 1.0
    offset: float = 0.0
    density: float | None = Field(None, gt=0, lt=1)
    """Keep this share of the entries, as ones in a sparse matrix."""
    seed: NonNegativeInt = 0

    def generate(self, regression: bool = False) -> tuple[Any, Any]:
        rng = np.random.default_rng(self.seed)
        distinct, rank = -(-self.rows // self.copies), self.rank or self.features
        centres = rng.normal(size=(self.classes * CLUSTERS_PER_CLASS, rank)) * self.separation / np.sqrt(2 * rank)
        cluster = np.arange(distinct) % len(centres)
        X: Any = centres[cluster] + rng.normal(size=(distinct, rank))
        y: Any = cluster % self.classes
        if regression:
            y = np.sin(X @ rng.normal(size=rank) / np.sqrt(rank)) + rng.normal(scale=0.1, size=distinct)
        if self.rank:
            X = X @ rng.normal(size=(rank, self.features)) / np.sqrt(rank)
        if self.density:
            X = scipy.sparse.csr_matrix(np.quantile(X, 1 - self.density) < X, dtype=float) * self.magnitude
        else:
            X = X * self.magnitude + self.offset
        order = rng.permutation(self.rows) % distinct
        return X[order], y[order]

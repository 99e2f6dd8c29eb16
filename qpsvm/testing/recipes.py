"""Small generated problems. A few plain values define one, so its repr is all that a failure needs to report."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm._util.arrays import Array
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.task import dual
from qpsvm.qp.problem import QP


def _decades(low: int, high: int) -> tuple[float, ...]:
    """Powers of ten, those nearest to 1 first: hypothesis shrinks towards the first of each range."""
    return tuple(float(f"1e{power}") for power in sorted(range(low, high + 1), key=abs))


COMFORTABLE: dict[str, tuple[Any, ...]] = {
    "formulation": tuple(FORMULATIONS),
    "kernel": ("linear", "rbf", "poly", "laplacian", "precomputed"),
    "shape": ("overlapping", "separable", "imbalanced", "repeated", "low_rank"),
    "rows": tuple(range(6, 31)),
    "features": (1, 2, 3, 5, 8),
    "C": _decades(-3, 3),
    "gamma": (1.0, 0.3, 3.0),
    "nu": (0.5, 0.1, 0.3, 0.7, 0.9),
    "epsilon": (0.1, 0.01, 0.5),
    "weights": ("equal", "whole"),
}
"""The values that each field of a `Problem` takes on well-scaled data."""

WILD: dict[str, tuple[Any, ...]] = COMFORTABLE | {
    "kernel": (*COMFORTABLE["kernel"], "linear", "rbf", "sigmoid"),
    "shape": (*COMFORTABLE["shape"], "identical", "contradictory", "constant_column", "lone", "uneven", "grid"),
    "rows": tuple(range(2, 31)),
    "C": (*_decades(-8, 8), np.inf, np.inf, np.inf),
    "gamma": (1.0, 1.0, *_decades(-4, 4)),
    "nu": (*COMFORTABLE["nu"], 1.0, 1e-2, 1e-6),
    "epsilon": (*COMFORTABLE["epsilon"], 0.0, 10.0),
    "weights": ("equal", "equal", "whole", "spread"),
    "scale": (1.0,) * 5 + _decades(-8, 8),
    "offset": (0.0,) * 10 + _decades(0, 9),
    "targets": _decades(-9, 9),
    "target_offset": (0.0, 0.0, 0.0, 10.0, 1e6),
    "sparse": (False, False, False, True),
}
"""The same, far outside that range. A repeated value is drawn more often."""


@dataclass(frozen=True, repr=False)
class Problem:
    """A two-class, one-class or regression problem: `qpsvm.fit(p.X, p.y, **p.options)` trains it."""

    formulation: str = "c_svc"
    kernel: str = "linear"
    shape: str = "overlapping"
    rows: int = 20
    features: int = 2
    C: float = 1.0
    """Regression has no hard margin, and takes 1e8 for infinity."""
    gamma: float = 1.0
    """As a multiple of the value that suits the data's spread."""
    nu: float = 0.5
    """As a share of the largest feasible value."""
    epsilon: float = 0.1
    """As a multiple of `targets`."""
    weights: str = "equal"
    """Or "whole", from 0 to 3, or "spread", over six decades and with zeros."""
    scale: float = 1.0
    offset: float = 0.0
    targets: float = 1.0
    """The size of the regression targets."""
    target_offset: float = 0.0
    """As a multiple of `targets`."""
    sparse: bool = False
    seed: int = 0

    @classmethod
    def drawn(cls, seed: int, ranges: dict[str, tuple[Any, ...]] = WILD) -> Problem:
        rng = np.random.default_rng([seed, 1])
        return cls(seed=seed, **{name: values[rng.integers(len(values))] for name, values in ranges.items()})

    def __repr__(self) -> str:
        changed = (f.name for f in fields(self) if getattr(self, f.name) != f.default)
        text = ", ".join(f"{name}={getattr(self, name)!r}" for name in changed)
        return f"Problem({text})".replace("=inf", "=float('inf')")

    @property
    def X(self) -> Any:
        """The features or, for a precomputed kernel, the matrix of a quadratic kernel on them."""
        X = self._data[0]
        if self.kernel == "precomputed":
            X = X - X[0]
            K = (self._gamma * X @ X.T / 4 + 1) ** 2
            return (K + K.T) / 2
        if self.sparse:
            from scipy.sparse import csr_array

            return csr_array(X)
        return X.copy()

    @property
    def y(self) -> Array | None:
        _, labels, targets, _ = self._data
        return {"classification": labels.copy(), "regression": targets.copy()}.get(FORMULATIONS[self.formulation].kind)

    @property
    def options(self) -> dict[str, Any]:
        _, labels, _, weights = self._data
        smaller = min(weights[labels > 0].sum(), weights[labels < 0].sum())
        return {
            "formulation": self.formulation,
            "kernel": self.kernel,
            "C": min(self.C, 1e8) if self.formulation.endswith("svr") else self.C,
            "gamma": self._gamma,
            "degree": 2 + self.seed % 2,
            "coef0": -1.0 if self.kernel == "sigmoid" else 1.0,
            "nu": self.nu * (min(2 * smaller / weights.sum(), 1.0) if self.formulation == "nu_svc" else 1.0),
            "epsilon": self.epsilon * self.targets,
            "sample_weight": None if self.weights == "equal" else weights.copy(),
        }

    def qp(self) -> QP:
        return dual(self.X, self.y, **self.options)

    @property
    def _gamma(self) -> float:
        return self.gamma / (self.features * self.scale**2) / (1 if self.kernel in ("rbf", "laplacian") else 3)

    @cached_property
    def _data(self) -> tuple[Array, Array, Array, Array]:
        """Features, labels, targets and weights. The first two rows are of different classes and have weight."""
        rng, n, d, shape = np.random.default_rng(self.seed), self.rows, self.features, self.shape
        labels = np.where(rng.random(n) < {"imbalanced": 0.15, "lone": 0.0}.get(shape, 0.5), 1.0, -1.0)
        labels[:2] = 1.0, -1.0
        X = rng.normal(size=(n, d))
        X[:, 0] = labels * (np.abs(X[:, 0]) + 0.3) if shape == "separable" else X[:, 0] + labels / 2
        if shape == "low_rank":
            X = X[:, : (d + 1) // 2] @ rng.normal(size=((d + 1) // 2, d)) / d**0.5
        targets = X[:, 0] + np.sin(2 * X[:, -1]) + rng.normal(size=n) / 4
        if shape in ("repeated", "contradictory"):
            source = np.concatenate([np.arange(half := max(n // 2, 2)), rng.integers(half, size=n - half)])
            X = X[source]
            if shape == "repeated":
                labels, targets = labels[source], targets[source]
        elif shape == "identical":
            X[:] = X[0]
        elif shape == "constant_column":
            X[:, -1] = 3.0
        elif shape == "uneven":
            X *= 10 ** rng.uniform(-3, 3, d)
        elif shape == "grid":
            X, targets = X.round(), targets.round()
        weights = np.ones(n)
        if self.weights != "equal":
            weights = rng.integers(1, 4, n).astype(float) if self.weights == "whole" else 10 ** rng.uniform(-3, 3, n)
            weights[2:] *= rng.random(n - 2) > 0.2
        return X * self.scale + self.offset, labels, (targets + self.target_offset) * self.targets, weights

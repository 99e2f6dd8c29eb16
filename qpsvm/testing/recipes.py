"""Generated problems. A few plain values define one, so its repr is all that a failure needs to report."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import Array
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.task import dual
from qpsvm.qp.problem import QP


def _decades(low: int, high: int) -> tuple[float, ...]:
    """Powers of ten, those nearest to 1 first: hypothesis shrinks towards the first of each range."""
    return tuple(float(f"1e{power}") for power in sorted(range(low, high + 1), key=abs))


_HARD_SHAPES = ("heavy_repeats", "near_twins", "outlying", "raw_table")
_DEGENERATE_SHAPES = ("identical", "contradictory", "constant_column", "lone", "uneven", "grid")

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
    "intercept": (True, True, False),
    "loss": ("hinge", "hinge", "squared"),
    "route": ("fit", "warm", "path"),
}
"""The values that each field of a `Problem` takes on well-scaled data."""

WILD: dict[str, tuple[Any, ...]] = COMFORTABLE | {
    "kernel": (*COMFORTABLE["kernel"], "linear", "rbf", "sigmoid"),
    "shape": (*COMFORTABLE["shape"], *_DEGENERATE_SHAPES, *_HARD_SHAPES),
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

LARGE: dict[str, tuple[Any, ...]] = COMFORTABLE | {
    "kernel": (*COMFORTABLE["kernel"], "linear", "rbf", "poly", "sigmoid"),
    "shape": (*COMFORTABLE["shape"], "contradictory", "uneven", "grid", *_HARD_SHAPES * 3),
    "rows": tuple(round(rows) for rows in np.geomspace(300, 8000, 200).tolist()),
    "features": (1, 2, 3, 5, 8, 17, 33, 64, 130),
    "C": (*_decades(-2, 3) * 2, 1e4, 1e7, 1e9, np.inf),
    "gamma": (1.0, 0.3, 3.0, 10.0),
    "weights": ("equal", "equal", "whole", "spread"),
    "scale": (1.0,) * 4 + (1e-3, 1e3),
    "offset": (0.0,) * 8 + (10.0, 1e4),
    "targets": (1.0, 1.0, 1e-3, 1e3),
    "sparse": (False, False, False, True),
}
"""Sizes at which the solvers' shortcuts are in use."""

MOST_PRECOMPUTED = 1500
"""The most rows drawn for a precomputed kernel, of which a trial holds several copies and takes the eigenvalues."""


class _Data(NamedTuple):
    X: Array
    labels: Array
    targets: Array
    weights: Array
    earlier_X: Array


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
    intercept: bool = True
    loss: str = "hinge"
    """These two count only for the formulations that take them."""
    route: str = "fit"
    """How a trial reaches the model: by "fit", "warm" from a model of `earlier_X`, or along a "path" up to C."""

    @classmethod
    def drawn(cls, seed: int, ranges: dict[str, tuple[Any, ...]] = WILD) -> Problem:
        rng = np.random.default_rng([seed, 1])
        chosen = {name: values[rng.integers(len(values))] for name, values in ranges.items()}
        if chosen.get("kernel") == "precomputed" and "rows" in chosen:
            chosen["rows"] = min(chosen["rows"], MOST_PRECOMPUTED)
        return cls(seed=seed, **chosen)

    def __repr__(self) -> str:
        changed = (f.name for f in fields(self) if getattr(self, f.name) != f.default)
        text = ", ".join(f"{name}={getattr(self, name)!r}" for name in changed)
        return f"Problem({text})".replace("=inf", "=float('inf')")

    @property
    def X(self) -> Any:
        """The features or, for a precomputed kernel, the matrix of a quadratic kernel on them."""
        return self._as_input(self._data.X)

    @property
    def earlier_X(self) -> Any:
        """X before an edit: one row was 30 to 1e4 times shorter, and for odd seeds some rows had other places."""
        return self._as_input(self._data.earlier_X)

    def _as_input(self, X: Array) -> Any:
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
        by_kind = {"classification": self._data.labels.copy(), "regression": self._data.targets.copy()}
        return by_kind.get(FORMULATIONS[self.formulation].kind)

    @property
    def options(self) -> dict[str, Any]:
        formulation, labels, weights = FORMULATIONS[self.formulation], self._data.labels, self._data.weights
        largest_nu = 1.0
        if formulation.kind == "classification":
            largest_nu = min(2 * min(weights[labels > 0].sum(), weights[labels < 0].sum()) / weights.sum(), 1.0)
        return {
            "formulation": self.formulation,
            "kernel": self.kernel,
            "C": min(self.C, 1e8) if formulation.kind == "regression" else self.C,
            "gamma": self._gamma,
            "degree": 2 + self.seed % 2,
            "coef0": -1.0 if self.kernel == "sigmoid" else 1.0,
            "nu": self.nu * largest_nu,
            "epsilon": self.epsilon * self.targets,
            "sample_weight": None if self.weights == "equal" else weights.copy(),
            **{name: getattr(self, name) for name in ("intercept", "loss") if name in formulation.options},
        }

    def qp(self) -> QP:
        return dual(self.X, self.y, **self.options)

    @property
    def _gamma(self) -> float:
        variance = self.features * self.scale**2
        if self.shape == "raw_table":
            variance = float(self._data.X.var(axis=0).sum()) or variance
        return self.gamma / variance / (1 if self.kernel in ("rbf", "laplacian") else 3)

    @cached_property
    def _data(self) -> _Data:
        """The first two rows are of different classes and have weight."""
        rng, n = np.random.default_rng(self.seed), self.rows
        X, labels, targets = self._shaped(rng)
        weights = np.ones(n)
        if self.weights != "equal":
            weights = rng.integers(1, 4, n).astype(float) if self.weights == "whole" else 10 ** rng.uniform(-3, 3, n)
            weights[2:] *= rng.random(n - 2) > 0.2
        edited, factor = rng.integers(n), np.exp(rng.uniform(np.log(30), np.log(1e4)))
        if self.shape == "outlying":
            X[edited] *= factor
        earlier = X.copy()
        earlier[edited] /= factor
        if self.seed % 2:
            earlier[::10] = np.roll(earlier[::10], 1, axis=0)
        X, earlier = (each * self.scale + self.offset for each in (X, earlier))
        return _Data(X, labels, (targets + self.target_offset) * self.targets, weights, earlier)

    def _shaped(self, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Features, labels and targets."""
        n, d, shape = self.rows, self.features, self.shape
        labels = np.where(rng.random(n) < {"imbalanced": 0.15, "lone": 0.0}.get(shape, 0.5), 1.0, -1.0)
        labels[:2] = 1.0, -1.0
        X = rng.normal(size=(n, d))
        separable = shape in ("separable", "near_twins")  # So that only the twins' alphas grow with C.
        X[:, 0] = labels * (np.abs(X[:, 0]) + 0.3) if separable else X[:, 0] + labels / 2
        if shape == "low_rank":
            X = X[:, : (d + 1) // 2] @ rng.normal(size=((d + 1) // 2, d)) / d**0.5
        targets = X[:, 0] + np.sin(2 * X[:, -1]) + rng.normal(size=n) / 4
        if shape in ("repeated", "contradictory", "heavy_repeats"):
            distinct = max(min(n // 4, int(rng.integers(24, 60))) if shape == "heavy_repeats" else n // 2, 2)
            source = np.concatenate([np.arange(distinct), rng.integers(distinct, size=n - distinct)])
            X = X[source]
            if shape == "repeated" or (shape == "heavy_repeats" and rng.random() < 0.5):
                labels, targets = labels[source], targets[source]
        elif shape == "near_twins":
            twins = np.arange(n - min(5, n // 2), n)
            originals = twins - len(twins)
            X[twins] = X[originals] + 10 ** rng.uniform(-7, -3) * rng.normal(size=(len(twins), d))
            labels[twins] = -labels[originals]
        elif shape == "raw_table":
            X = np.abs(X + rng.uniform(2, 20, d))
            X *= 10 ** rng.uniform(-3, 9, d) / X.mean(axis=0)
        elif shape == "identical":
            X[:] = X[0]
        elif shape == "constant_column":
            X[:, -1] = 3.0
        elif shape == "uneven":
            X *= 10 ** rng.uniform(-3, 3, d)
        elif shape == "grid":
            X, targets = X.round(), targets.round()
        return X, labels, targets

"""A second judge, written apart from the certificate: from the data, in the primal's terms, in extended precision.

It shares no code with the kernels, the formulations or the QP. With h(x) = sum_j c_j K(x_j, x), each dual variable
belongs to one primal constraint, side * (h(x) + b) >= side * target. The KKT conditions say that the constraint
holds unless the variable is at its upper bound, and has no slack unless the variable is zero. So each variable bounds
b from one side or both, and alpha is optimal exactly when some b is left. The nu models have one such b per side.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from qpsvm.models.model import Model
    from qpsvm.solving.solution import Solution

Long = np.longdouble
EPS = float(np.finfo(float).eps)
EXTENDED = bool(np.finfo(Long).eps < EPS)
"""Whether long double has more digits than float64 here. On Windows and Apple silicon it has not."""
ROUNDING = 4e-12
"""The relative error in the equalities that "feasible to rounding" may have."""


@dataclass(frozen=True)
class Reading:
    """The oracle's account of one alpha, in the units of the data."""

    objective: Any
    box: float
    equality: float
    """The largest error in a bound, and in an equality."""
    violation: float
    """By how much the bounds on b cross."""
    margin: float
    """The size of the model's decision values: 1 for C-SVC, rho for the other classifiers, or the targets' range."""
    h: Any
    b: tuple[Any, Any]
    """The range between the tightest bounds on b."""


class Oracle:
    """Takes the arguments of `qpsvm.dual`, with gamma as a number. It forms K, so it is for small problems."""

    def __init__(
        self, X: Any, y: Any = None, *, formulation: str = "c_svc", kernel: str = "rbf", C: float = 1.0,
        gamma: float = 1.0, degree: int = 3, coef0: float = 0.0, nu: float = 0.5, epsilon: float = 0.1,
        sample_weight: Any = None,
    ) -> None:  # fmt: skip
        self.X, self.formulation = X, formulation
        X = np.asarray(X.toarray() if hasattr(X, "toarray") else X, Long)
        n = len(X)
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
        self.used = weights > 0
        self.movable = kernel == "linear" and formulation != "one_class"
        if self.movable:  # The intercept absorbs a shift, and with far-off columns even long double needs the digits.
            first = X[self.used][0]
            X = X - np.where(np.abs(first) > 2 * np.ptp(X[self.used], axis=0), first, 0)
        self.K = _kernel(X, kernel, gamma, degree, coef0)
        self.size = float(np.abs(self.K[self.used][:, self.used]).max())

        self.row, self.side, self.target, self.margin = np.arange(n), np.ones(n), np.zeros(n, Long), 0.0
        if formulation.endswith("svc"):
            self.side = np.where(np.asarray(y) == np.max(np.asarray(y)[self.used]), 1.0, -1.0)
        if formulation == "c_svc":
            self.target, self.margin = self.side.astype(Long), 1.0
        if formulation.endswith("svr"):
            self.row, self.side = np.tile(self.row, 2), np.repeat([1.0, -1.0], n)
            y, tube = np.asarray(y, Long), epsilon * (formulation == "epsilon_svr")
            self.level = y[self.used][0]
            self.target = (y - self.level)[self.row] - self.side * tube
            self.margin = float(np.ptp(y[self.used])) or tube or 1.0
        else:
            self.level = Long(0)
        self.upper = np.zeros(n)
        self.upper[self.used] = weights[self.used] * (1.0 if formulation in ("nu_svc", "one_class") else C)
        self.upper = self.upper[self.row]

        everything, total = np.ones(len(self.row), bool), nu * self.upper[:n].astype(Long).sum()
        self.equalities = [(everything, total if formulation == "one_class" else 0)]
        if formulation.startswith("nu_"):
            self.equalities = [(self.side > 0, total / 2), (self.side < 0, -total / 2)]

    @property
    def convex(self) -> bool:
        """Whether K, on the rows that have weight, is positive semidefinite along the equalities, to rounding."""
        K = self.K[self.used][:, self.used]
        centred = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
        return bool(np.linalg.eigvalsh(centred.astype(float))[0] >= -1e-12 * len(K) * self.size)

    def read(self, alpha: Any) -> Reading:
        alpha = np.asarray(alpha, Long)
        signed = self.side * alpha
        h = self.K @ signed.reshape(-1, len(self.K)).sum(axis=0)
        wanted = self.target - h[self.row]
        holds, tight = alpha < self.upper, alpha > 0
        at_least, at_most = np.where(self.side > 0, holds, tight), np.where(self.side > 0, tight, holds)
        lows = np.array([wanted[at_least & part].max(initial=-np.inf) for part, _ in self.equalities])
        highs = np.array([wanted[at_most & part].min(initial=np.inf) for part, _ in self.equalities])
        ends = np.where(np.isfinite([lows, highs]), [lows, highs], 0)
        # Where rho is zero, a violation can only be small against the terms that cancel in h.
        margin = self.margin or max(float(np.abs(ends).max()), 1e-6 * float(alpha.sum()) * self.size)
        return Reading(
            signed @ (h[self.row] / 2 - self.target),
            float(max(0, -alpha.min(), (alpha - self.upper).max())),
            float(max(abs(signed[part].sum() - total) for part, total in self.equalities)),
            float(max(0, (lows - highs).max())),
            margin,
            h,
            (np.minimum(lows, highs).mean() + self.level, np.maximum(lows, highs).mean() + self.level),
        )

    def objections(self, solution: Solution, tol: float = 1e-6) -> list[str]:
        """Each way in which the solution is not what its status "optimal" or "stationary" promises."""
        alpha, certificate = solution.alpha, solution.certificate
        reading, found = self.read(alpha), []
        # An alpha of zero is measured against the size at which it would begin to matter.
        size = max(alpha.sum(), 1e-3 * min(self.upper.max(), reading.margin / (self.size or 1e-200) * len(alpha)))
        if reading.box > 0 or reading.equality > ROUNDING * size:
            found.append(f"alpha is infeasible: by {reading.box:.1e} in a bound, {reading.equality:.1e} in an equality")
        if certificate.floor > max(tol, 1e-3):
            found.append(f"the rounding floor is {certificate.floor:.1e}")
        if reading.violation > (allowed := self._allowed(solution, reading, tol)):
            found.append(f"the KKT conditions are violated by {reading.violation:.2e}, against {allowed:.2e}")
        if solution.status == "optimal" and not self.convex:
            found.append("the problem is not convex")
        return found

    def model_objections(self, model: Model, tol: float = 1e-6) -> list[str]:
        """The same for a model, whose decision values must also be h + b, for a b that the KKT conditions allow."""
        solution = model.solution
        reading, found = self.read(solution.alpha), self.objections(solution, tol)
        rho = solution.alpha.sum() / model.alpha.sum() if self.formulation == "nu_svc" else 1.0
        values = model.decision_function(self.X).astype(Long) * rho
        b = (values - reading.h)[self.used]
        # One-class models move the boundary out by a few floors. 300 covers features that lie off centre.
        terms = 300 * solution.alpha.sum() * self.size + 100 * np.abs(values[self.used]).max()
        allowed = 10 * self._allowed(solution, reading, tol) + EPS * terms
        if (off := float(max(reading.b[0] - b.min(), b.max() - reading.b[1], np.ptp(b)))) > allowed:
            found.append(f"the decision values are off by {off:.2e}, against {float(allowed):.2e}")
        return found

    def _allowed(self, solution: Solution, reading: Reading, tol: float) -> float:
        """The promise is max(tol, floor) as float64 measures it, and that measure may itself be a floor out."""
        floor = solution.certificate.floor
        margin = min(solution.certificate.margin, 2 * reading.margin)
        return (max(tol, floor) + floor) * margin + self.shift_error(reading)

    def shift_error(self, reading: Reading) -> float:
        """A shift of the features is harmless only on the equalities. This is what their rounding makes of it."""
        return 2 * reading.equality * self.size * self.movable


def _kernel(X: Any, name: str, gamma: float, degree: int, coef0: float) -> Any:
    if name == "precomputed":
        return X
    if name in ("rbf", "laplacian"):
        apart = np.abs(X[:, None] - X[None])
        with np.errstate(under="ignore"):
            return np.exp(-gamma * (apart**2 if name == "rbf" else apart).sum(axis=2))
    if name == "linear":
        return X @ X.T
    inner = gamma * (X @ X.T) + coef0
    return inner**degree if name == "poly" else np.tanh(inner)

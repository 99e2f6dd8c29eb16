"""A second judge, written apart from the certificate: from the data, in the primal's terms, in extended precision.

It shares no code with the kernels, the formulations or the QP. With h(x) = sum_j c_j K(x_j, x), each dual variable a
belongs to one primal constraint, side * (h(x) + b) + D a >= side * target, where D a is the slack under the squared
loss. The KKT conditions say that the constraint holds unless the variable is at its upper bound, and is tight unless
the variable is zero. So each variable bounds b from one side or both, and alpha is optimal exactly when some b is left.
The nu models have one such b per side, and without an intercept it must be zero. With a witness w, h(x) is w'x.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from qpsvm.testing.sums import KernelSums, Long

if TYPE_CHECKING:
    from qpsvm.models.model import Model
    from qpsvm.solving.solution import Solution

EPS = float(np.finfo(float).eps)
EXTENDED = bool(np.finfo(Long).eps < EPS)
"""Whether long double has more digits than float64 here. On Windows and Apple silicon it has not."""
ROUNDING = 4e-12
"""The relative error in the equalities, and in a witness, that counts as rounding."""
WITNESS_GAP = 1e-4
"""The largest relative gap between the primal objective at a witness and the dual objective at its alpha."""
SCREENED_FROM = 100
"""Rows from which float64 first finds the rows that can bound b. Long double takes some 15 times as long."""
MOST_EIGENVALUES = 2000
"""Rows up to which convexity is tested on all of K, which takes a second there. Beyond, it is tested on a sample."""


@dataclass(frozen=True)
class Reading:
    """The oracle's account of one answer, in the units of the data."""

    objective: Any
    """The dual objective at alpha, with or without a witness."""
    box: float
    equality: float
    """The largest error in a bound, and in an equality."""
    violation: float
    """By how much the bounds on b cross."""
    rounding: float
    """How much of that may be the oracle's own rounding."""
    margin: float
    """The size of the model's decision values: 1 for C-SVC, rho for the other classifiers, or the targets' range."""
    h: Any
    bounds: Any
    """For each b, its highest lower bound and its lowest upper bound."""
    b: tuple[Any, Any]
    """The range between those, for the model's intercept."""
    w: Any
    """The witness, or None."""


class Oracle:
    """Takes the arguments of `qpsvm.dual`, with gamma as a number."""

    def __init__(
        self, X: Any, y: Any = None, *, formulation: str = "c_svc", kernel: str = "rbf", C: float = 1.0,
        gamma: float = 1.0, degree: int = 3, coef0: float = 0.0, nu: float = 0.5, epsilon: float = 0.1,
        intercept: bool = True, loss: str = "hinge", sample_weight: Any = None,
    ) -> None:  # fmt: skip
        self.X, self.formulation, self.intercept = X, formulation, intercept
        self.features = X = np.asarray(X.toarray() if hasattr(X, "toarray") else X, float)
        n = len(X)
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
        self.used = weights > 0
        self.movable = kernel == "linear" and formulation != "one_class" and intercept
        if self.movable:  # The intercept absorbs a shift, and with far-off columns even long double needs the digits.
            first = X[self.used][0]
            X = X.astype(Long) - np.where(np.abs(first) > 2 * np.ptp(X[self.used], axis=0), first, 0)
        self.sums = KernelSums(X, kernel, gamma, degree, coef0)
        self.size = self.sums.size(self.used.nonzero()[0])

        self.row, self.side, self.target, self.margin = np.arange(n), np.ones(n), np.zeros(n, Long), 0.0
        self.level = Long(0)
        if formulation.endswith("svc"):
            self.side = np.where(np.asarray(y) == np.max(np.asarray(y)[self.used]), 1.0, -1.0)
        if formulation == "c_svc":
            self.target, self.margin = self.side.astype(Long), 1.0
        if formulation.endswith("svr"):
            self.row, self.side = np.tile(self.row, 2), np.repeat([1.0, -1.0], n)
            y, tube = np.asarray(y, Long), epsilon * (formulation == "epsilon_svr")
            self.level = y[self.used][0] * intercept
            self.target = (y - self.level)[self.row] - self.side * tube
            self.margin = float(np.ptp(np.append(y[self.used], self.level))) or tube or 1.0

        self.upper, self.D = np.zeros(n), np.zeros(n, Long)
        self.upper[self.used] = weights[self.used] * (1.0 if formulation in ("nu_svc", "one_class") else C)
        if loss == "squared":
            self.D[self.used], self.upper[self.used] = 1 / (2 * Long(C) * weights[self.used]), np.inf
        self.upper, self.D = self.upper[self.row], self.D[self.row]

        everything, total = np.ones(len(self.row), bool), nu * self.upper[:n].astype(Long).sum()
        self.groups = [(everything, total if formulation == "one_class" else 0)]
        """The variables that share a b, and what their signed sum must be if there is an intercept."""
        if formulation.startswith("nu_"):
            self.groups = [(self.side > 0, total / 2), (self.side < 0, -total / 2)]

    @property
    def convex(self) -> bool:
        """Whether the objective is convex along the equalities, to rounding."""
        if self.sums.definite:
            return True
        rows = self.used.nonzero()[0]
        rows = rows[:: (len(rows) - 1) // MOST_EIGENVALUES + 1]
        K = self.sums.block(rows, rows, float)
        K += np.diag(self.D[rows].astype(float)) * len(self.used) / len(self.row)  # A row's variables share its c.
        if self.intercept:
            K = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
        return bool(np.linalg.eigvalsh(K)[0] >= -1e-12 * len(K) * (self.size + self.D.max()))

    def read(self, alpha: Any, w: Any = None) -> Reading:
        """With a witness `w`, alpha only says which bounds bind, and what the slack is under the squared loss."""
        alpha = np.asarray(alpha, Long)
        signed = self.side * alpha
        aim = self.target - self.D * signed
        h, error = self._h(alpha, aim)
        objective = signed @ (h[self.row] + self.D * signed) / 2 - signed @ self.target
        if w is not None:
            w = np.asarray(w, Long)
            h, error = self.sums.X @ w, self.sums.roundings * np.finfo(Long).eps * (np.abs(self.sums.X) @ np.abs(w))
        wanted = aim - h[self.row]
        lows, highs = self._bounds(alpha, wanted, 0)
        violation = self._crossing(lows, highs)
        doubt = error[self.row] + 4 * np.finfo(Long).eps * (np.abs(self.target) + np.abs(aim))
        rounding = violation - self._crossing(*self._bounds(alpha, wanted, doubt))
        # Where rho is zero, a violation can only be small against the terms that cancel in h.
        rho = float(np.abs(np.where(np.isfinite([lows, highs]), [lows, highs], 0)).max())
        margin = self.margin or max(rho, 1e-6 * float(alpha.sum()) * self.size)
        box = float(max(0, -alpha.min(), (alpha - self.upper).max()))
        equality, b = 0.0, (0.0, 0.0)
        if self.intercept:
            equality = max(abs(_exact_sum(np.append(signed[part], -total))) for part, total in self.groups)
            b = np.minimum(lows, highs).mean() + self.level, np.maximum(lows, highs).mean() + self.level
        return Reading(objective, box, equality, violation, rounding, margin, h, np.array([lows, highs]), b, w)

    def _h(self, alpha: Any, aim: Any) -> tuple[Any, Any]:
        """h at each row and a bound on its error. Each row that may set a bound on b is in long double."""
        c, sizes, rows = self._by_row(self.side * alpha), self._by_row(np.abs(alpha)), np.arange(len(self.used))
        if len(rows) < SCREENED_FROM or self.sums.kernel == "linear":
            return self.sums.at(rows, c, Long), self.sums.error(sizes, Long)
        h, error = self.sums.at(rows, c, float), self.sums.error(sizes, float)
        wanted, doubt = aim - h[self.row], error[self.row]
        below, above = self._sides(alpha)
        for (part, _), low, high in zip(self.groups, *self._bounds(alpha, wanted, doubt), strict=True):
            may_be_tightest = part & ((below & (wanted + doubt >= low)) | (above & (wanted - doubt <= high)))
            rows = self.row[may_be_tightest]
            h[rows], error[rows] = self.sums.at(rows, c, Long), self.sums.error(sizes, Long)[rows]
        return h, error

    def _by_row(self, values: Any) -> Any:
        return values.reshape(-1, len(self.used)).sum(axis=0)

    def _sides(self, alpha: Any) -> tuple[Any, Any]:
        """Which variables bound b from below, and which from above."""
        holds, tight = alpha < self.upper, alpha > 0
        return np.where(self.side > 0, holds, tight), np.where(self.side > 0, tight, holds)

    def _bounds(self, alpha: Any, wanted: Any, doubt: Any) -> tuple[Any, Any]:
        """Each group's tightest bounds on b, when every bound is relaxed by its `doubt`."""
        below, above = self._sides(alpha)
        lows = [(wanted - doubt)[below & part].max(initial=-np.inf) for part, _ in self.groups]
        highs = [(wanted + doubt)[above & part].min(initial=np.inf) for part, _ in self.groups]
        return np.array(lows), np.array(highs)

    def _crossing(self, lows: Any, highs: Any) -> float:
        if not self.intercept:  # b = 0 is one more bound from each side.
            lows, highs = np.maximum(lows, 0), np.minimum(highs, 0)
        return float(max(0, *(lows - highs)))

    def objections(self, solution: Solution, tol: float = 1e-6) -> list[str]:
        """Each way in which the solution is not what its certificate and its status "optimal" or "stationary" say."""
        return self._objections(solution, self.read(solution.alpha, solution.w), tol)

    def model_objections(self, model: Model, tol: float = 1e-6) -> list[str]:
        """The same for a model, whose decision values must also be h + b, for a b that the KKT conditions allow."""
        solution = model.solution
        reading = self.read(solution.alpha, solution.w)
        found = self._objections(solution, reading, tol)
        rho = solution.alpha.sum() / model.alpha.sum() if self.formulation == "nu_svc" else 1.0
        values = model.decision_function(self.X).astype(Long) * rho
        b = (values - reading.h)[self.used]
        if reading.w is None:
            terms = 300 * solution.alpha.sum() * self.size  # 300 covers features that lie off centre.
        else:
            terms = self.sums.roundings * (np.abs(self.features[self.used]) @ np.abs(reading.w)).max()
        # One-class models move the boundary out by a few floors.
        allowed = 10 * self._allowed(solution, reading, tol) + EPS * (terms + 100 * np.abs(values[self.used]).max())
        if (off := float(max(reading.b[0] - b.min(), b.max() - reading.b[1], np.ptp(b)))) > allowed:
            found.append(f"the decision values are off by {off:.2e}, against {float(allowed):.2e}")
        return found

    def _objections(self, solution: Solution, reading: Reading, tol: float) -> list[str]:
        alpha, certificate, found = solution.alpha, solution.certificate, []
        # An alpha of zero is measured against the size at which it would begin to matter.
        size = max(alpha.sum(), 1e-3 * min(self.upper.max(), reading.margin / (self.size or 1e-200) * len(alpha)))
        if reading.box > 0 or reading.equality > ROUNDING * size:
            found.append(f"alpha is infeasible: by {reading.box:.1e} in a bound, {reading.equality:.1e} in an equality")
        if certificate.floor > max(tol, 1e-3):
            found.append(f"the rounding floor is {certificate.floor:.1e}")
        stated = (certificate.violation + certificate.floor) * certificate.margin
        if reading.violation > (allowed := self._allowed(solution, reading, tol)):
            found.append(f"the KKT conditions are violated by {reading.violation:.2e}, against {allowed:.2e}")
        elif reading.violation > stated + reading.rounding + self.shift_error(reading):
            found.append(f"the violation is {reading.violation:.2e}, above the stated one and its floor, {stated:.2e}")
        if solution.status == "optimal" and not self.convex:
            found.append("the problem is not convex")
        return (
            found
            if reading.w is None
            else found
            + self._witness_objections(alpha.astype(Long), reading, certificate.violation + certificate.floor)
        )

    def _witness_objections(self, alpha: Any, reading: Reading, stated: float) -> list[str]:
        found, X = [], self.features
        apart = np.abs(reading.w - self.sums.w(self._by_row(self.side * alpha)))
        # The solver may have moved a column's origin to any of its values.
        extent = np.abs(X) + self.movable * np.ptp(X[self.used], axis=0)
        allowed = ROUNDING * (self._by_row(alpha) @ extent) + reading.equality * extent[self.used].max(axis=0)
        beyond = np.maximum(apart - allowed, 0)
        if beyond @ beyond > stated * (reading.w @ reading.w):
            k = np.argmax(beyond)
            found.append(f"w[{k}] is {float(apart[k]):.2e} from alpha's, against {float(allowed[k]):.2e}")

        b = np.array([ends[np.isfinite(ends)].mean() * self.intercept for ends in reading.bounds.T])
        gap = float(self._primal(reading, b) + reading.objective)
        # The violation is judged above. The equality's rounding moves alpha's w with the origin, and meets b.
        moved = 3 * reading.equality * self.size**0.5 * self.movable
        excused = reading.violation * alpha.sum() + stated * max(abs(reading.objective), reading.w @ reading.w)
        excused += moved * (np.sqrt(apart @ apart) + moved)
        excused += (reading.equality + EPS * alpha.sum()) * (np.abs(b).sum() + np.abs(reading.h[self.used]).max())
        if not gap <= WITNESS_GAP * abs(reading.objective) + excused:
            found.append(f"the primal objective at w is {gap:.2e} above the dual's {float(-reading.objective):.2e}")
        return found

    def _primal(self, reading: Reading, b: Any) -> Any:
        """The primal objective at the witness. A slack within the violation is free, or no hard margin would hold."""
        objective = reading.w @ reading.w / 2
        for (part, total), each in zip(self.groups, b, strict=True):
            slack = self.side * (self.target - reading.h[self.row] - each) - reading.violation * (1 + 4 * EPS)
            charged = part & (slack > 0) & (self.upper > 0)
            slack, upper, D = slack[charged], self.upper[charged], self.D[charged]
            objective += each * total + (slack @ (slack / D) / 2 if D.any() else slack @ upper)
        return objective

    def _allowed(self, solution: Solution, reading: Reading, tol: float) -> float:
        """The promise is max(tol, floor) as float64 measures it, and that measure may itself be a floor out."""
        floor = solution.certificate.floor
        margin = min(solution.certificate.margin, 2 * reading.margin)
        return (max(tol, floor) + floor) * margin + self.shift_error(reading)

    def shift_error(self, reading: Reading) -> float:
        """A shift of the features is harmless only on the equalities. This is what their rounding makes of it."""
        return 2 * reading.equality * self.size if self.movable and reading.w is None else 0.0


def _exact_sum(terms: Any) -> float:
    """Even in long double, a huge alpha would hide a tiny one."""
    high = terms.astype(float)
    return math.fsum([*high.tolist(), *(terms - high).astype(float).tolist()])

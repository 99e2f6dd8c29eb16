"""A trained SVM."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm._util.arrays import EPS, Array, Index, Matrix, as_matrix, as_vector, dot, is_sparse
from qpsvm._util.display import html_table, text_table
from qpsvm.errors import InputError, NotSeparableError
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.points import Points
from qpsvm.models import pickles, storage
from qpsvm.models.expansion import Expansion
from qpsvm.models.formulations import FORMULATIONS, Settings
from qpsvm.models.labels import as_labels, row_weights
from qpsvm.models.task import Task, names_of
from qpsvm.preparation import Preparation
from qpsvm.solving.solution import Solution, Status

BLOCK = 1 << 20
"""Decision values (rows x pairs) that a vote is taken over at a time: 8 MiB."""
DENSE_ROW = 1 << 18
"""Columns up to which one sparse row is predicted sooner when dense: each sparse operation has a high fixed cost."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """f(x) = sum_i alpha_i y_i K(x_i, x) + b. With more than two classes there is one such f per pair of them."""

    formulation: str
    settings: Settings
    expansion: Expansion
    solutions: tuple[Solution, ...]
    """One per pair of classes, in the order (0, 1), (0, 2), ..., (1, 2), ...; for other models, one."""
    classes: NDArray[Any] | None
    support_classes: Index | None
    """Each support vector's place in `classes`."""
    n_rows: int
    n_features: int
    feature_names: tuple[str, ...] | None = None
    preparation: Preparation | None = None
    """The scaling and encoding that rows go through first, for a model trained from a file."""

    @classmethod
    def from_solutions(cls, task: Task, solutions: Sequence[Solution]) -> Model:
        """The model of one solution for each of the task's QPs, whatever their status."""
        rows, values, biases = zip(*(_read(task, pair, each) for pair, each in enumerate(solutions)), strict=True)
        support, coefficients = rows[0], values[0]
        if len(solutions) > 1:
            from scipy.sparse import csr_array

            support, places = np.unique(np.concatenate(rows), return_inverse=True)
            pairs = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
            coefficients = csr_array((np.concatenate(values), (places, pairs)), shape=(len(support), len(rows)))
        vectors = np.empty((len(support), 0)) if task.kernel.name == "precomputed" else task.points.X[support]
        compiled = any(solution.backend.startswith("smo") for solution in solutions)
        expansion = Expansion(task.kernel, support, vectors, task.shift, coefficients, np.array(biases), compiled)
        support_classes = None if task.classes is None else task.y[support]
        return cls(
            task.formulation, task.settings, expansion, tuple(solutions), task.classes, support_classes,
            task.n_rows, task.n_features, task.feature_names,
        )  # fmt: skip

    @property
    def kind(self) -> str:
        """ "classification", "regression" or "outliers"."""
        return FORMULATIONS[self.formulation].kind

    @property
    def kernel(self) -> Kernel:
        return self.expansion.kernel

    @property
    def solution(self) -> Solution:
        if len(self.solutions) > 1:
            raise AttributeError(f"This model has {len(self.solutions)} QPs, one per pair of classes: see `solutions`.")
        return self.solutions[0]

    @property
    def status(self) -> Status:
        """The worst of the solutions' statuses."""
        return max((solution.status for solution in self.solutions), key=list(Status).index)

    @property
    def objective(self) -> float:
        """The dual objective, summed over the pairs of classes."""
        return sum(solution.certificate.objective for solution in self.solutions)

    @property
    def alpha(self) -> Array:
        """One per QP variable, in row order. For nu-SVC it is the QP's alpha divided by rho, as f needs."""
        return self.solution.alpha / _rho(self.formulation, self.solution)

    @property
    def b(self) -> Any:
        """The intercept: a float, or an array with one per pair of classes."""
        f = self.expansion
        b = f.bias - f.shift @ f.w if f.shift is not None and f.kernel.name == "linear" else f.bias
        return float(b[0]) if len(b) == 1 else b.copy()

    @property
    def w(self) -> Array:
        """The weight of each feature, for a linear kernel. With more than two classes, pairs x features."""
        if self.kernel.name != "linear":
            raise AttributeError(f"w exists only for the linear kernel, and this model's is {self.kernel.name}.")
        return self.expansion.w.T.copy()

    @property
    def support(self) -> Index:
        """The training rows that are support vectors, in order."""
        return self.expansion.support.copy()

    @property
    def support_vectors(self) -> Matrix:
        f = self.expansion
        return f.vectors.copy() if f.shift is None else Points(f.vectors).shifted(-f.shift).X

    def decision_function(self, X: Any, shape: str = "ovr") -> Array:
        """f(x) for each row; positive for `classes[1]`, or for an inlier.

        With more than two classes there is a column per class: its votes, with the decision values as a fraction
        that breaks ties. `shape="ovo"` gives a column per pair, positive for the pair's second class.
        """
        if shape not in ("ovr", "ovo"):
            raise InputError(f'shape must be "ovr" or "ovo", not {shape!r}.')
        X = self._features(X)
        return self.expansion(X) if len(self.solutions) == 1 or shape == "ovo" else self._by_blocks(X, self._ranking)

    def predict(self, X: Any, break_ties: bool = False) -> NDArray[Any]:
        """A label, a target, or +1 for an inlier and -1 for an outlier.

        A tie of votes goes to the first class, as in LIBSVM, or with `break_ties` to the most confident.
        """
        X = self._features(X)
        if self.classes is None:
            return self.expansion(X) if self.kind == "regression" else np.where(self.expansion(X) >= 0, 1, -1)
        if len(self.solutions) == 1:
            return self.classes[(self.expansion(X) > 0).astype(np.intp)]
        rank = self._ranking if break_ties else self._votes
        return self.classes[self._by_blocks(X, lambda values: rank(values).argmax(axis=1))]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy or, for regression, R squared."""
        predicted = self.predict(X)
        weights = row_weights(sample_weight, len(predicted))
        if self.kind != "regression":
            y = as_labels(y, len(predicted))
            if isinstance(y[0], str) != isinstance(predicted[0], str):
                raise InputError(
                    f"y has labels such as {y[:1].tolist()[0]!r}, but the model's are such as "
                    f"{predicted[:1].tolist()[0]!r}, and text never equals a number. Convert y."
                )
            return float(np.average(predicted == y, weights=weights))
        y = as_vector(y, "y", len(predicted))
        error, variance = dot(weights, (y - predicted) ** 2), dot(weights, (y - np.average(y, weights=weights)) ** 2)
        return 1 - error / variance if variance else float(error == 0)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically and without pickle, that `qpsvm.load` reads."""
        storage.write(path, vars(self))

    def _features(self, X: Any) -> Matrix:
        if self.preparation is not None:
            X = self.preparation.transform(X)
        elif self.feature_names and (names := names_of(X)) and names != self.feature_names:
            if missing := [name for name in self.feature_names if name not in names]:
                raise InputError(f"X lacks the columns {missing}, on which the model was trained.")
            X = X[list(self.feature_names)]
        if is_sparse(X) and X.shape[0] == 1 and self.kernel.function is None:
            passes = len(self.solutions) if self.kernel.name == "linear" else 1
            X = X.toarray() if X.shape[-1] * passes <= DENSE_ROW else X
        X = as_matrix(X)
        if X.shape[1] != self.n_features:
            need = "one for each training row" if self.kernel.name == "precomputed" else "as in training"
            raise InputError(f"X has {X.shape[1]} features, but the model expects {self.n_features}, {need}.")
        return X

    def _by_blocks(self, X: Matrix, reduce: Callable[[Array], NDArray[Any]]) -> NDArray[Any]:
        """`reduce` of the pairs' decision values, which are never held for all rows at once."""
        step = max(BLOCK // len(self.solutions), 16)
        if X.shape[0] <= step:
            return reduce(self.expansion(X))
        Points(X)  # Checked whole, so that an error counts rows from the top.
        return np.concatenate([reduce(self.expansion(X[at : at + step])) for at in range(0, X.shape[0], step)])

    def _ranking(self, values: Array) -> Array:
        """The votes, plus a fraction that rises with the decision values but cannot outweigh a vote."""
        confidence = (_sides(len(self.solutions)) @ values.T).T
        return self._votes(values) + confidence / (3 * (np.abs(confidence) + 1))

    def _votes(self, values: Array) -> Array:
        # Class c is the first of k - 1 - c pairs. Each win of a second class moves a vote from first to second.
        moved = (_sides(len(self.solutions)) @ np.ascontiguousarray(values.T > 0, np.int32)).T
        return moved + np.arange(moved.shape[1])[::-1]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The places in `classes` of each solution's negative and positive class."""
        return [] if self.classes is None else list(combinations(range(len(self.classes)), 2))

    def summary(self) -> list[tuple[str, str]]:
        kernel, certificates = self.kernel, [solution.certificate for solution in self.solutions]
        shape = {"poly": "gamma degree coef0", "sigmoid": "gamma coef0"}.get(kernel.name, "gamma" * kernel.radial)
        used = {"c_svc": "C", "epsilon_svr": "C epsilon", "nu_svr": "C nu"}.get(self.formulation, "nu")
        rescued = " (rescued by refinement)" * any(s.rescued and s.certified for s in self.solutions)
        rows = [
            (
                "model",
                self.formulation + "".join(f", {name}={getattr(self.settings, name):g}" for name in used.split()),
            ),
            ("kernel", kernel.name + "".join(f", {name}={getattr(kernel, name):g}" for name in shape.split())),
            ("data", f"{self.n_rows:,} rows x {self.n_features:,} features"),
        ]
        if self.preparation and self.preparation.scale:
            rows.append(("scaling", f"{self.preparation.scale}, which the model applies itself"))
        if self.classes is not None:
            typed = self.preparation.spell(self.classes[:10]) if self.preparation else map(str, self.classes[:10])
            rows.append(("classes", ", ".join(typed) + ", ..." * (len(self.classes) > 10)))
        return [
            *rows,
            ("status", f"{self.status}{rescued}, by {', '.join(sorted({s.backend for s in self.solutions}))}"),
            ("KKT violation", f"{max(c.violation for c in certificates):.1e}"),
            ("objective", f"{self.objective:.10g}"),
            ("support vectors", f"{len(self.expansion.support):,}"),
            ("b", f"{self.b:.7g}" if len(certificates) == 1 else f"one for each of {len(certificates)} pairs"),
        ]

    def __repr__(self) -> str:
        return text_table("Model", (), self.summary())

    def _repr_html_(self) -> str:
        return html_table("Model", (), self.summary())


def load(path: str | os.PathLike[str], *, allow_pickle: bool = False) -> Any:
    """Read a file that `Model.save` wrote.

    With `allow_pickle`, also whatever pickle or joblib wrote, under any release. That can run any code in the file.
    """
    if allow_pickle and not storage.is_archive(path):
        return pickles.read(path)
    return Model(**storage.read(path))


@lru_cache(maxsize=8)
def _sides(n_pairs: int) -> Any:
    """A sparse classes x pairs matrix: -1 for a pair's first class, and +1 for its second."""
    from scipy.sparse import csc_array

    k = isqrt(2 * n_pairs) + 1
    signs = np.tile(np.array([-1, 1], np.int32), n_pairs)
    return csc_array((signs, np.transpose(np.triu_indices(k, 1)).ravel(), np.arange(0, 2 * n_pairs + 1, 2)))


def _rho(formulation: str, solution: Solution, pair: Sequence[Any] = ()) -> float:
    """The margin by which nu-SVC's solution is divided, so that its support vectors lie at +1 and -1."""
    certificate = solution.certificate
    if formulation != "nu_svc" or not certificate.multipliers:
        return 1.0
    rho = (certificate.multipliers[1] - certificate.multipliers[0]) / 2
    if rho > max(100 * certificate.violation, 1000 * certificate.floor) * certificate.margin:
        return rho
    if not solution.certified or (solution.raw is certificate and certificate.violation > 1e-3):
        return abs(rho) or 1.0
    raise no_margin(solution, pair)


def no_margin(solution: Solution, pair: Sequence[Any]) -> NotSeparableError:
    return NotSeparableError(
        f"nu-SVC has no margin between the classes {' and '.join(map(repr, pair))}: at this nu their reduced hulls "
        "overlap, so the optimum is w = 0. Raise nu, choose a more flexible kernel, or use "
        'formulation="c_svc" (the estimator SVC).',
        solution,
    )


def _read(task: Task, pair: int, solution: Solution) -> tuple[Index, Array, float]:
    """The support rows, their coefficients and the bias of one solution."""
    rows, alpha, certificate = task.rows(pair), solution.alpha, solution.certificate
    bias = sum(certificate.multipliers) / (len(certificate.multipliers) or 1) + task.offset
    if task.kind == "classification":
        alpha = np.where(task.y[rows] == task.pairs[pair][1], alpha, -alpha)
    elif task.kind == "regression":
        alpha = alpha[: task.n_rows] - alpha[task.n_rows :]
    elif solution.certified:
        # A point on the boundary is an inlier, so the boundary moves out by all that is uncertain about it.
        doubt = min(certificate.violation, 1e-3) + 8 * certificate.floor
        bias += doubt * certificate.margin + 64 * EPS * abs(bias)
    labels = () if task.classes is None else task.classes.take(task.pairs[pair]).tolist()
    rho, support = _rho(task.formulation, solution, labels), alpha.nonzero()[0]
    return rows[support], alpha[support] / rho, bias / rho

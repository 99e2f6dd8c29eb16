"""A trained SVM."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm._util.arrays import Array, Index, Matrix, as_matrix, as_vector, checked_csr, is_sparse
from qpsvm._util.display import html_table, text_table
from qpsvm._util.scores import r_squared
from qpsvm.errors import InputError
from qpsvm.kernel.functions import Kernel
from qpsvm.kernel.points import Points
from qpsvm.models import pickles, probability, storage, voting
from qpsvm.models.assembly import expansion_of
from qpsvm.models.expansion import Expansion
from qpsvm.models.formulations import FORMULATIONS, Settings
from qpsvm.models.labels import as_labels, row_weights
from qpsvm.models.task import Task, names_of
from qpsvm.preparation import Preparation
from qpsvm.solving.solution import Solution, Status
from qpsvm.solving.solutions import Solutions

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
    solutions: Solutions
    """One per pair of classes, in the order (0, 1), (0, 2), ..., (1, 2), ...; for other models, one."""
    classes: NDArray[Any] | None
    support_classes: Index | None
    """Each support vector's place in `classes`."""
    n_rows: int
    n_features: int
    feature_names: tuple[str, ...] | None = None
    preparation: Preparation | None = None
    """The scaling and encoding that rows go through first, for a model trained from a file."""
    sigmoids: Array | None = None
    """With probabilities, A and B for each pair, whose second class has the probability 1 / (1 + exp(A f + B))."""

    @classmethod
    def from_solutions(cls, task: Task, solutions: Sequence[Solution]) -> Model:
        """The model of one solution for each of the task's QPs, whatever their status."""
        expansion = expansion_of(task, solutions := Solutions.of(solutions))
        support_classes = None if task.classes is None else task.y[expansion.support]
        return cls(
            task.formulation, task.settings, expansion, solutions, task.classes, support_classes,
            task.n_rows, task.n_features, task.feature_names,
        )  # fmt: skip

    def __post_init__(self) -> None:
        object.__setattr__(self, "solutions", Solutions.of(self.solutions))

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """A pickle of 0.1.0 holds the fields themselves."""
        vars(self).update(fields, sigmoids=None, solutions=Solutions.of(fields["solutions"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_model, storage.to_state(vars(self))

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
        return float(self.solutions.certificates.objective.sum())

    @property
    def alpha(self) -> Array:
        """One per QP variable, in row order. For nu-SVC it is the QP's alpha divided by rho, as f needs."""
        return self.solution.alpha / FORMULATIONS[self.formulation].read(self.solutions).rho

    @property
    def b(self) -> Any:
        """The intercept: a float, or an array with one per pair of classes."""
        f = self.expansion
        b = f.bias - f.shift @ f.compact_w if f.shift is not None and f.kernel.linear else f.bias
        return float(b[0]) if len(b) == 1 else b.copy()

    @property
    def w(self) -> Array:
        """The weight of each feature, for a linear kernel. With more than two classes, pairs x features."""
        if not self.kernel.linear:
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
        return self.expansion(X) if self.n_pairs == 1 or shape == "ovo" else self._by_blocks(X, voting.ranking)

    def predict(self, X: Any, break_ties: bool = False) -> NDArray[Any]:
        """A label, a target, or +1 for an inlier and -1 for an outlier.

        A tie of votes goes to the first class, as in LIBSVM, or with `break_ties` to the most confident.
        """
        X = self._features(X)
        if self.classes is None:
            return self.expansion(X) if self.kind == "regression" else np.where(self.expansion(X) >= 0, 1, -1)
        if self.n_pairs == 1:
            return self.classes[(self.expansion(X) > 0).astype(np.intp)]
        rank, order = voting.ranking if break_ties else voting.votes, np.array(self.class_order)
        return self.classes[order[self._by_blocks(X, lambda values: rank(values).take(order, 1).argmax(axis=1))]]

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes`. Near a boundary, the likeliest may not be `predict`'s."""
        if self.classes is None:
            raise InputError(f"Only a classifier gives probabilities, and this model is {self.formulation}.")
        if self.sigmoids is None:
            raise InputError("This model has no probabilities. Fit it again with probability=True (--probability).")
        coupled = partial(probability.probabilities, sigmoids=self.sigmoids, order=self.class_order)
        return self._by_blocks(self._features(X), coupled)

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
        return r_squared(as_vector(y, "y", len(predicted)), predicted, weights)

    def save(self, path: str | os.PathLike[str], format: str = "qpsvm") -> None:
        """Write one file, atomically and without pickle, that `qpsvm.load` reads. LIBSVM reads `format="libsvm"`."""
        if format == "qpsvm":
            storage.write(path, vars(self))
        elif format == "libsvm":
            from qpsvm.models.libsvm import writing

            writing.write(path, self)
        else:
            raise InputError(f'format must be "qpsvm" or "libsvm", not {format!r}.')

    def _features(self, X: Any) -> Matrix:
        if self.preparation is not None:
            X = self.preparation.transform(checked_csr(X) if is_sparse(X) else X)
        elif self.feature_names and (names := names_of(X)) and names != self.feature_names:
            if missing := [name for name in self.feature_names if name not in names]:
                raise InputError(f"X lacks the columns {missing}, on which the model was trained.")
            X = X[list(self.feature_names)]
        if is_sparse(X) and X.shape[0] == 1 and self.kernel.function is None:
            passes = self.n_pairs if self.kernel.linear else 1
            X = checked_csr(X).toarray() if X.shape[-1] * passes <= DENSE_ROW else X
        X = as_matrix(X)
        if X.shape[1] != self.n_features:
            need = "one for each training row" if self.kernel.name == "precomputed" else "as in training"
            raise InputError(f"X has {X.shape[1]} features, but the model expects {self.n_features}, {need}.")
        return X

    def _by_blocks(self, X: Matrix, reduce: Callable[[Array], NDArray[Any]]) -> NDArray[Any]:
        """`reduce` of the pairs' decision values, which are never held for all rows at once."""
        step = max(BLOCK // self.n_pairs, 16)
        if X.shape[0] <= step:
            return reduce(self.expansion(X))
        Points(X)  # Checked whole, so that an error counts rows from the top.
        return np.concatenate([reduce(self.expansion(X[at : at + step])) for at in range(0, X.shape[0], step)])

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The places in `classes` of each solution's negative and positive class."""
        return [] if self.classes is None else list(combinations(range(len(self.classes)), 2))

    @property
    def n_pairs(self) -> int:
        """How many decision functions there are."""
        return len(self.expansion.bias)

    @property
    def class_order(self) -> Sequence[int]:
        """The places in `classes`, in the order that settles a tie of votes."""
        return range(0 if self.classes is None else len(self.classes))

    def summary(self) -> list[tuple[str, str]]:
        kernel = self.kernel
        shape = {"poly": "gamma degree coef0", "sigmoid": "gamma coef0"}.get(kernel.name, "gamma" * kernel.radial)
        rows = [
            ("model", self._settings_summary()),
            ("kernel", kernel.name + "".join(f", {name}={getattr(kernel, name):g}" for name in shape.split())),
            ("data", self._data_summary()),
        ]
        if self.preparation and self.preparation.scale:
            rows.append(("scaling", f"{self.preparation.scale}, which the model applies itself"))
        if self.classes is not None:
            typed = self.preparation.spell(self.classes[:10]) if self.preparation else map(str, self.classes[:10])
            rows.append(("classes", ", ".join(typed) + ", ..." * (len(self.classes) > 10)))
        if self.sigmoids is not None:
            rows.append(("probabilities", "yes"))
        return [
            *rows,
            *self._solution_summary(),
            ("support vectors", f"{len(self.expansion.support):,}"),
            ("b", f"{self.b:.7g}" if self.n_pairs == 1 else f"one for each of {self.n_pairs} pairs"),
        ]

    def _settings_summary(self) -> str:
        used = {name: getattr(self.settings, name) for name in FORMULATIONS[self.formulation].options}
        return self.formulation + "".join(
            f", {name}={value:g}" if isinstance(value, float) else f", {name}={value}"
            for name, value in used.items()
            if value != getattr(Settings, name, None)  # An option with a default is shown only if it was changed.
        )

    def _data_summary(self) -> str:
        return f"{self.n_rows:,} rows x {self.n_features:,} features"

    def _solution_summary(self) -> list[tuple[str, str]]:
        rescued = " (rescued)" * any(solution.rescued for solution in self.solutions)
        return [
            ("status", f"{self.status}{rescued}, by {', '.join(sorted({s.backend for s in self.solutions}))}"),
            ("KKT violation", f"{max(solution.certificate.violation for solution in self.solutions):.1e}"),
            ("objective", f"{self.objective:.10g}"),
        ]

    def __repr__(self) -> str:
        return text_table("Model", (), self.summary())

    def _repr_html_(self) -> str:
        return html_table("Model", (), self.summary())


def load(path: str | os.PathLike[str], *, allow_pickle: bool = False) -> Any:
    """Read a file that `Model.save` or LIBSVM wrote.

    With `allow_pickle`, also whatever pickle or joblib wrote, under any release. That can run any code in the file.
    """
    if not storage.is_archive(path):
        from qpsvm.models.libsvm import reading

        if reading.recognises(path):
            return reading.read(path)
        if allow_pickle:
            return pickles.read(path)
    return _built(storage.read(path))


def restore_model(header: dict[str, Any], arrays: dict[str, Any]) -> Model:
    """The model with this state, as a model file holds it. A pickle names only this function, by its public path."""
    return _built(storage.from_state(header, arrays))


def _built(fields: dict[str, Any]) -> Model:
    from qpsvm.models.libsvm.imported import ImportedModel

    return (Model if "solutions" in fields else ImportedModel)(**fields)


restore_model.__module__ = "qpsvm"

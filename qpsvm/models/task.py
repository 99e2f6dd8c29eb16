"""Checked data and options, and the QPs that they define: one per pair of classes, or one in all."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpsvm import memory
from qpsvm._util.arrays import Array, Index, as_matrix, as_vector, number, read_only, sum_by, to_dense
from qpsvm._util.segments import Segments
from qpsvm.errors import InputError
from qpsvm.kernel.functions import make_kernel, weighted_variance
from qpsvm.kernel.gram import Gram, MatrixGram, symmetric
from qpsvm.kernel.on_rows import kernel_gram
from qpsvm.kernel.points import Points
from qpsvm.models.formulations import FORMULATIONS, LOSSES, Sample, Settings, target_offset
from qpsvm.models.labels import as_labels, class_weights, encode, row_weights
from qpsvm.qp.batch import Batch
from qpsvm.qp.problem import QP

ONE_PAIR = read_only(np.array([[0, 1]]))


class Series(NamedTuple):
    """The QPs that are made of each of a task's own: for each fold, a chain over some values of C."""

    C: tuple[float, ...]
    """In rising order. Several must all be finite."""
    weights: Array | None = None
    """Folds x rows, which is zero for a row that is held out. None is one fold, with the task's own weights."""

    @property
    def folds(self) -> int:
        return 1 if self.weights is None else len(self.weights)

    def fold(self, number: int) -> Array:
        assert self.weights is not None
        return self.weights[number]

    @property
    def size(self) -> int:
        return self.folds * len(self.C)


class Task:
    """What to learn. It reads X in place, so X must not change while the task is in use."""

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        formulation: str = "c_svc",
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        C: float = 1.0,
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        nu: float = 0.5,
        epsilon: float = 0.1,
        intercept: bool = True,
        loss: str = "hinge",
        sample_weight: Any = None,
        class_weight: Any = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise InputError(
                f"Unknown option {', '.join(map(repr, unknown))}. A problem takes {', '.join(OPTIONS)}; "
                "a solve takes backend, tol, max_iter, time_limit, start, refine, precondition and progress."
            )
        if not isinstance(formulation, str) or formulation not in FORMULATIONS:
            raise InputError(f"Unknown formulation {formulation!r}. Use one of {', '.join(FORMULATIONS)}.")
        self.formulation, self.kind = formulation, FORMULATIONS[formulation].kind
        nu, epsilon = number(nu, "nu", 0, 1, "(]"), number(epsilon, "epsilon", 0, ends="[)")
        self.settings = Settings(self.checked_C(C), nu, epsilon, *self._checked_primal(intercept, loss))
        self.feature_names = names_of(X)
        self.points = Points(as_matrix(X))
        self.n_rows, self.n_features = self.points.n, self.points.d
        self.weights = given = row_weights(sample_weight, self.n_rows)
        self.sample_weight = given
        """`weights` without those of the classes."""
        self._read_targets(y, class_weight)
        if class_weight is not None:
            given = given * (self.weights > 0)

        # A shift changes no distance, and no linear model with an intercept, but it saves the digits of far-off data.
        self.shift = None
        absorbed = self.kind != "outliers" and intercept
        if isinstance(kernel, str) and (kernel in ("rbf", "laplacian") or (kernel == "linear" and absorbed)):
            self.shift = self.points.offset(None if given.all() else given.nonzero()[0])
            self.points = self.points.shifted(self.shift)
        self.kernel = make_kernel(
            kernel, gamma, degree, coef0, lambda: weighted_variance(self.points, self.shift, given), self.n_features
        )
        self.gram = self._gram()
        self.stored: tuple[Gram, Index | None] | None = None
        """The operator that holds the dense K, if there is one, and the training rows' places in it, if they moved."""

    def checked_C(self, C: Any) -> float:
        return number(C, "C", 0, ends="()" if FORMULATIONS[self.formulation].needs_finite_C else "(]")

    def _checked_primal(self, intercept: Any, loss: Any) -> tuple[bool, str]:
        if not isinstance(intercept, (bool, np.bool_)):
            raise InputError(f"intercept must be True or False, not {intercept!r}.")
        if not isinstance(loss, str) or loss not in LOSSES:
            raise InputError(f"Unknown loss {loss!r}. Use one of {', '.join(LOSSES)}.")
        for name, value in (("intercept", intercept), ("loss", loss)):
            if value != getattr(Settings, name) and name not in FORMULATIONS[self.formulation].options:
                users = " or ".join(key for key, each in FORMULATIONS.items() if name in each.options)
                raise InputError(f"{self.formulation} has no form with {name}={value!r}. Use {users}.")
        return bool(intercept), loss

    def _read_targets(self, y: Any, class_weight: Any) -> None:
        self.classes: NDArray[Any] | None = None
        self.sides: Index = ONE_PAIR
        """`pairs`, as an array."""
        self.offset = 0.0
        """What was taken from the regression targets."""
        self.y: NDArray[Any] = np.empty(0)
        """Each row's class number, or its target less `offset`."""
        self.targets: NDArray[Any] = self.y
        """The labels or targets as they were given."""
        if self.kind != "classification" and class_weight is not None:
            raise InputError(f"class_weight needs classes, and {self.formulation} has none. Use sample_weight.")
        if self.kind == "outliers":
            return
        if y is None:
            raise InputError(f"{self.formulation} requires y to be passed, but the target y is None.")
        if self.kind == "regression":
            y = as_vector(y, "y", self.n_rows)
            if (largest := np.abs(y).max()) > 1e100:
                raise InputError(f"y reaches {largest:g}, too large for float64 to square and sum. Scale the targets.")
            self.offset = target_offset(y, self.weights) if self.settings.intercept else 0.0
            self.targets, self.y = y, y - self.offset
            return
        self.targets, self._class_weight = as_labels(y, self.n_rows), class_weight
        self._read_classes()

    def _read_classes(self) -> None:
        labels, class_weight = self.targets, self._class_weight
        self.classes, self.y = encode(labels, self.weights)
        if class_weight is not None:
            self.weights = (
                self.weights * class_weights(class_weight, labels, self.classes, self.y, self.weights)[self.y]
            )
            self.classes, self.y = encode(labels, self.weights)
        k, self.sides = len(self.classes), ONE_PAIR
        if k > 2:
            memory.require(
                k * (1000 * k + 40 * self.n_rows),
                f"y has {k:,} classes, which make {k * (k - 1) // 2:,} pairs",
                'If y is a quantity, use formulation="epsilon_svr".',
            )
            self.sides = np.argwhere(np.arange(k)[:, None] < np.arange(k))
        FORMULATIONS[self.formulation].check_classes(self.settings, sum_by(self.y, self.weights))

    def _gram(self) -> Gram:
        if self.kernel.function is not None and memory.fits(24 * self.n_rows**2):
            # It is asked once, because it may be slow, or give other values the next time.
            return MatrixGram(symmetric(self.kernel.matrix(self.points, self.points), "The kernel function"))
        if self.kernel.name != "precomputed":
            return kernel_gram(self.kernel, self.points)
        if self.n_rows != self.n_features:
            raise InputError(
                f"A precomputed kernel must be a square matrix, training rows by training rows, but its shape is "
                f"({self.n_rows}, {self.n_features})."
            )
        if self.points.sparse:
            memory.require(16 * self.n_rows**2, "A precomputed kernel is made dense", "Pass the features instead.")
        return MatrixGram(symmetric(to_dense(self.points.X), "The precomputed kernel"))

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """For each QP, the places in `classes` of its negative and its positive class."""
        return [(first, second) for first, second in self.sides.tolist()]

    @cached_property
    def sample(self) -> Sample:
        """The rows of all QPs, each in order."""
        if len(self.sides) == 1:
            y = self.y if self.classes is None else 2.0 * self.y - 1
            return Sample(self.gram, np.arange(self.n_rows), Segments([self.n_rows]), y, self.weights)
        runs, places = Segments(np.bincount(self.y)).take(self.sides.ravel())
        rows = self.y.argsort(kind="stable")[places]
        segments = Segments(runs.sizes[::2] + runs.sizes[1::2])
        rows += (apart := segments.each(np.arange(segments.count) * self.n_rows))
        rows.sort()
        rows -= apart
        signs = 2.0 * (self.y[rows] == segments.each(self.sides[:, 1])) - 1
        return Sample(self.gram, rows, segments, signs, self.weights[rows])

    def rows(self, pair: int = 0) -> Index:
        """The training rows of one QP, in order."""
        return self.sample.rows[self.sample.segments[range(len(self.sides))[pair]]].copy()

    def labels(self, pair: int = 0) -> list[Any]:
        """The negative and the positive class of one QP, if it has classes."""
        return [] if self.classes is None else self.classes.take(self.sides[pair]).tolist()

    @property
    def stored_order(self) -> Index | None:
        """The training rows as a dense K has them, if they move: class by class, so that a pair's lie together."""
        return self.y.argsort(kind="stable") if len(self.sides) > 1 else None

    def store(self, gram: Gram | None = None) -> None:
        """Compute the dense K, for all QPs to share, unless a `gram` holds it already in the `stored_order`."""
        order = self.stored_order
        gram = gram or (self.gram if order is None else self.gram.take(order)).stored()
        self.stored = gram, None if order is None else order.argsort()

    def on_gram(self, rows: Index) -> tuple[Gram, Index]:
        """The operator that the QPs are on, and the places there of some training rows."""
        gram, places = self.stored or (self.gram, None)
        if places is None:
            return gram, rows
        return (gram, places[rows]) if len(self.sides) > 1 else (self.gram, rows)  # A lone QP needs its rows in order.

    def batch(self, first: int = 0, last: int | None = None, series: Series | None = None) -> Batch:
        """The QPs of the entries of `pairs` from `first` up to `last`, or for each of those its `series`."""
        (_, rows, segments, y, weights, _, _), settings = self.sample, self.settings
        if last is not None and last - first < segments.count:
            own = slice(segments.starts[first], segments.starts[last])
            rows, segments, y, weights = rows[own], Segments(segments.sizes[first:last]), y[own], weights[own]
        if series is None:
            return FORMULATIONS[self.formulation].build(Sample(*self.on_gram(rows), segments, y, weights), settings)
        fold, link = np.divmod(np.arange(segments.count * series.size) % series.size, len(series.C))
        segments, entries = segments.take(np.arange(segments.count).repeat(series.size))
        rows, y, C = rows[entries], y[entries], np.array(series.C)
        weights = weights[entries] if series.weights is None else series.weights[segments.each(fold), rows]
        if len(C) > 1:  # Every formulation multiplies C by the weights.
            with np.errstate(over="ignore"):
                weights *= segments.each(C[link])
        sample = Sample(*self.on_gram(rows), segments, y, weights, (0.0, *(C[1:] / C[:-1]).tolist()), series.folds)
        return FORMULATIONS[self.formulation].build(sample, replace(settings, C=1.0 if len(C) > 1 else series.C[0]))

    def qp(self, pair: int = 0) -> QP:
        """The QP of one entry of `pairs`, whose second class is the positive one."""
        pair = range(len(self.sides))[pair]
        return QP.of(self.batch(pair, pair + 1), 0)

    def with_C(self, C: float) -> Task:
        """The same task at another C."""
        task = copy(self)
        task.settings = replace(self.settings, C=self.checked_C(C))
        return task

    def weighted(self, weights: Array) -> Task:
        """The same task, with these in the place of its `weights`."""
        task = copy(self)
        for name in ("pairs", "sample"):
            vars(task).pop(name, None)
        task.weights = weights
        return task

    def counting(self, counts: Array) -> Task:
        """The same task and kernel, with each row taken so many times. It lacks any class that is left no weight."""
        task = self.weighted(self.sample_weight * counts)
        task.sample_weight = task.weights
        if self.classes is not None:
            task._read_classes()
        return task

    def has_classes_of(self, other: Task) -> bool:
        return self.classes is None or np.array_equal(self.classes, other.classes)  # type: ignore[arg-type]


OPTIONS = tuple(name for name, p in signature(Task).parameters.items() if p.kind is p.KEYWORD_ONLY)


def names_of(X: Any) -> tuple[str, ...] | None:
    """A data frame's column names, if all are text."""
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def dual(X: Any, y: Any = None, **options: Any) -> QP:
    """Build the dual QP of a two-class, one-class or regression SVM. The options are `Task`'s.

    The QP keeps its own copy of X, and no built-in kernel is evaluated until a backend asks for it.
    """
    task = Task(as_matrix(X).copy(), y, **options)
    if task.classes is not None and len(task.classes) > 2:
        raise InputError(
            f"y has {len(task.classes)} classes, and one QP separates two. Pass the rows of two classes, "
            "or use qpsvm.fit, or qpsvm.Task(X, y).qp(k) for the k-th pair."
        )
    return task.qp()

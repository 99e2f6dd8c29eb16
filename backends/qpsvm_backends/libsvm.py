"""scikit-learn's LIBSVM, as a baseline. It takes models, not QPs, so the QP is read back into one of its five."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.svm import _classes as svm  # scikit-learn-intelex replaces the public names with its own solver.

from qpsvm._util.arrays import EPS, Array, Index, is_sparse, number, to_dense
from qpsvm._util.deadline import Deadline
from qpsvm.errors import InputError
from qpsvm.qp.problem import QP
from qpsvm.solving.interception import hand_over
from qpsvm.solving.protocol import Answer, Capabilities, Claim, Request
from qpsvm_backends._support import scripts
from qpsvm_backends._support.translation import MOST_ITERATIONS, check_options

STEPS_EACH, STEPS = 10_000, 10_000_000
"""The default step limit: so many per variable, up to LIBSVM's own limit. scikit-learn sets none."""
NO_BOUND = 1e100
"""Bounds go in as sample weights, which must be finite."""


@dataclass(frozen=True)
class Libsvm:
    """The options are scikit-learn's."""

    shrinking: bool = True
    cache_size: float = 200.0
    """Megabytes of kernel values."""

    name: ClassVar[str] = "libsvm"
    packages: ClassVar[tuple[str, ...]] = ("scikit-learn",)
    reproducer_script: ClassVar[str] = scripts.LIBSVM
    capabilities: ClassVar[Capabilities] = Capabilities(
        dense_copies=0, max_size=20_000, indefinite=True, ungrouped=False, ridge=False, scaled=False, parallel=True,
        max_iter=True, accuracy=1e-5,
    )  # fmt: skip

    def __post_init__(self) -> None:
        number(self.cache_size, "cache_size", 0)
        check_options(self, flags="shrinking")

    def solve(self, qp: QP, request: Request) -> Answer:
        deadline = Deadline(request.time_limit)
        kept = np.flatnonzero(qp.upper)  # With zero weights, scikit-learn numbers the support vectors wrongly.
        model, rows, y = _model(qp, kept)
        X, kernel = _data(qp, qp.index[rows])
        limit = request.max_iter or max(min(STEPS_EACH * qp.n, STEPS), 100 * qp.n)
        model.set_params(**kernel, tol=request.tol * qp.gradient_unit / 10, max_iter=min(limit, MOST_ITERATIONS))
        model.set_params(shrinking=self.shrinking, cache_size=self.cache_size)
        model.random_state = 0  # Otherwise it draws a seed, which it never uses, from NumPy's global generator.
        model._warn_from_fit_status = lambda: None  # The claim says so, and warning filters are not thread-safe.
        weights, estimator = np.minimum(qp.upper[rows], NO_BOUND), type(model).__name__
        hand_over(request, X=X, y=y, weights=weights, kept=kept, estimator=estimator, parameters=model.get_params())
        setup = deadline.elapsed
        try:
            model.fit(X, y, sample_weight=weights)
        except ValueError as error:
            return Answer(None, Claim.FAILED, message=str(error), setup=setup)
        coefficients = np.zeros(len(rows))
        coefficients[model.support_] = to_dense(model.dual_coef_)[0]
        alpha = np.zeros(qp.n)
        alpha[kept] = _alpha(qp, kept, model, coefficients)
        claim = Claim.ITERATION_LIMIT if model.fit_status_ else Claim.SOLVED
        return Answer(alpha, claim, int(np.sum(model.n_iter_)), setup=setup)


def _model(qp: QP, kept: Index) -> tuple[Any, Index, Array]:
    """The estimator whose dual is this QP with C = 1, the variables that stand for its rows, and its targets."""
    p, sign, total, half = qp.p[kept], qp.sign[kept], qp.total, len(kept) // 2
    balanced = len(total) == 1 and total[0] == 0
    by_sign = len(total) == 2 and total[0] == -total[1] > 0 and (qp.group[kept] == (sign < 0)).all()
    nu = float(np.abs(total).sum() / qp.upper.sum())
    # At the largest feasible nu, LIBSVM refuses, or writes past an array, if its own sum of the weights rounds up.
    smallest_group = float(np.bincount(qp.group, qp.upper).min())
    nu = nu and min(nu, len(total) * smallest_group / qp.upper.sum() * (1 - 2 * len(kept) * EPS))

    first, second = kept[:half], kept[half:]
    paired = all(np.array_equal(trait[first], trait[second]) for trait in (qp.index, qp.upper))
    if paired and (sign[:half] > 0).all() and (sign[half:] < 0).all():
        y, widths = (p[half:] - p[:half]) / 2, (p[half:] + p[:half]) / 2
        epsilon, noise = float(widths[np.abs(y).argmin()]), 8 * EPS * np.abs(p).max()
        if np.ptp(widths) <= noise and balanced and epsilon >= -noise:
            return svm.SVR(epsilon=max(epsilon, 0.0)), first, y
        if np.ptp(widths) <= noise and by_sign and nu > 0:
            return svm.NuSVR(nu=min(2 * nu, 1.0)), first, y
    if balanced and (p == -1).all():
        return svm.SVC(), kept, sign
    if by_sign and nu > 0 and not p.any():
        return svm.NuSVC(nu=nu), kept, sign
    if len(total) == 1 and total[0] > 0 and nu > 0 and (sign > 0).all() and not p.any():
        return svm.OneClassSVM(nu=nu), kept, sign
    raise InputError(
        f"libsvm takes only the duals of its five models, and this QP, with equality totals {total.tolist()} and a "
        f"linear term from {p.min():g} to {p.max():g}, is none of them. A working set's subproblem seldom is. "
        'Use a general backend, such as "smo" or "piqp".'
    )


def _data(qp: QP, rows: Index) -> tuple[Any, dict[str, Any]]:
    """The features and the kernel's parameters where LIBSVM has that kernel, and otherwise the dense matrix."""
    gram, source = qp.gram, qp.gram.source()
    if source is None or source[0].name not in ("linear", "poly", "rbf", "sigmoid"):
        return gram.take(rows).dense(), {"kernel": "precomputed"}
    kernel, X = source[0], source[1][rows]
    if is_sparse(X):
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, {"kernel": kernel.name, "gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}


def _alpha(qp: QP, kept: Index, model: Any, coefficients: Array) -> Array:
    """The QP's variables from LIBSVM's signed coefficients, one for each row."""
    if isinstance(model, svm.NuSVC):  # It divides them by the margin.
        return np.abs(coefficients) * (np.abs(qp.total).sum() / (np.abs(coefficients).sum() or 1.0))
    if len(coefficients) == len(kept):
        return np.abs(coefficients)
    alpha = np.maximum([coefficients, -coefficients], 0.0)
    if isinstance(model, svm.NuSVR):
        # It reports only each pair's difference. Where the tube has no width, the pairs share the rest of the total.
        room = qp.upper[kept[: len(coefficients)]] - np.abs(coefficients)
        if (rest := qp.total[0] - alpha[0].sum()) > 1e-10 * qp.total[0]:
            alpha += room * (rest / room.sum())
    return alpha.ravel()

"""The KKT conditions of a fitted model, in plain float64 NumPy. No code is shared with qpsvm's certificate.

With coefficients c (alpha times its sign) and f = K c + b, each variable has a margin error e: y f - 1 for a
classifier, and epsilon -/+ (target - f) for the two halves of a regression. The conditions are e >= 0 where
alpha < C, e <= 0 where alpha > 0, 0 <= alpha <= C, and sum(c) = 0. A regression's e is in units of its targets' spread.
"""

from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse

TILE = 2**22
"""Kernel values at a time: 32 MiB."""


def kernel_product(X: Any, c: Any, options: dict[str, Any]) -> Any:
    """K c."""
    S, c = X[np.flatnonzero(c)], c[c != 0]
    if options["kernel"] == "linear":
        return X @ (S.T @ c)
    if scipy.sparse.issparse(X) and X.shape[0] * X.shape[1] <= 8 * TILE:  # BLAS beats a sparse product when it fits.
        X, S = X.toarray(), S.toarray()
    step, St, norms = max(1, TILE // max(1, len(c))), S.T, _squared_norms(S)
    out = np.empty(X.shape[0])
    for start in range(0, len(out), step):
        rows = X[start : start + step]
        dots = (rows @ St).toarray() if scipy.sparse.issparse(X) else rows @ St
        if options["kernel"] == "rbf":
            K = np.exp(options["gamma"] * (2 * dots - norms - _squared_norms(rows)[:, None]))
        else:
            K = (options["gamma"] * dots + options["coef0"]) ** options["degree"]
        out[start : start + step] = K @ c
    return out


def violation(X: Any, y: Any, alphas: list[Any], biases: Any, options: dict[str, Any]) -> float:
    """The worst breach of any condition. A classifier has one alpha and one b per class pair, in sorted order."""
    C, worst = options["C"], []
    pairs: list[Any] = [None] if "epsilon" in options else list(combinations(np.unique(y), 2))
    for pair, alpha, b in zip(pairs, alphas, np.atleast_1d(biases), strict=True):
        if pair is None:
            c = alpha[: len(y)] - alpha[len(y) :]
            residual = y - kernel_product(X, c, options) - b
            error = options["epsilon"] + np.concatenate([-residual, residual])
            error /= np.quantile(np.abs(y - np.median(y)), 0.75) or 1
        else:
            rows = np.flatnonzero(np.isin(y, pair))
            sign = np.where(y[rows] == pair[1], 1.0, -1.0)
            c = sign * alpha
            error = sign * (kernel_product(X[rows], c, options) + b) - 1
        worst += [
            np.max(-error[alpha < C], initial=0),
            np.max(error[alpha > 0], initial=0),
            max(-alpha.min(), alpha.max() - C) / C,
            abs(c.sum()) / (alpha.max() or 1),
        ]
    return float(np.max(worst))


def _squared_norms(X: Any) -> Any:
    return np.asarray((X.multiply(X) if scipy.sparse.issparse(X) else X * X).sum(axis=1)).ravel()

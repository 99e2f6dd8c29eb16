"""From the solutions of a task's QPs to the decision functions."""

import numpy as np

from qpsvm._util.arrays import Array, Index
from qpsvm._util.segments import Segments
from qpsvm.models.expansion import Expansion
from qpsvm.models.failures import no_margin
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.task import Task
from qpsvm.qp.judge import HARMLESS_FLOOR
from qpsvm.solving.solutions import Solutions


def by_row(task: Task, alpha: Array, y: Array) -> Array:
    """Each row's coefficient in the f of its QP, before that is divided by rho. `y` is as in a `Sample`."""
    if task.kind == "regression":
        halves = alpha.reshape(-1, 2, task.n_rows)
        return (halves[:, 0] - halves[:, 1]).ravel()
    return alpha * y if task.kind == "classification" else alpha


def expansion_of(task: Task, solutions: Solutions) -> Expansion:
    sample, alpha, (bias, rho) = task.sample, solutions.alpha, FORMULATIONS[task.formulation].read(solutions)
    alpha = by_row(task, alpha, sample.y)
    used, rho = alpha != 0, np.full(len(bias), rho)
    if np.count_nonzero(rho) < len(rho):
        raise no_margin(task, pair := int(rho.argmin()), solutions[pair])
    rows, parts = sample.rows[used], Segments(sample.segments.sum(used))
    support, coefficients = rows, (values := alpha[used] / parts.each(rho))
    if len(solutions) > 1:
        from scipy.sparse import csr_array

        counts = np.bincount(rows)
        support, order = counts.nonzero()[0], rows.astype(np.min_scalar_type(task.n_rows)).argsort(kind="stable")
        table = values[order], parts.each(np.arange(parts.count))[order], Segments(counts[support]).starts
        coefficients = csr_array(table, shape=(len(support), parts.count))
    weights = _exact_weights(task, solutions, rows, values, parts, rho) if task.kernel.linear else None
    vectors = np.empty((len(support), 0)) if task.kernel.name == "precomputed" else task.points.X[support]
    return Expansion(task.kernel, support, vectors, task.shift, coefficients, (bias + task.offset) / rho, weights)


def _exact_weights(
    task: Task, solutions: Solutions, rows: Index, values: Array, parts: Segments, rho: Array
) -> Array | None:
    """Each QP's w, if for some the coefficients, summed in float64, would not give the w that was certified."""
    witnesses = {pair: each.w for pair, each in solutions.built.items() if each.w is not None}
    if not witnesses and not (solutions.certificates.floor > HARMLESS_FLOOR).any():
        return None
    columns = [
        witnesses[k] / rho[k] if k in witnesses else task.points.take(rows[parts[k]]).combine_exactly(values[parts[k]])
        for k in range(len(solutions))
    ]
    return np.column_stack(columns) if len(columns) > 1 else columns[0]

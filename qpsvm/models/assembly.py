"""From the solutions of a task's QPs to the decision functions."""

from collections.abc import Sequence

import numpy as np

from qpsvm._util.arrays import Array, Index
from qpsvm.kernel import exact
from qpsvm.models.expansion import Expansion
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.task import Task
from qpsvm.qp.judge import HARMLESS_FLOOR
from qpsvm.solving.solution import Solution


def expansion_of(task: Task, solutions: Sequence[Solution]) -> Expansion:
    rows, values, biases, rhos = zip(*(_read(task, pair, each) for pair, each in enumerate(solutions)), strict=True)
    support, coefficients = rows[0], values[0]
    if len(solutions) > 1:
        from scipy.sparse import csr_array

        support, places = np.unique(np.concatenate(rows), return_inverse=True)
        pairs = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
        coefficients = csr_array((np.concatenate(values), (places, pairs)), shape=(len(support), len(rows)))
    X, weights = task.points.X, None
    if task.kernel.linear and any(each.w is not None or each.certificate.floor > HARMLESS_FLOOR for each in solutions):
        # Summed in float64, the coefficients would not give the w that was certified.
        columns = [
            exact.combine(X[rows[pair]], values[pair]) if each.w is None else each.w / rhos[pair]
            for pair, each in enumerate(solutions)
        ]
        weights = np.column_stack(columns) if len(columns) > 1 else columns[0]
    vectors = np.empty((len(support), 0)) if task.kernel.name == "precomputed" else X[support]
    return Expansion(task.kernel, support, vectors, task.shift, coefficients, np.array(biases), weights)


def _read(task: Task, pair: int, solution: Solution) -> tuple[Index, Array, float, float]:
    """The support rows, their coefficients and the bias of one solution, and the rho that those are divided by."""
    rows, alpha = task.rows(pair), solution.alpha
    if task.kind == "classification":
        alpha = np.where(task.y[rows] == task.pairs[pair][1], alpha, -alpha)
    elif task.kind == "regression":
        alpha = alpha[: task.n_rows] - alpha[task.n_rows :]
    (bias, rho), support = FORMULATIONS[task.formulation].read(solution, task.labels(pair)), alpha.nonzero()[0]
    return rows[support], alpha[support] / rho, (bias + task.offset) / rho, rho

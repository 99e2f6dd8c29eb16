"""Whether a backend can take a QP, by what it declares."""

import numpy as np

from qpsvm import memory
from qpsvm.errors import InputError
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Backend


def is_dense(backend: Backend, qp: QP) -> bool:
    """Whether the backend would form the dense matrix of this QP."""
    able = backend.capabilities
    return able.dense_copies > 0 and not (able.factored and qp.rank is not None)


def check_capable(backend: Backend, qp: QP) -> None:
    """Raise InputError or TooLargeError if the backend cannot take this QP."""
    able, name = backend.capabilities, backend.name
    if qp.ridge is not None and not (able.ridge and able.hard_margin):
        raise InputError(f"{name} does not take the squared loss. Use the hinge loss, or another backend.")
    if not able.hard_margin and np.isinf(qp.upper).any():
        raise InputError(f"{name} does not take a hard margin. Use a finite C, or another backend.")
    if not able.ungrouped and qp.ungrouped:
        raise InputError(f"{name} needs an equality, which a model without an intercept lacks. Use another backend.")
    if able.max_groups is not None and len(qp.total) > able.max_groups:
        raise InputError(
            f"{name} takes {able.max_groups} equality, and this QP has {len(qp.total)}. Use another backend."
        )
    if is_dense(backend, qp):
        memory.require(
            8 * (able.dense_copies * qp.n**2 + qp.gram.n**2),
            f"{name} needs the dense {qp.n:,} x {qp.n:,} matrix, and working copies of it",
            f'Use backend="decomposed/{name}" or backend="smo", which never form it.',
        )

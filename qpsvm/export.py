"""A QP as a file for other solvers: minimise x'Px / 2 + q'x subject to A x = b and lb <= x <= ub."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from qpsvm import memory
from qpsvm._util.atomic import replacing
from qpsvm.errors import InputError, TooLargeError
from qpsvm.qp.problem import QP

MAT_LIMIT = 2**31
"""The bytes of one variable that MATLAB reads from a version 5 file."""


def write(qp: QP, path: str | os.PathLike[str]) -> None:
    """Write the QP in the format that the suffix names. A failure leaves any older file as it was.

    .qps  free-format MPS with a QUADOBJ section
    .mps  the same, for readers such as HiGHS that go by the suffix
    .npz  the arrays P, q, A, b, lb and ub
    .mat  H, f, A, b, Aeq, beq, lb and ub, for MATLAB's quadprog(H, f, A, b, Aeq, beq, lb, ub)
    """
    if not isinstance(qp, QP):
        raise InputError(f"write takes the QP from qpsvm.dual, not a {type(qp).__name__}.")
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise InputError(f"Cannot tell the format of {str(path)!r}. End its name with one of {', '.join(FORMATS)}.")
    what = f"Exporting needs the dense {qp.n:,} x {qp.n:,} matrix"
    memory.require(24 * qp.n**2, what, "Export a sample of the rows.")
    with replacing(path) as scratch:
        FORMATS[suffix](qp, scratch)


def _npz(qp: QP, path: Path) -> None:
    form = qp.standard_form()
    with path.open("wb") as file:  # Given a name, NumPy would add .npz to .NPZ.
        np.savez(file, P=form.P, q=form.q, A=form.A, b=form.b, lb=form.lb, ub=form.ub)


def _mat(qp: QP, path: Path) -> None:
    from scipy.io import savemat

    if 8 * qp.n**2 >= MAT_LIMIT:
        raise TooLargeError(f"A .mat file holds matrices under 2 GiB, and this is {qp.n:,} x {qp.n:,}. Use .npz.")
    form, none = qp.standard_form(), np.zeros((0, 0))
    arguments = {"H": form.P, "f": form.q, "A": none, "b": none, "Aeq": form.A, "beq": form.b}
    with path.open("wb") as file:
        savemat(file, {**arguments, "lb": form.lb, "ub": form.ub}, oned_as="column")


def _qps(qp: QP, path: Path) -> None:
    with path.open("w", encoding="ascii") as file:
        file.writelines(_qps_lines(qp))


def _qps_lines(qp: QP) -> Iterator[str]:
    """Python's repr of a float reads back as the same float."""
    yield "NAME QPSVM\nROWS\n N OBJ\n"
    yield from (f" E E{g}\n" for g in range(len(qp.total)))
    yield "COLUMNS\n"
    for j, (cost, group, sign) in enumerate(zip(qp.p.tolist(), qp.group.tolist(), qp.sign.tolist(), strict=True)):
        yield f" A{j} OBJ {cost!r} E{group} {sign!r}\n"
    yield "RHS\n"
    yield from (f" RHS E{g} {total!r}\n" for g, total in enumerate(qp.total.tolist()))
    yield "BOUNDS\n"  # A column's default bounds are 0 and infinity.
    yield from (f" UP BND A{j} {upper!r}\n" for j, upper in enumerate(qp.upper.tolist()) if upper < np.inf)
    yield "QUADOBJ\n"  # One triangle of P. The factor 1/2 is implied.
    for j, row in enumerate(qp.Q()):
        yield "".join([f" A{j} A{i} {value!r}\n" for i, value in enumerate(row[j:].tolist(), j) if value])
    yield "ENDATA\n"


FORMATS = {".qps": _qps, ".mps": _qps, ".npz": _npz, ".mat": _mat}

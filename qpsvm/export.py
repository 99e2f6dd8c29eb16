"""A QP as a file for other solvers, or from them: minimise x'Px / 2 + q'x subject to A x = b and lb <= x <= ub."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util.atomic import replacing
from qpsvm._util.display import listed
from qpsvm.errors import InputError, TooLargeError
from qpsvm.qp.from_arrays import dense, system, vector
from qpsvm.qp.problem import QP

MAT_LIMIT = 2**31
"""The bytes of one variable that MATLAB reads from a version 5 file."""
NAMES = {"P": ("P", "H", "Q"), "q": ("q", "f", "p", "c"), "lb": ("lb", "LB"), "ub": ("ub", "UB")}
"""What a file may call each array, in order of preference."""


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


def read(path: str | os.PathLike[str]) -> QP:
    """The QP in a .npz or .mat file. Its arrays are named as `write` names them, in either format's way.

    They must suit `QP.from_arrays`. Inequalities, as quadprog's A and b or cvxopt's G and h, may only be bounds.
    """
    from qpsvm.files import arrays, source, unpacking

    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read takes a file's name, not a {type(path).__name__}. For arrays, use QP.from_arrays.")
    if not Path(path).expanduser().exists():
        raise InputError(f"{path}: No such file.")
    with source.naming(path):
        raw, members = unpacking.content(path)
        if not (arrays.is_npz(members) or arrays.is_mat(raw)):
            raise InputError("A QP is read from .npz or .mat, and this is neither. In Octave, use save -v7.")
        with arrays.npz_arrays(raw) if members else arrays.mat_arrays(raw) as named:
            del raw
            return _from_named(named)


def _from_named(named: dict[str, Any]) -> QP:
    for array in list(named.values()):
        if array.size == 1 and "H" in (array.dtype.names or ()) and "H" not in named:  # As for quadprog(problem).
            named = dict(zip(array.dtype.names, array.item(), strict=True))
    is_quadprog = "H" in named or "Aeq" in named
    names = {role: next((name for name in known if name in named), role) for role, known in NAMES.items()}
    roles = ("A", "b", "G", "h")
    inequalities = ("Aineq", "bineq") if "Aineq" in named else ("A", "b")
    names |= zip(roles, ("Aeq", "beq", *inequalities) if is_quadprog else roles, strict=True)
    found = {role: named[name] for role, name in names.items() if name in named}
    if not {"P", "q"} <= found.keys():
        raise InputError(f"Expected the arrays P and q, or H and f, but found {listed(named) or 'none'}.")
    is_complete = "A" in found and ("ub" in found or "G" in found)
    if not is_complete and (unread := [name for name in named if name not in names.values()]):
        raise InputError(
            f"It lacks {names['A' if 'A' not in found else 'ub']}, and holds {listed(unread)}, which may be meant as "
            "constraints. Rename or remove those, or save an empty array for each constraint that there is none of."
        )
    given = {role: array for role, array in found.items() if 0 not in array.shape}
    n = len(P := np.atleast_2d(dense(found["P"], names["P"])))
    is_free = is_quadprog or "G" in given  # Those solvers take a missing lower bound for none.
    lb, ub = vector(given.get("lb", -np.inf if is_free else 0), "lb", n), vector(given.get("ub", np.inf), "ub", n)
    G, h = system(given.get("G"), given.get("h") if "G" in found else None, n, names["G"], names["h"])
    if (crowded := np.count_nonzero(G, axis=1) != 1).any():
        raise InputError(
            f"{names['G']} x <= {names['h']} may hold only bounds, but its row {crowded.argmax()} is not on one "
            f"variable. An equality belongs in {names['A']} and {names['b']}."
        )
    rows, variables = G.nonzero()
    limits, is_upper = h[rows] / G[rows, variables], G[rows, variables] > 0
    np.minimum.at(ub, variables[is_upper], limits[is_upper])
    np.maximum.at(lb, variables[~is_upper], limits[~is_upper])
    return QP.from_arrays(P, found["q"], *system(given.get("A"), given.get("b"), n, names["A"], names["b"]), lb, ub)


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
        yield f" A{j} OBJ {cost!r}" + f" E{group} {sign!r}" * (group < len(qp.total)) + "\n"
    yield "RHS\n"
    yield from (f" RHS E{g} {total!r}\n" for g, total in enumerate(qp.total.tolist()))
    yield "BOUNDS\n"  # A column's default bounds are 0 and infinity.
    yield from (f" UP BND A{j} {upper!r}\n" for j, upper in enumerate(qp.upper.tolist()) if upper < np.inf)
    yield "QUADOBJ\n"  # One triangle of P. The factor 1/2 is implied.
    for j, row in enumerate(qp.Q()):
        yield "".join([f" A{j} A{i} {value!r}\n" for i, value in enumerate(row[j:].tolist(), j) if value])
    yield "ENDATA\n"


FORMATS = {".qps": _qps, ".mps": _qps, ".npz": _npz, ".mat": _mat}

"""The text of a reproducer's script. The solver's own part is its adapter's `reproducer_script`."""

FIRST_LINE = "# Repeats one call of a QP solver. Run it with Python; its data is in the same folder."

STANDALONE = """\
#
# The QP in qp.npz is: minimise x'Px / 2 + q'x subject to A x = b and lb <= x <= ub. Where P = Z Z' + diag(d), the file
# has Z and d instead. Each row of A has entries of +1 and -1 on variables of its own.

from pathlib import Path

import numpy as np{imports}

qp = dict(np.load(Path(__file__).with_name("qp.npz")))
call = np.load(Path(__file__).with_name("call.npz"))

{values}

{call}


def times_P(x):
    return qp["P"] @ x if "P" in qp else qp["Z"] @ (qp["Z"].T @ x) + qp["d"] * x


def nearest_feasible(v):
    \"""Each equality is met by bisection on its multiplier.\"""
    for row, total in zip(qp["A"], qp["b"]):
        high = 2 * (np.abs(v).max() + abs(total))
        low = -high
        for _ in range(200):
            middle = (low + high) / 2
            low, high = (middle, high) if row @ np.clip(v - middle * row, qp["lb"], qp["ub"]) > total else (low, middle)
        v = v - middle * row
    return np.clip(v, qp["lb"], qp["ub"])


def show(name, x):
    \"""The residual is how far a projected gradient step moves x, which is zero exactly at an optimum.\"""
    objective = x @ (times_P(x) / 2 + qp["q"])
    infeasibility = np.r_[0, qp["lb"] - x, x - qp["ub"], np.abs(qp["A"] @ x - qp["b"])].max()
    residual = np.abs(x - nearest_feasible(x - times_P(x) - qp["q"])).max()
    print(f"{{name}}: objective {{objective:.15g}}, infeasibility {{infeasibility:.1e}}, residual {{residual:.1e}}")


print("status:", status)
if x is None:
    print("The solver gave no point.")
else:
    show("the solver's point", np.ravel(x))
if "optimum" in qp:
    show("a known optimum   ", qp["optimum"])
"""

WITH_QPSVM = """\
#
# It needs that version of qpsvm, and the solver's module, which may be in the current folder. Loading call.pickle
# runs code, as this script does, so run a reproducer only if you trust its sender.

import pickle
import sys
from pathlib import Path

import numpy as np

import qpsvm

sys.path.append("")
backend, qp, request = pickle.loads(Path(__file__).with_name("call.pickle").read_bytes())

answer = backend.solve(qp, qpsvm.Request(**request))

if not isinstance(answer, qpsvm.Answer):
    answer = qpsvm.Answer(answer)
print("status:", answer.claim, answer.message)
if answer.alpha is None:
    print("The solver gave no point.")
else:
    found = qpsvm.certify(qp, qpsvm.Answer(np.ravel(answer.alpha), w=answer.w))
    print(
        f"the solver's point: objective {found.objective:.15g}, infeasibility {found.infeasibility:.1e}, "
        f"gap {found.gap:.1e}, KKT violation {found.violation:.1e}"
    )
"""

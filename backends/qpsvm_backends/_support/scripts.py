"""Each solver's call, as a reproducer's script makes it. No setting is written here.

A script's variables are those that its adapter gives to `hand_over`, beside `np` and the QP's arrays in `qp`. It ends
with the solver's `status` and its point `x`.
"""

CVXOPT = """
# cvxopt's own KKT solver is used here. qpsvm gives it another, so the iterates differ by rounding.
from cvxopt import matrix, solvers, spmatrix

P = qp["P"] if "P" in qp else qp["Z"] @ qp["Z"].T + np.diag(qp["d"])
G = spmatrix(signs, range(len(h)), matrix(columns), (len(h), len(P)))
data = matrix(P), matrix(qp["q"]), G, matrix(h), None, matrix(qp["A"]), matrix(qp["b"])
result = solvers.coneqp(*data, initvals={name: matrix(value) for name, value in start.items()}, options=options)
status, x = result["status"], result["x"]
"""

CVXPY = """
import cvxpy as cp

v = cp.Variable(len(qp["q"]))
if Z is None:
    square = cp.quad_form(v, cp.psd_wrap(qp["P"]))
else:
    square = cp.sum_squares(Z.T @ v) + (qp["d"] @ cp.square(v) if qp["d"].any() else 0)
constraints = [qp["A"] @ v == qp["b"], v >= 0] if len(qp["b"]) else [v >= 0]
if len(bounded):
    constraints.append(v[bounded] / size <= qp["ub"][bounded] / size)
problem = cp.Problem(cp.Minimize(square / 2 + qp["q"] @ v), constraints)
problem.solve(solver, **options)
status, x = problem.status, v.value
"""

LIBSVM = """
from sklearn import svm

model = getattr(svm, estimator)(**parameters).fit(X, y, sample_weight=weights)
status = f"fit_status_ = {model.fit_status_}"

# The QP's variables, from LIBSVM's one signed coefficient for each row.
c, x = np.zeros(len(y)), np.zeros(len(qp["q"]))
c[model.support_] = model.dual_coef_.T @ np.ones(1)
if estimator == "NuSVC":  # It divides them by the margin.
    c *= np.abs(qp["b"]).sum() / (np.abs(c).sum() or 1.0)
x[kept] = np.abs(c) if len(c) == len(kept) else np.maximum(np.r_[c, -c], 0.0)
if estimator == "NuSVR" and (rest := qp["b"][0] - c.clip(0).sum()) > 1e-10 * qp["b"][0]:
    x[kept] += np.tile((weights - np.abs(c)) * (rest / (weights - np.abs(c)).sum()), 2)
"""

OSQP = """
import osqp

solver = osqp.OSQP()
solver.setup(P, qp["q"], A, low, high, verbose=False, **settings)
if start:
    solver.warm_start(**start)
result = solver.solve(raise_error=False)
status, x = result.info.status, result.x
"""

PIQP = """
import piqp

solver = getattr(piqp, kind)()
for name, value in settings.items():
    setattr(solver.settings, name, value)
solver.setup(*data[:4], x_l=data[4], x_u=data[5])
status = solver.solve().name
x = solver.result.x[: len(qp["q"])]  # The sparse form has w = Z'x as further variables.
"""

QPSOLVERS = """
import qpsolvers

result = qpsolvers.solve_problem(qpsolvers.Problem(**arrays), solver, **options)
status, x = "found" if result.found else "not found", result.x
"""

SLSQP = """
# SLSQP runs to its own end here. qpsvm also stops it at a time limit, and once its steps are rounding noise.
from scipy.optimize import Bounds, minimize


def objective(x):
    product = np.einsum("ij,j->i", P, x)
    return x @ (product / 2 + qp["q"]), product + qp["q"]


equalities = {"type": "eq", "fun": lambda x: qp["A"] @ x - qp["b"], "jac": lambda x: qp["A"]} if len(qp["b"]) else ()
bounds = Bounds(qp["lb"], qp["ub"])
result = minimize(objective, start, method="SLSQP", jac=True, bounds=bounds, constraints=equalities, options=options)
status, x = result.message, result.x
"""

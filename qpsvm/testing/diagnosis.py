"""What is wrong with a backend's first answer, and the likely cause."""

from typing import Any

import numpy as np

from qpsvm.comparing.grading import SLACK, raw_error
from qpsvm.qp.judge import certify
from qpsvm.qp.problem import QP
from qpsvm.solving.interception import first_call
from qpsvm.solving.protocol import Answer, Backend, Claim
from qpsvm.solving.solution import POOR, Solution


def diagnosis(qp: QP, backend: Backend, solution: Solution, allowed: float, how: dict[str, Any]) -> str:
    """`how` has the keywords of the solve. Its first call is made again, so that the figures are the backend's own."""
    raw = solution.raw
    said = f"it claimed '{solution.claim}'" + f" ({solution.message})" * bool(solution.message)
    if not raw.answered:
        return f"it gave no usable alpha; {said}.{_undeclared(qp)}"
    backend, given, request = first_call(qp, backend, **how)
    answer = backend.solve(given.detached(), request)
    alpha = np.ravel(np.asarray(answer.alpha if isinstance(answer, Answer) else answer, float))
    error = raw_error(raw, request.refined)
    is_usable = len(alpha) == given.n and np.isfinite(alpha).all()
    if not is_usable or raw_error(certify(given, alpha), request.refined) <= min(allowed, error / SLACK):
        return (
            f"the gap is {raw.gap:.1e}, but not when the same call is made again and judged on the scaled QP. "
            "Either the backend's answers vary, or qpsvm's scaling is wrong."
        )

    room = max(allowed, POOR) * np.abs(alpha).max()
    if not alpha.any():
        return f"alpha is all zeros; {said}."
    if alpha.min() < -room:
        return f"alpha[{alpha.argmin()}] is {alpha.min():.3g}. Return alpha itself, not its product with qp.sign."
    if error <= POOR:
        advice = "Stop by request.tol" if solution.claim is Claim.SOLVED else "Let it run longer"
        return (
            f"the gap is {raw.gap:.1e} and the infeasibility {raw.infeasibility:.1e}, where {allowed:g} is allowed; "
            f"{said}. {advice} or, if it can do no better, declare Capabilities(accuracy=...)."
        )
    if (over := alpha - given.upper).max() > room:
        at = over.argmax()
        bound = given.upper[at]
        return f"alpha[{at}] is {alpha[at]:.3g}, above its bound of {bound:.3g}. Each variable has its own ub."
    if np.abs(given.sums(alpha) - given.total).max(initial=0.0) > allowed * np.abs(alpha).sum():
        sums, totals = (", ".join(f"{value:.3g}" for value in values) for values in (given.sums(alpha), given.total))
        return f"A alpha is [{sums}], and must be [{totals}].{_undeclared(qp)}"
    cause = "It stops too early, or minimises something other than a'Pa / 2 + q'a."
    if solution.claim is not Claim.SOLVED:
        cause = "Let it run longer."
    return f"the gap is {raw.gap:.1e}, above {allowed:g}; {said}. {cause}{_undeclared(qp)}"


def _undeclared(qp: QP) -> str:
    """Advice on each trait of the QP that a backend may declare that it does not take."""
    traits = {
        " If it does not add qp.ridge to the diagonal, declare ridge=False.": qp.ridge is not None,
        " If it takes no infinite bound, declare hard_margin=False.": np.isinf(qp.upper).any(),
        " If it takes only one equality, declare max_groups=1.": len(qp.total) > 1,
        " If it needs an equality, declare ungrouped=False.": qp.ungrouped,
    }
    return "".join(advice for advice, applies in traits.items() if applies)

"""When a backend is asked again.

The rule: another call is made only while the outcome is not certified, and another answer could change that.
"""

from collections.abc import Iterator

from qpsvm.errors import BackendUnavailableError
from qpsvm.qp.certificate import WORST_FLOOR
from qpsvm.solving.attempts import Job, Outcome
from qpsvm.solving.protocol import Answer, Backend, Claim, choices
from qpsvm.solving.refine import is_futile
from qpsvm.solving.solution import Status

TIGHTER = 1e-3
"""The factor on the tolerance when a backend that claimed success is asked again."""
FLOOR_SPREAD = 2
"""Where the optimum is not unique, another solver's may have a floor that is lower by about this factor."""


def attempts(job: Job, backend: Backend, given: tuple[Backend, Answer] | None = None) -> list[Outcome]:
    """The outcome of each call, in order."""
    outcomes = [] if given is None else [job.outcome(given[0], job.request.tol, False, given[1], given[1].alpha)]
    if outcomes and (_is_final(job, backend, outcomes[0]) or job.is_out_of_budget(outcomes[0].answer)):
        return outcomes
    out_of_digits = any(_has_no_margin(job, outcome) for outcome in outcomes)
    unavailable = BackendUnavailableError(f"{backend.name} chose no backend.")
    for choice in choices(backend, job.reduced):
        if out_of_digits and not choice.capabilities.witness:
            continue
        try:
            for outcome in _calls(job, choice):
                outcomes.append(outcome)
                decided = outcome.status.certified or outcome.status is Status.UNBOUNDED
                if decided or job.is_out_of_budget(outcome.answer):
                    return outcomes
                if out_of_digits := _is_out_of_digits(job, outcome):
                    break
        except BackendUnavailableError as error:  # A chooser may have another.
            unavailable = error
    if not outcomes:
        raise unavailable
    if (
        job.precondition
        and backend.capabilities.warm_start
        and not _has_no_margin(job, outcomes[-1])
        and job.start is not None
    ):
        job.start = None  # A start from other data can be far worse than none.
        outcomes += attempts(job, backend)
    return outcomes


def _calls(job: Job, backend: Backend) -> Iterator[Outcome]:
    """As asked; then tighter, if the backend thought that it was done; then unscaled."""
    tol, scaled = job.request.tol, backend.capabilities.scaled and job.precondition
    yield (first := job.attempt(backend, tol, scaled))
    if job.precondition and first.answer.claim is Claim.SOLVED:
        yield job.attempt(backend, tol * TIGHTER, scaled)
    if scaled:
        yield job.attempt(backend, tol, False)


def _is_final(job: Job, backend: Backend, outcome: Outcome) -> bool:
    """Whether a batch's answer that needed a closer look will do.

    Where the solution sets the margin, alpha may have lost in rounding one that a witness would show.
    """
    if not outcome.status.certified:
        return False
    may_hide_margin = job.qp.margin is None and next(iter(choices(backend, job.reduced))).capabilities.witness
    return not may_hide_margin


def _is_out_of_digits(job: Job, outcome: Outcome) -> bool:
    """Whether the outcome shows that no float64 alpha can be certified by itself."""
    certificate = outcome.certificate
    if outcome.alpha is None or outcome.w is not None:
        return False
    astray = certificate.objective > 0  # Zero is feasible, or nearly so, and would be better.
    is_far_beyond = certificate.beyond_float64 and certificate.floor > FLOOR_SPREAD * WORST_FLOOR
    return (is_far_beyond and not astray) or _has_no_margin(job, outcome)


def _has_no_margin(job: Job, outcome: Outcome) -> bool:
    return outcome.alpha is not None and is_futile(job.qp, outcome.alpha, outcome.certificate)

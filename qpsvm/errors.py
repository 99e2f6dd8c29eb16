"""Every error that qpsvm raises on purpose. Each message names the cause and what to try."""

from typing import Any


class QPSVMError(Exception):
    """The base of all qpsvm errors."""


class InputError(QPSVMError, ValueError):
    """The data, an option or a file is not valid."""


class InfeasibleError(InputError):
    """An option is valid, but these rows have no QP with it, as when nu is too large for their classes."""


class TooLargeError(QPSVMError, MemoryError):
    """The work would not fit in the memory budget. Raised before anything is allocated."""


class BackendUnavailableError(QPSVMError, ImportError):
    """The backend is known, but cannot be imported here."""


class SolveError(QPSVMError, ValueError):
    """A solve that gave no model. `solution` holds how it ended."""

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class NotSeparableError(SolveError):
    """No margin exists: the classes overlap under a hard margin, or nu is too small for their overlap."""


class NonConvexError(SolveError):
    """The kernel matrix is indefinite, and the backend needs a convex problem."""


class NotCertifiedError(SolveError):
    """The backend's answer failed the certificate."""


class UnfinishedWarning(UserWarning):
    """The caller's `max_iter` or `time_limit` ended a solve before it was certified."""


class SearchWarning(UserWarning):
    """Some cells of a search could not be solved, or the best cell is on an edge of the default grid."""

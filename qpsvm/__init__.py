"""Support vector machines as one QP, with interchangeable solvers and a certificate for every answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from qpsvm.certificate import Certificate as Certificate
    from qpsvm.certificate import certify as certify
    from qpsvm.comparison import Comparison as Comparison
    from qpsvm.comparison import compare as compare
    from qpsvm.driver import solve as solve
    from qpsvm.errors import BackendUnavailableError as BackendUnavailableError
    from qpsvm.errors import InputError as InputError
    from qpsvm.errors import NonConvexError as NonConvexError
    from qpsvm.errors import NotCertifiedError as NotCertifiedError
    from qpsvm.errors import NotSeparableError as NotSeparableError
    from qpsvm.errors import QPSVMError as QPSVMError
    from qpsvm.errors import TooLargeError as TooLargeError
    from qpsvm.errors import UnfinishedWarning as UnfinishedWarning
    from qpsvm.fitting import fit as fit
    from qpsvm.fitting import path as path
    from qpsvm.model import Model as Model
    from qpsvm.model import load as load
    from qpsvm.problem import QP as QP
    from qpsvm.protocol import Answer as Answer
    from qpsvm.protocol import Backend as Backend
    from qpsvm.protocol import Capabilities as Capabilities
    from qpsvm.protocol import Claim as Claim
    from qpsvm.protocol import Request as Request
    from qpsvm.registry import available_backends as available_backends
    from qpsvm.registry import get_backend as get_backend
    from qpsvm.solution import Solution as Solution
    from qpsvm.solution import Status as Status
    from qpsvm.task import Task as Task
    from qpsvm.task import dual as dual

# Names load on first use, so that `qpsvm --help` does not wait for NumPy.
_NAMES = {
    "certificate": "Certificate certify",
    "comparison": "Comparison compare",
    "driver": "solve",
    "errors": "BackendUnavailableError InputError NonConvexError NotCertifiedError NotSeparableError QPSVMError "
    "TooLargeError UnfinishedWarning",
    "fitting": "fit path",
    "model": "Model load",
    "problem": "QP",
    "protocol": "Answer Backend Capabilities Claim Request",
    "registry": "available_backends get_backend",
    "solution": "Solution Status",
    "task": "Task dual",
}
_HOME = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in ("estimators", "export", "files", "plots", "testing"):
        return import_module(f"qpsvm.{name}")
    if name not in _HOME:
        raise AttributeError(f"module 'qpsvm' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"qpsvm.{_HOME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

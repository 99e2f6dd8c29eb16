"""From a name, an import string, a function or an instance to a backend. Nothing is imported until it is named."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from qpsvm.errors import BackendUnavailableError, InputError
from qpsvm.qp.problem import QP
from qpsvm.solving.protocol import Backend, BackendLike, Capabilities, Request

# name: (class in qpsvm_backends, summary). In a name that ends with a slash, the rest is the class's first field.
BUILT_IN = {
    "cvxopt": ("cvxopt:Cvxopt", "interior point; the reference"),
    "cvxpy": ("cvxpy:Cvxpy", "CVXPY, with Clarabel"),
    "osqp": ("osqp:Osqp", "ADMM"),
    "slsqp": ("slsqp:Slsqp", "SciPy's sequential quadratic programming"),
    "piqp": ("piqp:Piqp", "proximal interior point"),
    "smo": ("smo:Smo", "our decomposition solver; never forms the dense matrix"),
    "ipm": ("ipm:InteriorPoint", "our interior point; factored for a linear kernel"),
    "libsvm": ("libsvm:Libsvm", "scikit-learn's LIBSVM, as a baseline"),
    "auto": ("auto:Auto", "smo, or ipm where that is better; the default"),
    "cvxpy/": ("cvxpy:Cvxpy", "any solver that CVXPY has"),
    "qpsolvers/": ("qpsolvers:Qpsolvers", "any solver that qpsolvers has"),
    "decomposed/": ("smo:Decomposed", "smo's outer loop, with any backend on the subproblems"),
}
DEFAULT, REFERENCE = "auto", "cvxopt"
ENTRY_POINTS = "qpsvm.backends"


@dataclasses.dataclass(frozen=True)
class FunctionBackend:
    """A plain function, or an object with a `solve` method, as a backend."""

    name: str
    function: Callable[[QP, Request], Any]
    capabilities: Capabilities

    def solve(self, qp: QP, request: Request) -> Any:
        return self.function(qp, request)


class Description(NamedTuple):
    name: str
    summary: str
    available: bool
    reason: str


def get_backend(backend: BackendLike, /, **options: Any) -> Backend:
    """The backend that `backend` stands for, with its native options set."""
    if isinstance(backend, str) and backend in BUILT_IN and not options:
        return _default(backend)
    found: Any = backend
    if isinstance(backend, str):
        family, slash, rest = backend.partition("/")
        if family + slash in BUILT_IN and (rest or not slash):
            found = _load(f"qpsvm_backends.{BUILT_IN[family + slash][0]}", backend)
            if slash:
                options = {dataclasses.fields(found)[0].name: rest, **options}
        elif ":" in backend:
            found = _load(backend, backend)
        elif backend in (plugins := _plugins()):
            found = _load(plugins[backend], backend)
        else:
            raise InputError(f"Unknown backend {backend!r}. Use one of {', '.join(_names())}, or 'module:attribute'.")
    found = _configured(found, options)
    if all(hasattr(found, part) for part in ("name", "capabilities", "solve")):
        return found
    function = getattr(found, "solve", found)
    if not callable(function):
        raise InputError(f"{backend!r} is no backend: it must be a name, or a function or method solve(qp, request).")
    name = backend if isinstance(backend, str) else getattr(found, "__name__", type(found).__name__)
    return FunctionBackend(getattr(found, "name", name), function, getattr(found, "capabilities", Capabilities()))


@cache
def _default(name: str) -> Backend:
    if name.endswith("/"):
        raise InputError(f"The backend {name!r} needs a solver's name after the slash.")
    return _load(f"qpsvm_backends.{BUILT_IN[name][0]}", name)()


def _configured(found: Any, options: dict[str, Any]) -> Any:
    valid = [field.name for field in dataclasses.fields(found) if field.init] if dataclasses.is_dataclass(found) else []
    if unknown := [name for name in options if name not in valid]:
        name = getattr(found, "__name__", type(found).__name__)
        raise InputError(f"Unknown option {unknown[0]!r} for {name}. Its options are: {', '.join(valid) or 'none'}.")
    if isinstance(found, type):
        return found(**options)
    return dataclasses.replace(found, **options) if options else found


def _load(target: str, name: str) -> Any:
    module, _, attribute = target.partition(":")
    try:
        found = import_module(module)
        for part in filter(None, attribute.split(".")):
            found = getattr(found, part)
    except Exception as error:  # Whatever a plug-in raises as it is imported.
        raise BackendUnavailableError(
            f"The backend {name!r} cannot be imported: {type(error).__name__}: {error}. "
            "Check that it is installed, or choose another backend."
        ) from error
    return found


def _plugins() -> dict[str, str]:
    from importlib.metadata import entry_points

    points = entry_points(group=ENTRY_POINTS)
    return {point.name: f"{point.module}:{point.attr or ''}" for point in points if point.name not in BUILT_IN}


def _shown(name: str) -> str:
    return name + ("<backend>" if name == "decomposed/" else "<solver>" * name.endswith("/"))


def _names() -> list[str]:
    return [_shown(name) for name in (*BUILT_IN, *_plugins())]


def describe() -> list[Description]:
    """Every registered backend and family, and whether it can be imported here."""
    targets = {name: (f"qpsvm_backends.{target}", summary) for name, (target, summary) in BUILT_IN.items()}
    targets |= {name: (target, f"plug-in {target}") for name, target in _plugins().items()}
    rows = []
    for name, (target, summary) in targets.items():
        try:
            _load(target, name)
            reason = ""
        except BackendUnavailableError as error:
            reason = str(error)
        rows.append(Description(_shown(name), summary, not reason, reason))
    return rows


def available_backends() -> list[str]:
    """The names of the backends that work here, the reference first. Families such as `cvxpy/<solver>` are left out."""
    return [row.name for row in describe() if row.available and not row.name.endswith(">")]

"""A solver's first call as a folder: the data that it was given, and a script that repeats the call."""

from __future__ import annotations

import os
import platform
import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import Array, is_sparse, to_dense
from qpsvm._util.atomic import replacing, write_text
from qpsvm._util.display import plain
from qpsvm.comparing import scripts
from qpsvm.errors import InputError, QPSVMError
from qpsvm.models.starts import start_for
from qpsvm.models.task import Task
from qpsvm.qp.problem import QP
from qpsvm.solving.driver import solve
from qpsvm.solving.interception import first_call, handed_over
from qpsvm.solving.protocol import Backend, BackendLike, Request
from qpsvm.solving.registry import DEFAULT, get_backend

SCRIPT = "reproduce.py"
DATA_FILES = ("qp.npz", "call.npz", "call.pickle")
OPTIMUM_SECONDS = 10.0
"""How long the default backend may look for the optimum that the script shows beside the solver's point."""
REQUEST_FIELDS = ("tol", "max_iter", "time_limit", "start", "refined")


def save_reproducer(
    folder: str | os.PathLike[str],
    X: Any,
    y: Any = None,
    backend: BackendLike = DEFAULT,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    start: Any = None,
    refine: bool = True,
    precondition: bool = True,
    note: str = "",
    **options: Any,
) -> Path:
    """Save the backend's first call in a new folder, and return the path of the script that repeats it.

    After the folder come the arguments of the `fit` that failed, or a QP and the keywords of `solve`. The backend is
    not run, except to find which of several pairs of classes it does worst on. `note` heads the script.
    """
    folder, backend = _checked_folder(folder), get_backend(backend)
    how: dict[str, Any] = {
        "tol": tol, "max_iter": max_iter, "time_limit": time_limit, "refine": refine, "precondition": precondition
    }  # fmt: skip
    if not isinstance(X, QP):
        X, start = _worst_pair(Task(X, y, **options), backend, start, how)
    elif options or y is not None:
        extra = next(iter(options), "y")
        raise InputError(f"A QP is already built, so {extra} has no effect. Use save_reproducer(folder, qp, backend=).")
    backend, qp, request = first_call(X, backend, start=start, **how)
    code, files = (_standalone if hasattr(backend, "reproducer_script") else _with_qpsvm)(backend, qp, request)

    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / SCRIPT, f"{_heading(backend, qp, request, note)}\n{code}")
    for name in DATA_FILES:
        if name not in files:
            (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content) if isinstance(content, bytes) else np.savez(scratch, **content)
    return folder / SCRIPT


def _checked_folder(folder: str | os.PathLike[str]) -> Path:
    """An earlier reproducer may be replaced, and nothing else."""
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"The first argument is the folder to write, not a {type(folder).__name__}.")
    path = Path(folder)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return path
    if (path / SCRIPT).is_file() and (path / SCRIPT).read_bytes().startswith(scripts.FIRST_LINE.encode()):
        return path
    raise InputError(f"{path} is neither an empty folder nor a reproducer. Name a new folder.")


class Reproducers:
    """A folder with a reproducer for each failure. One that cannot be saved does not end the tests that found it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise InputError(f"reproducers must name a folder, not {folder!r}.")
        self.folder = Path(folder)
        nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"Cannot save reproducers in {folder}: {nearest} is a file, or read-only.")

    def place(self, name: str) -> Path:
        """A folder whose own name any shell takes as it is."""
        return self.folder / (re.sub(r"\W+", "-", name, flags=re.ASCII)[-100:].strip("-") or "backend")

    def save(self, name: str, *arguments: Any, **options: Any) -> str:
        """`save_reproducer`, which returns a sentence on what became of it."""
        try:
            return f"Reproducer: {save_reproducer(self.place(name), *arguments, **options)}"
        except (QPSVMError, OSError) as error:
            return f"No reproducer was saved: {error}"


def _worst_pair(task: Task, backend: Backend, start: Any, how: dict[str, Any]) -> tuple[QP, Array | None]:
    """The first QP that is not certified or else that with the worst first answer, and its part of the start."""
    guess, pairs = start_for(task, start), len(task.pairs)
    if pairs == 1:
        return task.qp(), guess
    starts = [None if guess is None else guess[task.sample.segments[pair]] for pair in range(pairs)]
    errors = []
    for pair in range(pairs):
        try:
            solution = solve(task.qp(pair), backend, start=starts[pair], **how)
        except Exception:  # A plug-in's exception is a failure to reproduce.
            solution = None
        if solution is None or not solution.certified:
            return task.qp(pair), starts[pair]
        errors.append(max(solution.raw.gap, solution.raw.infeasibility))
    worst = int(np.argmax(errors))
    return task.qp(worst), starts[worst]


def _heading(backend: Backend, qp: QP, request: Request, note: str) -> str:
    versions = [f"Python {platform.python_version()}"]
    for package in dict.fromkeys(("numpy", *getattr(backend, "packages", ()), "qpsvm")):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    paragraphs = [
        f"{backend.name} on {qp.n:,} variables, asked for a tolerance of {request.tol:g}. {note}",
        f"Saved with {', '.join(versions)}, on {platform.system()} {platform.machine()}.",
    ]
    lines = [line for text in paragraphs for line in textwrap.wrap(plain(" ".join(text.split())), 116)]
    return "\n".join([scripts.FIRST_LINE, "#", *(f"# {line}" for line in lines)])


def _with_qpsvm(backend: Backend, qp: QP, request: Request) -> tuple[str, dict[str, Any]]:
    """A plug-in or one of our own solvers takes a `QP` object, whose kernel and units no plain array holds."""
    import cloudpickle

    try:
        call = cloudpickle.dumps((backend, qp, {name: getattr(request, name) for name in REQUEST_FIELDS}))
    except Exception as error:  # Whatever an attribute raises as it is pickled.
        raise InputError(
            f"{backend.name} or the kernel does not pickle ({error}). Make the solver's objects inside solve."
        ) from error
    return scripts.WITH_QPSVM, {"call.pickle": call}


def _standalone(backend: Any, qp: QP, request: Request) -> tuple[str, dict[str, Any]]:
    problem = _arrays_of(qp)
    arrays: dict[str, Any] = {}
    values = handed_over(backend, qp.detached(), request)
    assignments = "\n".join(f"{name} = {_expression(value, name, arrays)}" for name, value in values.items())
    imports = "\nfrom scipy import sparse" * any(name.endswith(".indptr") for name in arrays)
    code = scripts.STANDALONE.format(
        imports=imports, values=assignments, call=textwrap.dedent(backend.reproducer_script).strip()
    )
    return code, {"qp.npz": problem, "call.npz": arrays}


def _arrays_of(qp: QP) -> dict[str, Any]:
    arrays = {"q": qp.p, "A": qp.equalities(), "b": qp.total, "lb": np.zeros(qp.n), "ub": qp.upper}
    columns = qp.rank or qp.n
    memory.require(24 * qp.n * columns, f"A reproducer holds a dense {qp.n:,} x {columns:,} matrix", "Use fewer rows.")
    if qp.rank is None:
        arrays["P"] = qp.Q()
    else:
        arrays |= {"Z": to_dense(qp.factor()), "d": np.zeros(qp.n) if qp.ridge is None else qp.ridge}
    optimum = solve(qp, tol=1e-9, time_limit=OPTIMUM_SECONDS)
    return arrays | ({"optimum": optimum.alpha} if optimum.certified else {})


def _expression(value: Any, name: str, arrays: dict[str, Any]) -> str:
    """Python for the value. Its arrays are added to `arrays`, and the script reads them from `call`."""
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return f"call[{name!r}]"
    if is_sparse(value):
        parts = (_expression(getattr(value, part), f"{name}.{part}", arrays) for part in ("data", "indices", "indptr"))
        return f"sparse.{type(value).__name__}(({', '.join(parts)}), shape={tuple(map(int, value.shape))})"
    if isinstance(value, Mapping):
        indent = "    " * name.count(".")
        items = (f"{key!r}: {_expression(each, f'{name}.{key}', arrays)}" for key, each in value.items())
        return "{" + "".join(f"\n{indent}    {item}," for item in items) + f"\n{indent}" * bool(value) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_expression(each, f'{name}.{at}', arrays) for at, each in enumerate(value))}]"
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not np.isfinite(value):
        return f"float('{value}')"
    if type(value) in (type(None), bool, int, float, str):
        return repr(value)
    raise InputError(f"A script cannot hold {name}, which is a {type(value).__name__}. Give it as a number or as text.")

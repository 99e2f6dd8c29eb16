"""A study: a grid of problems, backends, tolerances and repeats."""

import hashlib
import os
import pickle
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt

from qpsvm import InputError
from qpsvm_bench._support.settings import Listed, Settings, checked, read_toml
from qpsvm_bench.study.problems import Problem, expand, grid, spelled
from qpsvm_bench.study.results import FORMAT
from qpsvm_bench.study.solving import Solver
from qpsvm_bench.study.versions import identity

SHIPPED = Path(__file__).with_name("shipped")

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Limits(Settings):
    time_limit: Positive = 60.0
    memory_limit: Positive | None = None
    """GiB."""
    max_iter: PositiveInt | None = None
    threads: PositiveInt = 1
    warm_up_limit: Positive = 10.0
    """Seconds for a process's first, untimed solve, if `time_limit` is less. A hang costs this once."""


class _Grid(Limits):
    backends: Annotated[list[Any], Listed, Field(min_length=1)]
    problem: Annotated[list[dict[str, Any]], Listed, Field(min_length=1)]
    tol: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Listed] = Field([1e-6], min_length=1)
    repeats: PositiveInt = 1
    precondition: Annotated[list[bool], Listed] = Field([True], min_length=1)


@dataclass(frozen=True)
class Run:
    problem: Problem
    solver: Solver
    tol: float
    repeat: int
    limits: Limits

    @property
    def key(self) -> str:
        """A digest of all that decides the row, but for versions, which are known only once the solver has run."""
        parts = (FORMAT, self.problem.name, self.problem.digest, self.solver.digest, self.tol, self.repeat, self.limits)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


class Study:
    """The keywords are those of a study file. Paths and plug-in modules are looked for in `folder`."""

    def __init__(self, *, folder: str | os.PathLike[str] = ".", **settings: Any) -> None:
        values = checked(_Grid, settings, "The study")
        self.path = list(dict.fromkeys([str(Path(folder).resolve()), os.getcwd()]))
        self.limits = Limits(**values.model_dump(include=set(Limits.model_fields)))
        self.solvers = [solver for entry in values.backends for solver in _solvers(entry, values.precondition)]
        _distinct([solver.label for solver in self.solvers], "backend", "Give each its own 'label'.")
        _distinct(values.tol, "tolerance", "Remove one.")
        self.problems = expand(values.problem, Path(folder))
        _distinct([problem.name for problem in self.problems], "problem", "Give each its own 'name'.")
        # By backend, so that one warm process serves all of a backend's runs; repeats last, to spread them in time.
        self.runs = [
            Run(problem, solver, tol, repeat, self.limits)
            for solver in self.solvers
            for repeat in range(values.repeats)
            for problem in self.problems
            for tol in values.tol
        ]

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """A study file, or a shipped study by name."""
        shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.toml"))}
        file = Path(path) if Path(path).is_file() else shipped.get(str(path))
        if file is None:
            raise InputError(f"There is no study file {path}. The shipped studies are: {', '.join(shipped)}.")
        settings = read_toml(file)
        checked(_Grid, settings, str(path))
        return cls(folder=file.parent, **settings)


def _solvers(entry: Any, precondition: list[bool]) -> list[Solver]:
    table = {"precondition": precondition if len(precondition) > 1 else precondition[0]}
    table |= entry if isinstance(entry, Mapping) else {"name": entry}
    if "name" not in table:
        raise InputError(f"The backend {entry} has no 'name'. Write it as {{ name = \"osqp\", option = value }}.")
    solvers = []
    for options, point in grid(table, f"backend {table['name']}"):
        spec, label, scaled = options.pop("name"), options.pop("label", None), options.pop("precondition")
        if not isinstance(scaled, bool):
            raise InputError(f"backend {spec}: precondition is {scaled!r}, and must be true or false.")
        shown = spelled(point if label else options | ({} if scaled else {"precondition": False}))
        name = spec if isinstance(spec, str) else getattr(spec, "name", getattr(spec, "__name__", spec))
        label = str(label or name)
        label += f"({', '.join(shown)})" if shown else ""
        try:
            digest = identity((label, spec, sorted(options.items()), scaled))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"The backend {label} cannot be sent to a worker process: {error}.") from None
        solvers.append(Solver(label, spec, options, scaled, digest))
    return solvers


def _distinct(names: list[Any], what: str, advice: str) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"The study has the {what} {name!r} {count} times. {advice}")

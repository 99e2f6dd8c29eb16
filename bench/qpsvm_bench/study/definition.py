"""A study: a grid of problems, backends, tolerances and repeats."""

import hashlib
import json
import os
import pickle
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt

from qpsvm import InputError
from qpsvm._util.atomic import write_text
from qpsvm_bench._support.settings import Listed, Settings, checked, read_toml
from qpsvm_bench.study.fields import Measure
from qpsvm_bench.study.problems import Problem, expand, grid, spelled
from qpsvm_bench.study.results import FORMAT
from qpsvm_bench.study.solving import Call, Solver
from qpsvm_bench.study.versions import identity

SHIPPED = Path(__file__).with_name("shipped")
DEFINITION = "definition.json"
"""Beside the results: the study that made them, from which a run is replayed."""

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
    solved_by: Measure = "gap"
    curves: bool = False
    repeats: PositiveInt = 1
    precondition: Annotated[list[bool], Listed] = Field([True], min_length=1)


@dataclass(frozen=True)
class Run:
    problem: Problem
    solver: Solver
    tol: float
    repeat: int
    limits: Limits
    solved_by: Measure = "gap"
    traced: bool = False

    @property
    def key(self) -> str:
        """A digest of all that decides the row, but for versions, which are known only once the solver has run."""
        problem = self.problem.name, self.problem.digest, self.problem.test and self.problem.test.digest
        parts = FORMAT, problem, self.solver.digest, self.tol, self.repeat, self.limits, self.solved_by, self.traced
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]

    @property
    def case(self) -> tuple[str, str, float]:
        return self.problem.name, self.solver.label, self.tol

    @property
    def call(self) -> Call:
        problem, limits = self.problem, self.limits
        request = {"tol": self.tol, "max_iter": limits.max_iter, "time_limit": limits.time_limit}
        return Call(self.solver, problem.qp or (problem.X, problem.y, problem.options), request)


class Study:
    """The keywords are those of a study file. Paths and plug-in modules are looked for in `folder`."""

    def __init__(self, *, folder: str | os.PathLike[str] = ".", **settings: Any) -> None:
        values = checked(_Grid, settings, "The study")
        self.settings = settings
        self.path = list(dict.fromkeys([str(Path(folder).resolve()), os.getcwd()]))
        self.limits = Limits(**values.model_dump(include=set(Limits.model_fields)))
        self.solvers = [solver for entry in values.backends for solver in _solvers(entry, values.precondition)]
        _distinct([solver.label for solver in self.solvers], "backend", "Give each its own 'label'.")
        _distinct(values.tol, "tolerance", "Remove one.")
        self.problems = expand(values.problem, Path(folder))
        _distinct([problem.name for problem in self.problems], "problem", "Give each its own 'name'.")
        traced = (min(values.tol), 0) if values.curves else None  # That curve passes through the looser tolerances.
        # By backend, so that one warm process serves all of a backend's runs; repeats last, to spread them in time.
        self.runs = [
            Run(problem, solver, tol, repeat, self.limits, values.solved_by, (tol, repeat) == traced)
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

    def keep_in(self, out: Path) -> None:
        """Write the study beside its results, unless it holds what only Python can, such as arrays and functions."""
        definition = {"folder": os.path.relpath(self.path[0], out.resolve()), **self.settings}
        try:
            is_plain = json.loads(text := json.dumps(definition, indent=1)) == definition
        except (TypeError, ValueError):
            is_plain = False
        if is_plain:
            write_text(out / DEFINITION, text)
        else:
            (out / DEFINITION).unlink(missing_ok=True)

    @classmethod
    def kept_in(cls, out: Path) -> Self:
        try:
            settings = json.loads((out / DEFINITION).read_bytes())
            folder = out / settings.pop("folder")
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            raise InputError(
                f"{out} has no readable {DEFINITION}. Name the study's file instead, or run the study again."
            ) from None
        return cls(folder=folder, **settings)


def as_study(study: Study | Mapping[str, Any] | str | os.PathLike[str]) -> Study:
    if isinstance(study, Study):
        return study
    return Study(**study) if isinstance(study, Mapping) else Study.read(study)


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
        label = name = str(label or name)
        label += f"({', '.join(shown)})" if shown else ""
        try:
            digest = identity((label, spec, sorted(options.items()), scaled))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"The backend {label} cannot be sent to a worker process: {error}.") from None
        solvers.append(Solver(label, name, spec, options, scaled, digest))
    return solvers


def _distinct(names: list[Any], what: str, advice: str) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"The study has the {what} {name!r} {count} times. {advice}")

"""The fields of a row of results, and their types. A row may have others."""

import json
import math
import re
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

Count = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Seconds = Annotated[float, Field(ge=0, le=1e12)]  # The report's means of larger ones could overflow.
Setting = bool | int | float | str | None
Measure = Literal["gap", "objective", "violation"]

SINCE_FORMAT_2: dict[str, Any] = {"solved": False, "solved_by": "gap", "first_answer": True, "counts": {}}
SINCE_FORMAT_2 |= dict.fromkeys(["violation", "optimum", "optimum_error", "suboptimality", "rescued", "curve"])
SINCE_FORMAT_2 |= dict.fromkeys(["test_accuracy", "test_rmse"])
"""What these fields hold while nothing is known."""
NO_CURVE = "There is no curve."
"""How the message of a run begins if tracing it failed."""
_SUFFIXES = re.compile(r"(?i)(\.(csv|tsv|txt|xlsx?|npz|mat|arff|parquet|libsvm|svm|data?))?(\.(xz|gz|bz2|zip))?\Z")


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True)


class _Machine(_Strict):
    cpu: str
    simd: str | None
    cores: int
    memory_gib: float
    system: str
    python: str
    blas: list[str]


class _Format1(_Strict):
    backend: str
    problem: str
    tol: Positive
    repeat: Count
    size: Annotated[Count, Field(gt=0)]
    status: str
    gap: float | None
    infeasibility: float | None
    claim: str | None
    false_success: bool
    attempts: Count
    iterations: int | None
    message: str
    seconds: Seconds
    timings: dict[str, float]
    peak_mib: float | None
    objective: float | None
    objective_error: float | None
    b: float | None
    b_error: float | None
    decisions: Annotated[list[float], Field(min_length=1)] | None
    decision_error: float | None
    versions: dict[str, str | None]
    machine: _Machine | None
    threads: Count
    time_limit: Positive
    started: str
    key: str
    data: str
    planned: Count


class _Curve(_Strict):
    """Each list has an entry for each point."""

    seconds: list[Seconds]
    iterations: list[float | None]
    suboptimality: list[float | None]
    gap: list[float | None]
    infeasibility: list[float | None]
    violation: list[float | None]
    counts: dict[str, list[float | None]]

    @model_validator(mode="after")
    def _is_even(self) -> Self:
        columns = [*self.model_dump(exclude={"counts"}).values(), *self.counts.values()]
        if len(set(map(len, columns))) > 1:
            raise ValueError("its lists differ in length")
        return self


class _Format2(_Format1):
    dataset: str
    settings: dict[str, Setting]
    solver: str
    options: dict[str, Setting]
    solved: bool
    solved_by: Measure
    first_answer: bool
    rescued: bool | None
    counts: dict[str, float | None]
    violation: float | None
    optimum: float | None
    optimum_error: float | None
    suboptimality: float | None
    test_accuracy: float | None
    test_rmse: float | None
    curve: _Curve | None


FORMATS: dict[int, type[BaseModel]] = {1: _Format1, 2: _Format2}


def stored(value: Any) -> Setting:
    """A setting as a row holds it: as text, unless JSON has such a scalar."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(getattr(value, "__name__", value))


def split_label(label: str) -> tuple[str, list[str]]:
    """A backend's solver and its options, as in `osqp(rho=1, polishing=False)`."""
    parts = re.fullmatch(r"(?s)(.+?)\((\w+=.*)\)", label)
    return (parts[1], re.split(r", (?=\w+=)", parts[2])) if parts else (label, [])


def short_name(path: str) -> str:
    """A data set's name, without its folder and suffixes such as `.csv.gz`."""
    return _SUFFIXES.sub("", PurePath(path).name, count=1) or path


def first_fault(row: dict[str, Any]) -> str | None:
    """What the row has that it should not, as the end of a sentence."""
    try:
        FORMATS[row["format"]].model_validate(row)
        json.dumps(row, allow_nan=False)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        return f"no {field!r}" if fault["type"] == "missing" else f"{field} = {fault['input']!r:.60}: {fault['msg']}"
    except ValueError:
        return "NaN or an infinite number, where null belongs"
    return None

"""The fields of a row of results, and their types. A row may have others."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Count = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Seconds = Annotated[float, Field(ge=0, le=1e12)]  # The report's means of larger ones could overflow.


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


class _Row(_Strict):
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


def first_fault(row: dict[str, Any]) -> str | None:
    """What the row has that it should not, as the end of a sentence."""
    try:
        _Row.model_validate(row)
        json.dumps(row, allow_nan=False)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        return f"no {field!r}" if fault["type"] == "missing" else f"{field} = {fault['input']!r:.60}: {fault['msg']}"
    except ValueError:
        return "NaN or an infinite number, where null belongs"
    return None

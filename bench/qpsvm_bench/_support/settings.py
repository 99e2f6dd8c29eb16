"""Reading settings from TOML or from Python into checked values."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from qpsvm import InputError

Listed = BeforeValidator(lambda value: list(value) if isinstance(value, list | tuple | np.ndarray) else [value])


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True)


S = TypeVar("S", bound=Settings)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None


def checked(kind: type[S], values: Mapping[str, Any], where: str) -> S:
    """`values` as a `kind`, or an InputError that lists every fault."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = fault["loc"][0] if fault["loc"] else "the table"
            if fault["type"] == "extra_forbidden":
                faults.append(f"{key!r} is not a setting. The settings are: {', '.join(kind.model_fields)}.")
            elif fault["type"] == "missing":
                faults.append(f"{key!r} is missing.")
            else:
                faults.append(f"{key} = {fault['input']!r:.60}: {fault['msg']}.")
        raise InputError(f"{where}: {' '.join(faults)}") from None

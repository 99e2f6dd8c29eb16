"""Predictions as the command writes them."""

from typing import Any

import numpy as np

from qpsvm import Model
from qpsvm._util.display import csv_text
from qpsvm.files import Predictions
from qpsvm.files.prediction import NO_PREDICTION


def as_text(model: Model, result: Predictions, is_csv: bool) -> str:
    """One line for each row. With kept columns, decision values or probabilities it is CSV, under a header."""
    numbers = _numbers(model, result, NO_PREDICTION)
    values = numbers["values"] | numbers["probabilities"]
    if not result.kept and not values:
        return csv_text(zip(result.lines)) if is_csv else "\n".join(result.lines) + "\n"
    rows = zip(*result.kept.values(), result.lines, *values.values(), strict=True)
    return csv_text([[*result.kept, "prediction", *values], *rows])


def as_fields(model: Model, result: Predictions) -> dict[str, Any]:
    """The same columns, for JSON."""
    optional = {"kept": result.kept, **_numbers(model, result, None)}
    return {"predictions": result.lines} | {key: columns for key, columns in optional.items() if columns}


def _numbers(model: Model, result: Predictions, absent: object) -> dict[str, dict[str, list[Any]]]:
    """The columns of decision values and of probabilities. A matrix gives a column for each class."""

    def columns(name: str, numbers: Any) -> dict[str, list[Any]]:
        if numbers is None:
            return {}
        names = [name]
        if numbers.ndim > 1:
            typed = model.preparation.spell(model.classes) if model.preparation else np.asarray(model.classes).tolist()
            names = [f"{name}_{label}" for label in typed]
        table = np.full((len(result.lines), len(names)), absent, dtype=object)
        table[result.complete] = numbers.reshape(-1, len(names))
        return dict(zip(names, table.T.tolist(), strict=True))

    return {"values": columns("value", result.decisions), "probabilities": columns("probability", result.probabilities)}

"""Predictions as the command writes them."""

from typing import Any

import numpy as np

from qpsvm import Model
from qpsvm._util.display import csv_text
from qpsvm.files import Predictions
from qpsvm.files.prediction import NO_PREDICTION


def as_text(model: Model, result: Predictions, is_csv: bool) -> str:
    """One line for each row. With kept columns or decision values it is CSV, under a header."""
    if not result.kept and result.decisions is None:
        return csv_text(zip(result.lines)) if is_csv else "\n".join(result.lines) + "\n"
    values = _decisions(model, result, NO_PREDICTION)
    rows = zip(*result.kept.values(), result.lines, *values.values(), strict=True)
    return csv_text([[*result.kept, "prediction", *values], *rows])


def as_fields(model: Model, result: Predictions) -> dict[str, Any]:
    """The same columns, for JSON."""
    optional = {"kept": result.kept, "values": _decisions(model, result, None)}
    return {"predictions": result.lines} | {key: columns for key, columns in optional.items() if columns}


def _decisions(model: Model, result: Predictions, absent: object) -> dict[str, list[Any]]:
    """One column of decision values or, with more than two classes, one for each."""
    if result.decisions is None:
        return {}
    names = ["value"]
    if result.decisions.ndim > 1:
        typed = model.preparation.spell(model.classes) if model.preparation else np.asarray(model.classes).tolist()
        names = [f"value_{label}" for label in typed]
    table = np.full((len(result.lines), len(names)), absent, dtype=object)
    table[result.complete] = result.decisions.reshape(-1, len(names))
    return dict(zip(names, table.T.tolist(), strict=True))

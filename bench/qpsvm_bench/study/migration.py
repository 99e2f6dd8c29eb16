"""Rows of an earlier format, as rows of today's. Every field that a row had keeps its value."""

import ast
import re
from typing import Any

from qpsvm_bench.study.fields import SINCE_FORMAT_2, short_name, split_label, stored


def from_format_1(row: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has settings only within names, and after a retry it describes the best answer, not the first."""
    base, *settings = re.split(r" (?=\w+=)", row["problem"])
    problem = _assignments(settings)
    solver, options = split_label(row["backend"])
    retried = row["attempts"] > 1
    derived = {
        "dataset": short_name(str(problem.get("data", base))),
        "settings": problem,
        "solver": solver,
        "options": {"precondition": True} | _assignments(options),
        "solved": row["status"] == "optimal" and not retried,
        "first_answer": not retried,
        "rescued": row["status"] == "optimal" if retried else None,
    }
    return row | SINCE_FORMAT_2 | derived | {"format": 2}


def _assignments(texts: list[str]) -> dict[str, Any]:
    return {name: stored(_value(text)) for name, _, text in (each.partition("=") for each in texts)}


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text

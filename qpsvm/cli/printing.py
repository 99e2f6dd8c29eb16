"""What several commands print."""

from __future__ import annotations

import json
from typing import Any

import click

import qpsvm


def show(data: qpsvm.files.Dataset, given: dict[str, Any]) -> None:
    from qpsvm._util.display import text_table
    from qpsvm.cli.inputs import kind_of

    click.echo(text_table(*data.summary(classes=kind_of(given) != "regression")) + "\n")


def account(data: qpsvm.files.Dataset) -> dict[str, Any]:
    return {"n_rows": data.X.shape[0], "n_features": data.X.shape[1], "label": data.label, "notes": data.notes}


def print_json(**fields: Any) -> None:
    strict = json.loads(json.dumps(fields), parse_constant=lambda _: None)  # JSON has no NaN or infinity.
    click.echo(json.dumps(strict))

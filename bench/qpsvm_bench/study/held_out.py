"""A problem's test split: some of its own rows, or a second file."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import joblib
import numpy as np

import qpsvm
from qpsvm.preparation import Preparation


@dataclass(frozen=True)
class TestRows:
    X: Any
    y: Any

    @cached_property
    def digest(self) -> str:
        return str(joblib.hash((self.X, self.y)))

    def predictions(self, model: qpsvm.Model) -> Any:
        return model.predict(self.X)


@dataclass(frozen=True)
class TestFile:
    """It is kept as bytes, so that a cluster's workers need no copy, and is read as `qpsvm predict` would read it."""

    content: bytes
    preparation: Preparation
    form: qpsvm.files.Format
    y: Any

    @classmethod
    def read(cls, file: Path, preparation: Preparation, reading: dict[str, Any], positive: list[Any] | None) -> Self:
        names = [column.name for column in preparation.columns if column.role == "label" and preparation.named]
        if names:  # Its columns may come in another order.
            reading = {**reading, "label": names[0]}
        y = qpsvm.files.read(file, **reading).y
        y = y if positive is None else np.isin(y, positive).astype(int)
        return cls(file.read_bytes(), preparation, reading["form"], y)

    @cached_property
    def digest(self) -> str:
        return str(joblib.hash(self.content))

    def predictions(self, model: qpsvm.Model) -> Any:
        with TemporaryDirectory() as folder:
            (file := Path(folder, "test")).write_bytes(self.content)
            try:
                return qpsvm.files.predict(replace(model, preparation=self.preparation), file, form=self.form).values
            except qpsvm.InputError as error:
                raise qpsvm.InputError(str(error).replace(str(file), "The test file")) from None


TestSet = TestRows | TestFile


def names_a_file(test: Any, kind: str | None, has_data: bool) -> bool:
    """Check the setting `test`, and say whether it is a file's name."""
    is_file, is_share = isinstance(test, str | Path), isinstance(test, float) and 0 < test < 1
    if test is not None and not (is_share or (is_file and has_data)):
        raise qpsvm.InputError(f"test = {test!r:.60} must be a share of the rows, such as 0.25, or a file like 'data'.")
    if test is not None and kind == "outliers":
        raise qpsvm.InputError("A one-class model has no labels to be tested against. Remove 'test'.")
    return is_file


def split(n: int, rows: int | None, share: float) -> tuple[Any, Any]:
    """The training rows and the test rows. The test rows are the same however many are trained on."""
    left = n - int(np.ceil(share * n))
    if (rows or 0) > left:
        raise qpsvm.InputError(f"rows = {rows:,} is more than the data's {left:,}{' beside the test' * bool(share)}.")
    order = np.random.default_rng(0).permutation(n)
    return np.sort(order[: rows or left]), np.sort(order[left:])


def scores(test: TestSet, model: qpsvm.Model) -> dict[str, float]:
    predicted = test.predictions(model)
    if len(predicted) != len(test.y):
        raise qpsvm.InputError("Some rows of the test file have no label. Remove them.")
    if model.kind == "regression":
        return {"test_rmse": float(np.sqrt(np.mean((predicted - test.y) ** 2)))}
    if model.classes is not None and set(test.y.tolist()).isdisjoint(model.classes.tolist()):
        raise qpsvm.InputError("No label of the test rows is one of the training rows'. Spell them alike.")
    return {"test_accuracy": float(np.mean(predicted == test.y))}

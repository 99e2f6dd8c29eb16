"""From a command's options to the data and the keyword arguments of the library's calls."""

import os
import sys
import warnings
from dataclasses import fields, replace
from inspect import signature
from typing import Any

import numpy as np

from qpsvm import FORMULATIONS, Task, files
from qpsvm._util.display import listed
from qpsvm.errors import InputError
from qpsvm.files.source import is_built_in

DEFAULTS = {name: parameter.default for name, parameter in signature(Task).parameters.items()}
READING = ("label", "drop", "categorical", "numeric", "missing")
TAKES = {
    "formulation": {name: formulation.options for name, formulation in FORMULATIONS.items()},
    "kernel": {"poly": ("degree", "coef0"), "sigmoid": ("coef0",)},
}
"""The options that have an effect only with some formulations, or with some kernels."""


def take_format(options: dict[str, Any]) -> files.Format:
    return files.Format(**{field.name: options.pop(field.name) for field in fields(files.Format)})


def load(source: str, options: dict[str, Any]) -> tuple[files.Dataset, dict[str, Any]]:
    """The data, and the options that were given for the scaling, the problem and its solver."""
    form = take_format(options)
    given = {name: value for name, value in options.items() if value is not None}
    if given.pop("no_label") and given.setdefault("label", False) is not False:
        raise InputError("--label and --no-label contradict each other.")
    reading = {name: given.pop(name) for name in READING if name in given}
    data = files.read(source, form=form, **reading)
    if "scale" in given:
        data = replace(data, notes=(*data.notes, f"scaled {given['scale']}"))
    if source == "diabetes" and is_built_in(source) and data.continuous:
        given.setdefault("formulation", "epsilon_svr")
    kind = kind_of(given)
    _check_labels(data, kind, "formulation" in given)
    _warn_of_unused(given)
    if kind == "classification" and data.continuous and data.y.dtype.kind == "f":
        data = replace(data, y=np.array(data.preparation.spell(data.y)))  # `fit` takes fractions as classes only so.
    if "class_weight" in given and data.y is not None:
        weights = [_class_weights(text, data) for text in each_value(given, "class_weight")]
        given["class_weight"] = weights if len(weights) > 1 else weights[0]
    return data, given


def each_value(given: dict[str, Any], name: str) -> list[Any]:
    """An option's value or its default, or the values that a search tries."""
    value = given.get(name, DEFAULTS[name])
    return value if isinstance(value, list) else [value]


def kind_of(given: dict[str, Any]) -> str | None:
    """What the formulation learns. None for an unknown one, which the library refuses."""
    formulation = FORMULATIONS.get(each_value(given, "formulation")[0])
    return formulation.kind if formulation else None


def allow_local_plugins(backends: str | None) -> None:
    """Let `module:attribute` name a file in the current folder, as it does in Python and in a study."""
    if backends and ":" in backends:
        sys.path.append(os.getcwd())  # Last, so that no file there can stand in for a library.


def _check_labels(data: files.Dataset, kind: str | None, chosen: bool) -> None:
    if kind == "outliers":
        return
    if data.y is None:
        raise InputError(f"{data.source} has no labels, and only --formulation one_class trains without them.")
    label = f"The label column {data.label!r}" if data.label else "The label"
    other = " If another column is the label, name it with --label." * bool(data.label)
    values = np.unique(data.y)
    if len(values) == 1 and kind == "classification":
        raise InputError(
            f"{label} has only one class, {data.preparation.spell(values)[0]!r}, and a classifier needs two.{other} "
            "To find outliers, pass --formulation one_class."
        )
    if not chosen and data.continuous:
        raise InputError(
            f"{label} has {len(values):,} distinct values from {values[0]:g} to {values[-1]:g}, like a regression "
            f"target. Pass --formulation epsilon_svr for regression, or --formulation c_svc if each is a class.{other}"
        )
    if kind == "regression" and data.y.dtype.kind == "U":
        raise InputError(f"{label} holds texts such as {str(data.y[0])!r}, but regression needs numbers.{other}")


def _warn_of_unused(given: dict[str, Any]) -> None:
    """`--nu 0.1` alone does not choose a nu model, though it looks as if it did."""
    for choice, takes in TAKES.items():
        for name in sorted(given.keys() - {"intercept", "loss"}):  # The library refuses those itself.
            users = sorted(user for user, options in takes.items() if name in options)
            if users and set(users).isdisjoint(each_value(given, choice)):
                warnings.warn(f"--{name} has no effect unless --{choice} is {' or '.join(users)}.", stacklevel=1)


def _class_weights(text: str, data: files.Dataset) -> dict[Any, float] | str | None:
    if text in ("none", "balanced"):
        return None if text == "none" else text
    classes = np.unique(data.y).tolist()
    typed = data.preparation.spell(classes)
    known = dict(zip(map(str, classes), classes, strict=True)) | dict(zip(typed, classes, strict=True))
    try:
        pairs = (item.rsplit("=", 1) for item in text.split(","))
        return {known[name.strip()]: float(weight) for name, weight in pairs}
    except (KeyError, ValueError):
        raise InputError(
            f"--class-weight takes none, balanced or CLASS=WEIGHT,..., not {text!r}. The classes are {listed(typed)}."
        ) from None

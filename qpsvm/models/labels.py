"""Class labels and the weights of rows and classes."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm._util.arrays import Array, Index, as_vector, name_of, number, one_each
from qpsvm.errors import InputError

HEAVIEST = 1e100
"""The objective has products of two weights, which must stay within float64."""


def as_labels(y: Any, n: int) -> NDArray[Any]:
    try:
        labels = np.asarray(y)
    except ValueError as error:
        raise InputError(f"y must be a flat list of labels: {error}") from None
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):  # NumPy turns a NaN among words into a word.
        mixed = np.asarray(y, dtype=object)
        labels = labels if all(isinstance(label, str) for label in mixed.flat) else mixed
    labels = one_each(labels, "y", n)
    if (hasattr(y, "mask") and np.ma.is_masked(y)) or (labels.dtype.kind in "mM" and np.isnat(labels).any()):
        raise InputError("y has missing labels (masked, or NaT). Remove those rows or label them.")
    if labels.dtype.kind == "c":
        raise InputError("y must hold labels, not complex numbers.")
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        at = int(np.argmin(np.isfinite(labels)))
        raise InputError(f"y contains {name_of(labels[at])} at position {at}. Remove that row or label it.")
    return labels


def encode(labels: NDArray[Any], weights: Array) -> tuple[NDArray[Any], Index]:
    """The sorted distinct labels of the rows that have weight, and each row's place among them.

    A row of any other label has no weight, so it may count as any class.
    """
    try:
        classes = _distinct(labels if weights.all() else labels[weights > 0])
        codes = np.minimum(classes.searchsorted(labels), len(classes) - 1)
        if classes.dtype == object and any(label != label for label in classes):
            raise TypeError
    except TypeError:
        kinds = ", ".join(sorted({type(label).__name__ for label in labels}))
        raise InputError(f"y has missing (None, NaN) or mixed labels ({kinds}). Give all rows one type.") from None
    if len(classes) < 2:
        weighted = "" if weights.all() else " with positive weight"
        raise InputError(
            f"y has only one class{weighted}, {classes.tolist()[0]!r}, and a classifier needs at least two classes. "
            'For outlier detection use formulation="one_class".'
        )
    if len(classes) > 2 and classes.dtype.kind in "fO" and any(map(_fractional, classes)):
        raise InputError(
            f"Unknown label type: y looks continuous, with {len(classes):,} distinct values that are not all whole. "
            'For regression use formulation="epsilon_svr"; if they are classes, pass them as text.'
        )
    return classes, codes


def _distinct(labels: NDArray[Any]) -> NDArray[Any]:
    # Sorting every Python object, as np.unique does, takes far longer than hashing them.
    return np.fromiter(sorted(set(labels)), object) if labels.dtype == object else np.unique(labels)


def _fractional(label: Any) -> bool:
    return isinstance(label, (float, np.floating)) and not label.is_integer()


def row_weights(sample_weight: Any, n: int) -> Array:
    if sample_weight is None:
        return np.ones(n)
    weights = as_vector(np.full(n, sample_weight) if np.isscalar(sample_weight) else sample_weight, "sample_weight", n)
    if weights.min() < 0:
        raise InputError(
            f"sample_weight is negative at row {weights.argmin()}: {weights.min():g}. Use 0 to drop a row."
        )
    if weights.max() > HEAVIEST:
        raise InputError(f"sample_weight reaches {weights.max():g}, above {HEAVIEST:g}. Scale the weights down.")
    if not weights.any():
        raise InputError("All sample weights are zero. At least one row needs a positive weight.")
    return weights.copy()


def class_weights(
    class_weight: Any, labels: NDArray[Any], classes: NDArray[Any], codes: Index, weights: Array
) -> Array:
    """One factor per class."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return weights.sum() / (len(classes) * np.bincount(codes, weights, len(classes)))
    if not isinstance(class_weight, Mapping):
        raise InputError(f'class_weight must be None, "balanced" or a dict from label to weight, not {class_weight!r}.')
    known = classes.tolist()
    keys = [_key(label, class_weight) for label in known]
    unknown = set(class_weight) - {_key(label, class_weight) for label in _distinct(labels).tolist()}
    # A fold of a cross-validation may lack a class. A key is only a mistake if it leaves some class without one.
    if unknown and not set(keys) <= set(class_weight):
        raise InputError(f"class_weight names {sorted(unknown, key=str)}, which is not among the labels {known}.")
    factors = np.array([number(class_weight.get(key, 1), "A class weight", 0, HEAVIEST, "[]") for key in keys])
    if not factors.any():
        raise InputError("All class weights are zero. At least two classes need a positive weight.")
    return factors


def _key(label: Any, class_weight: Mapping[Any, Any]) -> Any:
    """As in scikit-learn, the key 1 names the label "1"."""
    if isinstance(label, (str, bytes)) and label not in class_weight:
        with suppress(ValueError):
            return int(label)
    return label

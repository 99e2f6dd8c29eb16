"""From the `cv` argument to each fold's training and test rows."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import Array, Index, generator, one_each, whole_number
from qpsvm.errors import InputError
from qpsvm.models.held_out import deal
from qpsvm.models.task import Task


class Fold(NamedTuple):
    train: Index
    """A row may be there more than once, as in a bootstrap."""
    test: Index

    def counts(self, n_rows: int) -> Array:
        return np.bincount(self.train, minlength=n_rows).astype(float)


def folds_of(cv: Any, task: Task, X: Any, y: Any, groups: Any, seed: Any) -> list[Fold]:
    if groups is not None:
        groups = one_each(np.asarray(groups), "groups", task.n_rows)
    if cv is None or isinstance(cv, Integral):
        count = whole_number(5 if cv is None else cv, "cv", 2)
        splits = _dealt(task, count, seed) if groups is None else _by_groups(task, count, groups, seed)
    elif hasattr(cv, "split") and not isinstance(cv, str):
        splits = cv.split(X, y, groups)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        splits = cv
    else:
        raise InputError(f"cv must be a number of folds, a splitter or a list of (train, test) indices, not {cv!r}.")
    try:
        folds = [_checked(split, number, task) for number, split in enumerate(splits, 1)]
    except ValueError as error:  # A splitter's own, as well as ours.
        raise InputError(f"cv cannot split these rows. {error}") from None
    if not folds:
        raise InputError("cv gives no folds. If it is a generator, it may have been used up.")
    return folds


def _dealt(task: Task, count: int, seed: Any) -> Iterable[tuple[Index, Index]]:
    if count > (rows := np.count_nonzero(task.weights)):
        raise InputError(f"cv={count} needs at least {count} rows, and there are {rows}. Use fewer folds.")
    fold = deal(task, count, seed)
    return (((fold != each).nonzero()[0], (fold == each).nonzero()[0]) for each in range(count))


def _by_groups(task: Task, count: int, groups: Any, seed: Any) -> Any:
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    if count > (distinct := len(set(groups.tolist()))):
        raise InputError(f"cv={count} needs at least {count} groups, and there are {distinct}. Use fewer folds.")
    splitter = GroupKFold if task.classes is None else StratifiedGroupKFold
    return splitter(count, shuffle=True, random_state=generator(seed).integers(1 << 31)).split(task.y, task.y, groups)


def _checked(split: Any, number: int, task: Task) -> Fold:
    every = np.arange(task.n_rows)
    try:
        train, test = (every[np.asarray(rows)] if len(rows) else every[:0] for rows in split)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"Fold {number} is not a pair of lists of rows, each below {task.n_rows}: {error}") from None
    for name, rows in (("training", train), ("test", test)):
        if rows.ndim != 1 or not task.sample_weight[rows].any():
            raise InputError(f"Fold {number} needs a flat list of {name} rows, of which at least one has weight.")
    return Fold(train, test)

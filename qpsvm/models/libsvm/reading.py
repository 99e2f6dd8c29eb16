"""A model from LIBSVM's model file. Compiled loops trust the arrays, so everything is checked here."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Collection
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qpsvm import memory
from qpsvm._util.arrays import Array, Index
from qpsvm._util.display import counted, listed
from qpsvm.errors import InputError
from qpsvm.kernel.functions import Kernel
from qpsvm.models.expansion import Expansion
from qpsvm.models.formulations import FORMULATIONS
from qpsvm.models.libsvm.imported import ImportedModel
from qpsvm.models.libsvm.layout import EXTRAS, KERNELS, LARGEST_INT, Layout

KEYS = ("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "probA", "probB",
        "prob_density_marks", "nr_sv")  # fmt: skip
COPIES = 16
"""Reading takes up to so many times the bytes of the file."""
DENSE_FROM = 0.25
"""The share of values that are stated, from which dense support vectors take at most three times the memory."""
LARGEST_VALUE = 1e140
"""A support vector's squared norm must stay within float64."""
_FEATURES = re.compile(r"(?:\d++:[^\s:]++(?:\s++|$))*+")


class _Fault(Exception):
    def __init__(self, line: int, what: str) -> None:
        super().__init__(f"Line {line:,}: {what}.")


def recognises(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return _decoded(file.read(256)).lstrip().startswith(KEYS)


def read(path: str | os.PathLike[str]) -> ImportedModel:
    memory.require(COPIES * os.path.getsize(path), f"Reading {path}", "Load it where more memory is free.")
    lines = _decoded(Path(path).read_bytes()).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    try:
        if lines[-1].strip():  # LIBSVM ends every line, and a number that was cut short would still be a number.
            raise _Fault(len(lines), "it may be cut short, as no line break ends it (if it is whole, add one)")
        return _model([(number, line) for number, line in enumerate(lines, 1) if line.strip()])
    except _Fault as fault:
        raise InputError(f"{path} is a truncated or damaged LIBSVM model. {fault} Copy or save it again.") from None


def _decoded(raw: bytes) -> str:
    return raw.decode(json.detect_encoding(raw), errors="replace")


class _Header:
    """The lines up to the one that says SV."""

    def __init__(self, lines: list[tuple[int, str]]) -> None:
        self.lines: dict[str, int] = {}
        self.words: dict[str, list[str]] = {}
        for self.end, line in lines:
            key, *words = line.split()
            if key == "SV" and not words:
                return
            if key not in KEYS or key in self.words:
                raise _Fault(self.end, f"expected SV or a new line of the header, not {key[:40]!r}")
            self.lines[key], self.words[key] = self.end, words
        raise _Fault(self.end, "the file ends before the line that says SV")

    def values(self, key: str, count: int, convert: Callable[[str], Any]) -> list[Any]:
        if key not in self.words:
            raise _Fault(self.end, f"the header ends without {key}")
        if len(self.words[key]) != count:
            raise _Fault(self.lines[key], f"{key} needs {counted(count, 'value')}, not {len(self.words[key]):,}")
        try:
            return [convert(word) for word in self.words[key]]
        except ValueError as error:
            raise _Fault(self.lines[key], f"{key} is not valid ({str(error)[:100]})") from None

    def numbers(self, key: str, count: int = 1, kind: type = float, least: float = -np.inf) -> list[Any]:
        def convert(word: str) -> Any:
            value = kind(word)
            if not (least <= value and (-LARGEST_INT - 1 <= value <= LARGEST_INT if kind is int else isfinite(value))):
                raise ValueError(f"{word} is out of range")
            return value

        return self.values(key, count, convert)

    def choice(self, key: str, choices: Collection[str]) -> str:
        (word,) = self.values(key, 1, str)
        if word not in choices:
            raise _Fault(self.lines[key], f"{key} must be one of {listed(choices)}, not {word[:40]!r}")
        return word


def _model(lines: list[tuple[int, str]]) -> ImportedModel:
    header = _Header(lines)
    formulation, kernel = header.choice("svm_type", FORMULATIONS), _kernel(header)
    kind, (total,) = FORMULATIONS[formulation].kind, header.numbers("total_sv", kind=int, least=0)
    labels, sizes = _classes(header, total) if kind == "classification" else ([], [total, 0])
    n_pairs = len(sizes) * (len(sizes) - 1) // 2
    rho, body = np.array(header.numbers("rho", n_pairs)), lines[len(header.words) + 1 :]
    if len(body) != total:
        raise _Fault(lines[-1][0], f"the file ends after {counted(len(body), 'support vector')}, not {total:,}")

    classes, order = np.unique(labels, return_inverse=True)
    layout, places = Layout(kind, order.tolist()), np.arange(len(sizes)).repeat(sizes)
    stated, features = _support_vectors(body, len(sizes) - 1)
    pairs = layout.slots[places]
    coefficients = (stated * layout.signs[pairs]).ravel()
    if n_pairs > 1:
        rows = np.arange(total).repeat(len(sizes) - 1)
        coefficients = csr_array((coefficients, (rows, pairs.ravel())), shape=(total, n_pairs))
        coefficients.eliminate_zeros()
    if kernel.name == "precomputed":
        first_index, vectors = 1, np.empty((total, 0))
        indices, support = np.unique(_ids(body, features), return_inverse=True)
    else:
        first_index, support = int(0 not in features.indices), np.arange(total)
        indices, vectors = _compacted(features)
    sigmoids = None
    if labels and {"probA", "probB"} & set(header.words):
        A, B = (np.array(header.numbers(key, n_pairs))[layout.pairs.argsort()] for key in ("probA", "probB"))
        sigmoids = np.column_stack([A, B * layout.signs])
    return ImportedModel(
        formulation=formulation,
        expansion=Expansion(kernel, support, vectors, None, coefficients, layout.bias(rho)),
        classes=classes if labels else None,
        support_classes=order[places] if labels else None,
        n_features=int(indices.max(initial=first_index)) - first_index + 1,
        sigmoids=sigmoids,
        columns=indices - first_index,
        first_index=first_index,
        label_order=tuple(order.tolist()),
        extras={key: header.numbers(key, count) for key, count in EXTRAS[kind].items() if key in header.words},
    )


def _kernel(header: _Header) -> Kernel:
    names = {theirs: ours for ours, (theirs, _) in KERNELS.items()}
    name = names[header.choice("kernel_type", names)]
    ranges: dict[str, Any] = {"degree": (int, 0), "gamma": (float, 0), "coef0": (float, -np.inf)}
    return Kernel(name, **{option: header.numbers(option, 1, *ranges[option])[0] for option in KERNELS[name][1]})


def _classes(header: _Header, total: int) -> tuple[list[int], list[int]]:
    """The labels, and how many support vectors each has."""
    (k,) = header.numbers("nr_class", kind=int, least=1)
    labels, sizes = header.numbers("label", k, int), header.numbers("nr_sv", k, int, least=0)
    if k == 1:
        raise InputError(f"This LIBSVM model has only the class {labels[0]}. Train it on two classes or more.")
    if len(set(labels)) < k:
        raise _Fault(header.lines["label"], "a label is repeated")
    if sum(sizes) != total:
        raise _Fault(header.lines["nr_sv"], f"nr_sv adds up to {sum(sizes):,}, but total_sv is {total:,}")
    return labels, sizes


def _support_vectors(body: list[tuple[int, str]], count: int) -> tuple[Array, Any]:
    """Each line's `count` coefficients, and its features as a sparse row whose columns are the file's indices."""
    coefficients, entries = [], []
    for number, line in body:
        words = line.split(None, count)
        features = words.pop() if len(words) > count else ""
        try:
            if len(words) < count or not _FEATURES.fullmatch(features):
                raise ValueError
            coefficients.append(np.array(words, float))
            entries.append(np.array(features.replace(":", " ").split(), float))
        except ValueError:
            raise _Fault(number, f"expected {counted(count, 'coefficient')} and then index:value pairs") from None
    stated, sizes = np.reshape(coefficients, (len(body), count)), np.array([len(each) // 2 for each in entries], int)
    rows, (indices, values) = np.arange(len(body)).repeat(sizes), np.concatenate([[], *entries]).reshape(-1, 2).T
    faults = {
        "a coefficient is not finite": np.flatnonzero(~np.isfinite(stated).all(axis=1)),
        "a value is not finite, or too large to square": rows[~(np.abs(values) < LARGEST_VALUE)],
        f"a feature index is beyond {LARGEST_INT:,}": rows[indices > LARGEST_INT],
        "the feature indices must ascend": rows[1:][(rows[1:] == rows[:-1]) & (indices[1:] <= indices[:-1])],
    }
    for what, wrong in faults.items():
        if len(wrong):
            raise _Fault(body[wrong[0]][0], what)
    parts = values.copy(), indices.astype(np.intp), np.append(0, sizes.cumsum())
    return stated, csr_array(parts, shape=(len(body), LARGEST_INT + 1))


def _ids(body: list[tuple[int, str]], features: Any) -> Index:
    """With a precomputed kernel, the number of each support vector's training row, from 1."""
    for (number, _), start, end in zip(body, features.indptr, features.indptr[1:], strict=False):
        row = features.data[start] if end > start and features.indices[start] == 0 else 0
        if row % 1 or not 1 <= row <= LARGEST_INT:
            raise _Fault(number, "a precomputed kernel needs 0:N, where N is the number of a training row, from 1")
    return features.data[features.indptr[:-1]].astype(np.intp)


def _compacted(features: Any) -> tuple[Index, Any]:
    """The indices in use, and the rows with a column for each of those, and then one of zeros."""
    indices, columns = np.unique(features.indices, return_inverse=True)
    n, d = features.shape[0], len(indices) + 1
    vectors = csr_array((features.data, columns, features.indptr), shape=(n, d))
    return indices.astype(np.intp), vectors.toarray() if vectors.nnz >= DENSE_FROM * n * d else vectors

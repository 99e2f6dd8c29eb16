"""LIBSVM text, parsed by scikit-learn: `label index:value index:value ...`."""

import io
import re
from itertools import islice

import numpy as np
from scipy import sparse

from qpsvm.errors import InputError
from qpsvm.files.records import Matrix
from qpsvm.files.unpacking import require
from qpsvm.preparation import Preparation

PLAUSIBLE_WIDTH = 2**24  # The widest common feature hashing. Beyond it, one vector of weights takes over 128 MiB.
HEAD_LINES = 100  # Enough to outnumber a title.

_LABEL = r"[-+]?[\d.]++(?:[eE][-+]?\d+)?"
_PAIR = r"(?:qid|-?\d++):[^\s:;,]*+(?:,\d[\deE+-]*+)?(?:\s++|$)"
_ROW = re.compile(rf"(?m)^[ \t]*+{_LABEL}[ \t]++(?:qid|\d++):[-+.\deE]++(?:[ \t]++(?:\d++:|#)|[ \t]*+$)")
_PAIRS = re.compile(rf"\s*+(?:(?:[^\s:;,]++|{_LABEL}(?:, ?{_LABEL})++)\s++)?(?:{_PAIR})++")
_LABELS = re.compile(rf"\s*+(?:(?:{_LABEL}[ \t]*+(?=[#\n]|$)|#.*+)\s*+)++")
_COULD_BE_ROW = re.compile(r"(?i)\s*+([-+.]*+\d|(\?|nan|inf)(\s|$))|.*\s(?!\d\d?:[0-5]\d\b(?!\.))\d++:")


def recognises(text: str, known: Preparation | None) -> bool:
    """Whether any line is a LIBSVM row, or most of the first that hold more than a label are `index:value` lists."""
    if ":" not in text or _LABELS.fullmatch(text):  # To a model of a LIBSVM file, labels alone are rows of zeros.
        return known is not None and known.first_index is not None and _LABELS.fullmatch(text) is not None
    lines = (match[1] for match in re.finditer(r"(?m)^(?![-+.\d \t]*+(?:#|$))([^#\n]+)", text))
    votes = [_PAIRS.fullmatch(line) is not None for line in islice(lines, HEAD_LINES)]
    return 2 * sum(votes) >= len(votes) > 0 or _ROW.search(text) is not None


def parse(text: str, index_base: int | None, known: Preparation | None) -> Matrix:
    """The rows, which stay sparse. For prediction their columns are the model's, and then any others."""
    from sklearn.datasets import load_svmlight_file

    require(5 * len(text) + 32 * (pairs := text.count(":")) + 300 * text.count("\n"), f"{pairs:,} values")
    if "," in text and re.search(r":[-+]?(0,\d|\d+,(?!\d{3}\b)\d)", text):  # Such a comma cannot mark thousands.
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    lines = text.replace("\u2212", "-").replace("\xa0", " ").split("\n")
    numbers = [i for i, line in enumerate(lines, 1) if line.lstrip()[:1] not in ("", "#", "`", "\x1a")]
    title = next((k for k, i in enumerate(numbers) if _COULD_BE_ROW.match(lines[i - 1])), 0)
    notes = [f"skipped the title {lines[numbers[0] - 1].strip()[:60]!r}"] if title else []
    numbers = numbers[title:]
    rows = [lines[i - 1] for i in numbers]
    typed = [row.split(None, 1)[0] for row in rows]
    typed = [label.partition("#")[0] for label in typed] if "#" in text else typed
    labelled = not typed or ":" not in typed[0]
    if not labelled and (blank := next((i for i in range(numbers[0], numbers[-1]) if not lines[i - 1].strip()), None)):
        raise InputError(f"Line {blank:,} is blank, but may be a row of zeros. Write 1:0 for that, or delete the line.")
    stream = io.BytesIO("\n".join(rows if labelled else ["0 " + row for row in rows]).encode(errors="replace"))
    try:
        X, y = load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError) as error:
        k = stream.getvalue().count(b"\n", 0, stream.tell() - 1)
        raise InputError(f"Line {numbers[k]:,}: {_explain(error, typed[k])}") from None
    if X.nnz:
        widest = np.searchsorted(X.indptr, X.indices.argmax(), side="right") - 1
        check_width(X.shape[1] - 1, X.nnz, f"Line {numbers[widest]:,}")
    first = _first_index(X, index_base, known)
    width = max(X.shape[1] - first, known.n_features if known else 1)
    X = sparse.csr_array((X.data, X.indices - first, X.indptr), shape=(X.shape[0], width))
    if first == 0 and known and known.index_assumed and width == known.n_features + 1:
        X, first = X[:, np.roll(np.arange(width), -1)], 1  # Both files count from 0, and training never used index 0.
    return Matrix(X, y if labelled else None, numbers, typed if labelled else None, first, notes)


def _first_index(X: sparse.csr_matrix, stated: int | None, known: Preparation | None) -> int:
    """Indices start at 1 unless the file uses index 0, or the training file did."""
    uses_zero, trained = bool(X.nnz and X.indices.min() == 0), known.first_index if known else None
    if stated is not None:
        if uses_zero and stated:
            raise InputError("It uses feature index 0, so --index-base cannot be 1.")
        return int(stated)
    if uses_zero and trained == 1:
        advice = "If both count from 0, train again with --index-base 0. If only this one does, predict with it"
        raise InputError(f"It uses feature index 0, but the training file was read as counting from 1. {advice}.")
    takes_matrix = known and not any(column.categories for column in known.columns)
    if known and takes_matrix and trained is None and X.nnz and not uses_zero and X.shape[1] - 1 != known.n_features:
        doubt = f"Its indices, {X.indices.min():,} to {X.shape[1] - 1:,}, may count from 0 or from 1"
        raise InputError(f"{doubt}. Pass --index-base 0, as scikit-learn writes them, or --index-base 1.")
    return int(not uses_zero) if trained is None else trained


def check_width(index: int, n_values: int, where: str) -> None:
    """Refuse a width that the data cannot account for, before anything is allocated per feature."""
    if index > (limit := max(PLAUSIBLE_WIDTH, n_values)):
        raise InputError(f"{where} has feature index {index:,}, above {limit:,}. Number the features consecutively.")


def _explain(error: Exception, label: str) -> str:
    if "," in label and ":" not in label:
        return "it has several labels. Split a multilabel file into one file for each label."
    if isinstance(error, OverflowError):
        return "a feature index is beyond 2,147,483,647. Correct it, or number the features consecutively."
    if "sorted" in str(error):
        return "the feature indices must ascend, and none may repeat."
    quoted = re.search(r": b('.*')$", str(error))
    fault = f"{quoted[1]} is not a {'whole ' * ('int()' in str(error))}number" if quoted else "a field is malformed"
    return f"{fault}. A LIBSVM line is a numeric label, then index:value pairs, as in `+1 1:0.5 4:2`."

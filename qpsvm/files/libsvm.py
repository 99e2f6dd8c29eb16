"""LIBSVM text, parsed by scikit-learn: `label index:value index:value ...`."""

import io
import re
from itertools import islice

import numpy as np
from scipy import sparse

from qpsvm.errors import InputError
from qpsvm.files.records import Matrix

# The widest common feature hashing. Beyond it, one vector of weights takes over 128 MiB.
PLAUSIBLE_WIDTH = 2**24
HEAD_LINES = 100  # Enough to outnumber a title.

_PAIRS = re.compile(r"\s*((?:[^\s:;,]+|[-+]?\d+,\d+)\s+)?((qid|-?\d+):[^\s:;,]*(,\d[\deE+-]*)?(\s+|$))+")
_LABEL = re.compile(r"\s*[-+]?[\d.]+([eE][-+]?\d+)?(\s*$|\s+(qid|-?\d+):)")
_ONLY_PAIRS = re.compile(r"\s*\d+:\S|.*\s\d+:[^\s:]+\s+\d+:")


def recognises(text: str) -> bool:
    """Whether most of the first lines that hold more than a label are lists of `index:value`."""
    lines = (match[1] for match in re.finditer(r"(?m)^(?![-+.\d \t]*(?:#|$))([^#\n]+)", text))
    votes = [_PAIRS.fullmatch(line) is not None for line in islice(lines, HEAD_LINES)]
    return 2 * sum(votes) >= len(votes) > 0


def parse(text: str) -> Matrix:
    """The rows, which stay sparse. Indices start at 1 unless the file uses index 0."""
    from sklearn.datasets import load_svmlight_file

    if "," in text and re.search(r":[-+]?(0,\d|\d+,(?!\d{3}\b)\d)", text):  # Such a comma cannot mark thousands.
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    lines = text.replace("\u2212", "-").replace("\xa0", " ").split("\n")
    numbers = [i for i, line in enumerate(lines, 1) if line.lstrip()[:1] not in ("", "#", "`", "\x1a")]
    title = next((k for k, i in enumerate(numbers) if _LABEL.match(lines[i - 1]) or _ONLY_PAIRS.match(lines[i - 1])), 0)
    notes = [f"skipped the title {lines[numbers[0] - 1].strip()!r}"] if title else []
    numbers = numbers[title:]
    rows = [lines[i - 1] for i in numbers]
    typed = [row.split(None, 1)[0].partition("#")[0] for row in rows]
    labelled = ":" not in typed[0]
    if not labelled and numbers[-1] - numbers[0] >= len(numbers):
        blank = next((i for i in range(numbers[0], numbers[-1]) if not lines[i - 1].strip()), None)
        if blank:
            raise InputError(
                f"Line {blank:,} is blank, which in a file without labels may be a row of zeros. "
                "Write 1:0 for such a row, or delete the line."
            )
    stream = io.BytesIO("\n".join(rows if labelled else ["0 " + row for row in rows]).encode())
    try:
        X, y = load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError) as error:
        k = stream.getvalue().count(b"\n", 0, stream.tell() - 1)
        raise InputError(f"Line {numbers[k]:,}: {_explain(error)}") from None
    if X.nnz:
        widest = np.searchsorted(X.indptr, X.indices.argmax(), side="right") - 1
        check_width(X.shape[1] - 1, X.nnz, f"Line {numbers[widest]:,}")
    first = 0 if X.nnz and X.indices.min() == 0 else 1
    X.indices -= first
    X = sparse.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], max(X.shape[1] - first, 1)))
    return Matrix(X, y if labelled else None, numbers, typed if labelled else None, first, notes)


def check_width(index: int, n_values: int, where: str) -> None:
    """Refuse a width that the data cannot account for, before anything is allocated per feature."""
    if index > max(PLAUSIBLE_WIDTH, n_values):
        raise InputError(
            f"{where} has feature index {index:,}, though the file holds only {n_values:,} values. "
            f"Correct it, or number the features consecutively: the limit is {max(PLAUSIBLE_WIDTH, n_values):,}."
        )


def _explain(error: Exception) -> str:
    if isinstance(error, OverflowError):
        return "a feature index is beyond 2,147,483,647. Correct it, or number the features consecutively."
    if "sorted" in str(error):
        return "the feature indices must ascend, and none may repeat."
    if quoted := re.search(r": b('.*')$", str(error)):
        error = ValueError(f"{quoted[1]} is not a {'whole ' if 'int()' in str(error) else ''}number")
    elif "unpack" in str(error):
        error = ValueError("a field has no colon")
    return f"{str(error).rstrip('.')}. A LIBSVM line is a numeric label, then index:value pairs, as in `+1 1:0.5 4:2`."

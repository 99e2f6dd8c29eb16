"""Tables whose columns come with names and types: the built-in sets, data frames, Parquet and ARFF."""

import io
import re
from typing import Any

import numpy as np

from qpsvm.errors import InputError
from qpsvm.files.layout import column_names
from qpsvm.files.records import Table
from qpsvm.files.unpacking import CELL_BYTES, NUMBER_BYTES, refusing, require
from qpsvm.preparation.cells import NULL, as_texts

BUILT_IN = ("breast-cancer", "iris", "wine", "digits", "diabetes", "xor", "moons")
ARFF = re.compile(r"(?i)(?:\s*+%.*+)*+\s*+@relation\s")
_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute\s+('.*?'|".*?"|[^\s{]+)[ \t]*(?:(integer)|(date.*))?""")


def sample(name: str) -> Table:
    """A built-in data set, with its label in a last column called `target`."""
    names, X, y = ["x1", "x2"], np.array([[-2, 2], [2, -2], [-2, -2], [2, 2]]), np.array([1, 1, -1, -1])
    if name != "xor":
        from sklearn import datasets

        if name == "moons":
            X, y = datasets.make_moons(200, noise=0.2, random_state=0)
        else:
            bunch = getattr(datasets, f"load_{name.replace('-', '_')}")()
            X, y, names = bunch.data, bunch.target, [str(text) for text in bunch.feature_names]
    return Table([*names, "target"], [*X.T, y], range(1, len(y) + 1))


def from_frame(frame: Any, null: str = NULL) -> Table:
    """The columns, and not the index. Each is read as it would be from a text file, unless it is categorical."""
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise InputError("Expected a path or a pandas DataFrame. qpsvm.fit and model.predict take arrays.")
    require(CELL_BYTES * len(frame) * sum(kind.kind not in "iuf" for kind in frame.dtypes), f"{len(frame):,} rows")
    arrays = (np.asarray(column) for _, column in frame.items())
    columns = [cells if cells.dtype.kind in "iuf" else as_texts(cells, null) for cells in arrays]
    nominal = frozenset(j for j, kind in enumerate(frame.dtypes) if kind.name == "category")
    names, unnamed = column_names([str(name) for name in frame.columns])
    return Table(names, columns, range(1, len(frame) + 1), unnamed=unnamed, nominal=nominal)


def parquet(raw: bytes) -> Table:
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise InputError("Reading Parquet needs pyarrow: pip install 'qpsvm[parquet]'.") from None
    with refusing("Parquet file", "Get a new copy."):
        file = ParquetFile(io.BytesIO(raw))
        rows, width = file.metadata.num_rows, file.metadata.num_columns
        unpacked = sum(file.metadata.row_group(k).total_byte_size for k in range(file.num_row_groups))
        require(NUMBER_BYTES * rows * width + 2 * unpacked, f"{rows:,} rows")
        return from_frame(file.read(use_threads=False).to_pandas(), null="")


def arff(text: str) -> Table:
    from sklearn.externals import _arff  # SciPy's reader takes no sparse rows, no strings and only ASCII.

    # This one would cut the fraction off an `integer`, and knows no `date` and no tab after a keyword.
    text, width = _ATTRIBUTE.subn(lambda m: f"@attribute {m[1]} {'real' if m[2] else 'string' if m[3] else ''}", text)
    require(4 * len(text) + CELL_BYTES * width * (rows := text.count("\n") - width), f"{rows:,} rows of {width:,}")
    with refusing("ARFF file", "Correct it, or save it as CSV."):
        found = _arff.loads(re.sub(r"(?i)@relation\s.*", "@relation data", text, count=1).split("\n"))
        names, kinds = zip(*found["attributes"], strict=True)
        columns = [
            np.array(cells, float) if kind in ("NUMERIC", "REAL") else as_texts(np.array(cells, object), "")
            for kind, cells in zip(kinds, zip(*found["data"], strict=True), strict=False)
        ]
    nominal = frozenset(j for j, kind in enumerate(kinds) if isinstance(kind, list))
    return Table(column_names(names)[0], columns, range(1, len(found["data"]) + 1), nominal=nominal)

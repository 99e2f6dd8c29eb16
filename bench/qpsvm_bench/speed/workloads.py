"""A workloads file: what to time, on which data."""

from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import scipy.sparse
from pydantic import Field, PositiveFloat, PositiveInt

import qpsvm
from qpsvm_bench._support.settings import Settings, checked, read_toml
from qpsvm_bench._support.synthetic import Synthetic

Kind = Literal["small", "binary", "multiclass", "regression", "linear", "sparse", "large"]
KINDS = get_args(Kind)
GENERATED = Path(__file__).with_name("generated.toml")
SEARCHES = Path(__file__).with_name("searches.toml")


class Grid(Settings):
    """What a search tries: by default the grid of LIBSVM's practical guide."""

    C: list[PositiveFloat] = Field(default=[2.0**power for power in range(-5, 16, 2)], min_length=1)
    gamma: list[PositiveFloat] = Field(default=[2.0**power for power in range(-15, 4, 2)], min_length=1)


class Workload(Settings):
    kind: Kind
    file: Path | None = None
    generate: Synthetic | None = None
    rows: PositiveInt | None = None
    """Take this many at random."""
    scale: Literal["standard", "pixels", "unit-rows"] | None = None
    sparse: bool = False
    kernel: Literal["rbf", "linear", "poly"] = "rbf"
    C: PositiveFloat = 1.0
    gamma: PositiveFloat | None = None
    degree: int = 3
    coef0: float = 0.0
    epsilon: float = 0.1
    grid: Grid = Grid()

    @property
    def name(self) -> str:
        return f"{self.generate.rows}x{self.generate.features}" if self.generate else Path(self.file or "").name

    @property
    def regression(self) -> bool:
        return self.kind == "regression"

    @property
    def options(self) -> dict[str, Any]:
        """What qpsvm and scikit-learn both take."""
        options = self.model_dump(include={"kernel", "C", "gamma", "degree", "coef0"}, exclude_none=True)
        return options | {"epsilon": self.epsilon} if self.regression else options

    @property
    def search_options(self) -> dict[str, Any]:
        """The same, with a list for each axis."""
        return self.options | self.grid.model_dump(exclude={"gamma"} if self.kernel == "linear" else None)

    def load(self) -> tuple[Any, Any]:
        from sklearn.preprocessing import StandardScaler, normalize

        if self.generate:
            X, y = self.generate.generate(self.regression)
        else:
            data = qpsvm.files.read(_find(self.file))
            X, y = data.X, data.y
        if self.rows:
            chosen = np.random.default_rng(0).permutation(len(y))[: self.rows]
            X, y = X[chosen], y[chosen]
        if self.sparse:
            X = scipy.sparse.csr_matrix(X, dtype=float)
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # The peers take no other.
        else:
            X = np.ascontiguousarray(X.toarray() if scipy.sparse.issparse(X) else X, dtype=float)
        if self.scale == "standard":
            X = StandardScaler(with_mean=not self.sparse).fit_transform(X)
        elif self.scale == "pixels":
            X = X / 255
        elif self.scale == "unit-rows":
            X = normalize(X)
        if self.regression:
            return X, (y - np.mean(y)) / np.std(y)
        labels, codes = np.unique(y, return_inverse=True)
        return X, codes if self.kind == "multiclass" else (codes > (len(labels) - 1) / 2).astype(int)


def read(path: Path, needs_gamma: bool = True) -> list[Workload]:
    tables = read_toml(path).get("workload")
    if not isinstance(tables, list):
        raise qpsvm.InputError(f"{path} has no workloads. Add one as a [[workload]] table.")
    workloads = []
    for number, table in enumerate(tables, 1):
        where = f"{path}, workload {number}"
        workload = checked(Workload, table, where)
        if (workload.file is None) == (workload.generate is None):
            raise qpsvm.InputError(f"{where}: give exactly one of 'file' and 'generate'.")
        if needs_gamma and workload.gamma is None and workload.kernel != "linear":
            raise qpsvm.InputError(f"{where}: the {workload.kernel} kernel needs a 'gamma'.")
        if workload.file:
            workload = workload.model_copy(update={"file": path.parent / workload.file})
            _find(workload.file)
        workloads.append(workload)
    return workloads


def select(workloads: list[Workload], kinds: list[str], names: list[str]) -> list[Workload]:
    """Those of one of `kinds` and with one of `names`. An empty list means all."""
    chosen = [w for w in workloads if w.kind in (kinds or KINDS)]
    if not chosen:
        raise qpsvm.InputError(f"The file has no workload of the kinds {', '.join(kinds or KINDS)}.")
    return named(chosen, names)


def named(workloads: list[Any], names: list[str]) -> list[Any]:
    known = list(dict.fromkeys(w.name for w in workloads))
    if unknown := [name for name in names if name not in known]:
        raise qpsvm.InputError(f"No workload is named {', '.join(unknown)}. Choose from: {', '.join(known)}.")
    return [w for w in workloads if w.name in (names or known)]


def _find(file: Path | None) -> Path:
    for suffix in ("", ".xz", ".gz", ".bz2"):
        if (found := Path(f"{file}{suffix}")).is_file():
            return found
    raise qpsvm.InputError(f"The workload's data, {file}, does not exist, plain or compressed.")

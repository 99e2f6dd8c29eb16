"""Ordinary fits: what people call an SVM on, drawn at random, and the cells of a grid search."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from qpsvm_bench.speed.workloads import Grid, Workload

ESTIMATORS = {"SVC": 0.6, "SVR": 0.2, "NuSVC": 0.2 / 3, "NuSVR": 0.2 / 3, "OneClassSVM": 0.2 / 3}
KERNELS = {"rbf": 0.55, "linear": 0.25, "poly": 0.15, "sigmoid": 0.05}
FEWEST_ROWS, MOST_ROWS = 160, 6300
STANDARDISED = 0.8
CS, GAMMAS = 10.0 ** np.arange(-2, 4), 10.0 ** np.arange(-2, 2)
"""Half of the fits have the default, and the others one of these. Gamma is a multiple of "scale"."""
GRID_ROWS = 2000


@dataclass(frozen=True)
class DataSet:
    name: str
    regression: bool
    load: Callable[[], tuple[Any, Any]]


@dataclass(frozen=True, eq=False)
class Fit:
    estimator: str
    options: dict[str, Any]
    data: str
    X: Any
    y: Any

    def __str__(self) -> str:
        options = (
            f"{key}={value if isinstance(value, str) else f'{value:.3g}'}" for key, value in self.options.items()
        )
        return f"{self.estimator}({', '.join(options)}) on {self.data}, {self.X.shape[0]:,} x {self.X.shape[1]}"


def data_sets(workloads: list[Workload]) -> list[DataSet]:
    """Those that scikit-learn ships or generates, and each dense workload's rows as they are in its file."""
    from sklearn import datasets

    def made(maker: str, **options: Any) -> Callable[[], Any]:
        return partial(getattr(datasets, f"make_{maker}"), MOST_ROWS, random_state=0, **options)

    shipped = ("iris", "wine", "digits", "breast_cancer")
    sets = [DataSet(name, False, partial(getattr(datasets, f"load_{name}"), return_X_y=True)) for name in shipped]
    sets += [
        DataSet("moons", False, made("moons", noise=0.25)),
        DataSet("40 blobs", False, made("blobs", n_features=10, centers=40, cluster_std=3.0)),
        DataSet("2 classes", False, made("classification", n_features=20, n_informative=8)),
        DataSet("5 classes", False, made("classification", n_features=40, n_informative=15, n_classes=5)),
        DataSet("diabetes", True, partial(datasets.load_diabetes, return_X_y=True, scaled=False)),
        DataSet("friedman", True, made("friedman1", noise=1.0)),
    ]
    dense = {each.name: each.model_copy(update={"scale": None}) for each in workloads if not each.sparse}
    sets += [DataSet(name, each.regression, each.load) for name, each in dense.items()]
    return [DataSet(each.name, each.regression, cache(each.load)) for each in sets]


def ordinary(sets: list[DataSet], seed: int, count: int) -> Iterator[Fit]:
    for number in range(count):
        yield _drawn(sets, np.random.default_rng([seed, number]))


def _drawn(sets: list[DataSet], rng: np.random.Generator) -> Fit:
    estimator, kernel = (str(rng.choice(list(shares), p=list(shares.values()))) for shares in (ESTIMATORS, KERNELS))
    suitable = [each for each in sets if each.regression == estimator.endswith("SVR")]
    data, standardised = suitable[rng.integers(len(suitable))], rng.random() < STANDARDISED
    X, y = _sample(data, int(np.exp(rng.uniform(np.log(FEWEST_ROWS), np.log(MOST_ROWS)))), standardised, rng)

    options: dict[str, Any] = {"kernel": kernel}
    if estimator == "NuSVC":  # Well inside what the most uneven pair of classes allows.
        sizes = np.unique(y, return_counts=True)[1]
        options["nu"] = min(0.5, float(sizes.min() / (sizes.min() + sizes.max())))
    elif estimator != "OneClassSVM" and rng.random() < 0.5:
        options["C"] = float(rng.choice(CS))
    if kernel != "linear" and rng.random() < 0.5:
        options["gamma"] = float(rng.choice(GAMMAS) / (X.shape[1] * X.var()))
    return Fit(estimator, options, data.name + " (raw)" * (not standardised), X, y)


def grid(sets: list[DataSet], seed: int) -> Iterator[Fit]:
    for data in sets:
        X, y = _sample(data, GRID_ROWS, True, np.random.default_rng(seed))
        for C in Grid().C:
            for gamma in Grid().gamma:
                yield Fit("SVR" if data.regression else "SVC", {"C": C, "gamma": gamma}, data.name, X, y)


def _sample(data: DataSet, rows: int, standardised: bool, rng: np.random.Generator) -> tuple[Any, Any]:
    from sklearn.preprocessing import StandardScaler

    X, y = data.load()
    chosen = rng.permutation(len(y))[:rows]
    return StandardScaler().fit_transform(X[chosen]) if standardised else X[chosen], y[chosen]

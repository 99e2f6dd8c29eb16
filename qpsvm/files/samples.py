"""The built-in data sets, as tables."""

import numpy as np

from qpsvm.files.records import Table

BUILT_IN = ("breast-cancer", "iris", "wine", "digits", "diabetes", "xor", "moons")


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

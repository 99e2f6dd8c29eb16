"""How the fields of LIBSVM's model file correspond to a model's.

The file lists its labels in any order, and its pairs of classes in that order. A pair's decision value is a sum less
rho, and is positive for the pair's first label. Support vectors come class by class, each with a coefficient against
every other class. A model without classes has one pair.
"""

from collections.abc import Sequence

import numpy as np

from qpsvm._util.arrays import Array, Index

KERNELS = {
    "linear": ("linear", ()),
    "poly": ("polynomial", ("degree", "gamma", "coef0")),
    "rbf": ("rbf", ("gamma",)),
    "sigmoid": ("sigmoid", ("gamma", "coef0")),
    "precomputed": ("precomputed", ()),
}
"""Each kernel's name in the file, and the options that the file gives it."""
EXTRAS = {"classification": {}, "regression": {"probA": 1}, "outliers": {"prob_density_marks": 10}}
"""The lines that only LIBSVM uses, and how many numbers each has."""
LARGEST_INT = 2**31 - 1


class Layout:
    def __init__(self, kind: str, class_order: Sequence[int]) -> None:
        """`class_order` is the place of each of the file's labels among the model's classes, which are sorted."""
        order = np.array(class_order or (1, 0))
        k, (first, second) = len(order), np.triu_indices(len(order), 1)
        pair_of = np.zeros((k, k), np.intp)
        pair_of[first, second] = pair_of[second, first] = np.arange(len(first))
        self.pairs: Index = pair_of[order[first], order[second]]
        """The model's pair for each of the file's."""
        self.signs: Array = np.ones(len(first))
        """For each of the model's pairs, -1 if the file's decision value has the other sign."""
        self.signs[self.pairs] = np.sign(order[first] - order[second])
        self.slots: Index = pair_of[np.ix_(order, order)][~np.eye(k, dtype=bool)].reshape(k, k - 1)
        """For each of the file's classes, the model's pair for each coefficient on a support vector's line."""
        # LIBSVM gives a value of exactly 0 to a pair's second label, or calls it an outlier. Where a model decides
        # the other way, rho moves to the next float64, since sum > rho is the same as sum >= that number.
        self._moved = (self.signs < 0) | (kind == "outliers")

    def rho(self, bias: Array) -> Array:
        rho = -self.signs * bias
        return np.where(self._moved, np.nextafter(rho, -np.inf), rho)[self.pairs]

    def bias(self, rho: Array) -> Array:
        rho = rho[self.pairs.argsort()]
        return -self.signs * np.where(self._moved, np.nextafter(rho, np.inf), rho)

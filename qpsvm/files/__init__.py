"""The one reader for data files, data frames and the built-in data sets."""

from qpsvm.files.dataset import Dataset, read
from qpsvm.files.prediction import Predictions, predict
from qpsvm.files.records import Format
from qpsvm.files.typed import BUILT_IN

__all__ = ["BUILT_IN", "Dataset", "Format", "Predictions", "predict", "read"]

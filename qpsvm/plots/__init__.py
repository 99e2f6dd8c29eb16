"""Pictures of models, of solves and of searches.

Each draws on `ax` or else on a new figure, and returns the axes. Those of a model take the rows that it was trained on.
"""

from qpsvm.plots.curves import convergence
from qpsvm.plots.figures import check_format
from qpsvm.plots.models import boundary, kkt, save_side_by_side, side_by_side
from qpsvm.plots.searches import save_search, search

__all__ = [
    "boundary",
    "check_format",
    "convergence",
    "kkt",
    "save_search",
    "save_side_by_side",
    "search",
    "side_by_side",
]

"""Where SMO stalls on a tall linear problem: working sets solved by the interior-point method, in factored form."""

from qpsvm import memory
from qpsvm.qp.problem import QP
from qpsvm_backends._decomposition.delegate import Delegate
from qpsvm_backends._decomposition.state import State
from qpsvm_backends.ipm import InteriorPoint

FACTORED_WORK, FACTORED_VALUES = 2e10, 2e7
"""Rows x rank^2, and rows x rank, up to which a working set is the whole problem."""
FROM_ROWS, MOST_RANK = 4000, 1500
"""With the hinge loss, pivots are quicker on fewer rows. With more features, a factored working set is too small."""
MANY_FREE, SQUARED_WORK = 2000, 1e9
"""With D every support vector is free, and from so many SMO is slower than a factored solve of rows x rank^2."""


class Interior(Delegate):
    growth = 0.75

    def __init__(self, qp: QP) -> None:
        rank = qp.rank or qp.n
        most = int(min(FACTORED_WORK / rank**2, FACTORED_VALUES / rank))
        super().__init__(InteriorPoint(), most, most, graded=False)

    @staticmethod
    def suits(qp: QP) -> bool:
        return qp.rank is not None and qp.rank <= MOST_RANK and (qp.ridge is not None or qp.gram.n >= FROM_ROWS)

    def wants_to_take_over(self, state: State) -> bool:
        qp = state.qp
        cheap = qp.ridge is not None and qp.rank is not None and qp.n * qp.rank**2 <= SQUARED_WORK
        return not self.rounds and state.free > MANY_FREE and cheap

    def prepare(self, qp: QP) -> None:
        while self.most > 256 and not memory.fits(48 * min(self.most, qp.n) * min(qp.rank or qp.n, self.most)):
            self.most //= 2

"""Studies of QP solvers on SVM problems, their reports, regression checks, and the speed suite."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qpsvm_bench.execution import run as run
    from qpsvm_bench.regression import check as check
    from qpsvm_bench.reporting.page import report as report
    from qpsvm_bench.results import read as read
    from qpsvm_bench.study import Study as Study

# Names load on first use, so that a worker process holds neither pandas nor matplotlib.
_HOME = {"Study": "study", "check": "regression", "read": "results", "report": "reporting.page", "run": "execution"}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'qpsvm_bench' has no attribute {name!r}")
    return getattr(import_module(f"qpsvm_bench.{_HOME[name]}"), name)

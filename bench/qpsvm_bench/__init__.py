"""Studies of QP solvers on SVM problems, their reports, regression checks, and the speed suite."""

import lazy_loader

# The names in __init__.pyi load on first use, so that a worker process holds neither pandas nor matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Support vector machines as one QP, with interchangeable solvers and a certificate for every answer."""

import lazy_loader

__version__ = "0.2.0.dev0"

# The public names are in __init__.pyi. Each loads on first use, so that `qpsvm --help` does not wait for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

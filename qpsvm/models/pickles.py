"""Pickles of release 0.1.0, which name the modules that its classes were in."""

import os
import sys
import threading
from importlib import import_module
from typing import Any

from qpsvm.errors import InputError

MOVED = {
    "qpsvm.certificate": "qpsvm.qp.certificate",
    "qpsvm.comparison": "qpsvm.comparing.report",
    "qpsvm.expansion": "qpsvm.models.expansion",
    "qpsvm.formulations": "qpsvm.models.formulations",
    "qpsvm.kernels": "qpsvm.kernel.functions",
    "qpsvm.model": "qpsvm.models.model",
    "qpsvm.protocol": "qpsvm.solving.protocol",
    "qpsvm.registry": "qpsvm.solving.registry",
    "qpsvm.solution": "qpsvm.solving.solution",
}
_reading = threading.Lock()


def read(path: str | os.PathLike[str]) -> Any:
    """What pickle or joblib wrote. The old names of the modules exist only while the file is read."""
    import joblib

    with _reading:
        sys.modules.update({old: import_module(new) for old, new in MOVED.items()})
        try:
            return joblib.load(path)
        except ModuleNotFoundError as error:
            raise InputError(
                f"{path} needs the module {error.name}. A QP or a Task of 0.1.0 must be built again."
            ) from None
        finally:
            for old in MOVED:
                del sys.modules[old]

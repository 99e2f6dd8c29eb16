"""Tools to test a backend. Only `qpsvm.testing.strategies` needs hypothesis, and nothing here needs pytest."""

from importlib import import_module
from typing import Any

from qpsvm.testing.conformance import Conformance, assert_backends_agree, check_backend
from qpsvm.testing.oracle import Oracle
from qpsvm.testing.recipes import COMFORTABLE, LARGE, WILD, Problem

__all__ = ["COMFORTABLE", "LARGE", "WILD", "Conformance", "Oracle", "Problem", "assert_backends_agree", "check_backend"]


def __getattr__(name: str) -> Any:
    if name not in ("strategies", "problems", "wild_problems"):
        raise AttributeError(f"module 'qpsvm.testing' has no attribute {name!r}")
    strategies = import_module("qpsvm.testing.strategies")
    return strategies if name == "strategies" else getattr(strategies, name)

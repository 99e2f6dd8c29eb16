"""Hypothesis strategies that draw a `Problem`."""

from dataclasses import fields
from typing import Any

from qpsvm.errors import InputError
from qpsvm.testing.recipes import COMFORTABLE, WILD, Problem

try:
    from hypothesis import strategies as st
except ImportError as error:
    raise ImportError("The strategies need hypothesis: pip install hypothesis.") from error

# Hypothesis mixes the larger constants of all loaded source into its draws, so that any edit would change a seeded run.
_SEEDS = st.builds(lambda high, low: 100 * high + low, st.integers(0, 99), st.integers(0, 99))


def problems(**fixed: Any) -> st.SearchStrategy[Problem]:
    """Well-scaled problems of every formulation. A keyword sets that field to a value, a list or a strategy."""
    return _drawn(COMFORTABLE, fixed)


def wild_problems(**fixed: Any) -> st.SearchStrategy[Problem]:
    """Problems with extreme scales, offsets and C, degenerate rows and indefinite kernels. Keywords as above."""
    return _drawn(WILD, fixed)


def _drawn(ranges: dict[str, tuple[Any, ...]], fixed: dict[str, Any]) -> st.SearchStrategy[Problem]:
    names = [field.name for field in fields(Problem)]
    if unknown := [name for name in fixed if name not in names]:
        raise InputError(f"A Problem has no field {unknown[0]!r}. Its fields are {', '.join(names)}.")
    choices = {"seed": _SEEDS, **ranges, **fixed}
    return st.builds(Problem, **{name: _strategy(choice) for name, choice in choices.items()})


def _strategy(choice: Any) -> st.SearchStrategy[Any]:
    if isinstance(choice, st.SearchStrategy):
        return choice
    return st.sampled_from(choice) if isinstance(choice, list | tuple | range) else st.just(choice)

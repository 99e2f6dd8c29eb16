"""The values of a model's options as they are typed: numbers, powers, and a search's lists and ranges."""

import math
import re
from collections.abc import Callable
from typing import Any

import click

Reader = Callable[[Any], Any]

LONGEST_RANGE = 1000
"""A longer one is a slip of the keyboard, which could fill the memory."""
_RANGE = re.compile(r"([^^]+)\^([^:]+):([^:]+)(?::([^:]+))?")


def number(text: str) -> float:
    """A number, or a power such as 2^-5."""
    base, is_power, exponent = text.partition("^")
    try:
        return math.pow(float(base), float(exponent)) if is_power else float(text)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{text!r} is not a number, such as 0.5 or 2^-5.") from None


def gamma(text: str) -> float | str:
    return text if text in ("scale", "auto") else number(text)


def one(read: Reader, _context: click.Context, _option: click.Parameter, text: Any) -> Any:
    return None if text is None else read(text)


def several(read: Reader, split: bool, _context: click.Context, _option: click.Parameter, texts: Any) -> Any:
    """A repeated option's distinct values as a list, or its one value, or None. `split` allows a,b and ranges."""
    if split:
        texts = [each for text in texts for item in text.split(",") for each in _expanded(item.strip())]
    found = list(dict.fromkeys(map(read, texts or ())))
    return found if len(found) > 1 else next(iter(found), None)


def _expanded(text: str) -> list[str]:
    """The powers of a range BASE^FIRST:LAST:STEP. Any other text stands for itself."""
    if not (match := _RANGE.fullmatch(text)):
        return [text]
    base, *exponents = match.groups("1")
    first, last, step = map(number, exponents)
    steps = abs(round((last - first) / step, 9)) if step else math.inf
    if not steps < LONGEST_RANGE:
        raise click.BadParameter(f"{text!r} is not a range of up to {LONGEST_RANGE:,} powers, such as 2^-5:15:2.")
    return [f"{base}^{first + k * math.copysign(step, last - first)}" for k in range(int(steps) + 1)]

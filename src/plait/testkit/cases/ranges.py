"""The forms of `range_values`, read into four kinds of distribution."""

import math
import re
from contextlib import suppress
from typing import Any, NamedTuple

from plait.errors import PlaitError

Number = int | float
INTERVAL = re.compile(r"\s*([\[(])([^,]+),([^,]+)([\])])\s*")
DEFAULT_MEAN, DEFAULT_STD = (-100, 100), (1, 25)
MAX_NESTING = 4
FORMS = 'a number, [low, high], "(low, high]", a list to pick from, {"name": "nd", ...}'


class Constant(NamedTuple):
    value: Number


class Uniform(NamedTuple):
    low: Number
    high: Number
    is_low_open: bool = False
    is_high_open: bool = False


class Normal(NamedTuple):
    """A normal distribution whose mean and deviation are each drawn once, from their bounds."""

    mean: tuple[Number, Number]
    std: tuple[Number, Number]


class Pick(NamedTuple):
    options: list["Range"]


Range = Constant | Uniform | Normal | Pick


def parse_range(given: Any, depth: int = 0) -> Range:
    if (value := as_number(given)) is not None:
        return Constant(value)
    if isinstance(given, str) and (match := INTERVAL.fullmatch(given)):
        low, high = as_number(match[2]), as_number(match[3])
        if low is not None and high is not None and low == low and high == high:
            return _between(low, high, match[1] == "(", match[4] == ")")
    if isinstance(given, dict) and str(given.get("name")).lower() == "nd":
        mean, std = _bounds(given, "mean", DEFAULT_MEAN), _bounds(given, "std", DEFAULT_STD)
        return Normal(mean, std)
    if isinstance(given, list | tuple) and given and depth < MAX_NESTING:
        options = [parse_range(item, depth + 1) for item in given]
        match options:
            case [only]:
                return only
            case [Constant(first), Constant(second)] if first == first and second == second:
                return _between(first, second)
        return Pick(options)
    raise PlaitError(f'has {given!r:.80}; allowed: {FORMS}, "inf", "nan", "null" or "default"')


def as_number(given: Any) -> Number | None:
    """Also from text: "inf", "true", or the "1e-5" that YAML 1.1 leaves in case files."""
    if isinstance(given, str):
        text = given.strip().lower()
        if text in ("true", "false"):
            return text == "true"
        for kind in (int, float):
            with suppress(ValueError):
                return as_number(kind(text))
    if isinstance(given, int) and given.bit_length() > 1023:
        return math.inf if given > 0 else -math.inf
    return given if isinstance(given, int | float) else None


def _between(low: Number, high: Number, low_open: bool = False, high_open: bool = False) -> Range:
    if low == high:
        return Constant(low)
    if low > high:
        return Uniform(high, low, high_open, low_open)
    return Uniform(low, high, low_open, high_open)


def _bounds(given: dict[str, Any], key: str, default: tuple[int, int]) -> tuple[Number, Number]:
    if (value := given.get(key)) is None:
        return default
    items = value if isinstance(value, list | tuple) else [value]
    numbers = [n for n in map(as_number, items) if n is not None and math.isfinite(n)]
    if len(numbers) != len(items) or len(items) not in (1, 2):
        raise PlaitError(f"has the {key} {value!r:.80}; allowed: one or two finite numbers")
    return min(numbers), max(numbers)

"""Reads the options of standards, as case files and command lines give them."""

import math
import re
from collections.abc import Collection
from difflib import get_close_matches

from plait.errors import PlaitError
from plait.testkit.cases.dtypes import SHORT_NAMES

POWER = re.compile(r"(?:([^*^]+)\*)?([^*^]+)(?:\*\*|\^)\(?([^*^()]+)\)?")
MISSPELLINGS = {"_ration": "_ratio", "_radio": "_ratio"}


def as_number(value: object) -> float | None:
    """A number, or text such as "1e-1", "2**-10" or "3*2^-8". None for anything else."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        if isinstance(value, str) and (power := POWER.fullmatch("".join(value.split()))):
            factor, base, exponent = power.groups("1")
            return (
                float(factor) * math.pow(float(base), float(exponent)) if base[0] != "-" else None
            )
        return float(value)
    except (ValueError, OverflowError):
        return None


def threshold(name: str, value: object, most: float = math.inf) -> float:
    number = as_number(value)
    if number is None or not 0 <= number <= most:
        allowed = "from 0 up, such as 1e-3 or 2**-10" if most == math.inf else f"from 0 to {most:g}"
        raise PlaitError(f"the option {name} is {value!r:.80}; allowed: a number {allowed}")
    return number


def spelled(name: str) -> str:
    """The one spelling of an option, or of a dtype."""
    name = name.strip().lower().replace("-", "_")
    for wrong, right in MISSPELLINGS.items():
        if name.endswith(wrong):
            name = name.removesuffix(wrong) + right
    for long, short in SHORT_NAMES.items():
        if name == long or name.startswith(f"{long}_"):
            return short + name.removeprefix(long)
    return name


def nearest(name: str, known: Collection[str]) -> str:
    return get_close_matches(name[:80], known, n=1, cutoff=0)[0]

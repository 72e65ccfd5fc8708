"""Checks the numbers and words that a graph's author gives to its operators."""

from collections.abc import Collection, Iterable
from operator import index
from typing import Any

from plait.graph.errors import GraphError


def whole(name: str, value: Any, lowest: int = 0) -> int:
    try:
        if (number := index(value)) >= lowest:
            return number
    except TypeError:
        pass
    raise GraphError(f"{name} is {value!r}; allowed: a whole number from {lowest}")


def pair(name: str, value: Any, lowest: int = 1) -> tuple[int, int]:
    """Two whole numbers, or one for both."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    if len(items) not in (1, 2):
        raise GraphError(f"{name} is {value!r}; allowed: a whole number, or two")
    return whole(name, items[0], lowest), whole(name, items[-1], lowest)


def integers(name: str, value: Any) -> tuple[int, ...]:
    """One or several, of either sign."""
    try:
        return tuple(map(index, value)) if isinstance(value, Iterable) else (index(value),)
    except TypeError:
        raise GraphError(f"{name} is {value!r:.60}; allowed: whole numbers") from None


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    """The allowed word that `value` spells, in any letter case. Enums count by name."""
    word = str(getattr(value, "name", value)).lower()
    for each in allowed:
        if each.lower() == word:
            return each
    raise GraphError(f"{name} is {value!r}; allowed: {', '.join(allowed)}")

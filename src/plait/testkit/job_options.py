"""Reads the options of a job as people type them."""

import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

from plait.errors import ArgumentError
from plait.testkit.job import Backend

Choice = TypeVar("Choice", bound=str)

BENCHMARK_BACKENDS: tuple[Backend, ...] = ("cpu", "gpu", "npu")


def choices(option: str, texts: Iterable[str], allowed: Sequence[Choice]) -> tuple[Choice, ...]:
    """Each text may hold several, with commas between them."""
    words = [word for text in texts for word in text.lower().replace(",", " ").split() or [""]]
    if unknown := [word for word in words if word not in allowed]:
        raise ArgumentError(f"{option} is {unknown[0]!r}; allowed: {', '.join(allowed)}")
    return tuple(choice for choice in allowed if choice in words)


def pairs(option: str, texts: Iterable[str] | None) -> dict[str, str]:
    found = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value):
            raise ArgumentError(f"{option} is {text!r}; allowed: NAME=VALUE")
        found[name] = value
    return found


def benchmark(text: str) -> tuple[Backend, str | None]:
    """The backend of the high-precision run, and the folder that replaces it."""
    kind, _, folder = text.partition(":")
    if kind.lower() == "saved" and folder:
        return "cpu", folder
    return choices("--benchmark", [text], BENCHMARK_BACKENDS)[0], None


def without_password(text: str) -> str:
    return re.sub(r"(://[^/:@]*):.*@", r"\1:***@", text)

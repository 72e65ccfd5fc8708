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
    """Of a URL in any state of repair. A lone word before the @ may be meant as the password."""
    text = re.sub(r"(://(?:[\w.-]*:)?).*@", r"\1***@", text, flags=re.DOTALL)
    return re.sub(r"([?&]\w*password=).*", r"\1***", text, flags=re.DOTALL | re.IGNORECASE)


def require_no_stray_url(arguments: Sequence[str]) -> None:
    """Any other complaint about a URL that is not the value of --broker would quote it."""
    for before, word in zip(["", *arguments], arguments, strict=False):
        is_broker = before == "--broker" or word.startswith("--broker=")
        if not is_broker and re.search(r"rediss?://", word, re.IGNORECASE):
            raise ArgumentError("a Redis URL is out of place; give it as --broker URL")

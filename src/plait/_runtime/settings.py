"""Settings: an argument of `init` if it is given, else the environment, else the default."""

import math
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from plait._util.sizes import parse_size
from plait.algorithms.catalog import ALGORITHMS, canonical_name
from plait.errors import ArgumentError

MIN_BUFFER_BYTES = 64 << 10
MAX_BUFFER_BYTES = 4 << 30
MAX_THREADS = 256


class Patience(float):
    """A timeout that the user has not set. Ranks that are merely late may exceed it."""


class Settings(NamedTuple):
    timeout: float = Patience(300)
    algorithm: tuple[tuple[str, str], ...] = ()  # (collective, algorithm)
    buffer_size: int = 4 << 20
    transport: str = "auto"
    deterministic: str = "true"
    threads: int = 1
    interface: str | None = None
    rank_table: str | None = None
    token: str | None = None
    encryption: str = "on"
    host: str | None = None
    log: str = "off"
    trace: str | None = None

    def shared(self) -> dict[str, str]:
        """Those that all ranks must have alike, because plans or links depend on them."""
        return {
            "algorithm": ",".join(map("=".join, self.algorithm)) or "auto",
            "buffer_size": str(self.buffer_size),
            "transport": self.transport,
            "deterministic": self.deterministic,
            "encryption (PLAIT_ENCRYPTION)": self.encryption,
        }

    def __repr__(self) -> str:
        return f"Settings({self._asdict() | {'token': self.token and '...'}})"


def read_settings(**arguments: object) -> Settings:
    values: dict[str, Any] = {}
    for name, (parse, allowed) in _PARSERS.items():
        source, value = name, arguments.get(name)
        if value is None:
            source = f"PLAIT_{name.upper()}"
            value = os.environ.get(source, "").strip()
            if not value:
                continue
        try:
            values[name] = parse(str(value).strip())
        except ValueError:
            raise ArgumentError(f"{source} is {value!r}; allowed: {allowed}") from None
    return Settings(**values)


def _timeout(text: str) -> float:
    seconds = math.inf if text.lower() == "none" else float(text)
    if not seconds > 0:
        raise ValueError
    return seconds


def _buffer_size(text: str) -> int:
    size = parse_size("buffer_size", text)
    if not MIN_BUFFER_BYTES <= size <= MAX_BUFFER_BYTES:
        raise ValueError
    return size


def _threads(text: str) -> int:
    if not 1 <= int(text) <= MAX_THREADS:
        raise ValueError
    return int(text)


def _one_of(*words: str, **synonyms: str) -> tuple[Callable[[str], str], str]:
    def parse(text: str) -> str:
        word = {"0": "false", "1": "true"}.get(text, text.lower())
        if word not in (*words, *synonyms):
            raise ValueError
        return synonyms.get(word, word)

    return parse, ", ".join(words)


def _algorithm(text: str) -> tuple[tuple[str, str], ...]:
    chosen: dict[str, str] = {}
    for entry in filter(str.strip, re.split("[,;]", text)):
        collective, _, name = map(canonical_name, entry.rpartition("="))
        members = {
            each: canonical_name(name, each) for each in ALGORITHMS if collective in ("", each)
        }
        matches = {each: member for each, member in members.items() if member in ALGORITHMS[each]}
        if not matches and name != "auto":
            raise ValueError
        chosen.update(matches)
    return tuple(sorted(chosen.items()))


_NAMES = sorted({name for names in ALGORITHMS.values() for name in names})
_PARSERS: dict[str, tuple[Callable[[str], object], str]] = {
    "timeout": (_timeout, "a positive number of seconds, or None to wait for ever"),
    "algorithm": (
        _algorithm,
        f"auto, {', '.join(_NAMES)}, or a list such as all_reduce=ring,broadcast=star",
    ),
    "buffer_size": (_buffer_size, "64K to 4G bytes"),
    "transport": _one_of("auto", "shm", "tcp", "ofi"),
    "encryption": _one_of("on", "off", true="on", false="off"),
    # Every run gives the same bits anyway, so there is nothing to switch off.
    "deterministic": _one_of("true", "strict", false="true"),
    "threads": (_threads, f"an integer from 1 to {MAX_THREADS}"),
    "log": _one_of(
        "off", "info", false="off", warning="off", error="off", true="info", debug="info"
    ),
    **dict.fromkeys(("interface", "rank_table", "token", "host", "trace"), (str, "any text")),
}

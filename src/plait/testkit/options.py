"""Reads the options of a job as people type them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from plait.errors import ArgumentError
from plait.testkit.backend_traits import BackendName
from plait.testkit.job import BACKENDS, Node

Word = TypeVar("Word", bound=str)

BENCHMARK_BACKENDS: tuple[BackendName, ...] = ("cpu", "gpu", "npu")
MAX_DEVICES = 256
DEFAULT_RANKS = 2
ALIASES = {"cuda": "gpu", "pyaclnn": "aclnn"}
SAVED = {"saved": "saved_outputs", "timings": "saved_timings"}
ARGUMENTS = {"aclnn": "library", "dist": "group", "cpu": "devices", "gpu": "devices"}
ARGUMENTS |= {"npu": "devices", **SAVED}
TEXT_SETTINGS = ("host", "library", "header", "group")
FLAGS = {"compare": "compares", "baseline": "is_baseline"}
SETTINGS = ("devices", "ranks", *TEXT_SETTINGS, *FLAGS)


def choices(option: str, texts: Iterable[str], allowed: Sequence[Word]) -> tuple[Word, ...]:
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


def benchmark(text: str) -> tuple[BackendName, str | None]:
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


def parse_node(text: str) -> Node:
    """Reads `NAME=BACKEND[:ARGUMENT][,SETTING=VALUE...]`."""
    try:
        return _parse_node(text)
    except ArgumentError as error:
        raise ArgumentError(f"--node {text}: {error}") from None


def _parse_node(text: str) -> Node:
    # Only a comma before a setting separates, so devices=0,1 and commas in paths need no quoting.
    head, *rest = re.split(r",\s*(?=\w+\s*=)", text)
    name, equals, target = (part.strip() for part in head.partition("="))
    if not equals or not re.fullmatch(r"\w[\w.+-]{0,63}", name):
        raise ArgumentError("expected NAME=BACKEND, such as ref=cpu, with a plain word as the name")
    backend, _, argument = target.partition(":")
    backend = ALIASES.get(backend.lower(), backend.lower())
    if backend not in (*BACKENDS, *SAVED):
        raise ArgumentError(
            f"the backend is {backend!r}; allowed: {', '.join((*BACKENDS, *SAVED))}"
        )
    settings = {}
    for key, _, value in (setting.partition("=") for setting in rest):
        if (key := key.strip().lower()) not in SETTINGS:
            raise ArgumentError(f"there is no setting {key!r}; allowed: {', '.join(SETTINGS)}")
        settings[key] = value.strip()
    if argument and backend == "compile":
        if argument.lower() != "dynamic":
            raise ArgumentError("compile takes nothing after a colon but dynamic")
        return replace(_node(name, backend, settings), is_dynamic=True)
    if argument:
        if backend not in ARGUMENTS:
            raise ArgumentError(f"{backend} takes nothing after a colon")
        settings[ARGUMENTS[backend]] = argument
    elif backend in SAVED:
        raise ArgumentError(f"say where the results are, as in {name}={backend}:PATH")
    return _node(name, "cpu" if backend in SAVED else backend, settings)


def _node(name: str, backend: str, settings: dict[str, str]) -> Node:
    fields: dict[str, Any] = {"name": name, "backend": backend, **settings}
    if backend == "dist":
        fields.setdefault("group", "gloo")
    for setting, field in FLAGS.items():
        if setting in fields:
            if (value := fields.pop(setting).lower()) not in ("true", "false"):
                raise ArgumentError(f"{setting} is {value!r}; allowed: true or false")
            fields[field] = value == "true"
    if backend != "aclnn" and (foreign := sorted(fields.keys() & {"library", "header"})):
        raise ArgumentError(f"{foreign[0]} is a setting of aclnn nodes")
    ranks = fields.pop("ranks", None)
    if ranks is not None and ("group" not in fields or "devices" in fields):
        raise ArgumentError("ranks is for dist nodes, in place of devices")
    if "devices" in fields:
        fields["devices"] = parse_devices(fields["devices"])
    elif "group" in fields:
        count = DEFAULT_RANKS if ranks is None else _number("ranks", ranks, 1, MAX_DEVICES)
        fields["devices"] = tuple(range(count))
    return Node(**fields)


def parse_devices(text: str) -> tuple[int, ...]:
    """Such as 0,1 or 0-3."""
    devices: list[int] = []
    for part in text.replace(",", " ").split() or [""]:
        first, dash, last = part.partition("-")
        start = _number("a device", first, 0, MAX_DEVICES - 1)
        stop = _number("a device", last, start, MAX_DEVICES - 1) if dash else start
        devices += range(start, stop + 1)
    if len(set(devices)) < len(devices):
        raise ArgumentError(f"devices is {text!r}, which names one twice")
    return tuple(devices)


def _number(what: str, text: str, lowest: int, highest: int) -> int:
    if not (re.fullmatch(r"[0-9]{1,9}", text) and lowest <= int(text) <= highest):
        raise ArgumentError(f"{what} is {text!r}; allowed: {lowest} to {highest}")
    return int(text)

"""Reads `--node NAME=BACKEND[:ARGUMENT][,SETTING=VALUE...]`."""

import re
from typing import Any

from plait.errors import ArgumentError
from plait.testkit.job import BACKENDS, Node

MAX_DEVICES = 256
DEFAULT_RANKS = 2
ALIASES = {"cuda": "gpu", "pyaclnn": "aclnn"}
SAVED = {"saved": "saved_outputs", "timings": "saved_timings"}
ARGUMENTS = {"aclnn": "library", "dist": "group", "cpu": "devices", "gpu": "devices"}
ARGUMENTS |= {"npu": "devices", **SAVED}
TEXT_SETTINGS = ("host", "library", "header", "group")
FLAGS = {"compare": "compares", "baseline": "is_baseline"}
SETTINGS = ("devices", "ranks", *TEXT_SETTINGS, *FLAGS)


def parse_node(text: str) -> Node:
    try:
        return _parse(text)
    except ArgumentError as error:
        raise ArgumentError(f"--node {text}: {error}") from None


def _parse(text: str) -> Node:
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

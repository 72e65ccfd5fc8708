"""Plait's public names, as the code has them and as docs/api.md lists them."""

import dis
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise

from manual import ROOT

PAGE = ROOT / "docs/api.md"
CODE = re.compile(r"`(.+?)`")


def members(cls: type) -> set[str]:
    """The names without an underscore that Plait gives a class or its instances."""
    found: set[str] = set()
    for base in cls.__mro__:
        if base.__module__.partition(".")[0] == "plait":
            found |= {*vars(base), *inspect.get_annotations(base)}
            if hasattr(constructor := vars(base).get("__init__"), "__code__"):
                found |= _assigned_to_self(constructor)
    return {name for name in found if not name.startswith("_")}


def _assigned_to_self(constructor) -> set[str]:
    steps = dis.get_instructions(constructor)
    return {
        step.argval
        for before, step in pairwise(steps)
        if step.opname == "STORE_ATTR" and "self" in str(before.argval)
    }


def listed() -> dict[str, dict[str, set[str]]]:
    """For each module that has a heading, the names in its table, each with its members."""
    modules: dict[str, dict[str, set[str]]] = {}
    for module, name, its_members in _entries():
        if module:
            modules.setdefault(module, {})[name] = its_members
    return modules


def _entries() -> Iterator[tuple[str | None, str, set[str]]]:
    """Each name in a first column, with the module of the heading above it and its members."""
    module = None
    for line in PAGE.read_text("utf-8").splitlines():
        if line.startswith("## "):
            module = next(iter(CODE.findall(line)), None)
        elif line.startswith("| `"):
            for name in CODE.findall(line.split("|")[1]):
                yield module, name, {*CODE.findall(line.partition("Members:")[2])}

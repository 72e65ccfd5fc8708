"""Plait's public names, as the code has them and as docs/api.md lists them."""

import dis
import inspect
from collections.abc import Iterator
from itertools import pairwise

from manual import ROOT, tokens

PAGE = ROOT / "docs/api.md"


def members(cls: type) -> set[str]:
    """The names without an underscore that Plait gives a class or its instances."""
    found: set[str] = set()
    for base in cls.__mro__:
        if base.__module__.startswith("plait."):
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
    for module, row in _rows():
        if module:
            names, _, its_members = row
            modules.setdefault(module, {}).update({name: {*its_members} for name in names})
    return modules


def internal() -> dict[str, set[str]]:
    """The members that the page sets apart, by the full name of their class."""
    return {row[0][0]: {*row[1]} for module, row in _rows() if not module}


def _rows() -> Iterator[tuple[str | None, list[list[str]]]]:
    """The code spans in each cell of each row, with the module of the heading above."""
    module, row = None, []
    for token, following in pairwise(tokens(PAGE)):
        spans = [each.content for each in following.children or () if each.type == "code_inline"]
        if token.type == "heading_open":
            module = spans[0] if spans else None
        elif token.type == "td_open":
            row.append(spans)
        elif token.type == "tr_close" and row:
            yield module, row
            row = []

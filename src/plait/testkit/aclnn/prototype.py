"""Reads the prototypes of first phases from C text. It expands no macro and follows no include."""

import re
from pathlib import Path
from typing import NamedTuple

from plait.errors import PlaitError
from plait.testkit.aclnn.search import FIRST_PHASE

MAX_HEADER_BYTES = 16 << 20
_IGNORED = re.compile(
    r'"(?:\\.|[^"\\\n])*"?|/\*.*?(?:\*/|\Z)|//[^\n]*|^[ \t]*#(?:\\\n|[^\n/]|/(?![*/]))*',
    re.DOTALL | re.MULTILINE,
)
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\([^()]*\)\)|\[\[[^][]*\]\]")
_FUNCTION = re.compile(rf"\b(\w+){FIRST_PHASE}\s*\(([^()]*)\)")
_QUALIFIERS = {"const", "volatile", "struct", "enum", "restrict", "__restrict", "__restrict__"}
_TYPE_WORDS = {"int", "long", "short", "char", "double", "unsigned", "signed"}


class Parameter(NamedTuple):
    name: str  # "" if it has none
    type: str  # without qualifiers, such as aclTensor*

    def __str__(self) -> str:
        return f"{self.type} {self.name}".strip()


Prototype = list[Parameter]


def read_header(path: str) -> dict[str, Prototype]:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_HEADER_BYTES + 1)
    except OSError as error:
        raise PlaitError(f"the header {path}: {error.strerror}") from None
    if len(data) > MAX_HEADER_BYTES:
        raise PlaitError(f"the header {path} is larger than {MAX_HEADER_BYTES >> 20} MiB")
    return parse(data.decode("utf-8-sig", errors="replace"), f"the header {path}")


def parse(text: str, source: str) -> dict[str, Prototype]:
    """By the operator's name, with all parameters."""
    text = _ATTRIBUTE.sub(" ", _IGNORED.sub(" ", "\n".join(text.splitlines())))
    found: dict[str, Prototype] = {}
    for name, parameters in _FUNCTION.findall(text):
        # A later match may be a call.
        found.setdefault(name, [_parameter(part) for part in parameters.split(",")])
    if not found:
        raise PlaitError(f"{source} declares no function *{FIRST_PHASE} in UTF-8 text")
    return found


def operands(prototype: Prototype, name: str) -> Prototype:
    """Without the two parameters that every first phase ends in."""
    if [parameter.type.count("*") for parameter in prototype[-2:]] != [1, 2]:
        raise PlaitError(
            f"the prototype of {name}{FIRST_PHASE} does not end in uint64_t*, aclOpExecutor**"
        )
    return prototype[:-2]


def _parameter(text: str) -> Parameter:
    text = text.partition("=")[0].partition("[")[0] + "*" * text.count("[")
    words = [word for word in re.findall(r"[\w:]+", text) if word not in _QUALIFIERS]
    name = words.pop() if len(words) > 1 and words[-1] not in _TYPE_WORDS else ""
    return Parameter(name, " ".join(words).removeprefix("std::") + "*" * text.count("*"))

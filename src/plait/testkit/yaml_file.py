"""Plain YAML data of bounded size, which can tell the line of each of its parts."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from plait.errors import ArgumentError

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # with every alias written out
TAG = "tag:yaml.org,2002:"
PLAIN_TAGS = {
    TAG + name
    for name in ("map", "seq", "str", "int", "float", "bool", "null", "merge", "timestamp")
}


class _Loader(yaml.SafeLoader):
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _problem(f"nested over {MAX_DEPTH} deep", self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            raise _problem(f"{node.value!r:.40} cannot be read", node.start_mark) from None


# YAML 1.1 wants both a point and a signed exponent, and takes 1e-1 for text.
_Loader.add_implicit_resolver(
    TAG + "float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_constructor(TAG + "timestamp", lambda _, node: node.value)


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        data = _read(path)
        try:
            loader = _Loader(data)  # It decodes UTF-8, and UTF-16 with a byte-order mark.
            self._root = loader.get_single_node()
            if self._root is None:
                raise ArgumentError(f"{path} is empty")
            _require_plain(self._root)
            self.data = loader.construct_document(self._root)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            reason = ", ".join(filter(None, (error.context, error.problem)))
            raise ArgumentError(f"{path}, line {line}: {reason}") from None
        except yaml.reader.ReaderError as error:
            if error.encoding != "unicode":
                raise ArgumentError(f"{path} is not UTF-8 text; save it as that") from None
            line = data.decode(errors="replace").count("\n", 0, error.position) + 1
            raise ArgumentError(f"{path}, line {line}: {error.reason}") from None

    def locate(self, steps: Sequence[int | str]) -> tuple[int, str]:
        """The line and the dotted name of what the steps lead to. Those not there are skipped."""
        node: Any = self._root
        line, name = node.start_mark.line, ""
        for step in steps:
            if isinstance(node, yaml.MappingNode):
                if found := [pair for pair in node.value if pair[0].value == str(step)]:
                    key, node = found[-1]
                    line, name = key.start_mark.line, f"{name}.{step}"
            elif isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
                node = node.value[step]
                line, name = node.start_mark.line, f"{name}[{step}]"
        return line + 1, name.removeprefix(".")

    def error(self, steps: Sequence[int | str], message: str) -> ArgumentError:
        line, name = self.locate(steps)
        return ArgumentError(f"{self.path}, line {line}: {name or 'the design'}: {message}")


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ArgumentError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ArgumentError(f"{path} is over {MAX_BYTES} bytes")
    return data


def _require_plain(root: yaml.Node) -> None:
    pending, count = [(root, 1)], 1
    while pending:
        node, depth = pending.pop()
        if node.tag not in PLAIN_TAGS:
            raise _problem(f"the tag {node.tag} is not allowed", node.start_mark)
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            _require_distinct([key for key, _ in node.value])
            children = [child for pair in node.value for child in pair]
        count += len(children)
        if depth > MAX_DEPTH or count > MAX_VALUES:
            limits = f"{MAX_VALUES} values or {MAX_DEPTH} levels"
            raise _problem(f"with its aliases written out, it has over {limits}", node.start_mark)
        pending += [(child, depth + 1) for child in children]


def _require_distinct(keys: list[yaml.Node]) -> None:
    seen = set()
    for key in keys:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                raise _problem(f"the key {key.value!r} is given twice", key.start_mark)
            seen.add(key.value)


def _problem(text: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)

"""Walks a case as plain JSON, which need not be valid. Neither PyTorch nor pydantic is needed."""

from collections.abc import Iterator
from typing import Any

INPUT_GROUPS = ("inputs", "method_inputs", "tensor_input")

Fields = dict[str, Any]


def input_label(group: str, position: int, name: object) -> str:
    place = group if group == "tensor_input" else f"{group}[{position}]"
    return f"{place} ({name})" if name else place


def parameter_fields(case: Fields) -> Iterator[tuple[str, list[Fields]]]:
    """The label and the elements of each parameter."""
    for group in INPUT_GROUPS:
        entries = [case.get(group)] if group == "tensor_input" else case.get(group)
        for position, entry in enumerate(entries if isinstance(entries, list) else ()):
            items = entry if isinstance(entry, list) else [entry]
            if items := [item for item in items if isinstance(item, dict)]:
                yield input_label(group, position, items[0].get("name")), items


def is_tensor(item: Fields) -> bool:
    return str(item.get("type")).strip().lower().startswith("tensor")


def tensor_fields(case: Fields) -> Iterator[Fields]:
    return (item for _, items in parameter_fields(case) for item in items if is_tensor(item))

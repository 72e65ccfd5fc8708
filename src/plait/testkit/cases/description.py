"""A case's inputs in words, for the report of a failure."""

import json
from collections.abc import Sequence
from typing import Any

from plait.testkit.cases.fields import Fields, is_tensor, parameter_fields

MAX_PARAMETERS, MAX_ELEMENTS, MAX_TEXT = 64, 8, 200


def describe_inputs(
    case_text: str, made: Sequence[Any] | None = None, is_drawn: bool = True
) -> list[str]:
    """A line for each parameter. `made` has their values, with which draws are settled."""
    parameters = list(parameter_fields(json.loads(case_text)))
    lines = []
    for at, (label, items) in enumerate(parameters[:MAX_PARAMETERS]):
        if made is None:
            text = _listed([_as_written(item) for item in items])
        elif not is_tensor(items[0]) or made[at] is None:
            text = f"{items[0].get('dtype')} {made[at]!r:.{MAX_TEXT}}"
        else:
            tensors = made[at] if isinstance(made[at], list | tuple) else [made[at]]
            pairs = zip(items, tensors, strict=False)
            text = _listed([_as_made(item, tensor, is_drawn) for item, tensor in pairs])
        lines.append(f"{label}: {text}"[: MAX_ELEMENTS * MAX_TEXT])
    left = len(parameters) - len(lines)
    return [*lines, f"and {left} more"] if left else lines


def _as_written(item: Fields) -> str:
    if is_tensor(item):
        return f"{item.get('dtype')} {item.get('shape')} {_source(item)}"
    return f"{item.get('dtype')} {item.get('range_values')!r:.{MAX_TEXT}}"


def _as_made(item: Fields, tensor: Any, is_drawn: bool) -> str:
    shape = list(tensor.shape) if hasattr(tensor, "shape") else item.get("shape")
    dtype = item.get("dtype") if is_drawn else getattr(tensor, "dtype", item.get("dtype"))
    text = f"{dtype} {shape} {_source(item) if is_drawn else 'as saved'}"
    is_strided = hasattr(tensor, "is_contiguous") and not tensor.is_contiguous()
    text += f", strides {list(tensor.stride())}" if is_strided else ""
    offset = tensor.storage_offset() if hasattr(tensor, "storage_offset") else 0
    return f"{text}, offset {offset}" if offset else text


def _source(item: Fields) -> str:
    text = f"from {json.dumps(item.get('range_values')):.{MAX_TEXT}}"
    outliers = item.get("outlier_values")
    return f"{text} with outliers {outliers!r:.{MAX_TEXT}}" if outliers else text


def _listed(texts: list[str]) -> str:
    left = len(texts[MAX_ELEMENTS:])
    return "; ".join(texts[:MAX_ELEMENTS]) + (f"; and {left} more" if left else "")

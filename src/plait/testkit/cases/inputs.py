"""The arguments of one call, in the shape that ATK's plugins know."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class InputDataset:
    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)
    method_args: list[Any] = field(default_factory=list)
    method_kwargs: dict[str, Any] = field(default_factory=dict)
    tensor_args: Any = None
    require_grad: bool = False

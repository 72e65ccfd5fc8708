"""Examples: tensors that are given and not drawn, by a caller of `check` or by an OpInfo.

A case lists only the tensors of such a call. Its executor knows the other arguments.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from plait.errors import PlaitError
from plait.testkit.cases.dtypes import find_dtype
from plait.testkit.cases.model import CaseConfig, InputCaseConfig

EXAMPLE = "example"  # as `range_values`

# By the name of an executor: the examples of one of its cases, in the order of the inputs.
PROVIDERS: dict[str, Callable[[CaseConfig], Sequence[torch.Tensor]]] = {}


def example_fields(tensor: torch.Tensor) -> dict[str, Any]:
    """The input of a case that stands for the tensor."""
    dtype, shape = str(tensor.dtype).removeprefix("torch."), list(tensor.shape)
    return {"type": "tensor", "dtype": dtype, "shape": shape, "range_values": EXAMPLE}


def is_example(case: CaseConfig, config: InputCaseConfig) -> bool:
    return config.range_values == EXAMPLE and case.api_type in PROVIDERS


def example(case: CaseConfig, position: int, config: InputCaseConfig) -> torch.Tensor:
    """In the input's dtype. A smaller shape, as in a shrunk case, gets its first elements."""
    given, shape = PROVIDERS[case.api_type](case)[position].detach(), config.data_shape()
    if len(shape) != given.dim() or any(a > b for a, b in zip(shape, given.shape, strict=True)):
        raise PlaitError(f"the shape {shape} is no part of the example's {list(given.shape)}")
    if shape != list(given.shape):
        part = given[tuple(map(slice, shape))]
        given = part if 0 in part.stride() else part.clone()
    dtype = find_dtype(config.dtype)
    return given if dtype is None else given.to(getattr(torch, dtype.torch_name))

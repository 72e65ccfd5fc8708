"""The gradients of a case with `backward`."""

from typing import Any

import torch

from plait.testkit import values
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import CaseConfig
from plait.testkit.errors import CaseError

# Upstream values are whole multiples of 1/128, which bf16 holds exactly: a benchmark run, with
# wider outputs, then gets the very same ones.
STEPS = 128


def sources(case: CaseConfig, inputs: InputDataset) -> list[torch.Tensor]:
    """The inputs that take a gradient. An operator that works in place is given copies of them."""
    found = [x for x in values.tensors_in(inputs) if x.requires_grad]
    is_in_place = (case.name or "").endswith("_") or inputs.kwargs.get("inplace") is True
    if is_in_place or case.outputs is not None:
        copies = {id(x): x.clone() for x in found}
        values.change_inputs(lambda value: copies.get(id(value), value), inputs)
    return found


def of(results: list[Any], inputs: list[torch.Tensor], seed: int) -> list[torch.Tensor]:
    outputs = [x for x in values.tensors_in(results) if x.requires_grad]
    if not (inputs and outputs):
        lacking = "no output depends on an input that takes" if inputs else "no input takes"
        raise CaseError(f"the case has backward, but {lacking} a gradient")
    upstream = [_upstream(x, seed + n) for n, x in enumerate(results) if _is_among(x, outputs)]
    found = torch.autograd.grad(outputs, inputs, upstream, allow_unused=True)
    return [torch.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]


def _is_among(value: object, tensors: list[torch.Tensor]) -> bool:
    return any(value is tensor for tensor in tensors)


def _upstream(output: torch.Tensor, seed: int) -> torch.Tensor:
    """Within ±1 and never 0, which would hide an element."""
    generator = torch.Generator().manual_seed(seed)
    shape = (*output.shape, 2) if output.is_complex() else output.shape
    steps = torch.randint(-STEPS, STEPS, shape, generator=generator, dtype=torch.float32)
    drawn = (steps + (steps >= 0)) / STEPS
    drawn = torch.view_as_complex(drawn) if output.is_complex() else drawn
    return drawn.to(output.device, output.dtype)

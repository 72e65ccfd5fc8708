"""Boundary cases. Each kind changes all tensors that allow it alike, so that they still match."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from plait.testkit.cases.dtypes import element_size, find_dtype
from plait.testkit.cases.model import ALIGNMENT, InputCaseConfig
from plait.testkit.design.named_dims import NamedDims, names_in
from plait.testkit.design.sampling import InputSampler
from plait.testkit.design.schema import InputDesign
from plait.testkit.design.shapes import room_in_elements

UPPER_BORDER = 2**31 + 1
NON_FINITE = ("inf", "-inf", "nan")
SWITCHES = {
    "empty": "has_empty",
    "scalar": "has_scalar",
    "lower border": "has_lower_border",
    "upper border": "has_upper_border",
    **dict.fromkeys(NON_FINITE, "has_infnan"),
}


class BoundaryCase(NamedTuple):
    kind: str
    dtypes: list[str]  # one for each input
    dim: str = ""  # the named dim that is empty or long


def plan_boundary_cases(
    samplers: Sequence[InputSampler], rounds: int, dims: NamedDims
) -> list[BoundaryCase]:
    """Every kind for every dtype. The first few already cover all kinds."""
    planned = []
    for turn in range(rounds):
        for offset, kind in enumerate(SWITCHES):
            dtypes = [s.dtypes[(turn + offset) % rounds % len(s.dtypes)] for s in samplers]
            pairs = zip(samplers, dtypes, strict=True)
            allowing = [s.design for s, dtype in pairs if _allows(s.design, dtype, kind)]
            refusing = [
                s.design for s in samplers if not getattr(s.design.boundary, SWITCHES[kind])
            ]
            planned += [
                BoundaryCase(kind, dtypes, d) for d in _dims(kind, allowing, refusing, dims)
            ]
    return planned


def _dims(
    kind: str, allowing: list[InputDesign], refusing: list[InputDesign], dims: NamedDims
) -> list[str]:
    """The named dims that each get a case of this kind; "" for a case about none."""
    has_unnamed = any(each.pattern is None for each in allowing)
    if kind in NON_FINITE:
        return [""] if allowing else []
    barred = names_in(each.pattern or [] for each in refusing)
    names = [name for name in dims.names if name not in barred]
    if kind == "empty":
        names = list(filter(dims.may_be_empty, names))
    elif kind != "upper border":
        names = names[:1] if kind == "lower border" and not barred else []
    return names or [""] * has_unnamed


def push_to_boundary(
    kind: str, inputs: Sequence[tuple[InputDesign, InputCaseConfig]], room: int, rng: Random
) -> None:
    chosen = [(design, config) for design, config in inputs if _allows(design, config.dtype, kind)]
    if kind not in NON_FINITE:
        chosen = [(design, config) for design, config in chosen if design.pattern is None]
    if not chosen:
        return
    # From the end, as in broadcasting.
    axis = -rng.randint(1, max(1, *(len(config.shape) for _, config in chosen)))
    longest = min(
        room_in_elements(design, element_size(config.dtype), room // len(chosen))
        for design, config in chosen
    )
    if any(design.align_32B for design, _ in chosen):
        longest -= longest % ALIGNMENT
    for _, config in chosen:
        ones = [1] * max(len(config.shape), 1)
        if kind in NON_FINITE:
            config.range_values = kind
        elif kind == "scalar":
            config.shape = []
        elif kind == "lower border":
            config.shape = ones
        elif kind == "upper border":
            config.shape = [*ones[1:], max(1, min(UPPER_BORDER, longest))]
        elif len(ones) >= -axis:
            config.shape = config.shape or ones
            config.shape[axis] = 0


def _allows(design: InputDesign, dtype_name: str, kind: str) -> bool:
    if kind in NON_FINITE and ((dtype := find_dtype(dtype_name)) is None or dtype.is_integral):
        return False
    return design.is_tensor and getattr(design.boundary, SWITCHES[kind])

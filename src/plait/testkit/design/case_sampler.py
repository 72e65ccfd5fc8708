"""Draws the cases of a design, before any hook of a generator has seen them."""

from copy import deepcopy
from random import Random
from typing import Any

from plait.testkit.cases.dtypes import SINGLE_TYPES, element_size
from plait.testkit.cases.fields import INPUT_GROUPS
from plait.testkit.cases.model import CaseConfig, InputCaseConfig, elements
from plait.testkit.design.boundary import BoundaryCase, plan_boundary_cases, push_to_boundary
from plait.testkit.design.named_dims import NamedDims, shape_of
from plait.testkit.design.sampling import InputSampler
from plait.testkit.design.schema import Design, InputDesign
from plait.testkit.design.shapes import draw_wanted_size, room_in_elements


class CaseSampler:
    """The source of a design's cases.

    It is no part of `CaseGenerator`, so that a plugin's names cannot clash with its own.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self.rng = Random(f"design {design._seed}")  # Plugins may reseed the global one.
        self.samplers = [InputSampler(each, self.rng) for _, each in design.placed_inputs()]
        rounds = max(len(sampler.dtypes) for sampler in self.samplers)
        self._ordinary = rounds * design.dtype_numbers
        self._dims = NamedDims([s.design.pattern or [] for s in self.samplers], design.dims)
        self._boundaries = plan_boundary_cases(self.samplers, rounds, self._dims)
        extra = len(self._boundaries) if design.extra_numbers == "all" else design.extra_numbers
        self.count = self._ordinary + (extra if self._boundaries else 0)
        shared = set(CaseConfig.model_fields).difference(INPUT_GROUPS)
        self._fields = design.model_dump(include=shared, exclude_none=True)

    def boundary(self, index: int) -> BoundaryCase | None:
        if not self._ordinary <= index < self.count:
            return None
        return self._boundaries[(index - self._ordinary) % len(self._boundaries)]

    def draw(self, index: int, dtypes: list[str], room: int) -> CaseConfig:
        case = CaseConfig(id=index, **deepcopy(self._fields))
        boundary = self.boundary(index)
        wanted = 0 if boundary else draw_wanted_size(self.design.shape_distributions, self.rng)
        drawn: list[Any] = []
        shared = None
        for sampler, dtype in zip(self.samplers, dtypes, strict=True):
            if sampler.design._shares_dtype:
                dtype = shared = shared or dtype
            is_invalid = not boundary and sampler.draw_is_invalid()
            if is_invalid and sampler.design.expected_error_msg is not None:
                case.expected_error_msg = sampler.design.expected_error_msg
            configs = sampler.draw(dtype, is_invalid, room, wanted)
            drawn.append(configs[0] if sampler.design.type in SINGLE_TYPES else configs)
        pairs = zip(self.samplers, drawn, strict=True)
        inputs = [(s.design, config) for s, parameter in pairs for config in elements(parameter)]
        self._give_named_shapes(inputs, room, boundary)
        if boundary:
            push_to_boundary(boundary.kind, inputs, room, self.rng)
            case.is_boundary = True
        case.tensor_input = drawn.pop() if self.design.tensor_input else None
        case.inputs = drawn[: len(self.design.inputs)]
        case.method_inputs = drawn[len(self.design.inputs) :] or None
        return case

    def _give_named_shapes(
        self,
        inputs: list[tuple[InputDesign, InputCaseConfig]],
        room: int,
        boundary: BoundaryCase | None,
    ) -> None:
        named = [
            (each.pattern, each, config) for each, config in inputs if each.pattern is not None
        ]
        rooms = [
            (pattern, room_in_elements(each, element_size(config.dtype), room // len(named)))
            for pattern, each, config in named
        ]
        kind, dim = (boundary.kind, boundary.dim) if boundary and boundary.dim else ("", "")
        extents = self._dims.draw(rooms, self.rng, kind, dim)
        for pattern, _, config in named:
            config.shape = shape_of(pattern, extents)

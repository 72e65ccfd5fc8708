"""The base class of generator plugins, and the built-in generators."""

import json
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property
from random import Random
from typing import Any

from plait.errors import ArgumentError
from plait.sizes import format_size
from plait.testkit.cases.dtypes import ATTR_TYPES, SINGLE_TYPES, find_dtype
from plait.testkit.cases.model import INPUT_GROUPS, CaseConfig, Parameter, elements, validated
from plait.testkit.design.boundary import BoundaryCase, plan_boundary_cases, push_to_boundary
from plait.testkit.design.sampling import InputSampler
from plait.testkit.design.schema import Design
from plait.testkit.design.shapes import draw_wanted_size
from plait.testkit.registries import GENERATOR_REGISTRY

MAX_DRAWS = 64  # of one case. The room for its tensors halves after every second.
AXIS_NAMES = ("dim", "dims", "axis", "axes")


class _Dealer:
    """Draws cases before any hook has seen them. Apart, so that a plugin's names cannot clash."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.rng = Random(f"design {design._seed}")  # Plugins may reseed the global one.
        self.samplers = [InputSampler(each, self.rng) for _, each in design.placed_inputs()]
        rounds = max(len(sampler.dtypes) for sampler in self.samplers)
        self._ordinary = rounds * design.dtype_numbers
        self._boundaries = plan_boundary_cases(self.samplers, rounds)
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
        for sampler, dtype in zip(self.samplers, dtypes, strict=True):
            is_invalid = not boundary and sampler.draw_is_invalid()
            if is_invalid and sampler.design.expected_error_msg is not None:
                case.expected_error_msg = sampler.design.expected_error_msg
            configs = sampler.draw(dtype, is_invalid, room, wanted)
            drawn.append(configs[0] if sampler.design.type in SINGLE_TYPES else configs)
        if boundary:
            pairs = zip(self.samplers, drawn, strict=True)
            inputs = [
                (s.design, config) for s, parameter in pairs for config in elements(parameter)
            ]
            push_to_boundary(boundary.kind, inputs, room, self.rng)
            case.is_boundary = True
        case.tensor_input = drawn.pop() if self.design.tensor_input else None
        case.inputs = drawn[: len(self.design.inputs)]
        case.method_inputs = drawn[len(self.design.inputs) :] or None
        return case


class CaseGenerator:
    """`index` counts the cases begun, so in a hook the current one is `index - 1`."""

    def __init__(self, config: Design) -> None:
        self.config = config
        self.index = 0

    @cached_property
    def _dealer(self) -> _Dealer:
        """Late, so that a subclass may first edit the design."""
        return _Dealer(self.config)

    @cached_property
    def length(self) -> int:
        return self._get_case_numbers()

    def _get_case_numbers(self) -> int:
        return self._dealer.count

    def after_input_config(self, index: int, input_case: Any) -> Any:
        """`input_case` is the parameter at `index` in `inputs`: one config, or a list of them."""
        return input_case

    def after_case_config(self, case_config: CaseConfig) -> CaseConfig:
        return case_config

    def generate(self) -> CaseConfig:
        """A case that is too large after the hooks is drawn again, smaller, with the same index."""
        dealer, index, limit = self._dealer, self.index, self.config._max_case_bytes
        boundary = dealer.boundary(index)
        dtypes = boundary.dtypes if boundary else [s.next_dtype() for s in dealer.samplers]
        for attempt in range(MAX_DRAWS):
            self.index = index + 1
            case = dealer.draw(index, dtypes, limit >> attempt // 2)
            case.inputs = [
                self.after_input_config(at, parameter) or parameter
                for at, parameter in enumerate(case.inputs)
            ]
            case = self.after_case_config(case) or case
            if (case := settled(case)).data_bytes() <= limit:
                return case
        raise too_large(case, limit)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[CaseConfig]:
        return self

    def __next__(self) -> CaseConfig:
        if (index := self.index) >= self.length:
            raise StopIteration
        case = self.generate()
        self.index = max(self.index, index + 1)  # Also if an override forgets to count.
        return case


def settled(case: object) -> CaseConfig:
    """Checked afresh, and in plain values, as a plugin may have put anything into it."""
    if isinstance(case, CaseConfig):
        case = case.model_dump(warnings=False)
    if not isinstance(case, dict):
        raise ArgumentError(f"the generator returned {case!r:.60}, not a CaseConfig")
    return validated(json.loads(json.dumps(case, default=_plain)))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers
        return value.tolist()
    raise ArgumentError(f"the case holds a {type(value).__name__}, which JSON cannot")


def too_large(case: CaseConfig, limit: int) -> ArgumentError:
    return ArgumentError(
        f"its inputs take {case.data_bytes():,} bytes, and the limit is {format_size(limit)}; "
        "raise it with --max-input, or allow smaller shapes"
    )


@GENERATOR_REGISTRY.register("default")
class DefaultGenerator(CaseGenerator):
    """The design as it stands."""


@GENERATOR_REGISTRY.register("reduce")
class ReduceGenerator(CaseGenerator):
    """Makes the axes valid for the first tensor, and distinct."""

    def after_case_config(self, case_config: CaseConfig) -> CaseConfig:
        tensor = case_config.tensor_input or next(
            (config for config in case_config.all_inputs() if config.is_tensor()), None
        )
        candidates = [each for each in case_config.inputs if _may_be_axes(each)]
        named = [each for each in candidates if elements(each)[0].name in AXIS_NAMES]
        if tensor is None or not candidates:
            raise ArgumentError(
                "the reduce generator needs a tensor, and an integer attr for the axis"
            )
        rank, configs = max(len(tensor.data_shape()), 1), elements((named or candidates)[0])
        del configs[rank:]
        free = list(range(rank))
        for config in configs:
            if type(axis := config.range_values) is int:
                if not (-rank <= axis < rank and axis % rank in free):
                    config.range_values = free[axis % len(free)] - (rank if axis < 0 else 0)
                free.remove(config.range_values % rank)
        return case_config


def _may_be_axes(parameter: Parameter) -> bool:
    config = elements(parameter)[0]
    dtype = find_dtype(config.dtype)
    return config.type in ATTR_TYPES and dtype is not None and dtype.kind == "int"

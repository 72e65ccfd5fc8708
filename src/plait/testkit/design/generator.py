"""The base class of generator plugins, and the built-in generators."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from plait._util.sizes import format_size
from plait.errors import ArgumentError
from plait.testkit.cases.dtypes import ATTR_TYPES, find_dtype
from plait.testkit.cases.model import CaseConfig, Parameter, elements, validated
from plait.testkit.design.case_sampler import CaseSampler
from plait.testkit.design.schema import Design
from plait.testkit.plugins.registries import GENERATOR_REGISTRY

MAX_DRAWS = 64  # of one case. The room for its tensors halves after every second.
AXIS_NAMES = ("dim", "dims", "axis", "axes")


class CaseGenerator:
    """The base class of generators.

    `index` counts the cases begun, so in a hook the current one is `index - 1`.
    """

    def __init__(self, config: Design) -> None:
        self.config = config
        self.index = 0

    @cached_property
    def _case_sampler(self) -> CaseSampler:
        """Late, so that a subclass may first edit the design."""
        return CaseSampler(self.config)

    @cached_property
    def length(self) -> int:
        return self._get_case_numbers()

    def _get_case_numbers(self) -> int:
        return self._case_sampler.count

    def after_input_config(self, index: int, input_case: Any) -> Any:
        """`input_case` is the parameter at `index` in `inputs`: one config, or a list of them."""
        return input_case

    def after_case_config(self, case_config: CaseConfig) -> CaseConfig:
        return case_config

    def generate(self) -> CaseConfig:
        """A case that is too large after the hooks is drawn again, smaller, with the same index."""
        sampler, index, limit = self._case_sampler, self.index, self.config._max_case_bytes
        boundary = sampler.boundary(index)
        dtypes = boundary.dtypes if boundary else [s.next_dtype() for s in sampler.samplers]
        for attempt in range(MAX_DRAWS):
            self.index = index + 1
            case = sampler.draw(index, dtypes, limit >> attempt // 2)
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
    """The generator that takes the design as it stands."""


@GENERATOR_REGISTRY.register("reduce")
class ReduceGenerator(CaseGenerator):
    """The generator that makes the axes valid for the first tensor, and distinct."""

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

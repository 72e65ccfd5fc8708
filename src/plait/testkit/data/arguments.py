"""Makes the arguments of a case, from the case and the seed alone."""

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from plait._util.sizes import format_size
from plait.errors import PlaitError
from plait.testkit.cases.dtypes import SINGLE_TYPES, TEXT_DTYPES
from plait.testkit.cases.fields import INPUT_GROUPS, input_label
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import (
    CaseConfig,
    InputCaseConfig,
    Parameter,
    elements,
)
from plait.testkit.data.budget import default_case_bytes
from plait.testkit.data.drawing import stream
from plait.testkit.data.examples import example, is_example
from plait.testkit.data.layouts import laid_out
from plait.testkit.data.values import make_value
from plait.testkit.job import Job
from plait.testkit.plugins.registries import DATATYPE_REGISTRY
from plait.testkit.saved.cases import load_inputs


def case_seed(case: CaseConfig, job: Job) -> int:
    return ((case.id if case.default_seed is None else case.default_seed) + job.seed) % 2**32


def seed_everything(seed: int = 0) -> None:
    """The global generators, which plugins and random operators draw from."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch.version.cuda or torch.version.hip or hasattr(torch, "npu"):
        torch.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)  # The former is slow, as it visits every device.


class OpsDataset:
    """ATK's dataset class, of which plugins use only this function."""

    seed_everything = staticmethod(seed_everything)


class BaseDataType:
    """A plugin's own `dtype`. Python, NumPy and PyTorch are seeded when it is called."""

    def __init__(self, input_config: InputCaseConfig) -> None:
        self.config = input_config

    def gen_data(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define gen_data")


def make_inputs(case: CaseConfig, job: Job) -> InputDataset:
    is_strided = job.strided_share > 0 and random.Random(case.id).random() < job.strided_share
    _require_room(case.data_bytes() * (2 if is_strided else 1), job)
    if job.input_folder is None:
        inputs = _drawn(case, case_seed(case, job))
    else:
        inputs = load_inputs(job, case)
    if is_strided:
        vars(inputs).update(_strided(vars(inputs)))
    if case.backward:
        inputs.require_grad = True
        for config, value in _described(case, inputs):
            if config.backward and _is_differentiable(value):
                value.requires_grad_()
    return inputs


def _require_room(size: int, job: Job) -> None:
    limit = default_case_bytes() if job.max_case_bytes is None else job.max_case_bytes
    if size > limit:
        raise PlaitError(
            f"the inputs would take {size:,} bytes, and the limit is {format_size(limit)}; "
            "raise it with --max-input"
        )


def _containers(inputs: InputDataset, group: str) -> tuple[list[Any], dict[str, Any]]:
    if group == "inputs":
        return inputs.args, inputs.kwargs
    return inputs.method_args, inputs.method_kwargs


def _drawn(case: CaseConfig, seed: int) -> InputDataset:
    inputs = InputDataset()
    for group, position, parameter in case.parameters():
        name = elements(parameter)[0].name
        args, kwargs = _containers(inputs, group)
        try:
            if not isinstance(parameter, list) and is_example(case, parameter):
                value = _in_layout(example(case, position, parameter), parameter)
            else:
                value = _argument(parameter, (seed, INPUT_GROUPS.index(group), position))
            if group == "tensor_input":
                inputs.tensor_args = value
            elif not name:
                args.append(value)
            elif name in kwargs:
                raise PlaitError("an earlier input has this name; a list is an array of inputs")
            else:
                kwargs[name] = value
        except PlaitError as error:
            raise PlaitError(f"{input_label(group, position, name)}: {error}") from None
    return inputs


def _argument(parameter: Parameter, key: tuple[int, ...]) -> Any:
    """Each element has a stream of its own, so that editing one input leaves the others alone."""
    configs = _spread(parameter)
    values = [_in_layout(_element(each, (*key, index)), each) for index, each in enumerate(configs)]
    if not isinstance(parameter, list) and parameter.type in SINGLE_TYPES:
        return values[0]
    if configs and all(config.is_range_default() for config in configs):
        return None
    if len(configs) == 1 and configs[0].is_range_null() and not configs[0].is_tensor():
        values = []
    return tuple(values) if elements(parameter)[0].type.endswith("_tuple") else values


def _spread(parameter: Parameter) -> list[InputCaseConfig]:
    """A list of attrs or scalars may be written as one input that holds all its values.

    In an array of inputs, a pair is the range of one element, as ATK's generator writes it.
    """
    [first, *others] = configs = elements(parameter)
    given = first.range_values
    if others or first.is_tensor() or first.type in SINGLE_TYPES or not isinstance(given, list):
        return configs
    is_range = isinstance(parameter, list) and len(given) == 2
    if first.dtype in DATATYPE_REGISTRY or (is_range and first.dtype.lower() not in TEXT_DTYPES):
        return configs
    return [first.model_copy(update={"range_values": item}) for item in given]


def _element(config: InputCaseConfig, key: tuple[int, ...]) -> Any:
    if (plugin := DATATYPE_REGISTRY.get(config.dtype)) is None:
        return make_value(config, partial(stream, key))
    seed_everything(int(stream(key).integers(2**32)))
    return plugin(config).gen_data()


def _in_layout(value: Any, config: InputCaseConfig) -> Any:
    if config.memory_layout is None or not isinstance(value, torch.Tensor):
        return value
    return laid_out(value.contiguous(), config.memory_layout)


def _strided(value: Any) -> Any:
    """The same elements, in every second place along the first axis that has several."""
    if isinstance(value, dict):
        return {key: _strided(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_strided, value))
    return laid_out(value, "strided") if isinstance(value, torch.Tensor) else value


def parameter_values(case: CaseConfig, inputs: InputDataset) -> Iterator[Any]:
    """In the order of `case.parameters()`."""
    positional = {group: iter(_containers(inputs, group)[0]) for group in INPUT_GROUPS}
    for group, _, parameter in case.parameters():
        if group == "tensor_input":
            yield inputs.tensor_args
        elif name := elements(parameter)[0].name:
            yield _containers(inputs, group)[1].get(name)
        else:
            yield next(positional[group], None)


def _described(case: CaseConfig, inputs: InputDataset) -> Iterator[tuple[InputCaseConfig, Any]]:
    pairs = zip(case.parameters(), parameter_values(case, inputs), strict=True)
    for (*_, parameter), value in pairs:
        items = value if isinstance(value, list | tuple) else [value]
        yield from zip(elements(parameter), items, strict=False)


def _is_differentiable(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())

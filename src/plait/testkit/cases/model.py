"""One case, as the mutable models that ATK's plugins read and edit."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    field_validator,
)

from plait.errors import PlaitError
from plait.testkit.cases.dtypes import INPUT_TYPES, TENSOR_TYPES, element_size
from plait.testkit.cases.fields import INPUT_GROUPS, input_label
from plait.testkit.cases.keys import ignored_keys
from plait.testkit.cases.layouts import Layout
from plait.testkit.job import Job

MAX_DIMENSIONS = 64
ALIGNMENT = 32


class _Model(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, defer_build=True)


class InputCaseConfig(_Model):
    name: str | None = None
    type: str
    required: bool | None = True
    dtype: str
    shape: Any = None  # checked for tensors only, as others may carry anything here
    range_values: Any = None
    backward: bool | None = True
    align_32B: bool | None = None
    outlier_values: list[Any] | None = None
    memory_layout: Layout | None = None

    @field_validator("type")
    @classmethod
    def _known_type(cls, name: str) -> str:
        if (name := name.strip().lower()) not in INPUT_TYPES:
            raise ValueError(f"allowed: {', '.join(INPUT_TYPES)}")
        return name

    def is_tensor(self) -> bool:
        return self.type in TENSOR_TYPES

    def is_range_null(self) -> bool:
        return self.range_values in ("null", ["null"])

    def is_range_default(self) -> bool:
        return self.range_values in ("default", ["default"])

    def numel(self) -> int:
        return int(math.prod(self.shape or ()))

    def data_shape(self) -> list[int]:
        """The shape of the tensor to be made, which `null` and `align_32B` may change."""
        if self.is_range_null() or self.is_range_default():
            return [0]
        shape = self.shape
        if not isinstance(shape, list | tuple) or not all(map(_is_extent, shape)):
            raise PlaitError(f"shape is {shape!r:.80}; allowed: a list of integers from 0")
        if len(shape) > MAX_DIMENSIONS:
            raise PlaitError(f"shape has {len(shape)} dimensions; allowed: {MAX_DIMENSIONS}")
        extents = [int(extent) for extent in shape]
        return aligned(extents, element_size(self.dtype)) if self.align_32B else extents

    def data_bytes(self) -> int:
        return math.prod(self.data_shape()) * element_size(self.dtype) if self.is_tensor() else 0


def aligned(shape: list[int], element_bytes: int) -> list[int]:
    """With the last extent raised until the bytes are a multiple of 32."""
    step = ALIGNMENT // math.gcd(ALIGNMENT, element_bytes * math.prod(shape[:-1]))
    return shape[:-1] + [last + -last % step for last in shape[-1:]]


def _is_extent(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 2**63 and value == int(value)


Parameter = Annotated[
    Annotated[InputCaseConfig, Tag("one")]
    | Annotated[list[InputCaseConfig], Field(min_length=1), Tag("many")],
    Discriminator(lambda value: "many" if isinstance(value, list | tuple) else "one"),
]


class StandardConfig(_Model):
    acc: str | dict[str, Any] | None = "default"
    perf: Any = "not_key"
    mem: Any = None


class CaseConfig(_Model):
    id: int = 0
    default_seed: int | None = None
    name: str | None = None
    aclnn_name: str | None = None
    triton_name: str | None = None
    kernel_name: str | None = None
    version: str | None = None
    expected_error_msg: str | None = None
    api: str | None = "pytorch"
    api_type: str = "function"
    aclnn_api_type: str = "aclnn_function"
    triton_api_type: str = "triton_function"
    fusion_api_type: str = "fusion_function"
    fusion_mode: Any = None
    dist_api_type: str = "dist_function"
    kernel_api_type: str = "kernel_function"
    backward: bool = False
    same_strides: bool = False
    standard: StandardConfig = Field(default_factory=StandardConfig)
    outputs: Any = None
    inputs: Annotated[list[Parameter], BeforeValidator(lambda given: given or [])] = []
    acl_json: Any = ""
    method_inputs: list[Parameter] | None = None
    tensor_input: InputCaseConfig | None = None
    compute_times: Any = None
    save_name: str | None = None
    uuid: Any = None
    downloaded: Any = False
    is_boundary: bool = False
    xrun_cs_name: Any = None
    xrun_data: Any = None
    strategy: Any = None
    _ignored_keys: list[str] = []

    @field_validator(
        *(
            f"{prefix}api_type"
            for prefix in ("", "aclnn_", "triton_", "fusion_", "dist_", "kernel_")
        ),
        *("backward", "standard", "is_boundary", "same_strides"),
        mode="before",
    )
    @classmethod
    def _null_is_the_default(cls, value: Any, info: Any) -> Any:
        if value is None:
            return cls.model_fields[info.field_name].get_default(call_default_factory=True)
        return value

    def is_backward(self) -> bool:
        return self.backward

    def flatten_list(self, items: Iterable[Any] | None = None) -> list[Any]:
        """The inputs, or `items`, with the elements of each list in its place."""
        return [
            leaf
            for item in (self.inputs if items is None else items)
            for leaf in (self.flatten_list(item) if isinstance(item, list | tuple) else [item])
        ]

    def get_input_data_config(self, index: int | None = None, name: str | None = None) -> Any:
        """The parameter of that name, or else at that place in `inputs`; None if there is none."""
        for parameter in self.inputs if name else ():
            if elements(parameter)[0].name == name:
                return parameter
        return self.inputs[index] if index is not None and index < len(self.inputs) else None

    def parameters(self) -> Iterator[tuple[str, int, Parameter]]:
        """Each with its key in the case, and its position under that key."""
        receiver: list[Parameter] = [self.tensor_input] if self.tensor_input else []
        groups = (self.inputs, self.method_inputs or [], receiver)
        for group, parameters in zip(INPUT_GROUPS, groups, strict=True):
            for position, parameter in enumerate(parameters):
                yield group, position, parameter

    def all_inputs(self) -> list[InputCaseConfig]:
        return [config for *_, parameter in self.parameters() for config in elements(parameter)]

    def data_bytes(self) -> int:
        total = 0
        for group, position, parameter in self.parameters():
            for config in elements(parameter):
                try:
                    total += config.data_bytes()
                except PlaitError as error:
                    raise PlaitError(
                        f"{input_label(group, position, config.name)}: {error}"
                    ) from None
        return total


def elements(parameter: Parameter) -> list[InputCaseConfig]:
    return parameter if isinstance(parameter, list) else [parameter]


def output_keys(outputs: Any) -> list[str]:
    """The inputs that a case's `outputs` names. It may describe tensors instead, to no effect."""
    if not isinstance(outputs, list):
        keys = [] if outputs is None or isinstance(outputs, dict) else str(outputs).split(",")
        return [key.strip() for key in keys if key.strip()]
    if any(isinstance(each, dict) for each in outputs):
        return []
    return [key for each in outputs for key in output_keys(each)]


def parse_case(text: str, job: Job) -> CaseConfig:
    fields = json.loads(text)
    ignored = ignored_keys(fields, *map(_defaults, (CaseConfig, InputCaseConfig, StandardConfig)))
    case = validated(fields)
    case.save_name, case._ignored_keys = _stem(job.case_file), ignored
    return case


@cache
def _defaults(model: type[BaseModel]) -> dict[str, Any]:
    """None for a key that has no plain default."""
    return {
        key: None if field.is_required() or field.default_factory else field.default
        for key, field in model.model_fields.items()
    }


def validated(fields: dict[str, Any]) -> CaseConfig:
    try:
        return CaseConfig.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
    place = _place(fields, [part for part in problem["loc"] if part not in ("one", "many")])
    if problem["type"] == "missing":
        raise PlaitError(f"{place} is missing")
    reason = {"model_type": "allowed: an object", "too_short": "a list needs an element"}.get(
        problem["type"], problem["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
    )
    raise PlaitError(f"{place} is {problem['input']!r:.80}; {reason}")


def _place(fields: dict[str, Any], path: list[Any]) -> str:
    if path[0] not in INPUT_GROUPS[:2] or len(path) == 1:
        return ".".join(map(str, path[:2]))
    group, position, *rest = path
    name, parameter = None, fields[group][position]
    with suppress(LookupError, TypeError):
        name = (parameter[0] if isinstance(parameter, list) else parameter)["name"]
    keys = [f"element {part}" if isinstance(part, int) else part for part in rest]
    return ": ".join([input_label(group, position, name), *keys])


@cache
def _stem(path: str) -> str:
    return PurePath(path).stem

"""What a design may say, with ATK's defaults."""

import difflib
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, PrivateAttr, Tag, ValidationError, model_validator

from plait.errors import PlaitError
from plait.testkit.cases import dtypes as names
from plait.testkit.cases.layouts import LAYOUTS
from plait.testkit.cases.ranges import parse_range
from plait.testkit.design.choices import Choice, Counts, Lengths, Ranks, Section, Share
from plait.testkit.design.named_dims import Pattern, names_in, parse_pattern
from plait.testkit.yaml_file import YamlFile

MAX_CASES = 1_000_000
DEFAULT_MAX_LENGTH = 2**32 - 1
DEFAULT_CASE_BYTES = 512 << 20  # not the machine's, so that a seed gives one file everywhere
UNDOCUMENTED_KEYS = ("size_distributions", "shape_inputs", "dt_config")

CaseCount = Annotated[int, Field(ge=0, le=MAX_CASES)]


def _usual_ranks() -> Ranks:
    return Ranks(values=list(range(1, 9)), weights=[0.05, 0.2, 0.2, 0.2, 0.2, 0.01, 0.01, 0.01])


def _usual_extents() -> Counts:
    edges = [0, *(2**power for power in range(10, 32, 3))]
    bands = [[edges[at] + 1, edges[at + 1]] for at in range(8)]
    return Counts(
        values=[1, [7, 9], [15, 17], [19, 21], [255, 257], 131073, 2**31, *bands],
        weights=[0.05, 0.3, 0.3, 0.3, 0.15, 0.05, *[0.001] * 9],
    )


class Shapes(Section):
    dim_numbers: Ranks = Field(default_factory=_usual_ranks)
    dim_values: Annotated[
        Annotated[Counts, Tag("for all axes")]
        | Annotated[list[Counts], Field(min_length=1), Tag("per axis")],
        Discriminator(lambda given: "per axis" if isinstance(given, list) else "for all axes"),
    ] = Field(default_factory=_usual_extents)
    max_length: Annotated[int, Field(ge=1, lt=2**63)] = DEFAULT_MAX_LENGTH  # bytes
    named: str | None = None  # such as "m k", in place of the dimensions and their extents

    @model_validator(mode="before")
    @classmethod
    def _text_is_named(cls, given: Any) -> Any:
        return {"named": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _enough_axes(self) -> Self:
        if isinstance(self.dim_values, list):
            if "dim_numbers" not in self.model_fields_set:
                self.dim_numbers = Ranks(values=[len(self.dim_values)])
            if 1 < len(self.dim_values) < (rank := self.dim_numbers.bounds.high):
                raise ValueError(
                    f"dim_numbers goes up to {rank}, but dim_values has {len(self.dim_values)} axes"
                )
        return self

    def axes(self, rank: int) -> list[Counts]:
        given = self.dim_values if isinstance(self.dim_values, list) else [self.dim_values]
        return given * rank if len(given) == 1 else given[:rank]


class Ranges(Section):
    valid: Choice = Field(default_factory=Choice)
    invalid: Choice = Field(default_factory=Choice)
    valid_weights: Share = 0.95


class Boundary(Section):
    has_empty: bool = True
    has_infnan: bool = True
    has_scalar: bool = True
    has_upper_border: bool = True
    has_lower_border: bool = True


class InputDesign(Section):
    name: str = ""
    type: str
    required: bool = True
    backward: bool = True
    dtypes: Choice = Field(default_factory=Choice)  # by default, the design's
    layouts: Choice | None = None
    ranges: Ranges = Field(default_factory=Ranges)
    shapes: Shapes = Field(default_factory=Shapes)
    tuple_numbers: Lengths = Field(default_factory=lambda: Lengths(values=[1]))
    boundary: Boundary = Field(default_factory=Boundary)
    align_32B: bool | None = None
    outlier_values: list[float] | None = None
    aclnn_name: str | None = None
    expected_error_msg: str | None = None  # of the cases in which this input is invalid
    _shares_dtype: bool = PrivateAttr(False)

    @cached_property
    def pattern(self) -> Pattern | None:
        return None if self.shapes.named is None else parse_pattern(self.shapes.named)

    @property
    def is_tensor(self) -> bool:
        return self.type in names.TENSOR_TYPES


class Standard(Section):
    acc: str | dict[str, Any] = "default"
    perf: Any = "not_key"
    mem: Any = None


class Design(Section):
    name: str | None = None
    aclnn_name: str | None = None
    triton_name: str | None = None
    kernel_name: str | None = None
    version: str | None = None
    api: str = "pytorch"
    api_type: str | None = None
    aclnn_api_type: str | None = None
    triton_api_type: str | None = None
    fusion_api_type: str | None = None
    dist_api_type: str | None = None
    kernel_api_type: str | None = None
    fusion_mode: Any = None
    compute_times: int | None = None
    standard: Standard = Field(default_factory=Standard)
    backward: bool = False
    same_strides: bool = False
    outputs: Any = None
    expected_error_msg: str | None = None
    inputs: list[InputDesign] = Field(default_factory=list)
    method_inputs: list[InputDesign] | None = None
    tensor_input: InputDesign | None = None

    dims: dict[str, Counts] = Field(default_factory=dict)
    dtypes: Choice | None = None  # one draw for all the inputs that have none of their own
    layouts: Choice | None = None
    generate: str = "default"
    dtype_numbers: CaseCount = 700
    extra_numbers: CaseCount | Literal["all"] = 0
    shape_distributions: list[tuple[Annotated[float, Field(ge=0)], Share]] = Field(
        [(1e7, 0.3), (1e8, 0.1), (1e9, 0.01)]
    )
    size_distributions: Any = None
    shape_inputs: Any = None
    dt_config: Any = None

    # A generator is given nothing but the design, so the command's settings travel in it.
    _seed: int = PrivateAttr(0)
    _max_case_bytes: int = PrivateAttr(DEFAULT_CASE_BYTES)

    @model_validator(mode="after")
    def _handed_down(self) -> Self:
        for _, each in self.placed_inputs():
            if self.dtypes is not None and "dtypes" not in each.model_fields_set:
                each.dtypes, each._shares_dtype = self.dtypes, True
            if each.layouts is None:
                vars(each)["layouts"] = self.layouts  # so, it does not count as the input's own key
        return self

    def placed_inputs(self) -> list[tuple[tuple[int | str, ...], InputDesign]]:
        """Each with the steps that lead to it."""
        return [
            *((("inputs", at), each) for at, each in enumerate(self.inputs)),
            *((("method_inputs", at), each) for at, each in enumerate(self.method_inputs or ())),
            *([(("tensor_input",), self.tensor_input)] if self.tensor_input else []),
        ]


def read_design(file: YamlFile) -> Design:
    try:
        design = Design.model_validate(file.data)
    except ValidationError as error:
        problems = error.errors()
        # A misspelt key is also a missing one, and the former says more.
        problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
        raise file.error(problem["loc"], _reason(problem)) from None
    if not (placed := design.placed_inputs()):
        raise file.error((), "there are no inputs")
    for steps, each in placed:
        _require_sound(each, steps, file)
        _require_sound_form(each, steps, file)
    used = names_in(each.pattern or [] for _, each in placed)
    if unused := [name for name in design.dims if name not in used]:
        raise file.error(("dims", unused[0]), "no input's shape has this name")
    return design


def _require_sound_form(each: InputDesign, steps: tuple[int | str, ...], file: YamlFile) -> None:
    if each.shapes.named is not None:
        if not each.is_tensor or each.shapes.model_fields_set & {"dim_numbers", "dim_values"}:
            problem = "named dims are for tensors, in place of dim_numbers and dim_values"
            raise file.error((*steps, "shapes"), problem)
        try:
            parse_pattern(each.shapes.named)
        except ValueError as error:
            raise file.error((*steps, "shapes"), str(error)) from None
    if each.layouts and not (
        each.layouts.values and all(v in LAYOUTS for v in each.layouts.values)
    ):
        place = steps if "layouts" in each.model_fields_set else ()
        raise file.error((*place, "layouts"), f"values must be among {', '.join(LAYOUTS)}")


def _reason(problem: Any) -> str:
    if problem["type"] == "extra_forbidden":
        keys = [key for section in Section.__subclasses__() for key in section.model_fields]
        key = str(problem["loc"][-1])
        if key in keys:
            return "unknown key at this level; check its indentation"
        close = difflib.get_close_matches(key, keys, 1)
        return f"unknown key; did you mean {close[0]}?" if close else "unknown key"
    if problem["type"] == "missing":
        return f"{problem['loc'][-1]} is missing"
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    wanted = problem["msg"].replace("Input", "it", 1)
    if problem["type"] == "model_type":
        wanted = "it should be a mapping of keys to values"
    return f"is {problem['input']!r:.60}; {wanted}"


def _require_sound(each: InputDesign, steps: tuple[int | str, ...], file: YamlFile) -> None:
    allowed = names.SINGLE_TYPES if steps == ("tensor_input",) else names.INPUT_TYPES
    each.type = each.type.lower()
    if each.type not in allowed:
        raise file.error((*steps, "type"), f"is {each.type!r}; allowed: {', '.join(allowed)}")
    if "dtypes" not in each.model_fields_set:
        raise file.error((*steps, "dtypes"), "dtypes is missing")
    dtypes = [dtype for dtype, _ in each.dtypes.options]
    if not dtypes or not all(isinstance(dtype, str) for dtype in dtypes):
        raise file.error((*steps, "dtypes"), "values must be a list of names, such as [fp32, bf16]")
    if each.type in names.ATTR_TYPES or not all(map(names.find_dtype, dtypes)):
        return  # Any text may be meant.
    for key, choice in (("valid", each.ranges.valid), ("invalid", each.ranges.invalid)):
        for at, value in enumerate(choice.values):
            try:
                if value not in (None, [None], "null", ["null"], "default", ["default"]):
                    parse_range(value)
            except PlaitError as error:
                raise file.error((*steps, "ranges", key, "values", at), str(error)) from None

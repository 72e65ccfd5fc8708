"""Turns the inputs of a check into cases of the test kit."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from pydantic import ValidationError

from plait.errors import ArgumentError, PlaitError
from plait.testing._arguments import Arguments, dtype_name
from plait.testing._options import Options
from plait.testkit.cases.dtypes import DTYPES
from plait.testkit.cases.fields import Fields
from plait.testkit.cases.layouts import LAYOUTS, has_effect
from plait.testkit.cases.ranges import parse_range
from plait.testkit.data.examples import example_fields
from plait.testkit.design.boundary import NON_FINITE
from plait.testkit.design.case_sampler import CaseSampler
from plait.testkit.design.choices import Counts
from plait.testkit.design.named_dims import names_in
from plait.testkit.design.schema import Design

EXECUTOR = "check"
DEFAULT_COUNT = 12
# Small values show a wrong epsilon, and large ones an exponential that overflows.
USUAL_VALUES = [
    {"name": "nd", "mean": 0, "std": 1},
    [-5, 5],
    {"name": "nd", "mean": 0, "std": 0.01},
    {"name": "nd", "mean": 0, "std": 40},
]
FP64_VALUES = [*USUAL_VALUES[:-1], {"name": "nd", "mean": 0, "std": 400}]
USUAL_ROOM, ROOM_WITH_DIMS = 1 << 19, 1 << 26  # bytes for one tensor
DRAWN_ONLY = ("dims", "values", "count", "non_finite")


class Case(NamedTuple):
    label: str  # such as float32-m33-k7-transposed
    fields: Fields  # as in a case file
    is_variant: bool = False  # a boundary or a layout, which the reference may refuse
    may_raise: bool = False  # so may the operator


def make_cases(arguments: Arguments, options: Options) -> list[Case]:
    if not arguments.shapes and (misplaced := [name for name in DRAWN_ONLY if name in options]):
        raise ArgumentError(f'{misplaced[0]} is for shapes such as "m k", and not for examples')
    given = options.get("dtypes", "float32" if arguments.shapes else None)
    dtypes = [dtype_name(each) for each in listed(given)] if given is not None else [None]
    if not dtypes:
        raise ArgumentError("dtypes is empty; give one, such as float32")
    layouts = _layouts(options.get("layouts", bool(arguments.shapes)))
    cases: list[Case] = []
    for dtype in dtypes:
        if arguments.shapes:
            plain = list(_drawn(arguments, str(dtype), options))
        else:
            inputs = _examples(arguments, dtype)
            plain = [Case(dtype or "example", {"inputs": inputs})]
        cases += [*plain, *_in_layouts(plain, layouts)]
    backward = options.get("gradients", any(x.requires_grad for x in arguments.examples))
    shared = {"backward": bool(backward), "same_strides": bool(options.get("strides"))}
    for number, case in enumerate(cases):
        case.fields.update(shared, id=number, api_type=EXECUTOR)
    return cases


def listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple | range) else [given]


def _layouts(given: Any) -> list[str]:
    names: list[Any] = list(LAYOUTS[1:]) * given if isinstance(given, bool) else list(listed(given))
    if unknown := [name for name in names if name not in LAYOUTS]:
        raise ArgumentError(f"layouts has {unknown[0]!r}; allowed: {', '.join(LAYOUTS)}")
    return names


def _examples(arguments: Arguments, dtype: str | None) -> list[Fields]:
    are_marked = any(tensor.requires_grad for tensor in arguments.examples)
    return [
        example_fields(tensor)
        | {"backward": tensor.requires_grad or not are_marked}
        | ({"dtype": dtype} if dtype and tensor.is_floating_point() else {})
        for tensor in arguments.examples
    ]


def _drawn(arguments: Arguments, dtype: str, options: Options) -> Iterator[Case]:
    sampler = CaseSampler(_design(arguments, dtype, options))
    shapes, chosen = arguments.shapes, _values(options, len(arguments.shapes))
    room = (ROOM_WITH_DIMS if options.get("dims") else USUAL_ROOM) * len(shapes)
    turns = FP64_VALUES if dtype == "float64" else USUAL_VALUES
    if dtype == "float64" and options.get("gradients"):
        turns = turns[:-1]  # Saturated gradients cancel, and fp64 has no benchmark to show it.
    last_axes = names_in(shape.pattern[-1:] for shape in shapes)
    for index in range(sampler.count):
        boundary = sampler.boundary(index)
        case = sampler.draw(index, [shape.dtype or dtype for shape in shapes], room)
        inputs, extents = _examples(arguments, dtype), dict[str | int, int]()
        for at, (shape, config) in enumerate(zip(shapes, case.all_inputs(), strict=True)):
            if config.range_values not in NON_FINITE:
                is_usual = boundary or DTYPES[config.dtype].is_integral
                usual = turns[1 if is_usual else index % len(turns)]
                config.range_values = chosen[at] if chosen else usual
            inputs.append(config.model_dump(include={"type", "dtype", "shape", "range_values"}))
            extents |= dict(zip(shape.pattern, config.shape, strict=True))
        words = [dtype, *(f"{dim}={n}" for dim, n in extents.items() if isinstance(dim, str))]
        words += [boundary.kind.replace("-", "minus_")] if boundary and not boundary.dim else []
        # Many reductions are not defined over nothing, and a kernel is free to say so.
        may_raise = boundary is not None and boundary.kind == "empty" and boundary.dim in last_axes
        yield Case("-".join(words), {"inputs": inputs}, boundary is not None, may_raise)


def _design(arguments: Arguments, dtype: str, options: Options) -> Design:
    names = names_in(shape.pattern for shape in arguments.shapes)
    boundary = {"has_infnan": bool(options.get("non_finite"))}
    inputs = [
        {"type": "tensor", "shapes": shape.text, "boundary": boundary}
        | {"dtypes": {"values": [shape.dtype or dtype]}}
        for shape in arguments.shapes
    ]
    design = Design.model_validate(
        {
            "inputs": inputs,
            "dims": {n: _extents(n, each, names) for n, each in options.get("dims", {}).items()},
            "dtype_numbers": options.get("count", DEFAULT_COUNT),
            "extra_numbers": "all",
        }
    )
    design._seed = options.get("seed", 0)
    return design


def _extents(name: str, given: Any, names: list[str]) -> Counts:
    if name not in names:
        raise ArgumentError(f"dims has {name!r}, but the shapes name only: {', '.join(names)}")
    is_span = isinstance(given, range) and given.step == 1 and given
    try:
        return Counts(values=[[given[0], given[-1]]] if is_span else list(listed(given)))
    except ValidationError:
        raise ArgumentError(
            f"dims[{name!r}] is {given!r:.80}; allowed: an extent, or a list or range of them"
        ) from None


def _values(options: Options, count: int) -> list[Any]:
    """One range for each shape, if the caller chose any."""
    if (given := options.get("values")) is None:
        return []
    is_for_each = isinstance(given, list | tuple) and any(
        isinstance(each, list | tuple | dict) for each in given
    )
    ranges = list(given) if is_for_each else [given] * count
    if len(ranges) != count:
        raise ArgumentError(f"values has {len(ranges)} ranges for {count} shapes")
    try:
        for each in ranges:
            parse_range(each)
    except PlaitError as error:
        raise ArgumentError(f"values {error}") from None
    return ranges


def _in_layouts(plain: Sequence[Case], layouts: list[str]) -> Iterator[Case]:
    """Each layout for each tensor alone and for all, in the case that has most axes to confuse."""

    def suitability(case: Case) -> tuple[int, ...]:
        extents = [n for each in case.fields["inputs"] for n in each["shape"]]
        is_usual = all(each["range_values"] in USUAL_VALUES[:2] for each in case.fields["inputs"])
        return sum(n > 1 for n in extents), is_usual, len(set(extents))

    base = max((case for case in plain if not case.is_variant), key=suitability)
    shapes = [each["shape"] for each in base.fields["inputs"]]
    for layout in layouts:
        places = [at for at, shape in enumerate(shapes) if has_effect(layout, shape)]
        for changed in [[at] for at in places] + [places] * (len(places) > 1):
            fields = deepcopy(base.fields)
            for at in changed:
                fields["inputs"][at]["memory_layout"] = layout
            which = "" if changed == places else str(changed[0])
            yield Case(f"{base.label}-{layout}{which}", fields, is_variant=True)

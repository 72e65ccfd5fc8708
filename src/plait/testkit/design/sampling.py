"""Draws one input of a case from its design."""

import math
from copy import deepcopy
from random import Random
from typing import Any

from plait.testkit.cases.dtypes import ATTR_TYPES, SINGLE_TYPES, element_size, find_dtype
from plait.testkit.cases.model import InputCaseConfig
from plait.testkit.cases.ranges import Normal, parse_range
from plait.testkit.design.choices import Choice, Integers, RandomType
from plait.testkit.design.schema import InputDesign
from plait.testkit.design.shapes import draw_shape

USUAL_DATA = ([-5, 5], RandomType(name="nd").model_dump())
USUAL_ATTRIBUTES = ([-1, 1], [-7, 7])


class InputSampler:
    def __init__(self, design: InputDesign, rng: Random) -> None:
        self.design, self._rng = design, rng
        self.dtypes: list[str] = [dtype for dtype, _ in design.dtypes.options]
        self._deck: list[str] = []

    def next_dtype(self) -> str:
        """Without weights, drawn without replacement, so that each gets its number of cases."""
        if self.design.dtypes.weights:
            return str(self.design.dtypes.draw(self._rng))
        self._deck = self._deck or self._rng.sample(self.dtypes, len(self.dtypes))
        return self._deck.pop()

    def draw_is_invalid(self) -> bool:
        ranges = self.design.ranges
        return bool(ranges.invalid.options) and self._rng.random() >= ranges.valid_weights

    def draw(self, dtype: str, is_invalid: bool, room: int, wanted: float) -> list[InputCaseConfig]:
        """One for each element of a list. `room` is in bytes, and `wanted` in elements."""
        design, rng = self.design, self._rng
        count = 1 if design.type in SINGLE_TYPES else design.tuple_numbers.draw(rng)
        choice = design.ranges.invalid if is_invalid else design.ranges.valid
        extra = {"aclnn_name": design.aclnn_name} if design.aclnn_name else {}
        return [
            InputCaseConfig(
                name=design.name,
                type=design.type,
                required=design.required,
                dtype=dtype,
                shape=self._shape(dtype, room // count, wanted),
                range_values=_spelled(self._values(choice, dtype)),
                backward=design.backward,
                align_32B=design.align_32B,
                outlier_values=_spelled(design.outlier_values),
                memory_layout=self._layout(),
                **extra,
            )
            for _ in range(count)
        ]

    def _layout(self) -> Any:
        layouts = self.design.layouts
        return layouts.draw(self._rng) if layouts and self.design.is_tensor else None

    def _shape(self, dtype: str, room: int, wanted: float) -> list[int] | None:
        if not self.design.is_tensor or self.design.pattern is not None:
            return None  # Named dims are drawn for the whole case.
        return draw_shape(self.design, element_size(dtype), room, wanted, self._rng)

    def _values(self, choice: Choice, dtype_name: str) -> Any:
        rng, is_attribute = self._rng, self.design.type in ATTR_TYPES
        dtype = find_dtype(dtype_name)
        if choice.options:
            value = deepcopy(choice.draw(rng))
        elif dtype and dtype.kind == "bool":
            value = rng.random() < 0.5 if is_attribute else [True, False]
        else:
            value = deepcopy(rng.choice(USUAL_ATTRIBUTES if is_attribute else USUAL_DATA))
        if value in (None, [None]):
            return "null" if self.design.is_tensor else "default"
        if not (is_attribute and dtype):
            return value
        # Generators compute with attributes, so each is settled here and not when the case runs.
        match value:
            case [bool(), bool()]:
                return rng.choice(value)
            case [int(first), int(second)]:
                return self._integer(min(first, second), max(first, second), choice)
            case [int() | float() as a, int() | float() as b] if math.isfinite(b - a):
                value = rng.uniform(a, b)
            case {"name": "nd"} if isinstance(normal := parse_range(value), Normal):
                value = rng.gauss(rng.uniform(*normal.mean), rng.uniform(*normal.std))
            case _:
                return value
        return round(value) if dtype.is_integral else value

    def _integer(self, low: int, high: int, choice: Choice) -> int:
        if not (excluded := [n for n in choice.invalid_values if type(n) is int]):
            return self._rng.randint(low, high)
        return int(Integers(values=[[low, high]], invalid_values=excluded).draw(self._rng))


def _spelled(value: Any) -> Any:
    """inf and nan as text, since JSON has no such numbers."""
    if isinstance(value, list):
        return list(map(_spelled, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value

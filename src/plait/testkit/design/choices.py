"""A design's weighted lists of values, and draws from them."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from random import Random
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from plait.errors import PlaitError
from plait.testkit.cases.model import MAX_DIMENSIONS
from plait.testkit.cases.ranges import DEFAULT_MEAN, DEFAULT_STD, parse_range

Share = Annotated[float, Field(ge=0, le=1)]
MAX_LIST_LENGTH = 1024


class Section(BaseModel):
    """A mapping in a design. A key with nothing after it has its default."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v is not None or k not in cls.model_fields}


class RandomType(Section):
    name: Literal["default", "nd"] = "default"
    mean: Any = list(DEFAULT_MEAN)
    std: Any = list(DEFAULT_STD)

    @model_validator(mode="after")
    def _readable(self) -> Self:
        try:
            parse_range({"name": "nd", "mean": self.mean, "std": self.std})
        except PlaitError as error:
            raise ValueError(str(error)) from None
        return self


class Choice(Section):
    values: list[Any] = []
    weights: list[Annotated[float, Field(ge=0, le=1e100)]] | None = None
    random_types: list[RandomType] = []
    invalid_values: list[Any] = []  # never drawn
    custom_dist_ratio: Share | None = None
    type: Literal["choices"] = "choices"

    @model_validator(mode="after")
    def _weighable(self) -> Self:
        if self.weights and len(self.weights) != len(self.values):
            raise ValueError(f"{len(self.weights)} weights for {len(self.values)} values")
        if self.values and not self.options:
            raise ValueError("weights and invalid_values leave nothing to draw")
        return self

    @cached_property
    def options(self) -> list[tuple[Any, float]]:
        """What may be drawn, each with its weight."""
        values, weights = list(self.values), self.weights or [1.0] * len(self.values)
        normals = [kind.model_dump() for kind in self.random_types if kind.name == "nd"]
        if len(self.random_types) == len(values) and self.custom_dist_ratio is None:
            pairs = zip(values, self.random_types, strict=True)
            values = [kind.model_dump() if kind.name == "nd" else value for value, kind in pairs]
        elif normals:
            share = self.custom_dist_ratio
            share = len(normals) / len(self.random_types) if share is None else share
            total = sum(weights) or 1
            weights = [weight / total * (1 - share) for weight in weights]
            values, weights = values + normals, weights + [share / len(normals)] * len(normals)
        excluded = set(map(repr, self.invalid_values))
        weighted = zip(values, weights, strict=True)
        return [
            (value, weight) for value, weight in weighted if weight and repr(value) not in excluded
        ]

    def draw(self, rng: Random) -> Any:
        return pick(self.options, rng)


class Span(NamedTuple):
    """A range of integers that includes both ends."""

    low: int
    high: int


class Counts(Choice):
    """Whole numbers, where a pair stands for any from the one to the other."""

    allowed: ClassVar[Span] = Span(0, 2**62)

    @field_validator("values", "invalid_values")
    @classmethod
    def _whole(cls, values: list[Any]) -> list[Any]:
        for value in values:
            ends = value if isinstance(value, list) and len(value) in (1, 2) else [value]
            low, high = cls.allowed
            if not all(type(n) in (int, float) and low <= n <= high and n == int(n) for n in ends):
                raise ValueError(
                    f"has {value!r:.60}; allowed: integers from {low} to {high}, or pairs of them"
                )
        return values

    @model_validator(mode="after")
    def _drawable(self) -> Self:
        if any(kind.name == "nd" for kind in self.random_types):
            raise ValueError("nd is for ranges only")
        if not self.spans:
            raise ValueError("there are no values to draw")
        return self

    @cached_property
    def spans(self) -> list[tuple[Span, float]]:
        gaps = sorted(map(_span, self.invalid_values))
        return [
            (part, weight * _length(part) / _length(_span(value)))
            for value, weight in self.options
            for part in _without(_span(value), gaps)
        ]

    @cached_property
    def bounds(self) -> Span:
        return Span(min(s.low for s, _ in self.spans), max(s.high for s, _ in self.spans))

    @cached_property
    def least_positive(self) -> int:
        return min((max(span.low, 1) for span, _ in self.spans if span.high), default=0)

    def draw(self, rng: Random, most: float = math.inf) -> int:
        """No more than `most`, unless all are."""
        most = max(most, self.bounds.low)
        span = pick([option for option in self.spans if option[0].low <= most], rng)
        return rng.randint(span.low, int(min(span.high, most)))


class Integers(Counts):
    allowed = Span(-(2**63), 2**64 - 1)


class Ranks(Counts):
    allowed = Span(0, MAX_DIMENSIONS)


class Lengths(Counts):
    allowed = Span(1, MAX_LIST_LENGTH)


def pick(options: Sequence[tuple[Any, float]], rng: Random) -> Any:
    if len(options) == 1:
        return options[0][0]
    return rng.choices(options, [weight for _, weight in options])[0][0]


def _span(value: Any) -> Span:
    ends = value if isinstance(value, list) else [value]
    return Span(int(min(ends)), int(max(ends)))


def _length(span: Span) -> int:
    return span.high - span.low + 1


def _without(span: Span, gaps: list[Span]) -> Iterator[Span]:
    low = span.low
    for gap in gaps:
        if low < gap.low <= span.high:
            yield Span(low, gap.low - 1)
        if gap.low <= span.high:
            low = max(low, gap.high + 1)
    if low <= span.high:
        yield Span(low, span.high)

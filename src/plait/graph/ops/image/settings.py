"""An image operator's numbers: constants, or values of the graph that change from run to run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Array
from plait.graph.ops.image.layouts import dim_of
from plait.graph.spec import Spec
from plait.graph.value import Value

LARGEST = 1e30  # It stays finite in float32 when multiplied by a pixel.


class Setting:
    """A number or array that controls an image operator.

    It has one of `shapes`. One more dim in front of the last of them is for a batch's images.
    """

    def __init__(
        self,
        name: str,
        given: Any,
        shapes: Sequence[tuple[int, ...]] = ((),),
        lowest: float = -LARGEST,
        highest: float = LARGEST,
    ) -> None:
        self.name, self._shapes, self._range = name, shapes, (lowest, highest)
        self.value = given if isinstance(given, Value) else None
        self.constant = None if isinstance(given, Value) else as_numbers(name, given)
        if self.constant is not None:
            problem = self._shape_problem(self.constant.shape) or self._range_problem(self.constant)
            if problem:
                raise GraphError(problem)

    def is_per_image(self, shape: Sequence[object]) -> bool:
        return len(shape) > len(self._shapes[-1])

    def refusal(self, own: Spec, image: Spec) -> str | None:
        if own.dtype.kind == "c":
            return f"{self.name} must be real"
        per_image, count = self.is_per_image(own.shape), dim_of(image, "N")
        if not all(dim.is_static for dim in own.shape[per_image:]):
            return f"the shape of {self.name} must be fixed"
        if problem := self._shape_problem(own.max_shape):
            return problem
        if per_image and (own.shape[0].min > count.max or own.shape[0].max < count.min):
            return f"{self.name} has {own.shape[0]} entries for {count} images"
        return None

    def for_images(self, numbers: Array, count: int) -> Array:
        """This run's numbers, with a row for each image."""
        numbers = numbers.astype(np.float64, copy=False)
        if self.constant is None and (problem := self._range_problem(numbers)):
            raise InputError(problem)
        if not self.is_per_image(numbers.shape):
            if count == 1:  # broadcast_to takes as long as flipping a small image.
                return numbers[np.newaxis]
            return np.broadcast_to(numbers, (count, *numbers.shape))
        if len(numbers) != count:
            raise InputError(f"{self.name} has {len(numbers)} entries for {count} images")
        return numbers

    def _shape_problem(self, shape: tuple[int, ...]) -> str | None:
        if shape[self.is_per_image(shape) :] in self._shapes:
            return None
        allowed = " or ".join(map(str, self._shapes))
        return f"the shape of {self.name} is {shape}; allowed: {allowed}, or one for each image"

    def _range_problem(self, numbers: Array) -> str | None:
        lowest, highest = self._range
        wrong = numbers[~((lowest <= numbers) & (numbers <= highest))]
        if not wrong.size:
            return None
        return f"{self.name} has {wrong[0]:g}; allowed: numbers from {lowest:g} to {highest:g}"


class Fill:
    """The colour outside an image: one number, or one for each channel."""

    def __init__(self, given: Any, name: str = "fill") -> None:
        self.name = name
        self.colour = np.atleast_1d(as_numbers(name, 0 if given is None else given))
        if self.colour.ndim != 1 or not self.colour.size:
            raise GraphError(f"{name} is {given!r}; allowed: a number, or one for each channel")

    def refusal(self, image: Spec) -> str | None:
        channels, count = dim_of(image, "C"), len(self.colour)
        if count != 1 and not channels.min == channels.max == count:
            return f"{self.name} has {count} numbers for {channels} channels"
        with np.errstate(invalid="ignore", over="ignore"):
            stored = self.colour.astype(image.dtype)
        if image.dtype.kind in "biu" and not np.array_equal(stored, self.colour):
            return f"{self.name} is {self.colour.tolist()}, which {image.dtype} cannot hold"
        return None


def as_numbers(name: str, given: Any) -> Array:
    try:
        return np.asarray(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise GraphError(f"{name} is {given!r:.60}; allowed: numbers") from None

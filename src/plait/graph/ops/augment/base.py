"""What the random image operators share: their frame, and the checks of their parameters."""

from abc import abstractmethod
from collections.abc import Sequence
from math import exp, inf, log
from random import Random
from typing import Any, ClassVar, NamedTuple

from plait.graph.errors import GraphError
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.ops.image.layouts import PIXEL_DTYPES, each_image, image_refusal, layout_of
from plait.graph.ops.image.settings import LARGEST, as_numbers
from plait.graph.spec import Spec

ATTEMPTS = 10  # at a box that fits, as in torchvision

Range = tuple[float, float]


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    def of(self, image: Array) -> Array:
        """A view of an image in HWC."""
        return image[self.top : self.top + self.height, self.left : self.left + self.width]


class Augmentation(Operator):
    """The base of the operators that keep the shape. Each image of a batch has its own draws."""

    is_random = True
    dtypes: ClassVar[tuple[str, ...] | None] = PIXEL_DTYPES
    channels: ClassVar[tuple[int, ...] | None] = None

    @abstractmethod
    def transform(self, source: Array, target: Array, workspace: Array, random: Random) -> None:
        """Both images are views in HWC, and neither is empty."""

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        return image_refusal(operands[0], self.dtypes, self.channels)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return operands[0]

    def run(self, context: Context, *operands: Array) -> Array:
        [images] = operands
        output = context.output(images.shape)
        if output.size:
            for source, target in each_image(images, output, layout_of(context.spec)):
                self.transform(source, target, context.workspace, context.random)
        return output


def log_uniform(random: Random, bounds: Range) -> float:
    return exp(random.uniform(log(bounds[0]), log(bounds[1])))


def placed(random: Random, height: int, width: int, within: Sequence[int]) -> Box:
    """A box of this size, equally likely to be anywhere in an image of the size `within`."""
    top = random.randrange(within[0] - height + 1)
    return Box(top, random.randrange(within[1] - width + 1), height, width)


def probability(given: Any) -> float:
    number = as_numbers("p", given)
    if number.ndim or not 0 <= number <= 1:
        raise GraphError(f"p is {given!r:.60}; allowed: a number from 0 to 1")
    return float(number)


def as_range(name: str, given: Any, lowest: float = 0, highest: float = inf) -> Range:
    numbers = as_numbers(name, given)
    if numbers.shape != (2,) or not lowest <= numbers[0] <= numbers[1] <= min(highest, LARGEST):
        limits = f"from {lowest:g}" + ("" if highest == inf else f" to {highest:g}")
        raise GraphError(f"{name} is {given!r:.60}; allowed: (min, max), in that order, {limits}")
    return float(numbers[0]), float(numbers[1])


def as_ratios(given: Any) -> Range:
    return as_range("ratio", given, 1 / LARGEST)

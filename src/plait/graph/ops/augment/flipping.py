"""A mirror image, some of the time."""

from collections.abc import Sequence
from random import Random

from plait.graph.attributes import choice
from plait.graph.interface import Array, World
from plait.graph.ops.augment.base import Augmentation, probability
from plait.graph.ops.image.flipping import AXES_IN_CHW, mirror
from plait.graph.ops.image.opencv import load_opencv
from plait.graph.spec import Spec
from plait.graph.value import Value, apply


def random_flip(image: Value, p: float = 0.5, direction: str = "horizontal") -> Value:
    """`flip`, with the probability `p`."""
    return apply(RandomFlip(probability(p), choice("direction", direction, AXES_IN_CHW)), image)


class RandomFlip(Augmentation):
    name = "random_flip"
    dtypes = None

    def __init__(self, p: float, direction: str) -> None:
        self.p, self.direction = p, direction

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        load_opencv()
        return super().infer(operands, world)

    def transform(self, source: Array, target: Array, workspace: Array, random: Random) -> None:
        if random.random() < self.p:
            mirror(source, target, self.direction)
        else:
            target[...] = source

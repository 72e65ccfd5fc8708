"""RandAugment (Cubuk et al., 2020): a few changes of one strength, chosen at random."""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from plait._pixels import Adjustment, adjust
from plait.graph.attributes import whole
from plait.graph.errors import GraphError
from plait.graph.interface import Array, World
from plait.graph.ops.augment.base import Augmentation
from plait.graph.ops.image.rotating import Rotate
from plait.graph.ops.image.settings import Setting
from plait.graph.ops.image.staging import image_bytes, staged, staging_bytes
from plait.graph.spec import Spec
from plait.graph.value import Value, apply

# Each change's amount at the lowest and the highest magnitude, and whether its sign is drawn.
CHANGES = {
    "identity": (0, 0, False),
    "shear_x": (0, 0.3, True),
    "shear_y": (0, 0.3, True),
    "translate_x": (0, 150 / 331, True),  # of the width
    "translate_y": (0, 150 / 331, True),
    "rotate": (0, 30, True),
    "brightness": (0, 0.9, True),
    "saturation": (0, 0.9, True),
    "contrast": (0, 0.9, True),
    "sharpness": (0, 0.9, True),
    "posterize": (8, 4, False),
    "solarize": (1, 0, False),
    "autocontrast": (0, 0, False),
    "equalize": (0, 0, False),
}
NAMES = tuple(CHANGES)


def rand_augment(
    image: Value,
    num_ops: int = 2,
    magnitude: int = 9,
    num_magnitude_bins: int = 31,
    interpolation: str = "nearest",
    fill: Any = None,
) -> Value:
    """`num_ops` changes in turn, at `magnitude` on a scale from 0 to `num_magnitude_bins` - 1."""
    highest = whole("num_magnitude_bins", num_magnitude_bins, 2) - 1
    if (level := whole("magnitude", magnitude)) > highest:
        raise GraphError(f"magnitude is {level}; allowed: up to num_magnitude_bins - 1 = {highest}")
    rotation = Rotate(Setting("angle", 0), False, None, interpolation, fill, "constant")
    return apply(RandAugment(whole("num_ops", num_ops), level / highest, rotation), image)


class RandAugment(Augmentation):
    """Its workspace holds the staged images, and then one more that takes turns with the target."""

    name = "rand_augment"
    dtypes = ("uint8",)
    channels = (1, 3)

    def __init__(self, count: int, strength: float, rotation: Rotate) -> None:
        self.count, self.strength, self.rotation = count, strength, rotation

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        return super().refusal(operands, world) or self.rotation.refusal(operands, world)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return self.rotation.infer(operands, world)

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        [image] = operands
        return staging_bytes(image, image) + image_bytes(image)

    def transform(self, source: Array, target: Array, workspace: Array, random: Random) -> None:
        if changes := self.draw(random):
            spare = workspace[-source.size :].reshape(source.shape)
            staged(self._change_in_turn, source, target, workspace, spare, changes)
        else:
            target[...] = source

    def draw(self, random: Random) -> list[tuple[str, float]]:
        """The changes and their amounts, without those that do nothing."""
        changes = []
        for name in random.choices(NAMES, k=self.count):
            lowest, highest, is_signed = CHANGES[name]
            sign = -1 if is_signed and random.random() < 0.5 else 1
            if name != "identity":
                changes.append((name, sign * (lowest + (highest - lowest) * self.strength)))
        return changes

    def _change_in_turn(
        self, source: Array, target: Array, spare: Array, changes: list[tuple[str, float]]
    ) -> None:
        if len(changes) % 2 == 0:
            target, spare = spare, target
        for name, amount in changes:
            self._change(source, target, name, amount)
            source, target, spare = target, spare, target

    def _change(self, source: Array, target: Array, name: str, amount: float) -> None:
        no_workspace = target[:0]  # The images are dense.
        if name == "rotate":
            self.rotation.transform(source, target, no_workspace, np.array(amount))
        elif name.endswith(("_x", "_y")):
            matrix, axis = np.eye(3), int(name.endswith("_y"))
            if name.startswith("shear"):
                matrix[axis, 1 - axis] = amount
            else:
                matrix[axis, 2] = -int(amount * source.shape[1 - axis])
            self.rotation.sample(source, target, no_workspace, matrix)
        elif name == "posterize":
            adjust(source, target, [(Adjustment.posterize, round(amount))])
        elif name == "solarize":
            adjust(source, target, [(Adjustment.solarize, 255 * amount)])
        else:
            adjust(source, target, [(Adjustment[name], 1 + amount)])

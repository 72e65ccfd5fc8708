"""MixUp and CutMix, with the distributions of torchvision's v2 transforms.

Both mix each sample of a batch with the one before it, and the first with the last.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from random import Random

import numpy as np

from plait.graph.attributes import whole
from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Array
from plait.graph.spec import IMAGE_LAYOUTS, Spec


class Mix(ABC):
    """A way to mix a batch. A sample's own weight is drawn from Beta(alpha, alpha)."""

    def __init__(self, alpha: float = 1.0, *, num_classes: int) -> None:
        if not (isinstance(alpha, int | float | np.floating) and 0 < alpha < math.inf):
            raise GraphError(f"alpha is {alpha!r}; allowed: a finite number above 0")
        self.alpha, self.num_classes = float(alpha), whole("num_classes", num_classes, 1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.alpha}, num_classes={self.num_classes})"

    @abstractmethod
    def _refusal(self, image: Spec) -> str | None: ...

    @abstractmethod
    def _mix(self, images: Array, image: Spec, weight: float, random: Random) -> float:
        """Mix in place, and return the weight that a sample's own label gets."""


class MixUp(Mix):
    """Blends each image of a batch with another, and their labels alike."""

    def _refusal(self, image: Spec) -> str | None:
        return None if "float" in image.dtype.name else "it takes floats, as from to_tensor"

    def _mix(self, images: Array, image: Spec, weight: float, random: Random) -> float:
        # Row by row, as a rolled copy of the batch would not stay in the cache.
        wide = np.float64 if images.dtype == np.float64 else np.float32
        before, own, following = (np.empty(image.max_shape, wide) for _ in range(3))
        np.multiply(images[-1], 1 - weight, out=before, dtype=wide)
        for number in range(len(images)):
            row = images[number, ...]
            np.multiply(row, 1 - weight, out=following, dtype=wide)
            np.multiply(row, weight, out=own, dtype=wide)
            np.add(own, before, out=row, casting="unsafe")
            before, following = following, before
        return weight


class CutMix(Mix):
    """Pastes a box of another image into each of a batch, and weights their labels by area."""

    def _refusal(self, image: Spec) -> str | None:
        is_image = image.layout in IMAGE_LAYOUTS and image.max_elements
        return None if is_image else "it takes an image with a layout"

    def _mix(self, images: Array, image: Spec, weight: float, random: Random) -> float:
        planes = np.moveaxis(images, -1, -3) if str(image.layout).endswith("C") else images
        height, width = planes.shape[-2:]
        reach = math.sqrt(1 - weight) / 2
        box = planes[..., _span(height, reach, random), _span(width, reach, random)]
        last = box[-1].copy()
        for number in range(len(box) - 1, 0, -1):
            box[number] = box[number - 1]
        box[0] = last
        return float(1 - box.shape[-2] * box.shape[-1] / (height * width))


def _span(extent: int, reach: float, random: Random) -> slice:
    centre, half = random.randrange(extent), int(reach * extent)
    return slice(max(centre - half, 0), centre + half)


class Mixer:
    """Applies one of a loader's mixes to a batch, whose first outputs are images and labels."""

    def __init__(self, mix: Mix | Sequence[Mix], specs: Sequence[Spec]) -> None:
        self._choices = list(mix) if isinstance(mix, Sequence) else [mix]
        if not self._choices or not all(isinstance(each, Mix) for each in self._choices):
            raise GraphError(f"mix is {mix!r:.60}; allowed: a MixUp, a CutMix, or a list of them")
        if len({each.num_classes for each in self._choices}) > 1:
            raise GraphError(f"mix is {mix!r}; allowed: one num_classes for all")
        if len(specs) < 2:
            raise GraphError("mix needs a sample function that returns an image and then a label")
        self._classes = self._choices[0].num_classes
        self._image, label = specs[:2]
        for each in self._choices:
            if reason := each._refusal(self._image):
                raise GraphError(f"{each} does not support {self._image}: {reason}")
        self._is_class = not label.shape and label.dtype.kind in "iu"
        if not self._is_class and label.max_shape != (self._classes,):
            raise GraphError(
                f"mix does not support labels of {label}; "
                f"allowed: a whole number, or a weight for each of the {self._classes} classes"
            )

    def check_label(self, label: Array) -> None:
        """Done for each sample, where the error can name the file and reach all ranks."""
        if self._is_class and not 0 <= int(label) < self._classes:
            raise InputError(
                f"its label is {label}; allowed: 0 to {self._classes - 1}, to be mixed"
            )

    def mixed(self, arrays: Sequence[Array], random: Random) -> list[Array]:
        images, labels, *others = arrays
        mix = random.choice(self._choices)
        weight = mix._mix(images, self._image, random.betavariate(mix.alpha, mix.alpha), random)
        if self._is_class:
            labels = labels[:, np.newaxis] == np.arange(self._classes)
        soft = labels.astype(np.float32)
        return [images, soft * weight + np.roll(soft, 1, 0) * (1 - weight), *others]

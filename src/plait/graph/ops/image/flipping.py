"""Mirror images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.graph.attributes import choice
from plait.graph.interface import Array, World
from plait.graph.ops.image.opencv import load_opencv, opencv_for
from plait.graph.ops.image.per_image import PerImage
from plait.graph.ops.image.settings import Setting
from plait.graph.ops.image.strips import planes_of
from plait.graph.spec import Spec
from plait.graph.value import Value

AXES_IN_CHW = {"horizontal": (2,), "vertical": (1,), "both": (1, 2), "channels": (0,)}
OPENCV_CODES = {"horizontal": 1, "both": -1}


def flip(image: Value, direction: str = "horizontal", *, when: Any = True) -> Value:
    """Reversing the "channels" turns RGB into BGR. Where `when` is false, the image stays."""
    return Flip(choice("direction", direction, AXES_IN_CHW), Setting("when", when)).on(image)


class Flip(PerImage):
    name = "flip"
    dtypes = None

    def __init__(self, direction: str, when: Setting) -> None:
        self.direction, self.settings = direction, (when,)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        load_opencv()
        return super().infer(operands, world)

    def transform(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        [when] = settings
        if when:
            mirror(source, target, self.direction)
        else:
            target[...] = source


def mirror(source: Array, target: Array, direction: str) -> None:
    """Both images are in HWC."""
    if direction == "vertical":
        target[...] = source[::-1]
    elif direction in OPENCV_CODES and (cv2 := opencv_for(source, target)):
        cv2.flip(source, OPENCV_CODES[direction], target)
    else:
        # Plane by plane, because NumPy is slow to copy a few channels at a time.
        flipped = np.flip(planes_of(source), AXES_IN_CHW[direction])
        for plane, mirrored in zip(planes_of(target), flipped, strict=True):
            plane[...] = mirrored

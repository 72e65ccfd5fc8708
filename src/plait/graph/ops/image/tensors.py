"""From pixels to what a model takes: channels first, scaled and normalised."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from plait import _pixels
from plait.graph.errors import GraphError
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.ops.image.layouts import as_nhwc, image_refusal, image_spec, layout_of
from plait.graph.spec import Spec, as_dtype
from plait.graph.value import Value, apply

NORMALIZED_DTYPES = ("float32", "float16", "bfloat16")


class ToTensor(Operator):
    """The conversion of an image to scaled floats, channels first.

    A byte has only 256 values, so tables hold its scaling and whatever is fused with that.
    """

    def __init__(self, name: str, tables: Array) -> None:
        self.name, self.tables = name, tables  # one for all channels, or one for each
        self._bits = tables.view(f"u{tables.itemsize}")

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        return image_refusal(operands[0])

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        [image] = operands
        layout = "NCHW" if len(image.shape) == 4 else "CHW"
        return image_spec(image, dtype=self.tables.dtype, layout=layout)

    def run(self, context: Context, *operands: Array) -> Array:
        [image] = operands
        planes = as_nhwc(image, layout_of(context.operands[0])).transpose(0, 3, 1, 2)
        output = context.output(planes.shape[-image.ndim :])
        if image.dtype == np.uint8:
            shape = (*planes.shape[:2], prod(planes.shape[2:]))
            target = output.reshape(shape).view(self._bits.dtype)
            _pixels.look_up(planes.reshape(shape), self._bits, target)
        else:
            output[...] = planes
        return output


class Normalize(Operator):
    name = "normalize"

    def __init__(self, mean: Array, std: Array, dtype: np.dtype[Any]) -> None:
        self._mean, self._std, self._dtype = mean, std, dtype

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        channels = [len(self._mean)] if len(self._mean) > 1 else None
        return image_refusal(operands[0], ("uint8", *NORMALIZED_DTYPES), channels)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return operands[0].with_dtype(self._dtype)

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        return 0 if self._dtype == np.float32 else operands[0].with_dtype(np.float32).max_bytes

    def run(self, context: Context, *operands: Array) -> Array:
        [image] = operands
        output = centred = context.output(image.shape)
        if self._dtype != np.float32:
            centred = np.ndarray(image.shape, np.float32, context.workspace)
        per_channel = (-1,) if layout_of(context.spec)[-1] == "C" else (-1, 1, 1)
        self._compute(image, per_channel, centred, output)
        return output

    def fused(self, producer: Operator, operands: Sequence[Spec]) -> Operator | None:
        if not (isinstance(producer, ToTensor) and operands[0].dtype == np.uint8):
            return None
        shape = (max(len(producer.tables), len(self._mean)), 256)
        tables = np.empty(shape, self._dtype)
        self._compute(producer.tables, (-1, 1), np.empty(shape, np.float32), tables)
        return ToTensor(f"{producer.name}+{self.name}", tables)

    def _compute(
        self, values: Array, per_channel: tuple[int, ...], centred: Array, output: Array
    ) -> None:
        with np.errstate(all="ignore"):
            np.subtract(values, self._mean.reshape(per_channel), out=centred)
            np.divide(centred, self._std.reshape(per_channel), out=output)


def _per_channel(name: str, values: Any) -> Array:
    try:
        with np.errstate(over="ignore"):
            numbers = np.asarray(values).astype(np.float32, casting="same_kind")
        if numbers.size and numbers.squeeze().ndim <= 1 and np.isfinite(numbers).all():
            return numbers.reshape(-1)
    except (TypeError, ValueError):
        pass
    raise GraphError(f"{name} is {values!r:.60}; allowed: a finite number, or one for each channel")


def to_tensor(image: Value) -> Value:
    """float32 with the channels first. uint8 is divided by 255."""
    return apply(ToTensor("to_tensor", np.arange(256, dtype=np.float32)[np.newaxis] / 255), image)


def normalize(image: Value, mean: Any, std: Any, dtype: Any = "float32") -> Value:
    """(image - mean) / std for each channel, computed in float32. `dtype` may have 16 bits."""
    means, stds = _per_channel("mean", mean), _per_channel("std", std)
    if len({len(means), len(stds)} - {1}) > 1:
        raise GraphError(f"mean has {len(means)} numbers, but std has {len(stds)}")
    if not stds.all():
        raise GraphError(f"std is {std!r:.60}, which would divide by zero")
    if as_dtype(dtype).name not in NORMALIZED_DTYPES:
        raise GraphError(f"dtype is {dtype!r}; allowed: {', '.join(NORMALIZED_DTYPES)}")
    means, stds = np.broadcast_arrays(means, stds)
    return apply(Normalize(means, stds, as_dtype(dtype)), image)

"""Operators that rearrange elements and change none."""

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np

from plait.graph.attributes import integers
from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.spec import IMAGE_LAYOUTS, Dim, Spec
from plait.graph.tensor_specs import axes_refusal, common, frame_refusal, hull
from plait.graph.value import Value, apply

REST = -1
OTHER_LAYOUT = {"HWC": "CHW", "CHW": "HWC", "NHWC": "NCHW", "NCHW": "NHWC"}


class Stack(Operator):
    name = "stack"
    takes_missing = True

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        if len({(spec.dtype, spec.layout, len(spec.shape)) for spec in operands}) > 1:
            return "the items need one dtype, one layout and equally many dims"
        for axis, dims in enumerate(zip(*(spec.shape for spec in operands), strict=True)):
            if common(dims) is None:
                return f"the items differ in dim {axis}"
        return frame_refusal(operands)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        certain = [spec for spec in operands if not spec.optional]
        columns = zip(*(spec.shape for spec in certain or operands), strict=True)
        item = map(common if certain else hull, columns)
        layout = f"N{operands[0].layout}"
        return Spec(
            (Dim(len(operands), len(certain)), *item),
            operands[0].dtype,
            layout if layout in IMAGE_LAYOUTS else None,
            sum(spec.max_elements for spec in operands),
        )

    def run(self, context: Context, *operands: Array | None) -> Array:
        items = [item for item in operands if item is not None]
        shapes = list(dict.fromkeys(item.shape for item in items))
        if len(shapes) > 1:
            raise InputError(f"its items differ in shape: {shapes[0]} and {shapes[1]}")
        shape = shapes[0] if items else [dim.min for dim in context.spec.shape[1:]]
        out = context.output((len(items), *shape))
        for row, item in enumerate(items):
            out[row] = item
        return out


class Transpose(Operator):
    name = "transpose"

    def __init__(self, axes: tuple[int, ...], layout: str | None, source: str | None) -> None:
        self.axes, self.layout = axes, layout
        self.source = source  # the layout that the axes were chosen for

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        [x] = operands
        if self.source not in (None, x.layout):
            return f"a change to {self.layout} needs the layout {self.source}; or pass axes"
        if len(self.axes) != len(x.shape):
            return f"it has {len(x.shape)} dims, but axes names {len(self.axes)}"
        return axes_refusal(self.axes, len(x.shape)) or frame_refusal(operands)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        [x] = operands
        moved = x.layout and "".join(x.layout[axis] for axis in self.axes)
        layout = self.layout or (moved if moved in IMAGE_LAYOUTS else None)
        return Spec([x.shape[axis] for axis in self.axes], x.dtype, layout, x.max_elements)

    def run(self, context: Context, *operands: Array) -> Array:
        moved = operands[0].transpose(self.axes)
        out = context.output(moved.shape)
        np.copyto(out, moved)
        return out


class Reshape(Operator):
    name = "reshape"

    def __init__(self, shape: tuple[int, ...], layout: str | None) -> None:
        self.shape, self.layout = shape, layout
        self.known = prod(extent for extent in shape if extent != REST)

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        [x] = operands
        if REST in self.shape:
            rest = self._rest(x)
            fits = rest.min <= rest.max
        else:
            fits = prod(dim.min for dim in x.shape) <= self.known <= x.max_elements
        return frame_refusal(operands) if fits else f"its elements do not fill {self.shape}"

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        [x] = operands
        shape = [self._rest(x) if extent == REST else extent for extent in self.shape]
        return Spec(shape, x.dtype, self.layout)

    def run(self, context: Context, *operands: Array) -> Array:
        [x] = operands
        try:
            reshaped = x.reshape(self.shape)
        except ValueError:
            raise InputError(f"the elements of shape {x.shape} do not fill {self.shape}") from None
        out = context.output(reshaped.shape)
        np.copyto(out, reshaped)
        return out

    def _rest(self, x: Spec) -> Dim:
        least = prod(dim.min for dim in x.shape)
        return Dim(x.max_elements // self.known, -(-least // self.known))


def stack(items: Iterable[Value]) -> Value:
    """A batch of tensors of one shape, along a new first dim. Missing items are left out."""
    if not isinstance(items, Iterable):
        raise GraphError(f"items is {items!r:.60}; allowed: a list of values")
    return apply(Stack(), *items)


def transpose(x: Value, axes: Sequence[int] | None = None, *, layout: str | None = None) -> Value:
    """Reorder the dims as `axes` says, or else move the channels to where `layout` has them."""
    target = _layout(layout)
    if axes is not None:
        return apply(Transpose(integers("axes", axes), target, None), x)
    if target is None:
        raise GraphError("transpose needs axes, or a layout such as 'CHW'")
    source = OTHER_LAYOUT[target]
    return apply(Transpose(tuple(map(source.index, target)), target, source), x)


def reshape(x: Value, shape: int | Sequence[int], *, layout: str | None = None) -> Value:
    """One extent may be -1, for the rest. The result has a layout only if it is given one."""
    extents = integers("shape", shape)
    if min(extents, default=0) < REST or (
        REST in extents and extents.count(REST) + extents.count(0) > 1
    ):
        raise GraphError(
            f"shape is {extents}; allowed: extents from 0, or one -1 and others from 1"
        )
    return apply(Reshape(extents, _layout(layout)), x)


def _layout(layout: object) -> str | None:
    if layout is not None and str(layout).upper() not in IMAGE_LAYOUTS:
        raise GraphError(f"the layout is {layout!r}; allowed: {', '.join(IMAGE_LAYOUTS)}")
    return None if layout is None else str(layout).upper()

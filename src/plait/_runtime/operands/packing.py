"""Stand-ins for arrays that a plan cannot use as they are."""

from typing import NamedTuple

import numpy as np

from plait._runtime.operands.arrays import Array
from plait._runtime.operands.collective import Operands
from plait._runtime.planning.binder import Padding
from plait._runtime.planning.planner import BoundCall


class Packed(NamedTuple):
    """Contiguous arrays, laid out as the plan was proved for."""

    input: Array | None
    output: Array | None
    operands: Operands
    padding: Padding | None = None

    @property
    def is_unchanged(self) -> bool:
        return self.input is self.operands.input and self.output is self.operands.output

    def finish(self) -> object:
        target = self.operands.output
        if self.output is not target and self.output is not None and target is not None:
            output = self.output if self.padding is None else _unpadded(self.output, self.padding)
            target[...] = output.reshape(target.shape)
        return self.operands.result


def pack(operands: Operands, call: BoundCall, rank: int) -> Packed:
    if not call.widens or operands.input is None:
        return _laid_out(operands, call, rank)
    output = None if operands.output is None else np.empty(operands.output.shape, np.float32)
    wide = operands._replace(input=operands.input.astype(np.float32), output=output, in_place=False)
    return _laid_out(wide, call, rank)._replace(operands=operands)


def _laid_out(operands: Operands, call: BoundCall, rank: int) -> Packed:
    if call.padding is not None:
        return _padded(operands, call.padding, call.layout == "aliased", rank)
    source, target, in_place = operands.input, operands.output, operands.in_place
    contiguous = all(array is None or array.flags.c_contiguous for array in (source, target))
    may_overwrite = in_place and source is not None and source.flags.writeable
    protected = call.writes_input and not may_overwrite
    one_array = call.layout == "aliased" or (call.layout == "either" and source is target)
    lies_right = contiguous and in_place and not protected
    if source is not None and target is not None and one_array and not lies_right:
        return _joined(source, target, operands, rank)
    if source is not None:
        kept_apart = call.layout == "separate" and in_place
        if kept_apart or protected or not source.flags.c_contiguous:
            source = source.copy()
    if target is not None and not target.flags.c_contiguous:
        target = np.empty(target.shape, target.dtype)
    return Packed(source, target, operands)


def _joined(source: Array, target: Array, operands: Operands, rank: int) -> Packed:
    """One array that holds both. It is the target itself, if that can be."""
    each = operands.counts.each
    own_start = rank * each if isinstance(each, int) else sum(each[:rank])
    if target.flags.c_contiguous and target.size >= source.size:
        packed_source = _part(target.reshape(-1), source.size, own_start)
        packed_target = target
    else:
        whole = np.empty(max(source.size, target.size), source.dtype)
        packed_source, packed_target = (_part(whole, a.size, own_start) for a in (source, target))
    packed_source.reshape(source.shape)[...] = source
    return Packed(packed_source, packed_target, operands)


def _part(whole: Array, size: int, own_start: int) -> Array:
    """In place, the smaller array is this rank's block of the larger."""
    return whole if size == whole.size else whole[own_start : own_start + size]


def _padded(operands: Operands, padding: Padding, aliased: bool, rank: int) -> Packed:
    """New arrays whose blocks are filled up with zeros."""
    source, target, block = operands.input, operands.output, padding.block
    dtype = next(array.dtype for array in (source, target) if array is not None)
    sizes = len(padding.inputs) * block, len(padding.outputs) * block
    if aliased:
        whole = np.zeros(max(sizes), dtype)
        padded_source, padded_target = (_part(whole, size, rank * block) for size in sizes)
    else:
        padded_source, padded_target = (np.zeros(size, dtype) for size in sizes)
    if source is not None:
        blocks = np.split(source.reshape(-1), np.cumsum(padding.inputs[:-1], dtype=int))
        for room, values in zip(padded_source.reshape(-1, block), blocks, strict=True):
            room[: len(values)] = values
    return Packed(
        None if source is None else padded_source,
        None if target is None else padded_target,
        operands,
        padding,
    )


def _unpadded(output: Array, padding: Padding) -> Array:
    rooms = zip(output.reshape(-1, padding.block), padding.outputs, strict=True)
    blocks = [room[:count] for room, count in rooms]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

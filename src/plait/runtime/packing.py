"""Stand-ins for arrays that a plan cannot use as they are."""

from typing import NamedTuple

import numpy as np

from plait.runtime.arrays import Array
from plait.runtime.operands import Operands
from plait.runtime.planner import BoundCall


class Packed(NamedTuple):
    """Contiguous arrays, laid out as the plan was proved for."""

    input: Array | None
    output: Array | None
    operands: Operands

    @property
    def is_unchanged(self) -> bool:
        return self.input is self.operands.input and self.output is self.operands.output

    def finish(self) -> object:
        target = self.operands.output
        if self.output is not target and self.output is not None and target is not None:
            target[...] = self.output.reshape(target.shape)
        return self.operands.result


def pack(operands: Operands, call: BoundCall, rank: int) -> Packed:
    source, target, in_place = operands.input, operands.output, operands.in_place
    contiguous = all(array is None or array.flags.c_contiguous for array in (source, target))
    one_array = call.layout == "aliased" or (call.layout == "either" and source is target)
    if source is not None and target is not None and one_array and not (contiguous and in_place):
        return _joined(source, target, operands, rank)
    if source is not None:
        kept_apart = call.layout == "separate" and in_place
        protected = call.writes_input and not (in_place and source.flags.writeable)
        if kept_apart or protected or not source.flags.c_contiguous:
            source = source.copy()
    if target is not None and not target.flags.c_contiguous:
        target = np.empty(target.shape, target.dtype)
    return Packed(source, target, operands)


def _joined(source: Array, target: Array, operands: Operands, rank: int) -> Packed:
    """One new array that holds both, the smaller as this rank's block of the larger."""
    each = operands.counts.each
    own_start = rank * each if isinstance(each, int) else sum(each[:rank])
    whole = np.empty(max(source.size, target.size), source.dtype)
    packed_source, packed_target = (
        whole if size == whole.size else whole[own_start : own_start + size]
        for size in (source.size, target.size)
    )
    packed_source.reshape(source.shape)[...] = source
    return Packed(packed_source, packed_target, operands)

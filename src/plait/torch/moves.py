"""PyTorch's collectives that only move data. Arrays are flat, as only element counts must agree."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

import plait
from plait.torch import tensors
from plait.torch.operation import Operation
from plait.torch.reductions import PACKED_BYTES
from plait.torch.tensors import Array

# The list forms send each tensor as a message, so as not to copy it. PyTorch's tags have 32 bits.
LIST_TAG = 1 << 40


def broadcast(operation: Operation, tensor: torch.Tensor, root: int) -> None:
    comm = operation.comm
    array = tensors.flat(tensor) if root == comm.rank else operation.flat_output(tensor)
    operation.add_collective(comm.broadcast, array, root)


def all_gather_single(operation: Operation, output: torch.Tensor, source: torch.Tensor) -> None:
    operation.add_collective(
        operation.comm.all_gather, tensors.flat(source), out=operation.flat_output(output)
    )


def all_gather(operation: Operation, outputs: Sequence[torch.Tensor], source: torch.Tensor) -> None:
    comm, own = operation.comm, tensors.flat(source)
    targets = [operation.flat_output(tensor) for tensor in outputs]
    _require_like(f"the output for rank {comm.rank}", targets[comm.rank], own)
    if odd := [target.dtype for target in targets if target.dtype != own.dtype]:
        raise plait.ArgumentError(
            f"an output has dtype {odd[0]}; allowed: {own.dtype}, as its input"
        )
    if sum(target.nbytes for target in targets) < PACKED_BYTES:
        counts = [target.size for target in targets]
        joined = np.empty(sum(counts), own.dtype)
        operation.copy_later(joined, targets)
        operation.add_collective(comm.all_gather, own, out=joined, counts=counts)
        return
    operation.add_collective(comm.all_gather, own[:0])  # so that a mismatch is found
    _exchange(operation, dict.fromkeys(range(comm.size), own), dict(enumerate(targets)))


def gather(
    operation: Operation, outputs: Sequence[torch.Tensor], source: torch.Tensor, root: int
) -> None:
    own = tensors.flat(source)
    operation.add_collective(operation.comm.gather, own[:0], root)  # so that a mismatch is found
    _exchange(operation, {root: own}, dict(enumerate(map(operation.flat_output, outputs))))


def scatter(
    operation: Operation, output: torch.Tensor, sources: Sequence[torch.Tensor], root: int
) -> None:
    target = operation.flat_output(output)
    nothing = np.empty(0, target.dtype)
    operation.add_collective(operation.comm.scatter, nothing, root, out=nothing)
    _exchange(operation, dict(enumerate(map(tensors.flat, sources))), {root: target})


def all_to_all(
    operation: Operation, outputs: Sequence[torch.Tensor], sources: Sequence[torch.Tensor]
) -> None:
    sent = dict(enumerate(map(tensors.flat, sources)))
    operation.add_collective(operation.comm.all_to_all, sent[0][:0])
    _exchange(operation, sent, dict(enumerate(map(operation.flat_output, outputs))))


def all_to_all_single(
    operation: Operation,
    output: torch.Tensor,
    source: torch.Tensor,
    output_splits: Sequence[int],
    source_splits: Sequence[int],
) -> None:
    comm = operation.comm
    x, out = tensors.flat(source), operation.flat_output(output)
    if not output_splits and not source_splits:
        _elements("input", source, source_splits, comm.size)
        operation.add_collective(comm.all_to_all, x, out=out)
        return
    sent = _elements("input", source, source_splits, comm.size)
    received = _elements("output", output, output_splits, comm.size)
    operation.add_collective(comm.all_to_all, x, out=out, send_counts=sent, recv_counts=received)


def _elements(name: str, tensor: torch.Tensor, splits: Sequence[int], ranks: int) -> list[int]:
    rows = tensor.shape[0] if tensor.dim() else 1
    counts = list(splits) or [rows // ranks] * ranks
    if len(counts) != ranks or sum(counts) != rows:
        raise plait.ArgumentError(
            f"{name}_split_sizes is {list(splits)}, for {rows} rows; allowed: {ranks} sizes that "
            "add up to the rows, or none if the rows divide evenly"
        )
    return [count * (tensor.numel() // max(rows, 1)) for count in counts]


def _exchange(operation: Operation, sent: dict[int, Array], received: Mapping[int, Array]) -> None:
    comm = operation.comm
    for peer, array in sent.items():
        # An input that is this rank's own output is not overwritten.
        is_kept = _is_same(array, received.get(comm.rank)) and array is sent.get(comm.rank)
        others = (target for to, target in received.items() if not (is_kept and to == comm.rank))
        if any(np.may_share_memory(array, target) for target in others):
            sent[peer] = array.copy()
    if comm.rank in sent and comm.rank in received:
        own, target = sent[comm.rank], received[comm.rank]
        _require_like(f"the output for rank {comm.rank}", target, own)
        target[...] = own
    for method, arrays in ((comm.recv, received), (comm.send, sent)):
        for peer, array in arrays.items():
            if peer != comm.rank:
                operation.add_message(method, array, peer, LIST_TAG)


def _is_same(a: Array, b: Array | None) -> bool:
    return b is not None and a.__array_interface__ == b.__array_interface__


def _require_like(name: str, target: Array, source: Array) -> None:
    if (target.size, target.dtype) != (source.size, source.dtype):
        raise plait.ArgumentError(
            f"{name} has {target.size} elements of dtype {target.dtype}; "
            f"allowed: {source.size} of dtype {source.dtype}, as its input has"
        )

"""PyTorch's reducing collectives, in Plait's terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.distributed import ReduceOp

import plait
from plait.torch import tensors
from plait.torch.tensors import Array
from plait.torch.work import Operation

# Below this, packing a list of tensors costs less than a call for each.
PACKED_BYTES = 256 << 10

# By the value of PyTorch's enumeration, whose names are slow to read.
_OPS = {
    ReduceOp.SUM.value: "sum",
    ReduceOp.AVG.value: "avg",
    ReduceOp.PRODUCT.value: "prod",
    ReduceOp.MIN.value: "min",
    ReduceOp.MAX.value: "max",
    ReduceOp.BAND.value: "and",
    ReduceOp.BOR.value: "or",
    ReduceOp.BXOR.value: "xor",
}


def plain_op(op: Any, tensor: torch.Tensor) -> str | None:
    """Plait's name for a ReduceOp, if Plait can reduce this tensor by it with no help."""
    name = _OPS.get(op.op.value)
    return None if name == "avg" and not tensor.is_floating_point() else name


class Reduction:
    """A ReduceOp. Plait itself has no factor before a sum, and no average of integers."""

    def __init__(self, operation: Operation, op: Any) -> None:
        self._operation = operation
        kind = getattr(op, "op", op)
        name = _OPS.get(kind.value)  # PREMUL_SUM is the one that is missing
        self.name = name or "sum"
        self._factor = None if name else float(op.__getstate__()[1])

    def source(self, array: Array) -> Array:
        return array if self._factor is None else (array * self._factor).astype(array.dtype)

    def op_for(self, source: Array, result: Array | None) -> str:
        if self.name != "avg" or source.dtype.kind not in "iu":
            return self.name
        if result is not None:
            ranks = self._operation.comm.size
            # Towards zero, as NCCL does.
            self._operation.afterwards.append(
                lambda: np.floor_divide(result - np.fmod(result, ranks), ranks, out=result)
            )
        return "sum"


def all_reduce(operation: Operation, tensor: torch.Tensor, op: Any) -> None:
    if tensor.is_sparse:
        _all_reduce_sparse(operation.comm, tensor, Reduction(operation, op).name)
    else:
        _all_reduce_array(operation, tensors.view(tensor), op)


def all_reduce_coalesced(operation: Operation, given: Sequence[torch.Tensor], op: Any) -> None:
    small = sum(tensor.numel() * tensor.element_size() for tensor in given) < PACKED_BYTES
    if small and len({tensor.dtype for tensor in given}) == 1 and not given[0].is_sparse:
        arrays = [tensors.view(tensor) for tensor in given]
        packed = np.concatenate([array.reshape(-1) for array in arrays])
        operation.copy_later(packed, arrays)
        _all_reduce_array(operation, packed, op)
        return
    for tensor in given:
        all_reduce(operation, tensor, op)


def reduce(operation: Operation, tensor: torch.Tensor, root: int, op: Any) -> None:
    array = tensors.view(tensor)
    _reduce_into(operation, array, array, root, op)


def reduce_scatter_single(
    operation: Operation, output: torch.Tensor, source: torch.Tensor, op: Any
) -> None:
    _reduce_scatter_array(operation, operation.flat_output(output), tensors.flat(source), None, op)


def reduce_scatter(
    operation: Operation, output: torch.Tensor, sources: Sequence[torch.Tensor], op: Any
) -> None:
    out, blocks = operation.flat_output(output), [tensors.flat(tensor) for tensor in sources]
    if sum(block.nbytes for block in blocks) < PACKED_BYTES:
        counts = [block.size for block in blocks]
        _reduce_scatter_array(operation, out, np.concatenate(blocks), counts, op)
        return
    # The output may be one of the other blocks, which has to be read first.
    blocks = [block.copy() if np.may_share_memory(block, out) else block for block in blocks]
    for root, block in enumerate(blocks):
        _reduce_into(operation, block, out, root, op)


def _all_reduce_array(operation: Operation, array: Array, op: Any) -> None:
    reduction = Reduction(operation, op)
    name = reduction.op_for(array, array)
    operation.run(operation.comm.all_reduce, reduction.source(array), name, out=array)


def _reduce_into(operation: Operation, source: Array, out: Array, root: int, op: Any) -> None:
    reduction, result = Reduction(operation, op), out if root == operation.comm.rank else None
    name = reduction.op_for(source, result)
    operation.run(operation.comm.reduce, reduction.source(source), root, name, out=result)


def _reduce_scatter_array(
    operation: Operation, out: Array, source: Array, counts: list[int] | None, op: Any
) -> None:
    reduction = Reduction(operation, op)
    name = reduction.op_for(source, out)
    operation.run(
        operation.comm.reduce_scatter, reduction.source(source), name, out=out, counts=counts
    )


def _all_reduce_sparse(comm: plait.Communicator, tensor: torch.Tensor, op: str) -> None:
    """Gather everybody's entries and add them up. It blocks, as their number is not known ahead."""
    if op not in ("sum", "avg"):
        raise plait.ArgumentError(f"op is {op!r}; allowed for a sparse tensor: sum, avg")
    own = tensor.detach().coalesce()
    shapes = comm.all_gather(np.array([[own._nnz(), own.sparse_dim(), *own.shape]]))
    for rank, shape in enumerate(shapes[:, 1:].tolist()):
        if shape != shapes[0, 1:].tolist():
            raise plait.MismatchError(
                f"sparse all_reduce does not match: rank 0 has shape {shapes[0, 2:].tolist()} with "
                f"{shapes[0, 1]} sparse axes; rank {rank} has shape {shape[1:]} with {shape[0]}"
            )
    counts = shapes[:, 0].tolist()
    indices, values = (
        part.new_empty((sum(counts), *part.shape[1:])) for part in (own.indices().T, own.values())
    )
    for part, joined in ((own.indices().T, indices), (own.values(), values)):
        comm.all_gather(tensors.view(part), out=tensors.view(joined), counts=counts)
    total = torch.sparse_coo_tensor(indices.T, values, own.shape, check_invariants=False).coalesce()
    with torch.no_grad():
        tensor.copy_(total / comm.size if op == "avg" else total)

"""PyTorch's reducing collectives, in Plait's terms."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.distributed import ReduceOp

import plait
from plait.torch import averages, tensors
from plait.torch.operation import Operation
from plait.torch.shapes import compare_shapes
from plait.torch.tensors import Array

# Below this, packing a list of tensors costs less than a call for each.
PACKED_BYTES = 256 << 10

# By the value of PyTorch's enumeration, whose names are slow to read.
OPS = {
    ReduceOp.SUM.value: "sum",
    ReduceOp.AVG.value: "avg",
    ReduceOp.PRODUCT.value: "prod",
    ReduceOp.MIN.value: "min",
    ReduceOp.MAX.value: "max",
    ReduceOp.BAND.value: "and",
    ReduceOp.BOR.value: "or",
    ReduceOp.BXOR.value: "xor",
}


def scales(op: Any) -> bool:
    """Whether it is AVG or PREMUL_SUM."""
    return OPS.get(getattr(op, "op", op).value, "avg") == "avg"


def all_reduce(operation: Operation, tensor: torch.Tensor, op: Any) -> None:
    if tensor.is_sparse:
        _all_reduce_sparse(operation, tensor, op)
    else:
        array = tensors.writable(tensor)
        _reduce(operation, operation.comm.all_reduce, array, array, op)


def all_reduce_coalesced(operation: Operation, given: Sequence[torch.Tensor], op: Any) -> None:
    compare_shapes(operation, [tensor.shape for tensor in given])
    small = sum(tensor.numel() * tensor.element_size() for tensor in given) < PACKED_BYTES
    is_dense = not any(tensor.is_sparse for tensor in given)
    if small and is_dense and len({tensor.dtype for tensor in given}) == 1:
        arrays = [tensors.writable(tensor) for tensor in given]
        packed = np.concatenate([array.reshape(-1) for array in arrays])
        operation.copy_later(packed, arrays)
        _reduce(operation, operation.comm.all_reduce, packed, packed, op)
        return
    for tensor in given:
        all_reduce(operation, tensor, op)


def reduce(operation: Operation, tensor: torch.Tensor, root: int, op: Any) -> None:
    comm = operation.comm
    array = tensors.writable(tensor) if root == comm.rank else tensors.readable(tensor)
    out = array if root == comm.rank else None
    _reduce(operation, partial(comm.reduce, root=root), array, out, op)


def reduce_scatter_single(
    operation: Operation, output: torch.Tensor, source: torch.Tensor, op: Any
) -> None:
    comm, out = operation.comm, operation.flat_output(output)
    whole = np.atleast_1d(tensors.readable(source).squeeze())
    if whole.size != out.size * comm.size:
        raise plait.ArgumentError(
            f"the input has {whole.size} elements; allowed: {out.size * comm.size}, "
            f"the output's {out.size} for each of {comm.size} ranks"
        )
    if len(whole) % comm.size:  # The communicator shares out whole rows.
        compare_shapes(operation, [whole.shape])
        whole = whole.reshape(-1)
    out = out.reshape(len(whole) // comm.size, *whole.shape[1:])
    _reduce(operation, comm.reduce_scatter, whole, out, op)


def reduce_scatter(
    operation: Operation, output: torch.Tensor, sources: Sequence[torch.Tensor], op: Any
) -> None:
    comm = operation.comm
    out, blocks = operation.flat_output(output), [tensors.readable(each) for each in sources]
    for block in blocks:
        if block.dtype != out.dtype:
            raise plait.ArgumentError(
                f"an input has dtype {block.dtype}; allowed: {out.dtype}, as the output has"
            )
    if out.size != blocks[comm.rank].size:
        raise plait.ArgumentError(
            f"the output has {out.size} elements; "
            f"allowed: {blocks[comm.rank].size}, as the input for rank {comm.rank} has"
        )
    compare_shapes(operation, [block.shape for block in blocks])
    method = partial(comm.reduce_scatter, counts=[block.size for block in blocks])
    _reduce(operation, method, np.concatenate(blocks, axis=None), out, op)


def _reduce(
    operation: Operation, method: Callable[..., Any], source: Array, out: Array | None, op: Any
) -> None:
    """Plait itself has no factor before a sum, and no average of integers."""
    name = OPS.get(getattr(op, "op", op).value)
    if name is None:  # PREMUL_SUM
        name, source = "sum", np.asarray(source * float(op.__getstate__()[1])).astype(source.dtype)
    if name != "avg" or source.dtype.kind not in "iu":
        operation.add_collective(method, source, op=name, out=out)
        return
    # The digits say nothing of the dtype or the op, on which the ranks must agree all the same.
    operation.add_collective(operation.comm.all_reduce, np.empty(0, source.dtype))
    sums = []
    for digit in averages.digits(source):
        total = None if out is None else digit if out is source else np.empty(out.shape, np.int64)
        operation.add_collective(method, digit, op="sum", out=total)
        sums += [] if total is None else [total]
    if out is not None:
        operation.afterwards.append(lambda: averages.divide(sums, operation.comm.size, out))


def _all_reduce_sparse(operation: Operation, tensor: torch.Tensor, op: Any) -> None:
    """Gather everybody's entries and add them up. It blocks, as their number is not known ahead."""
    comm, name = operation.comm, OPS.get(getattr(op, "op", op).value, "premul_sum")
    if name not in ("sum", "avg"):
        raise plait.ArgumentError(f"op is {name!r}; allowed for a sparse tensor: sum, avg")
    own = tensor.detach().coalesce()
    shapes = comm.all_gather(np.array([[own._nnz(), own.sparse_dim(), *own.shape]]))
    for rank, shape in enumerate(shapes[:, 1:].tolist()):
        if shape != shapes[0, 1:].tolist():
            raise plait.MismatchError(
                f"sparse all_reduce does not match: rank 0 has shape {shapes[0, 2:].tolist()} with "
                f"{shapes[0, 1]} sparse axes; rank {rank} has shape {shape[1:]} with {shape[0]}",
                ranks=(0, rank),
            )
    counts = shapes[:, 0].tolist()
    indices, values = (
        part.new_empty((sum(counts), *part.shape[1:])) for part in (own.indices().T, own.values())
    )
    for part, joined in ((own.indices().T, indices), (own.values(), values)):
        source, out = tensors.readable(part), tensors.writable(joined)
        operation.add_collective(comm.all_gather, source, out=out, counts=counts)

    def added(entries: torch.Tensor) -> torch.Tensor:
        whole = torch.sparse_coo_tensor(indices.T, entries, own.shape, check_invariants=False)
        return whole.coalesce()

    def add_up() -> None:
        total, entries = added(values), tensors.readable(values)
        if name == "avg" and entries.dtype.kind in "iu":
            digits = map(torch.from_numpy, averages.digits(entries))
            sums = [added(digit).values().numpy() for digit in digits]
            averages.divide(sums, comm.size, tensors.writable(total.values()))
        elif name == "avg":
            total = added(values.to(torch.promote_types(values.dtype, torch.float32))) / comm.size
        with torch.no_grad():
            tensor.copy_(total)

    operation.blocking = True
    operation.afterwards.append(add_up)

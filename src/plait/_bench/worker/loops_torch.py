"""The loops of `plait bench torch-calls`. Each returns its last result.

They build nothing between calls: that would cost every backend the same, and flatter the slower.
"""

from functools import lru_cache
from typing import Any

import torch
import torch.distributed as dist

from .rows import TORCH_BLOCK, TORCH_LENGTH, Operands, Step

# PyTorch 2.13 renamed these, and warns on each call of the old names.
ALL_GATHER = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
REDUCE_SCATTER = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)


def tensors(operands: Operands, inputs: int, outputs: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.from_numpy(operands.x[:inputs]), torch.from_numpy(operands.out[:outputs])


@lru_cache(maxsize=1)
def tensors_by_length(operands: Operands) -> tuple[tuple[torch.Tensor, ...], ...]:
    pairs = (tensors(operands, length, length) for length in range(len(operands.x) + 1))
    return tuple(zip(*pairs, strict=True))


class TorchLoops:
    def all_reduce(self, operands: Operands, steps: list[Step]) -> Any:
        x, out = tensors(operands, TORCH_LENGTH, TORCH_LENGTH)
        out.zero_()  # Any other values would overflow, summed in place again and again.
        for _ in steps[1:]:
            dist.all_reduce(out)
        dist.all_reduce(out.copy_(x))
        return out

    def async_all_reduce(self, operands: Operands, steps: list[Step]) -> Any:
        x, out = tensors(operands, TORCH_LENGTH, TORCH_LENGTH)
        out.zero_()
        for _ in steps[1:]:
            dist.all_reduce(out, async_op=True).wait()
        dist.all_reduce(out.copy_(x), async_op=True).wait()
        return out

    def broadcast(self, operands: Operands, steps: list[Step]) -> Any:
        x, out = tensors(operands, TORCH_LENGTH, TORCH_LENGTH)
        tensor = x if operands.rank == 0 else out
        for _ in steps:
            dist.broadcast(tensor, 0)
        return tensor

    def all_gather(self, operands: Operands, steps: list[Step]) -> Any:
        x, out = tensors(operands, TORCH_BLOCK, TORCH_BLOCK * operands.ranks)
        for _ in steps:
            ALL_GATHER(out, x)
        return out

    def reduce_scatter(self, operands: Operands, steps: list[Step]) -> Any:
        x, out = tensors(operands, TORCH_BLOCK * operands.ranks, TORCH_BLOCK)
        for _ in steps:
            REDUCE_SCATTER(out, x)
        return out

    def all_to_all_splits(self, operands: Operands, steps: list[Step]) -> Any:
        x, out = tensors_by_length(operands)
        for sent, received, _, inputs, outputs in steps:
            dist.all_to_all_single(out[outputs], x[inputs], received, sent)
        return out[outputs]

"""DeepSpeed's all-reduce through shared memory. Gloo only starts the ranks, as in DeepSpeed."""

import os
from pathlib import Path

import torch
import torch.distributed as dist
from deepspeed.ops.op_builder import ShareMemCommBuilder

from .case import Array, BenchCase
from .library import Call
from .with_torch import Torch, as_tensor

SEGMENT = "/dev/shm/deepspeed_allreduce_buffer_{user}_{MASTER_ADDR}_{MASTER_PORT}_{RANK}"


class DeepSpeed(Torch):
    def __init__(self) -> None:
        # Not by `deepspeed.init_distributed`, which may look for an MPI and for oneCCL.
        module = ShareMemCommBuilder().load(verbose=False)
        super().__init__("gloo")
        os.environ["LOCAL_SIZE"] = str(self.size)
        try:
            module.initialize(self.size, self.rank)
            dist.barrier()
        finally:  # All ranks have mapped it, and DeepSpeed never removes it.
            Path(SEGMENT.format(user=os.getuid(), **os.environ)).unlink(missing_ok=True)
        self._all_reduce = all_reduce = torch.ops.deepspeed.inference_all_reduce_
        # Ranks leave Gloo's barrier many microseconds apart, which would count against the op.
        token = torch.zeros(1)
        self.barrier = lambda: all_reduce(token)

    def prepare(self, case: BenchCase, x: Array, out: Array) -> tuple[Call, Array]:
        all_reduce, tensor = self._all_reduce, as_tensor(x)
        return lambda: all_reduce(tensor), out

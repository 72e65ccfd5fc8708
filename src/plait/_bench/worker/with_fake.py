"""PyTorch's fake backend, which communicates nothing. It shows what PyTorch's own layers cost."""

from torch.testing._internal.distributed.fake_pg import FakeStore  # It registers the backend.

import plait

from .with_torch import Torch


class Fake(Torch):
    def __init__(self) -> None:
        self._comm = plait.init()  # The backend cannot keep the ranks in step between loops.
        super().__init__(
            "fake", store=FakeStore(), rank=self._comm.rank, world_size=self._comm.size
        )
        self.barrier = self._comm.barrier

    def largest(self, value: float) -> float:
        return float(self._comm.all_reduce(value, "max"))

    def close(self) -> None:
        super().close()
        self._comm.close()

"""Train one model with DDP on Gloo and on Plait: `python examples/ddp_training.py [RANKS]`."""

import os
import statistics
import sys
import tempfile
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import plait.torch  # noqa: F401 (installing Plait registers the backend too)

WIDTH, LAYERS, BATCH = 2048, 6, 16
ROUNDS, WARMUP_STEPS, TIMED_STEPS = 3, 2, 5


class Trainer:
    def __init__(self, backend):
        torch.manual_seed(0)
        layers = [each for _ in range(LAYERS) for each in (nn.Linear(WIDTH, WIDTH), nn.GELU())]
        self.group = dist.new_group(backend=backend)
        self.model = DistributedDataParallel(
            nn.Sequential(*layers), process_group=self.group, gradient_as_bucket_view=True
        )
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1.0)
        self.data = torch.Generator().manual_seed(dist.get_rank())
        self.seconds = []

    def step(self):
        """Returns the slowest rank's time."""
        x = torch.randn(BATCH, WIDTH, generator=self.data)
        dist.barrier(self.group)
        start = time.perf_counter()
        self.optimizer.zero_grad(set_to_none=False)
        self.loss = nn.functional.mse_loss(self.model(x), x.abs())
        self.loss.backward()
        self.optimizer.step()
        seconds = torch.tensor(time.perf_counter() - start)
        dist.all_reduce(seconds, dist.ReduceOp.MAX)
        return seconds.item()


def main(rank, ranks, folder):
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // ranks))
    dist.init_process_group("plait", f"file://{folder}/store", rank=rank, world_size=ranks)
    trainers = {backend: Trainer(backend) for backend in ("gloo", "plait")}
    for _ in range(ROUNDS):
        for trainer in trainers.values():
            steps = [trainer.step() for _ in range(WARMUP_STEPS + TIMED_STEPS)]
            trainer.seconds += steps[WARMUP_STEPS:]
    if rank == 0:
        count = sum(each.numel() for each in trainer.model.parameters())
        print(f"{count / 1e6:.1f} million parameters, {ranks} ranks")
        for backend, trainer in trainers.items():
            step = 1000 * statistics.median(trainer.seconds)
            print(f"{backend:>5}: {step:.0f} ms a step, last loss {trainer.loss.item():.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    ranks = int(sys.argv[1]) if len(sys.argv) > 1 else 2
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(main, (ranks, folder), ranks)

"""PyTorch's ways of training in parallel give Gloo's numbers."""

import time

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch_ranks import assert_like_gloo

pytestmark = pytest.mark.parametrize("ranks", [2, 3])


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(12, 48), nn.Tanh(), nn.Linear(48, 12), nn.Linear(12, 12))


def train(model, seed, optimizer=None, steps=4):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.05)
    generator = torch.Generator().manual_seed(seed)
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(6, 12, generator=generator)).square().mean().backward()
        optimizer.step()
    return model


def weights(model):
    whole = [getattr(each, "full_tensor", each.detach)() for each in model.parameters()]
    return [each.detach().clone() for each in whole]


class Branching(nn.Module):
    def __init__(self, rank):
        super().__init__()
        self.body, self.branches, self.rank = (
            network(),
            nn.ModuleList([nn.Linear(12, 12) for _ in range(4)]),
            rank,
        )
        self.table = nn.Embedding(20, 12, sparse=True)

    def forward(self, x):
        return self.branches[self.rank](self.body(x)) + self.table((x[:, 0] * 5).long() % 20)


def test_ddp(ranks):
    def body(rank):
        from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
        from torch.distributed.optim import ZeroRedundancyOptimizer

        small_buckets = {"bucket_cap_mb": 0.001, "gradient_as_bucket_view": True}
        models = [train(DistributedDataParallel(network(), **small_buckets), rank)]
        unused = DistributedDataParallel(Branching(rank), find_unused_parameters=True)
        models.append(train(unused, rank))
        low_rank = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
        for state, hook in (
            (None, default_hooks.allreduce_hook),
            (low_rank, powerSGD_hook.powerSGD_hook),
        ):
            hooked = DistributedDataParallel(network())
            hooked.register_comm_hook(state, hook)
            models.append(train(hooked, rank))
        uneven = DistributedDataParallel(network())
        with uneven.join():
            models.append(train(uneven, rank, steps=2 + rank))
        zero = DistributedDataParallel(network())
        optimizer = ZeroRedundancyOptimizer(zero.parameters(), torch.optim.Adam, lr=0.01)
        models.append(train(zero, rank, optimizer))
        optimizer.consolidate_state_dict()
        return [weights(model) for model in models]

    assert_like_gloo(body, ranks)


def test_ddps_built_in_fp16_hook(ranks):
    def body(rank):
        model = DistributedDataParallel(network(), bucket_cap_mb=0.001)
        model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
        time.sleep(0.2 * rank)  # so that some futures are pending, and some are not
        return weights(train(model, rank))

    assert_like_gloo(body, ranks, rtol=1e-3, atol=1e-4)


def test_powersgd_with_several_buckets(ranks):
    """On Gloo its callbacks race with the next bucket, so the reference finishes each in turn."""

    def body(rank):
        from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook as power

        def in_turn(state, bucket):
            (future := power.powerSGD_hook(state, bucket)).wait()
            return future

        model = DistributedDataParallel(network(), bucket_cap_mb=0.001)
        state = power.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=0.5)
        is_gloo = dist.get_backend() == "gloo"
        model.register_comm_hook(state, in_turn if is_gloo else power.powerSGD_hook)
        return weights(train(model, rank, steps=20))

    assert_like_gloo(body, ranks, rtol=1e-3, atol=1e-4)


def test_fsdp2_tensor_parallelism_and_checkpoints(ranks, tmp_path):
    def body(rank):
        from torch.distributed import checkpoint
        from torch.distributed.fsdp import fully_shard
        from torch.distributed.tensor import parallel

        mesh = dist.init_device_mesh("cpu", (ranks,))

        def sharded():
            model = network()
            for part in (model[0], model[2], model):
                fully_shard(part, mesh=mesh)
            return model

        trained, restored = train(sharded(), rank), sharded()
        folder = tmp_path / dist.get_backend()
        checkpoint.async_save(trained.state_dict(), checkpoint_id=folder).result()
        checkpoint.load(state := restored.state_dict(), checkpoint_id=folder)
        restored.load_state_dict(state)
        torch.testing.assert_close(weights(restored), weights(trained), rtol=0, atol=0)
        styles = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
        split = train(parallel.parallelize_module(network(), mesh, styles), 0)
        return weights(trained), weights(split)

    assert_like_gloo(body, ranks)


def test_pipeline_schedules(ranks):
    def body(rank):
        from torch.distributed import pipelining

        results = []
        for schedule in (pipelining.ScheduleGPipe, pipelining.Schedule1F1B):
            model = network()
            stage = pipelining.PipelineStage(model, rank, ranks, torch.device("cpu"))
            pipeline = schedule(stage, 4, loss_fn=nn.functional.mse_loss)
            x = torch.linspace(-1, 1, 96).reshape(8, 12)
            pipeline.step(*([x] if rank == 0 else []), target=x if rank == ranks - 1 else None)
            results.append([each.grad for each in model.parameters()])
        return results

    assert_like_gloo(body, ranks)

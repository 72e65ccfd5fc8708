"""PyTorch's tools see the backend as they see Gloo, or are refused by name on older releases."""

import json
import os
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch_ranks import assert_like_gloo, run

import plait
import plait.torch
from plait.torch.release import HAS_PYTHON_BACKENDS

needs_backend = pytest.mark.skipif(not HAS_PYTHON_BACKENDS, reason="needs PyTorch 2.14")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
CPU = torch.device("cpu")


def make_calls(rank, group=None):
    x, both = torch.full((2,), rank + 1.0), torch.zeros(4)
    dist.all_reduce(x, group=group)
    dist.all_reduce(x, group=group, async_op=True).wait()
    dist.broadcast(x, 1, group=group)
    dist.all_gather_single(both, x + rank, group=group)
    dist.reduce_scatter_single(x, both, group=group)
    dist.all_to_all_single(mixed := torch.zeros(2), x + rank, group=group)
    dist.all_gather(list(both.chunk(2)), mixed, group=group)
    dist.barrier(group=group)
    work = dist.isend(both, 0, group=group) if rank else dist.irecv(both, group=group)
    work.wait()
    return both, rank or work._source_rank()


@needs_backend
def test_the_profiler_and_comm_debug_mode():
    def body(rank):
        from torch.distributed.tensor.debug import CommDebugMode

        with torch.profiler.profile() as profile:
            profiled = make_calls(rank)
        with CommDebugMode() as mode:
            counted = make_calls(rank)
        events = {e.key: e.count for e in profile.key_averages() if e.key.startswith("c10d::")}
        counts = {str(op): count for op, count in mode.get_comm_counts().items()}
        assert events["c10d::allreduce_"] == counts["c10d.allreduce_"] == 2
        return profiled, counted, events, counts

    assert_like_gloo(body, 2)


@needs_backend
def test_fake_and_meta_tensors_and_torch_func():
    def body(rank):
        if rank:  # No peer is needed, and no call is counted.
            dist.all_reduce(torch.ones(2, device="meta"))
            with torch._subclasses.FakeTensorMode():
                dist.all_gather_single(torch.ones(4), torch.ones(2))

        def loss(x):
            dist.all_reduce(scale := x.detach() * 2)
            return (x * scale).sum()

        return torch.func.grad(loss)(torch.full((2,), rank + 1.0))

    assert_like_gloo(body, 2)


@needs_backend
def test_the_backend_behind_a_group():
    def body(rank):
        group = dist.group.WORLD
        backend = group._get_backend(CPU)
        assert isinstance(backend, torch._C._distributed_c10d.Backend)
        assert (backend.name(), backend.rank(), backend.size()) == ("plait", rank, 2)
        backend.allreduce([x := torch.ones(1)]).wait()
        assert x.item() == 2
        dist.distributed_c10d._set_pg_timeout(timedelta(seconds=7))
        assert (group.communicator.timeout, backend.options._timeout.seconds) == (7, 7)

    run(body, 2)


def test_sequence_numbers():
    def body(rank):
        start = dist.group.WORLD._get_sequence_number_for_group()
        dist.all_reduce(torch.ones(2))
        dist.all_gather([torch.ones(1), torch.ones(1)], torch.ones(1))
        return dist.group.WORLD._get_sequence_number_for_group() - start

    assert_like_gloo(body, 2)


@needs_backend
def test_gather_single():
    def body(rank):
        out = torch.zeros(3, 2)
        dist.gather_single(torch.full((2,), rank + 1.0), out if rank == 1 else None, dst=1)
        return out.tolist()

    assert run(body, 3)[1] == [[1, 1], [2, 2], [3, 3]]


@needs_backend
def test_the_flight_recorder():
    def body(rank):
        os.environ["TORCH_FR_BUFFER_SIZE"] = "100"
        dist.all_reduce(torch.ones(5), group=dist.new_group())
        entries = json.loads(torch._C._distributed_c10d._dump_fr_trace_json())["entries"]
        return [(entry["profiling_name"].split(":")[1], entry["input_sizes"]) for entry in entries]

    assert run(body, 2) == [[("allreduce", [[5]])]] * 2


def test_monitored_barrier_names_the_missing_rank():
    def body(rank):
        group = dist.new_group()
        dist.monitored_barrier(group)
        if rank != 1:
            with pytest.raises(plait.StallError, match="Rank 1 failed to pass monitoredBarrier"):
                dist.monitored_barrier(group, timedelta(seconds=0.3))
        dist.barrier()

    run(body, 3, backend="plait" if HAS_PYTHON_BACKENDS else "replaced")


def test_a_group_of_several_backends():
    def body(rank):
        from torch.testing._internal.distributed import fake_pg  # noqa: F401

        if not HAS_PYTHON_BACKENDS:
            with pytest.raises(plait.ArgumentError, match=r"cpu:plait,cuda:fake.*2\.14"):
                dist.new_group(backend="cpu:plait,cuda:fake")
            with pytest.raises(plait.ArgumentError, match=r"_set_pg_timeout.*2\.14"):
                dist.distributed_c10d._set_pg_timeout(timedelta(seconds=7))
            return
        for backend in ("cpu:plait,cuda:fake", "cuda:fake,cpu:plait"):
            group = dist.new_group(backend=backend)
            assert {device.type for device in group._device_types} == {"cpu", "cuda"}
            assert plait.torch.communicator(group).size == 2
            torch.testing.assert_close(make_calls(rank, group), make_calls(rank))
            time.sleep(0.05 * rank)
            work = dist.all_reduce(x := torch.ones(1), group=group, async_op=True)
            while not work.is_completed():
                time.sleep(0.001)
            dist.gather_single(x + rank, both := torch.zeros(2), dst=0, group=group)
            assert both.tolist() == ([0, 0] if rank else [2, 3])

    run(body, 2)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_plaits_operators_in_a_compiled_graph(backend):
    def body(rank):
        ops, name = vars(torch)["ops"].plait, dist.new_group().group_name

        def step(x):
            y, both, part = x * 2, x.new_empty(4), x.new_empty(1)
            ops.all_reduce_(y, "max", group=name)
            ops.all_gather_(both, y + x)
            ops.reduce_scatter_(part, y)
            ops.broadcast_(z := x + 1, 1)
            ops.all_to_all_(mixed := torch.empty_like(x), x)
            return torch.cat([y, both, part, z, mixed])

        compiled = torch.compile(step, backend=backend, fullgraph=True)
        return [each(torch.full((2,), rank + 1.0)).tolist() for each in (step, compiled)]

    assert run(body, 2) == [[[4, 4, 5, 5, 6, 6, 8, 3, 3, 1, 2]] * 2] * 2


def test_a_rank_in_the_core_matches_one_in_python():
    """A strided tensor keeps a call from the core's own methods."""

    def body(rank):
        def tensor(*shape, value=0.0):
            return torch.full((*shape, 2), value)[..., 0] if rank else torch.full(shape, value)

        x, both = tensor(2, 3, value=rank + 1.0), tensor(4, 3)
        dist.all_reduce(x)
        dist.all_gather_single(both, x.add_(rank))
        dist.reduce_scatter_single(x, both)
        dist.broadcast(x, 1)
        for splits in ([], [1, 3] if rank else [3, 1]):
            dist.all_to_all_single(mixed := tensor(4, 3), both.add_(x[0]), splits, splits)
        return x.tolist(), mixed.tolist(), dist.group.WORLD._calls.direct.calls

    def reference(rank):
        x, both = torch.full((2, 3), rank + 1.0), torch.zeros(4, 3)
        dist.all_reduce(x)
        dist.all_gather_single(both, x.add_(rank))
        dist.reduce_scatter_single(x, both)
        dist.broadcast(x, 1)
        for splits in ([], [1, 3] if rank else [3, 1]):
            dist.all_to_all_single(mixed := torch.zeros(4, 3), both.add_(x[0]), splits, splits)
        return x.tolist(), mixed.tolist(), 0 if rank else 6

    assert run(body, 2) == run(reference, 2, backend="gloo")

"""torch.distributed's calls: against Gloo, and against PyTorch's arithmetic where Gloo has none."""

import contextlib
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp
from torch_ranks import assert_like_gloo, run

import plait
import plait.torch
from plait.torch.release import HAS_PYTHON_BACKENDS


def data(seed, *shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(1, 5, shape, generator=generator).to(dtype)


def every_collective(rank, rows, async_op):
    size, results, works = dist.get_world_size(), [], []

    def call(function, result, *arguments, **options):
        results.append(result)
        works.append(function(*arguments, **options, async_op=async_op))

    def blanks(dtype):
        return [torch.zeros(rows, 3, dtype=dtype) for _ in range(size)]

    for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.uint8):
        bitwise = [] if dtype.is_floating_point else [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
        for op in [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX, *bitwise]:
            x = data(rank, rows, 3, dtype=dtype)
            call(dist.all_reduce, x, x, op)
    for dtype in (torch.float16, torch.int32, torch.complex64):
        own, many = data(rank, rows, 3, dtype=dtype), data(rank, size * rows, 3, dtype=dtype)
        call(dist.all_reduce, x := own.clone(), x)
        call(dist.broadcast, x := own.clone(), x, 1)
        call(dist.all_gather, x := blanks(dtype), x, own)
        call(dist.all_gather_single, x := torch.zeros_like(many), x, own)
        call(dist.all_to_all_single, x := torch.zeros_like(many), x, many)
        call(dist.scatter, x := own * 0, x, list(many.tensor_split(size)) if rank == 1 else None, 1)
    own, many = data(rank, rows, 3), data(rank, size * rows, 3)
    call(dist.gather, x := blanks(own.dtype) if rank == 1 else None, own, x, 1)
    x = own.clone()
    call(dist.reduce, x if rank == 1 else None, x, 1)
    call(dist.reduce_scatter_single, x := own * 0, x, many)
    call(dist.reduce_scatter, x := own * 0, x, list(many.tensor_split(size)))
    call(dist.all_reduce_coalesced, x := [own.clone(), many.clone()], x)
    call(dist.all_gather_coalesced, x := [[own * 0, many * 0] for _ in range(size)], x, [own, many])
    sent, received = [rank + 2 * to for to in range(size)], [q + 2 * rank for q in range(size)]
    x = torch.zeros(sum(received), 2)
    call(dist.all_to_all_single, x, x, data(rank, sum(sent), 2), received, sent)
    call(dist.all_reduce, x := data(rank, 9) > 3, x, ReduceOp.MAX)
    call(dist.barrier, None)
    for work in filter(None, works):
        work.wait()
    return results


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("ranks", "rows", "async_op"), [(2, 5, True), (3, 4, False), (3, 30_000, True)]
)
def test_every_collective_gives_gloos_result(ranks, rows, async_op):
    assert_like_gloo(every_collective, ranks, rows, async_op, rtol=0, atol=0)


def test_what_gloo_lacks():
    def body(rank):
        equal = torch.testing.assert_close
        for rows in (0, 2, 40_000):
            blocks = [data(q, rows * (q + 1), 2) for q in range(3)]
            outputs = [torch.zeros(2, len(block)).T for block in blocks]
            dist.all_gather(outputs, blocks[rank])
            equal(outputs, blocks)
            dist.reduce_scatter(outputs[rank], blocks, ReduceOp.AVG)
            equal(outputs[rank], blocks[rank])
            outputs = [torch.zeros_like(blocks[rank]) for _ in range(3)]
            dist.all_to_all(outputs, [block + rank for block in blocks])
            equal(outputs, [blocks[rank] + q for q in range(3)])
        same = [torch.full((50_000,), 10.0 * rank + to) for to in range(3)]
        dist.all_to_all(same, same)
        equal([each.max().item() for each in same], [10.0 * q + rank for q in range(3)])

        whole = torch.arange(12.0).reshape(3, 4)
        dist.all_reduce(whole[:, ::2])
        assert whole[1].tolist() == [12, 5, 18, 7]
        dist.all_gather_single(whole[:, 1], torch.tensor(rank / 2))
        assert whole[:, 1].tolist() == [0, 0.5, 1]
        dist.all_reduce(x := torch.tensor([rank * 4, -rank - rank // 2]), ReduceOp.AVG)
        assert x.tolist() == [4, -1]
        dist.all_reduce(x := torch.ones(2), dist._make_nccl_premul_sum(0.5))
        assert x.tolist() == [1.5, 1.5]
        dist.broadcast(x := torch.tensor([rank + 1.0]).to(torch.float8_e5m2), 2)
        assert x.float().item() == 3
        x.untyped_storage().resize_(0)

    run(body, 3)


def test_objects_sparse_tensors_and_subgroups():
    def body(rank):
        gathered, sent = [None] * 3, [{"from": rank}]
        dist.all_gather_object(gathered, "x" * rank)
        dist.broadcast_object_list(sent, 1)
        assert (gathered, sent) == (["", "x", "xx"], [{"from": 1}])
        sparse = (data(rank, 6, 2) * (data(rank, 6, 1) > 2) * rank).to_sparse(1)
        dist.all_reduce(sparse)
        x, pair = torch.tensor([rank + 1.0]), dist.new_group([0, 2])
        if rank != 1:
            dist.all_reduce(x, group=pair)
            dist.broadcast(x.add_(rank), 2, group=pair)
            dist.destroy_process_group(pair)
        dist.barrier()
        return sparse.to_dense(), x

    assert_like_gloo(body, 3)


def test_functional_collectives_compiled_and_in_inference_mode():
    def body(rank):
        def step(x):
            world = dist.group.WORLD
            gathered = functional.all_gather_tensor(
                functional.all_reduce(x, "sum", world), 0, world
            )
            scattered = functional.reduce_scatter_tensor(gathered * (rank + 1), "sum", 0, world)
            swapped = functional.all_to_all_single(scattered + rank, None, None, world)
            return functional.broadcast(swapped, 1, world) + x

        x = data(rank, 4, 3)
        results = [step(x), torch.compile(step, backend="aot_eager", fullgraph=True)(x)]
        with torch.inference_mode():
            results.append(step(x).clone())
            dist.all_gather(outputs := [x * 0, x * 0], x, async_op=True).get_future().wait()
        waited_for_later = functional.all_reduce(x, "max", dist.group.WORLD)
        dist.all_reduce(waited_for_later)
        return results, [each.clone() for each in outputs], waited_for_later + 0

    assert_like_gloo(body, 2)


def gather_out_and_batch(rank):
    ops, x, results = torch.ops._c10d_functional, data(rank, 4), []
    for group in (dist.group.WORLD, dist.new_group(backend="gloo")):
        for name in (group.group_name, group):
            results.append(ops.all_gather_into_tensor_out(x, 2, name, out=torch.zeros(8)))
            kinds = ["isend", "irecv"]
            results += ops.batch_p2p_ops(
                kinds, [1 - rank] * 2, [0, 0], [x, x * 0], group.group_name
            )
            results = [ops.wait_tensor(each) for each in results]
    return results


def test_functional_collectives_that_need_kernels_of_their_own():
    assert_like_gloo(gather_out_and_batch, 2)


def test_messages_progress_unattended():
    def body(rank):
        right, left = (rank + 1) % 3, (rank - 1) % 3
        x, y, z = torch.full((1 << 20,), rank), torch.zeros(1 << 20, dtype=int), torch.zeros(2)
        works = dist.batch_isend_irecv(
            [dist.P2POp(dist.isend, x, right, tag=7), dist.P2POp(dist.irecv, y, left, tag=7)]
        )
        works += [dist.isend(torch.ones(2), rank), dist.irecv(z, rank)]
        while not all(work.is_completed() for work in works):
            time.sleep(0.01)
        assert (y == left).all()
        assert z.tolist() == [1, 1]
        if rank:
            return dist.send(torch.tensor([rank]), 0, tag=3)
        slot = torch.zeros(1, dtype=int)
        return sorted((dist.recv(slot, tag=3), slot.item()) for _ in range(2))

    assert run(body, 3)[0] == [(1, 1), (2, 2)]


def test_futures_chain_and_may_wait_inside_callbacks():
    def body(rank):
        def again(future):
            return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

        time.sleep(0.1 * rank)
        work = dist.all_reduce(torch.ones(300_000), async_op=True)
        return work.get_future().then(again).wait().max().item()

    assert run(body, 2) == [4, 4]


def test_the_groups_own_short_forms_and_coalescing():
    def body(rank):
        group, x, y = dist.group.WORLD, torch.tensor([rank + 1.0]), torch.ones(2)
        group.allreduce(x, ReduceOp.MAX).wait()
        group.allreduce([x]).wait()
        group.broadcast(x.add_(rank), root=1).wait()
        group.allgather(both := [x * 0, x * 0], x + rank).wait()
        group._allgather_base(y, x).wait()
        group.barrier().wait()
        with dist._coalescing_manager(async_ops=True) as manager:
            dist.all_reduce(x)
            dist.all_reduce(y)
        manager.wait()
        return x, y, both

    assert_like_gloo(body, 2)


def test_errors_keep_their_text_and_are_runtime_errors():
    def body(rank):
        if not HAS_PYTHON_BACKENDS:
            with pytest.raises(plait.ArgumentError, match="device meta; allowed for the plait"):
                dist.all_reduce(torch.ones(1, device="meta"))
        with pytest.raises(RuntimeError, match="the list has 1 entries; allowed: 2"):
            dist.all_gather([torch.ones(1)], torch.ones(1))
        dist.barrier()
        one_sided = dist.new_group()
        with pytest.raises(RuntimeError, match="rank 1 refused it: the tensor is a ZeroTensor"):
            with contextlib.suppress(plait.ArgumentError):
                dist.all_reduce([torch.ones, torch._efficientzerotensor][rank](1), group=one_sided)
            dist.all_reduce(torch.ones(1), group=one_sided)
        work = dist.all_reduce(torch.ones(3 + rank), async_op=True)
        text = "rank 0 has count 3; rank 1 has count 4"
        with pytest.raises(RuntimeError, match=text):
            work.get_future().wait()
        with pytest.raises(plait.MismatchError, match=text):
            work.wait()
        assert work.is_completed()
        assert not work.is_success()

    run(body, 2)


def test_timeouts_abort_and_a_new_start(tmp_path):
    def body(rank):
        hasty, other, third = (dist.new_group(timeout=timedelta(seconds=s)) for s in (2, 60, 60))
        if rank == 0:
            work = dist.irecv(torch.ones(1), 1)
            with pytest.raises(RuntimeError, match="timed out"):
                work.wait(timedelta(seconds=0.1))
            with pytest.raises(plait.StallError, match=r"0\.3 s .* rank 1 did not take part"):
                dist.barrier(other, timeout=timedelta(seconds=0.3))
            with pytest.raises(plait.StallError, match=r"2 s .* rank 1 did not take part"):
                dist.all_reduce(torch.ones(1), group=hasty)
            dist.barrier()
            work.wait()
            with pytest.raises(plait.PeerLostError, match="rank 1 aborted"):
                dist.barrier(third)
        else:
            dist.barrier()
            dist.send(torch.ones(1), 0)
            dist.distributed_c10d._abort_process_group(third)
        store = dist.FileStore(str(tmp_path / "store"), 2)
        for _ in range(2):
            dist.destroy_process_group()
            dist.init_process_group("plait", store=store, rank=rank, world_size=2)
            dist.all_reduce(x := torch.ones(1))
        return x.item()

    assert run(body, 2) == [2, 2]


def test_tensors_in_the_shared_heap():
    def body(rank):
        x = plait.torch.empty((3, 100_000), torch.bfloat16).fill_(rank + 1)
        dist.all_reduce(x)
        assert plait.torch.empty((0, 2)).shape == (0, 2)
        dist.destroy_process_group()
        with open("/proc/self/maps") as maps:  # noqa: PTH123
            assert any(f"{x.data_ptr():x}-" in line and "plait-heap" in line for line in maps)
        return x.unique().tolist()

    assert run(body, 2) == [[3], [3]]

"""What a program may rely on, as with Gloo: completion, version counters, and no silent loss."""

import time
import weakref
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp
from torch.fx.experimental.proxy_tensor import make_fx
from torch_ranks import assert_like_gloo, run

import plait
import plait.torch
from plait.torch.release import HAS_PYTHON_BACKENDS

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def start_everything(rank, rows):
    """Starts each collective that has more to do than one call, and drops its handle."""

    def own(count=1):
        return torch.full((count * rows, 2), rank + 1.0)

    def blank():
        return torch.zeros(rows, 2)

    results = []
    dist.all_gather(x := [blank(), blank()], own(), async_op=True)
    results += x
    dist.gather(own(), x := [blank(), blank()] if rank == 0 else None, 0, async_op=True)
    results += x or []
    dist.scatter(x := blank(), [own(), own() + 5] if rank == 1 else None, 1, async_op=True)
    results.append(x)
    dist.all_to_all(x := [blank(), blank()], [own(), own() + 5], async_op=True)
    results += x
    dist.all_reduce_coalesced(x := [own(), own(2)], async_op=True)
    results += x
    dist.all_gather_single(x := torch.zeros(2, 2 * rows).T, own(), async_op=True)
    return [*results, x]


@pytest.mark.parametrize("rows", [3, 300_000])
def test_a_barrier_and_the_groups_end_follow_earlier_work(rows):
    def body(rank):
        seen = []
        for end in (dist.barrier, lambda: dist.barrier(async_op=True).wait()):
            time.sleep(0.05 * rank)
            results = start_everything(rank, rows)
            end()
            seen.append([each.sum() for each in results])
        results = start_everything(rank, rows)
        dist.barrier() if dist.get_backend() == "gloo" else dist.destroy_process_group()
        return seen, [each.sum() for each in results]

    assert_like_gloo(body, 2)


def test_outputs_are_filled_and_released_with_nobody_waiting():
    def body(rank):
        time.sleep(0.1 * rank)
        results = start_everything(rank, 3)
        dist.all_reduce(average := torch.tensor([4 * rank - 1]), ReduceOp.AVG, async_op=True)
        dist.irecv(strided := torch.zeros(4)[::2], 1 - rank)
        dist.isend(torch.ones(2), 1 - rank)
        dist.all_gather(x := [torch.zeros(1), torch.zeros(1)], torch.ones(1), async_op=True)
        storage = weakref.ref(x[0].untyped_storage())
        del x
        deadline = time.monotonic() + 20
        while not all(each.all() for each in (*results, strided)) or average != 1 or storage():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    run(body, 2)


def test_version_counters_rise_where_gloos_do():
    def body(rank):
        def one(size=2):
            return torch.ones(size)

        def two(only_on=rank):
            return [one(), one()] if only_on == rank else None

        def risen(x):
            if isinstance(x, list | tuple):
                return [risen(each) for each in x]
            return isinstance(x, torch.Tensor) and x._version > 0

        seen = {}
        for async_op in (False, True):
            calls = [
                (dist.all_reduce, one()),
                (dist.all_reduce, one(), ReduceOp.AVG),
                (dist.all_reduce, one().to_sparse()),
                (dist.all_reduce_coalesced, two()),
                (dist.reduce, one(), 0),
                (dist.reduce, one(), 0, ReduceOp.AVG),
                (dist.broadcast, one(), 0),
                (dist.all_gather, two(), one()),
                (dist.all_gather_single, one(4), one()),
                (dist.all_gather_coalesced, [two(), two()], two()),
                (dist.reduce_scatter, one(), two()),
                (dist.reduce_scatter_single, one(), one(4)),
                (dist.gather, one(), two(0), 0),
                (dist.scatter, one(), two(0), 0),
                (dist.all_to_all, two(), two()),
                (dist.all_to_all_single, one(), one()),
            ]
            for number, (function, *arguments) in enumerate(calls):
                if work := function(*arguments, async_op=async_op):
                    work.wait()
                seen[function.__name__, number, async_op] = risen(arguments)
        (dist.send if rank else dist.recv)(x := one(), 1 - rank)
        return seen, risen(x)

    assert run(body, 2) == run(body, 2, backend="gloo")


def test_a_trace_records_a_call_or_is_refused():
    def body(rank):
        class Model(torch.nn.Module):
            def __init__(self, call):
                super().__init__()
                self.call = call

            def forward(self, x):
                y = x * 2
                result = self.call(y)
                return (result if self.call is calls["functional"] else y) + 1

        x = torch.ones(2)
        tracers = {
            "jit": lambda model: torch.jit.trace(model, x, check_trace=False),
            "make_fx": lambda model: make_fx(model)(x),
            "pre_dispatch": lambda model: make_fx(model, pre_dispatch=True)(x),
            "fake": lambda model: make_fx(model, tracing_mode="fake")(x),
            "symbolic": torch.fx.symbolic_trace,
            "export": lambda model: torch.export.export(model, (x,)).module(),
            "functionalize": torch.func.functionalize,
            "compile": lambda model: torch.compile(model, backend="eager"),
        }
        calls = {
            "all_reduce": dist.all_reduce,
            "async": lambda y: dist.all_reduce(y, async_op=True).wait(),
            "broadcast": lambda y: dist.broadcast(y, 1),
            "all_gather": lambda y: dist.all_gather(list((y * 1).chunk(2)), y[:1] * 3),
            "message": lambda y: (dist.send if rank else dist.recv)(y, 1 - rank),
            "functional": lambda y: functional.all_reduce(y, "sum", dist.group.WORLD),
        }
        recorded, data = set(), torch.full((2,), rank + 3.0)
        for name, trace in tracers.items():
            for kind, call in calls.items():
                try:
                    result = trace(Model(call))(data)
                except Exception:  # Each tracer has its own way to refuse.
                    continue
                assert result.tolist() == Model(call)(data).tolist(), (name, kind)
                recorded.add((name, kind))
        assert recorded >= {("make_fx", "functional"), ("export", "all_reduce")}
        assert recorded >= {("compile", kind) for kind in calls}
        if HAS_PYTHON_BACKENDS:
            assert recorded >= {("make_fx", kind) for kind in calls if kind != "message"}
            assert "jit" not in {name for name, kind in recorded if kind != "functional"}
        every_tracer = ("jit", "make_fx", "pre_dispatch", "symbolic", "export")
        for name in ["symbolic"] if HAS_PYTHON_BACKENDS else every_tracer:
            with pytest.raises(plait.ArgumentError, match="being traced"):
                tracers[name](Model(lambda _: dist.barrier()))
        with torch.utils.flop_counter.FlopCounterMode(display=False):  # a mode, but no tracer
            dist.all_reduce(x)
        assert x.tolist() == [2, 2]

    run(body, 2)


def test_a_send_to_self_needs_its_receive():
    def body(rank):
        x, y = torch.ones(2), torch.zeros(2)
        for source in (rank, None):
            for work in (dist.isend(x, rank), dist.irecv(y.zero_(), source)):
                work.wait()
            assert y.tolist() == [1, 1]
        dist.irecv(y, tag=5)
        dist.isend(x, rank, tag=5).wait()
        if rank == 0:
            dist.recv(y, tag=1)  # from any source, but not this one
        else:
            dist.send(x, 0, tag=1)
        [work] = dist.batch_isend_irecv([dist.P2POp(dist.isend, x, rank, tag=1)])
        with pytest.raises(plait.MismatchError, match="sent itself a message with tag 1"):
            work.wait()
        dist.isend(x, rank, group=(other := dist.new_group()), tag=2)
        with pytest.raises(RuntimeError, match=r"itself.* tag 2"):
            dist.destroy_process_group(other)

    run(body, 2)


def test_the_average_of_integers_is_exact():
    def body(rank):
        for dtype in (torch.uint8, torch.int8, torch.int32, torch.int64, torch.uint64):
            low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
            columns = [(high,) * 3, (low,) * 3, (high, high, high - 1), (low, low, low + 1)]
            columns += [(low, high, 0), (low, 7, high // 3)]
            means = [abs(sum(each)) // 3 * (-1 if sum(each) < 0 else 1) for each in columns]
            own = torch.tensor([each[rank] for each in columns], dtype=dtype)
            dist.all_reduce(x := own.clone(), ReduceOp.AVG)
            assert x.tolist() == means
            dist.all_reduce_coalesced(x := [own.clone(), own[0].clone()], ReduceOp.AVG)
            assert [each.tolist() for each in x] == [means, high]
            dist.all_reduce(x := own[1].clone(), ReduceOp.AVG)
            assert x.item() == low
            dist.reduce(x := own.clone(), 1, ReduceOp.AVG)
            assert x.tolist() == (means if rank == 1 else own.tolist())
            x = torch.zeros(2, dtype=dtype)
            dist.reduce_scatter_single(x, own.view(3, 2), ReduceOp.AVG)
            assert x.tolist() == means[2 * rank :][:2]
            dist.reduce_scatter(x := torch.zeros_like(x), list(own.chunk(3)), ReduceOp.AVG)
            assert x.tolist() == means[2 * rank :][:2]
            if dtype != torch.uint64:
                dist.all_reduce(x := own.to_sparse(), ReduceOp.AVG)
                assert x.to_dense().tolist() == means
        dist.all_reduce(x := torch.full((1,), 6e4, dtype=torch.half).to_sparse(), ReduceOp.AVG)
        assert x.to_dense().item() == 6e4
        with pytest.raises(plait.MismatchError):
            dist.all_reduce(torch.ones(1, dtype=torch.int8 if rank else torch.int32), ReduceOp.AVG)

    run(body, 3)


def test_a_mismatch_that_nobody_waits_for_reaches_the_barrier():
    def body(rank):
        given = [torch.ones(1 + rank), torch.ones(2 - rank)]
        dist.all_reduce_coalesced(given, async_op=True)
        with pytest.raises(plait.MismatchError, match="shape of tensor 0"):
            dist.barrier()
        assert torch.cat(given).tolist() == [1, 1, 1]

    run(body, 2)


def test_tensors_whose_memory_is_not_their_value():
    def body(rank):
        def cut(tensor, size):
            tensor.untyped_storage().resize_(size)
            return tensor

        out = torch.zeros(8)
        for x, cause in (
            (cut(torch.ones(4), 0), "freed"),
            (cut(torch.ones(8)[4:], 0), "freed"),
            (cut(torch.ones(8)[::2], 24), "shrunk"),
            (cut(torch.ones(4, dtype=torch.cfloat).conj().imag, 0), "freed"),
            (torch._efficientzerotensor(4), "ZeroTensor"),
        ):
            for call, *arguments in (
                (dist.all_reduce, x),
                (dist.broadcast, x, 0),
                (dist.all_gather_single, out, x),
                (dist.reduce_scatter_single, x, out),
                (dist.all_to_all, [out[:4], out[4:]], [x, x]),
            ):
                with pytest.raises(plait.ArgumentError, match=cause):
                    call(*arguments)
        negated = torch.full((4,), 1 + 2j).conj().imag
        dist.all_gather_single(out, negated)
        assert out.tolist() == [-2] * 8
        dist.reduce_scatter_single(out[:2], negated)
        assert out[0] == -4
        with pytest.raises(plait.ArgumentError, match="negated"):
            dist.all_reduce(negated)
        with pytest.raises(plait.ArgumentError, match="overlap"):
            dist.all_gather_single(torch.zeros(1).expand(8), negated)

    run(body, 2)


def test_a_call_that_fails_on_one_rank_never_pairs_with_the_next():
    def body(rank):
        def gather_twice(x, group, bad):
            second = torch._efficientzerotensor(1) if bad else x
            group.all_gather_single_coalesced([x.repeat(2), x.repeat(2)], [x, second]).wait()

        def short_of_memory(call):
            def attempt(x, group, bad):
                effect = MemoryError if bad else torch._C._to_dlpack
                with mock.patch("torch._C._to_dlpack", side_effect=effect):
                    call(x, group)

            return attempt

        for attempt in (
            gather_twice,
            short_of_memory(lambda x, group: dist.all_reduce(x.repeat(4)[::2], group=group)),
            short_of_memory(lambda x, group: dist.all_to_all([x * 0, x * 0], [x, x], group=group)),
        ):
            group = dist.new_group()
            if rank == 1:
                with pytest.raises((MemoryError, plait.ArgumentError)):
                    attempt(torch.ones(1), group, True)
            with pytest.raises(plait.MismatchError, match="rank 1 refused it"):
                attempt(torch.ones(1), group, False)

    run(body, 2)


def test_only_a_timeout_that_the_user_gave_is_a_limit():
    def body(rank):
        with mock.patch("plait.init", wraps=plait.init) as init:
            groups = dist.new_group(), dist.new_group(timeout=timedelta(minutes=30))
        start_up = [call.args[0] for call in init.call_args_list]
        return start_up, [type(group.communicator.timeout).__name__ for group in groups]

    assert run(body, 1) == [([1800, 1800], ["Patience", "float"])]


@pytest.mark.parametrize("scale", [1, 30_000])
def test_reductions_compare_shapes_and_moves_do_not(scale):
    def body(rank):
        def shaped(*shapes):
            return torch.full(shapes[rank], rank + 1.0)

        reductions = [
            lambda x, group: dist.all_reduce(x, group=group),
            lambda x, group: dist.reduce(x, 0, group=group),
            lambda x, group: dist.all_reduce_coalesced([torch.ones(1), x], group=group),
            lambda x, group: dist.reduce_scatter(x * 0, [x, x], group=group),
            lambda x, group: dist.reduce_scatter_single(torch.ones(6 * scale), x, group=group),
        ]
        for reduction in reductions:
            reduction(shaped((2, 6 * scale), (12 * scale,)), None)
            reduction(shaped((2, 1, 6 * scale), (1, 2, 6 * scale)), None)
            for shapes in ((2, 6 * scale), (6 * scale, 2)), ((3, 4 * scale), (4 * scale, 3)):
                with pytest.raises(plait.MismatchError):
                    reduction(shaped(*shapes), dist.new_group())
        x = shaped((2, 6 * scale), (6 * scale, 2))
        for make in (torch.zeros_like, lambda x: torch.zeros(x.shape[::-1]).T):
            dist.all_gather(both := [make(x), make(x)], x)
            assert [each.unique().item() for each in both] == [1, 2]
            dist.all_to_all(both := [make(x), make(x)], [x, x])
            assert [each.unique().item() for each in both] == [1, 2]
            dist.broadcast(y := make(x).copy_(x), 1)
            assert y.unique().item() == 2
            (dist.recv if rank else dist.send)(y.copy_(x), 1 - rank)
            assert y.unique().item() == 1

    run(body, 2)


@pytest.mark.parametrize("call", ["isend", "polled isend", "all_gather"])
def test_work_that_fails_with_nobody_waiting_is_reported_at_the_end(call):
    def body(rank):
        dist.barrier()
        if rank == 1:
            return  # without taking part
        if call == "all_gather":
            dist.all_gather([torch.ones(1), torch.ones(1)], torch.ones(1), async_op=True)
        else:
            work = dist.isend(torch.ones(1 << 20), 1)
        while call == "polled isend" and not work.is_completed():
            time.sleep(0.01)
        time.sleep(0.5)
        with pytest.raises(dist.DistBackendError, match="rank 1"):
            dist.group.WORLD.shutdown()

    run(body, 2)


def test_a_receive_that_nobody_waits_for_is_dropped_at_the_end():
    def body(rank):
        if rank == 0:
            dist.irecv(torch.ones(1))
            dist.irecv(torch.ones(4)[::2], 1)
        dist.barrier()
        time.sleep(0.5 * (rank == 0))

    run(body, 2)


def test_the_switch_interval_is_short_only_during_a_backward_pass():
    def body(rank):
        import sys
        from contextlib import suppress

        def look(gradient):
            seen.append(sys.getswitchinterval())
            if fails:
                raise ZeroDivisionError

        def reduce(gradient):
            dist.all_reduce(gradient.clone(), async_op=True).get_future().wait()

        seen = [sys.getswitchinterval()]
        for fails in (False, True):  # noqa: B007 (the hook reads it)
            x = torch.ones(2, requires_grad=True)
            x.register_hook(look)
            y = 2 * x
            y.register_hook(reduce)
            with suppress(ZeroDivisionError):
                y.sum().backward()
            seen.append(sys.getswitchinterval())
        return seen

    for usual, during, after, during_failure, after_failure in run(body, 2):
        assert during == during_failure < usual == after == after_failure

"""Making communicators: stores, split and the shared heap."""

import gc
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from process_checks import eventually
from reference import run_random_calls

import plait
from plait._util import hardware
from plait.algorithms import build_plan
from plait.plan import Builder

pytestmark = pytest.mark.usefixtures("forked_ranks")


def in_threads(function, arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        futures = [pool.submit(function, argument) for argument in arguments]
        return [future.exception() or future.result() for future in futures]


def shared_kib():
    return int(re.search(r"RssShmem:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def test_alone_is_a_world_of_one():
    with plait.init() as comm:
        assert (comm.rank, comm.size, comm.all_reduce(3)) == (0, 1, 3)
    for call in (comm.barrier, lambda: comm.all_reduce(3), lambda: comm.send(np.ones(1), 0)):
        with pytest.raises(plait.PlaitError, match="closed"):
            call()
    comm.close()


def test_a_store_can_be_used_again():
    store = {}

    def body(rank):
        totals = []
        for _ in range(5):
            with plait.init(store=store, rank=rank, size=3, timeout=30) as comm:
                totals.append(comm.all_reduce(rank))
        return totals

    assert in_threads(body, range(3)) == [[3] * 5] * 3


def test_a_pytorch_store(tmp_path):
    distributed = pytest.importorskip("torch.distributed")

    def body(rank):
        store = distributed.FileStore(str(tmp_path / "store"), 2)
        with plait.init(store=store, rank=rank, size=2, timeout=30) as comm:
            return comm.all_gather_object(rank)

    assert in_threads(body, range(2)) == [[0, 1]] * 2


def test_four_plain_variables_are_enough():
    program = "import plait; print([plait.init(30).all_reduce(1) for _ in range(3)])"
    variables = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29517"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", program],
            env=os.environ | variables | {"RANK": str(rank)},
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    assert [rank.communicate(timeout=60)[0] for rank in ranks] == [b"[2, 2, 2]\n"] * 2


def test_split_orders_by_key_then_rank_and_splits_again(transport):
    def body(comm):
        half = comm.split(comm.rank % 2, key=-(comm.rank // 3))
        members = half.all_gather_object(comm.rank)
        run_random_calls(half, range(30))
        first = half.split(0 if half.rank < 2 else None)
        comm.close()
        return members, first and first.all_gather_object(comm.rank)

    assert plait.spawn(body, 5) == [
        ([4, 0, 2], [4, 0]),
        ([3, 1], [3, 1]),
        ([4, 0, 2], None),
        ([3, 1], [3, 1]),
        ([4, 0, 2], [4, 0]),
    ]


def staging_kib():
    maps = Path("/proc/self/smaps").read_text()
    return sum(map(int, re.findall(r"plait-staging.*?\nRss:\s*(\d+)", maps, re.DOTALL)))


def test_equal_blocks_of_shared_arrays_move_without_staging():
    def body(comm):
        whole = np.arange(9 << 17).reshape(3, 3, -1)
        x, out = comm.empty(whole[0].shape, int), comm.empty(whole[0].shape, int)
        x[:], rank = whole[comm.rank], comm.rank
        comm.barrier()
        before = staging_kib()
        assert np.array_equal(comm.all_to_all(x), whole[:, rank])
        comm.all_to_all(x, out=out, send_counts=[1] * 3, recv_counts=[1] * 3)
        assert np.array_equal(out, whole[:, rank])
        comm.gather(x[:1], 1, out=out if rank == 1 else None)
        assert rank != 1 or np.array_equal(out, whole[:, 0])
        comm.scatter(x if rank == 2 else None, 2, out=out[:1])
        assert np.array_equal(out[0], whole[2, rank])
        assert staging_kib() - before < 128

        comm.all_to_all(x, out=out if rank else x)  # One rank in place makes all stage.
        assert np.array_equal(out if rank else x, whole[:, rank])

    plait.spawn(body, 3)


@pytest.mark.parametrize("own_plan", [False, True])
def test_unequal_blocks_of_shared_arrays_are_found(own_plan):
    """Rank 0's are all equal, which says nothing of where the others keep theirs."""
    sizes = np.array([[2, 2, 2], [2, 5, 1], [2, 0, 3]]) << 12

    def body(comm):
        rank = comm.rank
        blocks = [[np.full(n, 3 * a + b) for b, n in enumerate(row)] for a, row in enumerate(sizes)]
        x, out = comm.empty(sizes[rank].sum(), int), comm.empty(sizes[:, rank].sum(), int)
        x[:] = np.concatenate(blocks[rank])
        algorithm = build_plan("all_to_all", "direct", 3) if own_plan else None
        counts = {"send_counts": sizes[rank], "recv_counts": sizes[:, rank]}
        comm.all_to_all(x, out=out, algorithm=algorithm, **counts)
        assert np.array_equal(out, np.concatenate([row[rank] for row in blocks]))

    plait.spawn(body, 3)


def test_a_plan_that_hears_of_a_wrong_count_too_late_writes_nothing_astray():
    def body(comm):
        plan = Builder("gather", 3, root=0)
        for ranks in (plan.ranks, plan.ranks[::-1]):
            for earlier, later in pairwise(ranks):
                earlier.signal(later)
                later.wait(earlier)
            for rank in ranks if ranks is plan.ranks else ():
                rank.copy(rank.input, plan.root.output[rank.rank])
        frame, x = comm.empty(4096, "u1"), comm.empty(1000 if comm.rank == 2 else 100, "u1")
        frame[:], x[:] = 0, 1
        with pytest.raises(plait.MismatchError):
            comm.gather(x, 0, out=None if comm.rank else frame[:300], algorithm=plan.build())
        assert not frame[300:].any()

    plait.spawn(body, 3)


def test_shared_arrays_are_reduced_where_they_lie():
    def body(comm):
        x = comm.empty((5, 1 << 20), "float32")
        x[:] = comm.rank + 1
        comm.barrier()
        before = staging_kib()
        comm.split(0).all_reduce(x[4])  # the heap serves all of a process's communicators
        comm.all_reduce(x[1:3])
        direct = staging_kib() - before
        comm.all_reduce(x[0] if comm.rank else x[0].copy())
        return x.min(axis=1).tolist()[1:], direct, staging_kib() - before

    for rank, (rows, direct, mixed) in enumerate(plait.spawn(body, 2)):
        assert rows == [3, 3, rank + 1, 3]
        assert direct < 64 <= mixed


def test_shared_arrays_outlive_their_communicator_and_are_freed():
    gc.collect()
    with plait.init() as comm:
        before = shared_kib()
        kept = comm.empty(1000, "bfloat16")
        kept[:] = 7
        for size in (20, 5, 40, 0, 30):
            other = comm.empty(size << 20, np.uint8)
            other[:] = 1
        assert shared_kib() - before >= 30 << 10
    assert (kept == 7).all()
    assert other.all()
    del other
    assert shared_kib() - before < 1 << 10


@pytest.mark.parametrize(("nodes", "touched_mib"), [(1, 0), (2, 4)])
def test_with_several_numa_nodes_staging_is_first_touched_by_its_owner(nodes, touched_mib):
    def body(comm):
        with mock.patch.object(hardware, "numa_nodes", lambda *_: {n: {n} for n in range(nodes)}):
            before = shared_kib()
            with plait.init() as group:
                touched = shared_kib() - before
                return round(touched / 1024), group.all_reduce(1)

    assert plait.spawn(body, 2) == [(touched_mib, 2)] * 2


def test_staging_is_at_most_16_mib_a_rank_at_8_ranks():
    def body(comm):
        run_random_calls(comm, range(12), max_rows=40_000)
        spans = re.findall(r"(\w+)-(\w+) .*plait-staging", Path("/proc/self/maps").read_text())
        return sum(int(end, 16) - int(start, 16) for start, end in spans)

    assert all(0 < mapped <= 8 * (16 << 20) for mapped in plait.spawn(body, 8))


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_500_groups_leave_nothing_behind(transport):
    def holdings():
        own = Path("/proc/self")
        counts = [len(list((own / part).iterdir())) for part in ("fd", "task")]
        return *counts, (own / "maps").read_text().count("memfd:plait-")

    def body(outer):
        threads = threading.enumerate()
        outer.close()
        joined = [Path(f"/proc/self/task/{it.native_id}") for it in threads if not it.is_alive()]
        eventually(lambda: not any(map(Path.exists, joined)), 1.5)
        before = holdings()
        comm = plait.init(transport=transport)
        for turn in range(500):
            group = comm.split(0)
            assert group.all_reduce(1) == 2
            if turn % 2:
                group.close()
        comm.all_reduce(np.ones(1 << 20), async_op=True).wait()
        comm.close()
        eventually(lambda: holdings() == before, 1.5)  # a joined thread takes a moment to go
        assert holdings() == before

    plait.spawn(body, 2)


@pytest.mark.parametrize(
    ("ranks", "error", "text"),
    [
        ([(0, 4), (2, 4)], plait.StallError, "rank 1 and rank 3 did not join"),
        ([(1, 2)], plait.StallError, "rank 0 did not join"),
        ([(0, 3), (1, 3), (1, 3)], plait.MismatchError, "two processes joined as rank 1"),
        ([(0, 3), (1, 3), (2, 4)], plait.MismatchError, "rank 2 has size 4"),
    ],
)
def test_a_wrong_set_of_ranks_is_listed(ranks, error, text):
    store = {}
    for outcome in in_threads(lambda r: plait.init(1, store=store, rank=r[0], size=r[1]), ranks):
        assert isinstance(outcome, error)
        assert text in str(outcome)

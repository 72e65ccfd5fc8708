"""Real jobs that are large enough to share their planning."""

import os
import signal
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import plait
from plait._runtime.planning import fitting, turns
from plait._runtime.planning.store import FEW_RANKS

pytestmark = pytest.mark.usefixtures("forked_ranks")

RANKS = FEW_RANKS + 2


def record_proofs(before=lambda: None):
    """In a rank: the list of the plans that it proves for its host."""
    digests, fitted = [], fitting.fitted

    def recorded(*arguments):
        before()
        proved = fitted(*arguments)
        digests.append(proved.plan.digest)
        return proved

    fitting.fitted = recorded
    return digests


def stores():
    links = (path.resolve().name for path in Path("/proc/self/fd").iterdir())
    return sum("plait-plans" in link for link in links)


def every_collective(comm, count):
    rank, size = comm.rank, comm.size
    rows = np.arange(size * size * count).reshape(size, size * count) ** 2 % 1009
    own, block = rows[rank], slice(rank * count, (rank + 1) * count)

    def check(result, expected):
        assert np.array_equal(np.ravel(result), np.ravel(expected))

    check(comm.all_reduce(own.copy()), rows.sum(0))
    check(comm.all_gather(own), rows)
    check(comm.reduce_scatter(own), rows.sum(0)[block])
    check(comm.all_to_all(own), rows[:, block])
    check(comm.scan(own.copy()), rows[: rank + 1].sum(0))
    comm.barrier()
    counts = [1 + peer % 3 for peer in range(size)]
    for root in range(size):
        check(comm.broadcast(own.copy(), root), rows[root])
        check(
            comm.scatter(own if rank == root else None, root, out=own[block] * 0), rows[root, block]
        )
        total = comm.reduce(own.copy(), root=root)
        joined = comm.gather(own[: counts[rank]], root, counts=counts)
        if rank == root:
            check(total, rows.sum(0))
            check(joined, np.concatenate([row[:n] for row, n in zip(rows, counts, strict=True)]))


@pytest.mark.parametrize("hosts", [[0] * RANKS, [0, 1, 2] * 3 + [1]], ids=["one", "unequal"])
def test_a_host_proves_each_plan_once_and_all_roots_get_right_results(on_hosts, hosts):
    def body(comm):
        turns.PATIENCE_SECONDS = 60
        digests = record_proofs()
        for count in (1, 700):
            every_collective(comm, count)
        with comm.split(int(comm.rank == 0), -comm.rank) as child:
            every_collective(child, 3)
            assert stores() == 1
        return digests

    proofs = Counter(
        (host, digest)
        for host, digests in zip(hosts, on_hosts(body, hosts), strict=True)
        for digest in digests
    )
    assert set(proofs.values()) == {1}


def test_a_given_plan_is_proved_once_and_a_faulty_one_is_refused_by_all():
    def body(comm):
        turns.PATIENCE_SECONDS = 60
        digests, ring = record_proofs(), plait.build_plan("all_reduce", "ring", comm.size)
        total = comm.all_reduce(np.ones(50), algorithm=ring)
        with pytest.raises(plait.PlanError, match="not a correct all_reduce"):
            comm.all_reduce(total, algorithm=plait.Builder("all_reduce", comm.size).build())
        return len(digests), total[-1]

    proofs, totals = zip(*plait.spawn(body, RANKS), strict=True)
    assert (sum(proofs), set(totals)) == (1, {RANKS})


def test_ranks_that_disagree_on_the_root_get_an_error():
    def body(comm):
        with pytest.raises(plait.MismatchError, match="root"):
            comm.broadcast(np.zeros(4), 3 if comm.rank == 5 else 2)
        return True

    assert all(plait.spawn(body, RANKS))


def test_an_asynchronous_call_returns_before_any_peer_has_made_it():
    def body(comm):
        if comm.rank != 4:
            comm.recv_object(4)
        work = comm.all_reduce(data := np.ones(9000), async_op=True)
        for peer in set(range(comm.size)) - {4} if comm.rank == 4 else ():
            comm.send_object(None, peer)
        work.wait()
        return data[-1]

    assert plait.spawn(body, RANKS) == [RANKS] * RANKS


def test_the_others_plan_on_while_the_prover_is_stopped(tmp_path):
    def stop():
        (tmp_path / "proving").touch()
        signal.raise_signal(signal.SIGSTOP)

    def body(comm):
        turns.PATIENCE_SECONDS = 0.2
        pids = comm.all_gather_object(os.getpid())
        if comm.rank == 0:
            record_proofs(stop)
        while comm.rank and not (tmp_path / "proving").exists():
            time.sleep(0.01)
        work = comm.all_reduce(data := np.ones(9), async_op=True)
        while comm.rank == 1 and not work.done():
            os.kill(pids[0], signal.SIGCONT)
            time.sleep(0.01)
        work.wait()
        return data[-1]

    assert plait.spawn(body, RANKS) == [RANKS] * RANKS


def test_the_store_ends_with_its_communicators():
    def body(comm):
        child = comm.split(0)
        survivors = comm.shrink()
        every_collective(survivors, 2)
        comm.close()
        held = [stores()]
        for each in (child, survivors):
            each.close()
            held.append(stores())
        return held

    assert plait.spawn(body, RANKS) == [[2, 1, 0]] * RANKS

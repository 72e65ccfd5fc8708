"""Which waits fail, with the default timeout (made short here) and with the user's."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from namespaces import ip, two_hosts

import plait
from plait._runtime import process
from plait._runtime.settings import Patience

pytestmark = pytest.mark.usefixtures("forked_ranks")

PATIENCE, LATE = 2, 3.5


@pytest.fixture(params=["shm", "tcp"])
def impatient(request):
    """Like `plait.spawn`. The function gets two communicators with a short default timeout."""

    transport = request.param

    def start(world, body):
        world.close()
        process.HEARTBEAT_SECONDS = 0.15
        first = plait.init(transport=transport)
        second = first.split(0)
        for comm in (first, second):
            assert isinstance(comm.timeout, Patience)
            comm.all_to_all(np.zeros(comm.size))
            comm.timeout = Patience(PATIENCE)
        return body(first, second)

    return lambda body, ranks: plait.spawn(start, ranks, body)


def stall_of(call):
    with pytest.raises(plait.StallError) as caught:
        call()
    return str(caught.value)


def test_a_late_rank_is_waited_for_and_named_once(impatient, capfd):
    def body(comm, other):
        x = np.zeros(1)
        if comm.rank == 0:
            ctypes.PyDLL(None).usleep(int(LATE * 1e6))  # it even holds Python's lock
            other.send(x, 1)
        elif comm.rank == 1:
            other.recv(x, 0)
            comm.send(x, 2)
        elif comm.rank == 2:
            comm.recv(x, plait.ANY)
        return comm.all_reduce(1)

    assert impatient(body, 4) == [4] * 4
    lines = sorted(capfd.readouterr().err.splitlines())
    assert [line.split(" for ")[0] for line in lines] == [
        f"plait: rank {rank} has waited 2 s" for rank in (1, 2, 3)
    ]
    assert "for rank 0 in recv(tag 0), and goes on waiting" in lines[0]


def test_a_listening_thread_does_not_make_a_late_rank_a_waiting_one(impatient):
    def body(comm, _):
        with ThreadPoolExecutor() as pool:
            if comm.rank:
                pool.submit(comm.recv, np.zeros(1), 0)
                time.sleep(LATE)
            total = comm.all_reduce(1)
            comm.send(np.zeros(1), None if comm.rank else 1)
        return total

    assert impatient(body, 2) == [2, 2]


def test_a_cycle_raises_although_a_bystander_is_late(impatient):
    def body(comm, other):
        if comm.rank < 2:
            text = stall_of(lambda: comm.recv(np.zeros(1), 0) if comm.rank else comm.barrier())
            assert "the waits form a cycle" in text
            other.send(np.zeros(1), 2)
            return
        works = [other.recv(np.zeros(1), peer, async_op=True) for peer in (0, 1)]
        while not all(work.done() for work in works):
            time.sleep(0.05)

    impatient(body, 3)


def test_a_cycle_through_two_communicators_raises(impatient):
    def body(*comms):
        try:
            comms[comms[0].rank].barrier()
        except plait.PlaitError as error:
            comms[1 - comms[0].rank].abort()
            return type(error)

    assert plait.StallError in impatient(body, 2)


def test_a_stopped_rank_raises(impatient):
    def body(comm, _):
        pids = comm.all_gather(os.getpid())
        if comm.rank == 1:
            return os.kill(os.getpid(), signal.SIGSTOP)
        try:
            return stall_of(comm.barrier)
        finally:
            os.kill(pids[1], signal.SIGCONT)

    assert "rank 1 did not take part" in impatient(body, 2)[0]


@pytest.mark.parametrize("timeout", [Patience(PATIENCE), 1], ids=["default", "set"])
def test_other_traffic_hides_no_deadlock(impatient, timeout):
    def body(comm, _):
        comm.timeout, peer = timeout, 1 - comm.rank

        def chat():
            with suppress(plait.StallError):
                while True:
                    items = plait.Send(np.ones(9000), peer, 9), plait.Recv(np.ones(9000), peer, 9)
                    comm.batch_send_recv(items)
                    time.sleep(0.002)

        threading.Thread(target=chat).start()
        stall_of(lambda: comm.recv(np.zeros(1), plait.ANY if comm.rank else 1))

    impatient(body, 2)


def test_a_posted_receive_counts_its_time_from_the_wait(impatient):
    def body(comm, other):
        comm.timeout = 1
        if comm.rank == 2:
            return
        if comm.rank == 0:
            time.sleep(1.8)
            comm.send(np.ones(1), 1)
            other.recv(np.ones(1), 1)
            return
        stop, _unused = (comm.recv(np.zeros(1), peer, async_op=True) for peer in (0, 2))
        for _ in range(15):
            stop.done()
            time.sleep(0.1)
        assert stop.wait() == 0
        assert "recv(tag 1)" in stall_of(comm.recv(np.zeros(1), 0, 1, async_op=True).wait)
        other.send(np.ones(1), 0)

    impatient(body, 3)


def test_time_spent_suspended_does_not_count(impatient):
    def body(comm, other):
        comm.timeout = 1.5
        pids = " ".join(map(str, comm.all_gather(os.getpid())))
        if comm.rank == 0:
            script = f"sleep 0.2; kill -STOP {pids}; sleep 2.5; kill -CONT {pids}"
            subprocess.run(["sh", "-c", script], check=True)
            time.sleep(0.2)
        comm.barrier()

    impatient(body, 2)


def test_time_spent_suspended_does_not_count_at_start_up():
    def body(world):
        pids = " ".join(map(str, world.all_gather(os.getpid())))
        if world.rank == 1:
            script = f"sleep 0.2; kill -STOP {pids}; sleep 3.5; kill -CONT {pids}; sleep 0.2"
            subprocess.run(["sh", "-c", script], check=True)
        return plait.init(timeout=3).all_reduce(1)

    assert plait.spawn(body, 3) == [3] * 3


def test_the_default_can_be_saved_and_put_back():
    with plait.init() as comm:
        usual, comm.timeout = comm.timeout, 300
        assert not isinstance(comm.timeout, Patience)
        comm.timeout = usual
        assert isinstance(comm.timeout, Patience)
        assert comm.timeout == 300


ON_A_SLOW_LINK = """
import os, sys, time
import numpy as np, plait

comm = plait.init()
comm.all_to_all(np.zeros(3))
comm.timeout = 1
rank, x, word = comm.rank, np.full(1 << 20, comm.rank, np.uint8), np.zeros(1)

# The answer waits behind the large message, and rank 1 for a rank whose link is slow.
if rank == 0:
    comm.send(x, 2)
    comm.recv(word, 2)
    comm.send(word, 1)
elif rank == 1:
    comm.recv(word, 0)
else:
    comm.recv(x, 0)
    comm.send(word, 0)
comm.broadcast(x, 1, algorithm="star")
comm.barrier()
comm.broadcast(x, 0, algorithm="star")
assert (x == 1).all()
comm.close()
if rank == 0:
    os.system("ip link set front down")
"""


def test_bytes_on_a_slow_link_are_progress_and_close_delivers_them():
    with two_hosts() as (first, second):
        limit = "tc qdisc add dev front root tbf rate 4mbit burst 16k latency 100ms"
        ip("netns", "exec", first.namespace, *limit.split())
        job = {"WORLD_SIZE": "3", "MASTER_ADDR": first.address(), "MASTER_PORT": "29500"}
        ranks = [
            subprocess.Popen(
                [*host.prefix, sys.executable, "-c", ON_A_SLOW_LINK],
                env=os.environ | job | {"RANK": str(rank), "PLAIT_TOKEN": "a test's"},
            )
            for rank, host in enumerate((first, first, second))
        ]
        try:
            assert [rank.wait(120) for rank in ranks] == [0, 0, 0]
        finally:
            for rank in ranks:
                rank.kill()

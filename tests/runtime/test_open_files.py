"""Jobs under a low limit on open files, and with a full backlog."""

import contextlib
import os
import re
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import plait
from plait._runtime.endpoint import Endpoint
from plait._runtime.net import sockets

HARD_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[1]


def limited(soft, hard, program):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))\n"
    command = [sys.executable, "-c", limit + program]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def launching(ranks):
    return f"""
from plait._launch.launcher import LocalJob, ProcessSpec
with LocalJob([ProcessSpec(["/bin/echo", str(rank)], {{}}) for rank in range({ranks})]) as launch:
    launch.wait()
"""


def leave_free(count):
    """For good: the hard limit comes down too."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    taken = []
    with contextlib.suppress(OSError):
        while True:
            taken.append(os.dup(1))
    for _ in range(count):
        os.close(taken.pop())
    return taken


@pytest.mark.skipif(HARD_LIMIT < 2100, reason="the hard limit is too low")
def test_1024_processes_start_under_the_usual_soft_limit_with_two_descriptors_each():
    done = limited(1024, 2100, launching(1024))
    assert sorted(map(int, done.stdout.split())) == list(range(1024)), done.stderr


@pytest.mark.parametrize("program", [launching(40), "import plait; plait.spawn(print, 25)"])
def test_a_launcher_that_has_no_room_says_so_and_starts_nothing(program):
    done = limited(64, 64, program)
    assert "open files, but the limit is 64; raise `ulimit -n`" in done.stderr
    assert not done.stdout


@pytest.mark.usefixtures("forked_ranks")
def test_init_raises_the_soft_limit():
    def body(first):
        first.close()
        resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")), 200))  # noqa: PTH208
        return plait.init().all_reduce(1), resource.getrlimit(resource.RLIMIT_NOFILE)

    assert plait.spawn(body, 3) == [(3, (200, 200))] * 3


@pytest.mark.usefixtures("forked_ranks")
def test_the_first_rank_needs_two_descriptors_for_each_peer_and_the_others_one():
    def body(first):
        first.close()
        leave_free(7 + first.size * (1 if first.rank else 2))
        return plait.init().all_reduce(1)

    assert plait.spawn(body, 8) == [8] * 8


@pytest.mark.usefixtures("forked_ranks")
@pytest.mark.parametrize(("short", "free"), [(0, 4), (0, 10), (0, 14), (2, 3), (2, 8)])
def test_a_real_shortage_is_named_at_once_and_no_healthy_rank_is_blamed(short, free):
    def body(first):
        first.close()
        taken = leave_free(free) if first.rank == short else []
        try:
            plait.init(timeout=100).barrier()
        except plait.PlaitError as error:
            return error
        finally:
            for descriptor in taken:
                os.close(descriptor)

    started = time.monotonic()
    errors = plait.spawn(body, 6)
    assert time.monotonic() - started < 100
    assert f"rank {short} has too many open files for its limit of 128" in str(errors[short])
    for error in errors:
        assert f"rank {short} " in str(error) and not isinstance(error, plait.StallError)


@pytest.mark.usefixtures("forked_ranks")
@pytest.mark.parametrize("free", [10, 11, 12, 13])
def test_a_rank_that_is_late_for_the_second_rendezvous_blames_only_the_one_that_is_short(free):
    def body(first):
        first.close()
        taken = leave_free(free) if first.rank == 0 else []
        share_memory = Endpoint._share_memory

        def late(*arguments):
            time.sleep(1.2)
            return share_memory(*arguments)

        if first.rank == 2:
            Endpoint._share_memory = late
        try:
            plait.init(timeout=100).barrier()
        except plait.PlaitError as error:
            return str(error)
        finally:
            for descriptor in taken:
                os.close(descriptor)

    errors = plait.spawn(body, 6)
    assert "rank 0 has too many open files" in errors[2]
    assert [re.findall(r"rank \d", error) for error in errors] == [["rank 0"]] * 6


def test_a_full_backlog_is_on_this_host(monkeypatch):
    monkeypatch.setattr(sockets, "BACKLOG", 0)
    with sockets.listen_at(place := sockets.fresh_socket_name()), sockets.try_connect(place):
        assert sockets.is_here(place) and not sockets.is_deserted(place)
    assert not sockets.is_here(place)


@pytest.mark.parametrize("labels", [1, 2])
def test_ranks_that_overflow_a_backlog_share_their_host(monkeypatch, labels):
    monkeypatch.setattr(sockets, "BACKLOG", 0)
    written = []

    class SlowStore(dict):
        def __setitem__(self, key, value):
            super().__setitem__(key, value)
            written.append(value)
            time.sleep(0.2 if key == "plait/leader" else 0)  # The leader accepts nobody meanwhile.

    def body(rank):
        with plait.init(60, store=store, rank=rank, size=6, host=str(rank % labels)) as comm:
            return list(comm._endpoint.peer_table.topology.hosts)

    store = SlowStore()
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(body, range(6))) == [[rank % labels for rank in range(6)]] * 6
    assert not [value for value in written if b'"far": true' in value]

"""Calls, errors and bytes that must not vanish."""

import asyncio
import resource
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks")


@contextmanager
def little_memory():
    usual = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (8 << 20), usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)


class Hostile:
    def __init__(self, error):
        self.error = error

    def __dlpack_device__(self):
        raise self.error

    def __reduce__(self):
        raise self.error

    __dlpack__ = None


def test_any_exception_before_a_collective_uses_up_its_number():
    def body(world):
        x = np.zeros(10 << 20)

        def short_of_memory(call):
            def failing(comm):
                with little_memory():
                    call(comm)

            return call, failing, MemoryError

        def given(call, error):
            return lambda c: call(c, np.ones(2)), lambda c: call(c, Hostile(error)), type(error)

        for good, bad, kind in (
            short_of_memory(lambda c: c.all_gather(x)),
            short_of_memory(lambda c: c.reduce_scatter(x[::-1])),
            short_of_memory(lambda c: c.all_to_all(x, send_counts=[len(x) // 2] * 2)),
            short_of_memory(lambda c: c.broadcast_object(x, 0)),
            given(lambda c, y: c.all_reduce(y), KeyError()),
            given(lambda c, y: c.all_reduce(y, async_op=True).wait(), KeyboardInterrupt()),
            given(lambda c, y: c.all_gather_object(y), SystemExit()),
            (lambda c: c.barrier(), lambda c: c.barrier(misspelt=1), TypeError),
        ):
            with world.split(0) as comm:
                good(comm)  # so that the second time it is a repeated call
                if comm.rank:
                    with pytest.raises(kind):
                        bad(comm)
                with pytest.raises(plait.MismatchError, match="rank 1 refused it"):
                    good(comm)

    plait.spawn(body, 2)


def test_ranks_that_all_refuse_go_on_whatever_their_reasons():
    def body(comm):
        with pytest.raises(plait.ArgumentError):
            comm.gather_object(lambda: 0, 0) if comm.rank else comm.gather_object(0, -1)
        return comm.all_reduce(1)

    assert plait.spawn(body, 2) == [2, 2]


@pytest.mark.parametrize("looks", [False, True])
def test_close_reports_a_failed_send_unless_the_program_has_heard_of_it(transport, looks):
    def body(comm):
        if comm.rank == 0:
            work = comm.send(np.ones(1 << 20), 1, async_op=True)
            while not work.done():
                time.sleep(0.01)
            with pytest.raises(plait.PeerLostError, match="before receiving a message"):
                work.wait() if looks else comm.close()
            comm.close()

    plait.spawn(body, 2)


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError])
def test_no_callback_ends_the_progress_thread(error):
    def body(comm):
        if comm.rank:
            comm.barrier()
            for _ in range(2):
                comm.recv(np.empty(0), 0)
                comm.send(np.ones(100_000), 0)
            return True
        seen = []
        sys.excepthook = lambda kind, *_: seen.append(kind) or 1 / 0
        comm.barrier()
        for _ in range(2):
            work, called = comm.recv(np.empty(100_000), 1, async_op=True), threading.Event()
            work.add_done_callback(lambda _: (_ for _ in ()).throw(error))
            work.add_done_callback(lambda _, called=called: called.set())
            comm.send(np.empty(0), 1)
            assert called.wait(30)
        return seen == [error] * 2

    assert plait.spawn(body, 2) == [True, True]


@pytest.mark.parametrize("size", [256, 64 << 10])
def test_the_credit_holds_while_the_receiver_is_elsewhere(transport, size):
    def body(comm):
        other, x = comm.split(0), np.empty(size // 8, np.int64)
        comm.timeout = other.timeout = 30
        comm.barrier()
        # The first lot leaves some credit unrepaid.
        for count in ((900 << 10) // size, *[(4 << 20) // size] * 3):
            for number in range(count * (comm.rank == 0)):
                comm.send(np.full_like(x, number), 1)
            other.barrier()
            for number in range(count * (comm.rank == 1)):
                comm.recv(x, 0)
                assert x[0] == x[-1] == number
            other.barrier()

    plait.spawn(body, 3)

"""libfabric, beyond the tests that run on every transport."""

import os
import signal
import threading

import namespaces
import numpy as np
import pytest

import plait
from plait import _core
from plait._runtime.net import libraries

pytestmark = pytest.mark.usefixtures("forked_ranks")


def test_a_missing_library_is_named(monkeypatch):
    load = _core.load_libfabric
    monkeypatch.setattr(_core, "load_libfabric", lambda path: load(f"/absent/{path}"))
    with pytest.raises(plait.ArgumentError, match=r"'ofi'.*/absent/libfabric.*LD_LIBRARY_PATH"):
        libraries.load_libfabric.__wrapped__()


def test_a_missing_provider_is_named(libfabric, monkeypatch):
    monkeypatch.setenv("FI_PROVIDER", "absent")

    def body(comm):
        with pytest.raises(plait.ArgumentError, match="FI_PROVIDER=absent: no provider"):
            plait.init(transport="ofi")

    plait.spawn(body, 2)


def test_ctrl_c_interrupts_a_wait(libfabric):
    def body(first):
        comm = plait.init(transport="ofi")
        comm.barrier()
        if comm.rank == 0:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                comm.barrier()
        first.barrier()
        with pytest.raises(plait.PlaitError):
            comm.all_reduce(np.ones(10))

    plait.spawn(body, 2)


BETWEEN_HOSTS = """
import os, numpy as np, plait
comm = plait.init()
steps = np.arange(500_000)
assert (comm.all_reduce(steps.copy()) == 3 * steps).all()
print(comm._endpoint.peer_table.topology.hosts, flush=True)
comm.barrier()
if comm.rank == 1:
    os.kill(os.getpid(), 9)
try:
    comm.recv(steps, 1)
except plait.PeerLostError as error:
    with comm.shrink() as survivors:
        print(*error.ranks, survivors.all_reduce(1))
"""


def test_two_hosts_share_memory_within_and_outlive_a_rank(libfabric):
    with namespaces.two_hosts() as (first, second):
        for host in (first, second):
            host.await_carrier("back")
        variables = {"PLAIT_TRANSPORT": "ofi", "PLAIT_INTERFACE": "back"}
        results = namespaces.run_ranks([first, second, second], BETWEEN_HOSTS, **variables)
        survivor = ("(0, 1, 1)\n1 2", "")
        assert results == [survivor, ("(0, 1, 1)", ""), survivor]
        assert first.sent("bytes", "back") > 2_000_000 > first.sent("bytes", "front")

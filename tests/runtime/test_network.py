"""TCP: who may connect, what is listened on, and what the wire may say."""

import os
import socket
import struct
import time
from pathlib import Path

import numpy as np
import pytest

import plait
from plait import _core
from plait._runtime.bootstrap.peer_table import describe_topology
from plait._runtime.net import authentication, clock, connection, sockets
from plait._runtime.net.reactor import Reactor
from plait._system import memfd_create

pytestmark = pytest.mark.usefixtures("forked_ranks")


def tcp_sockets():
    """This process's: (local address as the kernel writes it, whether it listens)."""
    own = {os.path.realpath(fd).rpartition("/")[2] for fd in Path("/proc/self/fd").iterdir()}
    tables = Path("/proc/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [(row[1].split(":")[0], row[3] == "0A") for row in rows if f"socket:[{row[9]}]" in own]


def test_one_host_uses_no_tcp():
    assert plait.spawn(lambda comm: (comm.all_reduce(1), tcp_sockets()), 2) == [(2, [])] * 2


def test_tcp_on_one_host_listens_on_loopback_and_opens_links_when_needed(monkeypatch):
    monkeypatch.setenv("PLAIT_TRANSPORT", "tcp")

    def body(comm):
        time.sleep(1 if comm.rank == 0 else 0)
        counts = [len(tcp_sockets())]
        time.sleep(0 if comm.rank == 0 else 3)
        for algorithm in ("ring", "two_shot"):
            comm.all_reduce(np.ones(100), algorithm=algorithm)
            counts.append(len(tcp_sockets()))
            comm.all_reduce(np.ones(100), algorithm="ring")
        return counts, {address for address, _ in tcp_sockets()}

    (idle, ring, mesh), addresses = plait.spawn(body, 6)[0]
    assert (ring - idle, mesh - idle, addresses) == (2, 5, {"0100007F"})


def test_strangers_disturb_nothing(monkeypatch):
    monkeypatch.setenv("PLAIT_TRANSPORT", "tcp")

    def body(comm):
        address = comm._endpoint.peer_table.addresses[1 - comm.rank]
        silent = [
            socket.create_connection(address) for _ in range(connection.MAX_UNAUTHENTICATED + 20)
        ]
        for noise in (b"GET / HTTP/1.1\r\n\r\n" * 9, bytes(4096), b""):
            with socket.create_connection(address) as stray:
                stray.sendall(noise)
        with pytest.raises(authentication.WrongSecretError):
            Reactor().run(connection.call(address, b"a guess", clock.now() + 30))
        total = comm.all_reduce(np.ones(100_000)).sum()  # the data link opens only now
        for each in silent:
            each.close()
        return total

    assert plait.spawn(body, 2) == [200_000] * 2


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_is_turned_away():
    listener, served, reactor = sockets.listen_at(sockets.fresh_socket_name()), [], Reactor()

    async def serve(guest, hello):
        served.append(hello["user"])
        guest.close()

    reactor.spawn(connection.admit(reactor, listener, b"", serve))
    with socket.socket(socket.AF_UNIX) as stranger, socket.socket(socket.AF_UNIX) as friend:
        for user, caller in ((65534, stranger), (0, friend)):
            os.seteuid(user)
            try:
                caller.connect(listener.getsockname())
            finally:
                os.seteuid(0)
            reactor.run(connection.Connection(caller).send({"user": user}))
        while not served:
            reactor.step()
    reactor.cancel_all()
    assert served == [0]


WRITE, SIGNAL, EAGER, DATA, ACCEPT = 5, 6, 0, 3, 2


@pytest.mark.parametrize(
    ("kind", "number", "size", "text"),
    [
        (WRITE, 8192, 1, "leaves the staging area"),
        (WRITE, 2**64 - 8, 16, "leaves the staging area"),
        (WRITE, 8, 2**64 - 4, "leaves the staging area"),
        (SIGNAL, 16, 0, "flag that does not exist"),
        (EAGER, 0, 2**40, "oversized"),
        (DATA, 7, 8, "does not exist"),
        (ACCEPT, 7, 0, "does not exist"),
        (99, 0, 0, "no known kind"),
    ],
)
def test_what_the_wire_says_is_checked(kind, number, size, text):
    process, layout = _core.Process(), _core.Layout(1, flags=8, half_bytes=4096, pipe_bytes=4096)
    with open(memfd_create("segment"), "wb") as segment:  # noqa: PTH123
        segment.truncate(layout.bytes)
        engine = _core.Engine(process, 0, layout, segment.fileno(), [process.heap_fd, -1], False, 1)
    ours, theirs = socket.socketpair()
    engine.attach(1, ours.detach())
    with theirs:
        theirs.sendall(struct.pack("IIqQQ40x", kind, 0, 0, number, size))
        assert text in engine.snapshot().fault
    engine.stop("")


def test_ranks_that_cannot_share_memory_are_refused_by_the_shm_transport():
    def body(comm):
        with pytest.raises(plait.ArgumentError, match="shares no memory with rank 1"):
            plait.init(transport="shm", host=str(comm.rank))

    plait.spawn(body, 2)


def card(cpus, node=None, label=None, quota=None, machine_ranks=0):
    known = {"node": node, "label": label, "quota": quota, "machine_ranks": machine_ranks}
    return known | {"cpus": f"{cpus:x}", "cache": 1 << 20, "threads": 1}


@pytest.mark.parametrize(
    ("cards", "machines", "hosts", "nodes", "crowding"),
    [
        ([card(1, 0), card(4, 1), card(2, 0), card(8, 1)], [0] * 4, [0] * 4, [0, 1, 0, 1], 1),
        ([card(1, 0), card(15), card(4, 1)], [0] * 3, [0] * 3, [0] * 3, 1),
        (
            [card(3, 0), card(1, 0), card(3, 0), card(3, 0)],
            [0, 1, 0, 0],
            [0, 1, 0, 0],
            [0, 1, 0, 0],
            1.5,
        ),
        ([card(255, quota=2.0)] * 8, [0] * 8, [0] * 8, [0] * 8, 4),
        ([card(3, label="b"), card(3, label="a")] * 2, [0] * 4, [0, 1, 0, 1], [0, 1, 0, 1], 2),
        ([card(3, machine_ranks=6)] * 2, [0] * 2, [0] * 2, [0] * 2, 3),
    ],
)
def test_described_topologies(cards, machines, hosts, nodes, crowding):
    assert describe_topology(cards, machines)[:3] == (tuple(hosts), tuple(nodes), crowding)

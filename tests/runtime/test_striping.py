"""Links of several connections, and the choice of an interface."""

from pathlib import Path

import namespaces
import pytest
from namespaces import run_ranks

import plait
from plait import _core
from plait._runtime.net.interfaces import Interface, choose, interface_address

PRELUDE = """
import contextlib, os, socket, time, numpy as np, plait

def connections():
    '''Each with the number of bytes that it has received, from few to many.'''
    found = []
    files = {os.path.realpath(f"/proc/self/fd/{fd}"): int(fd) for fd in os.listdir("/proc/self/fd")}
    for fd in [fd for name, fd in files.items() if "socket:" in name]:
        with contextlib.suppress(OSError):  # it has been closed since
            each = socket.socket(fileno=os.dup(fd))
            listens = each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
            if each.family == socket.AF_INET and not listens:
                info = each.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)
                found.append((int.from_bytes(info[128:], "little"), each))
    return sorted(found, key=lambda pair: pair[0])

def busy():
    return [each for received, each in connections() if received > 200_000]

steps = np.arange(500_001)
def all_reduce(turn):
    assert (comm.all_reduce(steps + turn) == comm.size * (steps + turn)).all()

def message(turn):
    if comm.rank:
        comm.send(steps + turn, 0)
        comm.send(np.array([turn]), 0)
    else:
        large, small = np.empty_like(steps), np.empty(1, int)
        comm.recv(large, 1)
        comm.recv(small, 1)
        assert (large == steps + turn).all() and small[0] == turn

def until_striped(step):
    for turn in range(100):
        step(turn)
        if comm.all_reduce(int(comm.rank == 0 and len(busy()) >= 4)):
            return
    raise AssertionError("the link is not striped")
"""


@pytest.fixture
def capped():
    with namespaces.two_hosts() as hosts:
        for host in hosts:
            host.limit_flows("250mbit", classes=8)
        yield hosts


@pytest.mark.parametrize(
    ("step", "encryption", "ranks"),
    [("all_reduce", "on", 2), ("message", "on", 2), ("all_reduce", "off", 4)],
)
def test_capped_flows_are_striped_but_only_for_large_transfers(capped, step, encryption, ranks):
    program = f"""{PRELUDE}
with plait.init() as comm:
    comm.barrier()
    time.sleep(0.2)  # both ranks may have dialled, and one connection is about to be closed
    before = len(connections())
    for turn in range(200):
        comm.barrier()
    assert len(connections()) == before
    until_striped({step})
    for turn in range(5):
        {step}(turn)
    print(len(connections()) - before)
    comm.barrier()
"""
    results = run_ranks(capped * (ranks // 2), program, PLAIT_ENCRYPTION=encryption)
    assert [error for _, error in results] == [""] * ranks
    if ranks == 2:
        assert [int(added) for added, _ in results] == [_core.MAX_LANES - 1] * 2


def test_a_process_that_has_its_share_of_lanes_goes_on_with_one(capped):
    program = f"""{PRELUDE}
from plait._runtime.health import data_links
while os.environ["RANK"] == "1" and data_links._striped_links.acquire(blocking=False):
    pass
with plait.init() as comm:
    for turn in range(4):
        all_reduce(turn)
    print(len(busy()))
    comm.barrier()
"""
    assert run_ranks(capped, program) == [("1", "")] * 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("busy()[0].shutdown(socket.SHUT_RDWR)", "link between rank 0 and rank 1 was cut"),
        ("os.kill(os.getpid(), 9)", "rank 0 died"),
    ],
    ids=["a lane is cut", "a rank is killed"],
)
def test_a_failure_on_a_striped_link_is_reported(capped, fault, words):
    program = f"""{PRELUDE}
with plait.init() as comm:
    until_striped(all_reduce)
    if comm.rank == 0:
        {fault}
    for turn in range(100):
        all_reduce(turn)
"""
    error = run_ranks(capped, program)[1][1]
    assert "PeerLostError" in error
    assert words in error


def test_a_changed_byte_on_a_further_lane_is_an_error(capped):
    program = f"""{PRELUDE}
import relay
with plait.init() as comm:
    comm.barrier()
    relay.change_a_bit(f"10.201.1.{{comm.rank + 1}}", 30_000)
    for turn in range(100):
        all_reduce(turn)
"""
    for _, error in run_ranks(capped, program, PYTHONPATH=str(Path(namespaces.__file__).parent)):
        assert "link between rank 0 and rank 1 was cut (TLS" in error


INTERFACES = [
    Interface("lo", "127.0.0.1", True),
    Interface("docker0", "172.17.0.1", True),
    Interface("eth0", "10.0.0.1", False),
    Interface("eth10", "10.0.10.1", True),
    Interface("eth1", "10.0.1.1", True),
    Interface("ib0", "fd00::1", True),
]


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ("eth1", "eth1"),
        ("eth0", "eth0"),
        ("eth", "eth10"),
        ("eth0, ib", "ib0"),
        ("wlan,ib,eth", "ib0"),
        ("=eth,eth1", "eth1"),
        ("=eth", None),
        ("^eth", "ib0"),
        ("^=eth,eth10", "eth1"),
        ("^eth,ib", "docker0"),
        ("^eth,ib,docker", "lo"),
        ("^eth,ib,docker,lo", None),
        ("^", None),
        (",", None),
    ],
)
def test_the_choice_of_an_interface(setting, name):
    chosen = choose(setting, INTERFACES)
    assert (chosen and chosen.name) == name


def test_addresses_and_this_hosts_interfaces():
    settings = ["10.1.2.3", "fd00::7", "lo", "=absent,lo"]
    assert list(map(interface_address, settings)) == [*settings[:2], "127.0.0.1", "127.0.0.1"]
    with pytest.raises(plait.ArgumentError, match=r"PLAIT_INTERFACE\) is 'absent'.*\(lo"):
        interface_address("absent")

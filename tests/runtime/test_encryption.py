"""TLS: the sessions on their own, and jobs between two network namespaces."""

import re
import subprocess
import sys
from pathlib import Path

import namespaces
import pytest
from namespaces import ip, run_ranks

import plait
from plait import _core
from plait._runtime.net import libraries, tls

KEY = bytes(range(32))
PSK_KEY_EXCHANGE_MODES, ONLY_PSK_DHE_KE = b"\0\x2d", b"\0\2\1\1"


def shake_hands(server_key=KEY, suite=tls.AES):
    """Returns both sessions, and the client's first flight."""
    server = tls.new_session(server_key, True)
    client = _core.TlsSession(KEY, False, suite)
    assert not client.handshake()
    server.feed(hello := client.take_outgoing())
    assert not server.handshake()
    client.feed(server.take_outgoing())
    assert client.handshake()
    server.feed(client.take_outgoing())
    assert server.handshake()
    return client, server, hello


def test_keys_are_fresh_and_no_handshake_without_a_key_exchange_is_offered():
    records = set()
    for _ in range(2):
        client, _, hello = shake_hands()
        assert PSK_KEY_EXCHANGE_MODES + ONLY_PSK_DHE_KE in hello
        client.encrypt(b"the same words")
        records.add(client.take_outgoing())
    assert len(records) == 2


def test_another_key_is_refused():
    with pytest.raises(_core.TlsError, match="binder"):
        shake_hands(bytes(32))


@pytest.mark.parametrize("suite", [tls.AES, tls.CHACHA])
def test_no_changed_byte_of_a_record_gives_data_or_looks_like_a_lost_peer(suite):
    for offset in range(len(b"words") + 22):
        client, server, _ = shake_hands(suite=suite)
        client.encrypt(b"words")
        client.encrypt(bytes(1000))  # for a length that has grown
        records = bytearray(client.take_outgoing())
        records[offset] ^= 1
        server.feed(bytes(records))
        with pytest.raises(_core.TlsError) as caught:
            server.decrypt(100)
        assert not isinstance(caught.value, ConnectionError)


def test_a_long_session_changes_its_keys():
    client, server, _ = shake_hands()
    lengths = []
    for _ in range(70_000):
        client.encrypt(b"x")
        server.feed(records := client.take_outgoing())
        lengths.append(len(records))
        assert server.decrypt(2) == b"x"
    assert sum(length > lengths[0] for length in lengths) == 1


def test_a_system_without_openssl_is_told_so(monkeypatch):
    def fail(path):
        raise RuntimeError(f"{path}: no such file")

    monkeypatch.setattr(_core, "load_openssl", fail)
    with pytest.raises(plait.PlaitError, match=r"needs OpenSSL 1\.1\.1.*no such file"):
        libraries.load_openssl.__wrapped__()


def test_one_host_loads_neither_libssl_nor_libfabric():
    program = "import plait; plait.init().all_reduce(1); print(open('/proc/self/maps').read())"
    command = [sys.executable, "-m", "plait", "run", "-n", "2", "--simulate-hosts", "2"]
    maps = subprocess.check_output([*command, sys.executable, "-c", program], text=True, timeout=60)
    assert "_core" in maps
    assert not re.search("libssl|libfabric", maps)


@pytest.fixture
def hosts():
    with namespaces.two_hosts() as pair:
        yield pair


# Rank 0 captures its host's cable from before the start, and counts what it can read there.
CAPTURED = """
import os, socket, numpy as np, plait
SO_RCVBUFFORCE, ALL_PROTOCOLS, WORDS = 33, 3, b"for our eyes only"
capture = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
capture.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
capture.bind(("front", ALL_PROTOCOLS))
capture.setblocking(False)

class Store:
    def set(self, key, value):
        path = os.environ["STORE"] + "/" + key.replace("/", "-")
        with open(path + ".new", "wb") as file:
            file.write(value)
        os.rename(path + ".new", path)
    def get(self, key):
        with open(os.environ["STORE"] + "/" + key.replace("/", "-"), "rb") as file:
            return file.read()

with plait.init(store=Store() if "STORE" in os.environ else None) as world:
    with world.split(0, -world.rank) as child:
        for comm in (world, child):
            for length in (1, 30_000):
                array = np.frombuffer(WORDS * length, np.uint8)
                assert (comm.all_reduce(array.copy(), op="max") == array).all()
                if comm.rank:
                    assert comm.recv_object(0) == WORDS * length
                else:
                    comm.send_object(WORDS * length, 1)
    assert world.agree(True)
packets = b""
try:
    while True:
        packets += capture.recv(1 << 17)
except BlockingIOError:
    print(len(packets) > 2_000_000, WORDS in packets, b'"rank"' in packets)
"""


@pytest.mark.parametrize("start", ["token", "store", "IPv6", "off"])
def test_what_a_capture_shows(hosts, start, tmp_path):
    for host in hosts:
        address = f"fd00:201::{host.number}/64"
        if start == "IPv6":
            ip("-n", host.namespace, "address", "flush", "dev", "front")
            ip("-n", host.namespace, "address", "add", address, "dev", "front", "nodad")
    variables = {
        "token": {},
        "store": {"STORE": str(tmp_path), "PLAIT_TOKEN": "", "PLAIT_INTERFACE": "^back"},
        "IPv6": {"MASTER_ADDR": "fd00:201::1", "PLAIT_INTERFACE": "fro"},
        "off": {"PLAIT_ENCRYPTION": "off"},
    }[start]
    assert run_ranks(hosts, CAPTURED, **variables) == [(f"True {start == 'off'} False", "")] * 2


@pytest.mark.parametrize("plain_rank", [0, 1])
def test_ranks_must_agree_on_encryption(hosts, plain_rank):
    own = [{"PLAIT_ENCRYPTION": "off" if rank == plain_rank else ""} for rank in (0, 1)]
    for _, error in run_ranks(hosts, "import plait; plait.init()", *own):
        assert re.match(r"plait\.\S*MismatchError: .*PLAIT_ENCRYPTION", error)


CHANGED = """
import os, time, numpy as np, plait, relay
chosen = iter(eval(os.environ["CHOSEN"]))
if os.environ["RANK"] == "1":
    relay.change_a_bit("10.201.1.2", int(os.environ["OFFSET"]), lambda: next(chosen, False))
with plait.init() as comm:
    time.sleep(0 if comm.rank else 0.3)  # so that it is rank 1 that dials the data link
    steps = np.arange(100_000)
    for _ in range(20):
        assert (comm.all_reduce(steps.copy()) == 2 * steps).all()
"""


@pytest.mark.parametrize(
    ("chosen", "offset"),
    [([True], 400), ([False, True], 60), ([False, False, True], 1_000_000)],
    ids=["rendezvous", "handshake of the control plane", "data"],
)
def test_a_changed_byte_is_an_error_that_names_the_link(hosts, chosen, offset):
    support = str(Path(namespaces.__file__).parent)
    results = run_ranks(hosts, CHANGED, CHOSEN=str(chosen), OFFSET=str(offset), PYTHONPATH=support)
    assert all(re.match(r"plait\.\S*PeerLostError: .*rank 1", error) for _, error in results)
    assert "link between rank 0 and rank 1 was cut (TLS" in results[1][1]

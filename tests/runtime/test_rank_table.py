import json
import re

import pytest

from plait import ArgumentError
from plait._runtime.bootstrap.rank_table import Placement, read_rank_table

PLACEMENTS = [
    Placement("oak", "fd00::3", None),
    Placement("elm", "127.0.0.5", 42000),
    Placement("elm", "127.0.0.5", 42001),
]


def table(changes=None):
    """A valid table, but for `changes`: paths such as "server_list.0.host_ip", and their values."""
    elm = [
        {"device_id": "0", "rank_id": "2", "device_ip": "127.0.1.1", "host_port": "42001"},
        {"device_id": "1", "rank_id": "1", "device_ip": "127.0.1.2", "host_port": "42000"},
    ]
    oak = [{"device_id": "0", "rank_id": "0", "device_ip": "fd00:0::3"}]
    servers = [
        {"server_id": "elm", "host_ip": "127.0.0.5", "device": elm},
        {"server_id": "oak", "device": oak},
    ]
    whole = {"status": "completed", "version": "1.0", "server_count": "2", "server_list": servers}
    for path, value in (changes or {}).items():
        *steps, key = path.split(".")
        entry = whole
        for step in steps:
            entry = entry[int(step) if step.isdecimal() else step]
        entry[key] = value
    return json.dumps(whole, indent=2)


def pods(*members):
    listed = [
        {"super_pod_id": str(index), "server_list": [{"server_id": name}]}
        for index, name in enumerate(members)
    ]
    return {"version": "1.2", "super_pod_list": listed}


ELM, OAK = "server_list.0.device.0", "server_list.1.device.0"
INTERLEAVED = {f"{OAK}.rank_id": "1", "server_list.0.device.1.rank_id": "0"}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "table.json").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_rank_table(tmp_path / "table.json")

    return read


@pytest.mark.parametrize(
    "text",
    [
        table(),
        "\ufeff" + table().replace("\n", "\r\n"),
        table().encode("utf-16"),
        re.sub(r'"(\d+|1\.0)"', r"\1", table()),
        table({"server_list.1.host_ip": "", f"{OAK}.host_port": None, "board_id": "0x20"}),
        table(pods("elm", "oak") | {f"{ELM}.super_device_id": "4194304"}),
    ],
    ids=["plain", "bom-crlf", "utf-16", "unquoted", "empty-and-unknown", "1.2"],
)
def test_placements_are_in_rank_order(read, text):
    assert read(text) == PLACEMENTS


def test_version_1_2_lets_servers_interleave(read):
    hosts = [each.host for each in read(table(INTERLEAVED | {"version": "1.2"}))]
    assert hosts == ["elm", "oak", "elm"]


def test_one_server_needs_no_address(read):
    server = {"server_id": "elm", "device": [{"device_id": "0", "rank_id": "0"}]}
    assert read(table({"server_count": "1", "server_list": [server]})) == [("elm", None, None)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": "2.0"}, "version is '2.0'; allowed: 1.0 or 1.2"),
        ({"version": None}, "version is missing"),
        ({"status": "initializing"}, "status is 'initializing'; allowed: completed"),
        ({"server_count": "3"}, "server_count is '3'; allowed: 2, the length of server_list"),
        ({"server_list": []}, "server_list is []; allowed: a list of one or more"),
        ({"server_list": ["elm"]}, "server_list[0] is 'elm'; allowed: an object"),
        ({"server_list.1.server_id": "elm"}, "but server_list[0].server_id has the same"),
        ({"server_list.1.server_id": "x" * 65}, "allowed: a name of 1 to 64 characters"),
        ({"server_list.0.host_ip": "::1"}, "host_ip is '::1'; allowed: an IPv4 address"),
        ({"server_list.1.device": [{}] * 1023}, "it lists 1025 ranks; allowed: at most 1024"),
        ({f"{OAK}.rank_id": "3"}, "device[0].rank_id is '3'; allowed: an integer from 0 to 2"),
        ({f"{OAK}.rank_id": "2"}, "but server_list[0].device[0].rank_id has the same"),
        ({f"{OAK}.rank_id": 0.5}, "rank_id is '0.5'"),
        ({f"{OAK}.rank_id": False}, "rank_id is False"),
        ({f"{OAK}.device_id": None}, "server_list[1].device[0].device_id is missing"),
        ({f"{ELM}.device_id": "1"}, "device[1].device_id is '1'; allowed: a value of its own"),
        ({f"{OAK}.device_ip": None}, "since there are several servers"),
        ({f"{OAK}.device_ip": "oak"}, "device_ip is 'oak'; allowed: an IPv4 or IPv6 address"),
        ({f"{ELM}.device_ip": "fd00::3"}, "but server_list[0].device[0].device_ip has the same"),
        ({f"{ELM}.host_port": "42000"}, "host_port is '42000'; allowed: a value of its own"),
        ({f"{ELM}.host_port": "0"}, "host_port is '0'; allowed: an integer from 1 to 65535"),
        ({f"{ELM}.device_port": "65536"}, "device_port is '65536'"),
        (INTERLEAVED, "server 'elm' has the ranks [0, 2]; allowed in version 1.0: consecutive"),
        (pods("elm", "ash"), "super_pod_list[1].server_list[0].server_id is 'ash'"),
        (pods("elm", "elm"), "but super_pod_list[0].server_list[0].server_id has the same"),
    ],
)
def test_a_broken_rule_is_named_with_its_place(read, changes, message):
    with pytest.raises(ArgumentError, match=r"^rank table .*table\.json: ") as caught:
        read(table(changes))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": "1.0",\n}', "not valid JSON: .* line [12]"),
        (b'{"version": "\xff"}', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "the top level is"),
        ('{"version": "1.0", "version": "1.2"}', "the key 'version' twice"),
        ('{"status": "completed", "group_list": []}', "legacy form"),
        (" " * (17 << 20), "too large; allowed: 16 MiB"),
    ],
    ids=["comma", "bytes", "deep", "list", "twice", "legacy", "large"],
)
def test_other_files_are_refused(read, text, message):
    with pytest.raises(ArgumentError, match=message):
        read(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ArgumentError, match=r"absent\.json: cannot be read: No such file"):
        read_rank_table(tmp_path / "absent.json")

"""HCCL's rank table, versions 1.0 and 1.2: which ranks share a host, and where each listens."""

import json
import os
import re
import reprlib
from collections.abc import Hashable
from typing import Any, NamedTuple, NoReturn

from plait._runtime.bootstrap.environment import MAX_PORT, MAX_RANKS
from plait.errors import ArgumentError

VERSIONS = ("1.0", "1.2")
MAX_FILE_BYTES = 16 << 20
MAX_NAME_LENGTH = 64
MAX_DEVICE_ID = (1 << 32) - 1


class Placement(NamedTuple):
    host: str
    address: str | None
    port: int | None


def read_rank_table(path: str | os.PathLike[str]) -> list[Placement]:
    """Each rank's placement, in rank order."""
    try:
        return _placements(_Entry(_load(path), ""))
    except ArgumentError as error:
        raise ArgumentError(f"rank table {os.fspath(path)}: {error}") from None


def _load(path: str | os.PathLike[str]) -> object:
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ArgumentError(f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ArgumentError(f"the file is too large; allowed: {MAX_FILE_BYTES >> 20} MiB")
    try:
        # Numbers stay text, which is how the format writes them.
        return json.loads(data, parse_int=str, parse_float=str, object_pairs_hook=_fields)
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ArgumentError(f"not valid JSON: {error}") from None


def _fields(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields:
            raise ArgumentError(f"one object has the key {key!r} twice; allowed: once")
        fields[key] = value
    return fields


class _Entry:
    """An object of the table, and its place there. A field that is null or "" counts as absent."""

    def __init__(self, fields: Any, place: str) -> None:
        if not isinstance(fields, dict):
            raise ArgumentError(
                f"{place or 'the top level'} is {reprlib.repr(fields)}; allowed: an object"
            )
        self._fields = {
            key: value.strip() if isinstance(value, str) else value for key, value in fields.items()
        }
        self._prefix = place and f"{place}."

    def has(self, key: str) -> bool:
        return self._fields.get(key) not in (None, "")

    def refuse(self, key: str, allowed: str) -> NoReturn:
        shown = reprlib.repr(self._fields[key]) if self.has(key) else "missing"
        raise ArgumentError(f"{self._prefix}{key} is {shown}; allowed: {allowed}")

    def word(self, key: str, words: tuple[str, ...]) -> str:
        if self._fields.get(key) not in words:
            self.refuse(key, " or ".join(words))
        return str(self._fields[key])

    def name(self, key: str) -> str:
        value = self._fields.get(key)
        if not isinstance(value, str) or not 1 <= len(value) <= MAX_NAME_LENGTH:
            self.refuse(key, f"a name of 1 to {MAX_NAME_LENGTH} characters")
        return value

    def number(self, key: str, low: int, high: int) -> int:
        match = re.fullmatch(r"(\d{1,20})(\.0+)?", str(self._fields.get(key)))
        if not match or not low <= int(match[1]) <= high:
            self.refuse(key, f"an integer from {low} to {high}")
        return int(match[1])

    def port(self, key: str) -> int | None:
        return self.number(key, 1, MAX_PORT) if self.has(key) else None

    def address(self, key: str, *, ipv6: bool = True) -> str | None:
        from ipaddress import IPv4Address, ip_address

        if not self.has(key):
            return None
        try:
            return str((ip_address if ipv6 else IPv4Address)(str(self._fields[key])))
        except ValueError:
            self.refuse(key, "an IPv4 or IPv6 address" if ipv6 else "an IPv4 address")

    def entries(self, key: str) -> list["_Entry"]:
        items = self._fields.get(key)
        if not isinstance(items, list) or not items:
            self.refuse(key, "a list of one or more objects")
        return [_Entry(item, f"{self._prefix}{key}[{index}]") for index, item in enumerate(items)]

    def claim(self, key: str, value: Hashable, taken: dict[Hashable, str]) -> None:
        """Refuse a value that this field has in another entry."""
        if value is not None and (key, value) in taken:
            self.refuse(key, f"a value of its own, but {taken[key, value]} has the same")
        taken[key, value] = self._prefix + key


def _placements(table: _Entry) -> list[Placement]:
    if table.has("group_list") and not table.has("server_list"):
        raise ArgumentError("it has the legacy form, with group_list; allowed: version 1.0 or 1.2")
    version = table.word("version", VERSIONS)
    table.word("status", ("completed",))
    servers = table.entries("server_list")
    if table.number("server_count", 1, MAX_RANKS) != len(servers):
        table.refuse("server_count", f"{len(servers)}, the length of server_list")
    size = sum(len(server.entries("device")) for server in servers)
    if size > MAX_RANKS:
        raise ArgumentError(f"it lists {size} ranks; allowed: at most {MAX_RANKS}")

    placements: dict[int, Placement] = {}
    taken: dict[Hashable, str] = {}
    for server in servers:
        here = _read_server(server, size, taken, alone=len(servers) == 1)
        if version == "1.0" and max(here) - min(here) >= len(here):
            raise ArgumentError(
                f"server {server.name('server_id')!r} has the ranks {reprlib.repr(sorted(here))}; "
                "allowed in version 1.0: consecutive ranks"
            )
        placements |= here
    if version == "1.2" and table.has("super_pod_list"):
        _check_super_pods(table, {placement.host for placement in placements.values()})
    return [placements[rank] for rank in range(size)]


def _read_server(
    server: _Entry, size: int, taken: dict[Hashable, str], *, alone: bool
) -> dict[int, Placement]:
    host = server.name("server_id")
    server.claim("server_id", host, taken)
    host_ip = server.address("host_ip", ipv6=False)
    placements = {}
    taken_here: dict[Hashable, str] = {}
    for device in server.entries("device"):
        device.claim("device_id", device.number("device_id", 0, MAX_DEVICE_ID), taken_here)
        rank = device.number("rank_id", 0, size - 1)
        device.claim("rank_id", rank, taken)
        device_ip = device.address("device_ip")
        if device_ip is None and not alone:
            device.refuse("device_ip", "an IPv4 or IPv6 address, since there are several servers")
        device.claim("device_ip", device_ip, taken)
        port = device.port("host_port")
        device.claim("host_port", port, taken_here)
        # Of no use to a CPU, but a table that is wrong here is not the one its author meant.
        device.port("device_port")
        device.port("backup_device_port")
        device.address("backup_device_ip")
        if device.has("super_device_id"):
            device.number("super_device_id", 0, MAX_DEVICE_ID)
        placements[rank] = Placement(host, host_ip or device_ip, port)
    return placements


def _check_super_pods(table: _Entry, hosts: set[str]) -> None:
    taken: dict[Hashable, str] = {}
    for pod in table.entries("super_pod_list"):
        pod.claim("super_pod_id", pod.name("super_pod_id"), taken)
        for member in pod.entries("server_list"):
            if member.name("server_id") not in hosts:
                member.refuse("server_id", "the id of a server in the table's server_list")
            member.claim("server_id", member.name("server_id"), taken)

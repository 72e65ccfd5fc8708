"""PLAIT_INTERFACE: an address, or a choice among the interfaces as in NCCL_SOCKET_IFNAME."""

import fcntl
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from plait._runtime.net.sockets import is_loopback
from plait.errors import ArgumentError

_SIOCGIFFLAGS, _SIOCGIFADDR = 0x8913, 0x8915
_IFF_UP = 1
_LINK_SCOPE = "20"
# They lead to no other host, so they are taken last.
_BRIDGES = ("docker", "virbr")


class Interface(NamedTuple):
    name: str
    address: str
    is_up: bool


def interface_address(setting: str) -> str:
    """The address to listen on."""
    if _is_address(setting):
        return setting
    # An alias such as eth0:1 is in no list of interfaces.
    names = [name for _, name in socket.if_nameindex()] + _patterns(setting)
    interfaces = [each for each in map(_look_up, dict.fromkeys(names)) if each]
    if chosen := choose(setting, interfaces):
        return chosen.address
    raise ArgumentError(
        f"interface (PLAIT_INTERFACE) is {setting!r}; allowed: an IP address, or a list of names "
        "or prefixes, perhaps after ^ or =, that leaves an interface with an address "
        f"({', '.join(each.name for each in interfaces)})"
    )


def choose(setting: str, interfaces: Sequence[Interface]) -> Interface | None:
    """Earlier entries of a list win, and a whole name wins over longer ones that begin with it."""
    is_exact, patterns = setting.removeprefix("^").startswith("="), _patterns(setting)
    usable = sorted(
        (each for each in interfaces if each.is_up),
        key=lambda each: (is_loopback(each.address), each.name.startswith(_BRIDGES)),
    )

    def matches(interface: Interface, pattern: str) -> bool:
        return interface.name == pattern if is_exact else interface.name.startswith(pattern)

    if setting.startswith("^"):
        found = [each for each in usable if not any(matches(each, it) for it in patterns)]
    else:
        found = []
        for pattern in patterns:
            named = [each for each in interfaces if each.name == pattern]
            found += named + [each for each in usable if matches(each, pattern)]
        found.sort(key=lambda each: not each.is_up)
    return found[0] if found and patterns else None


def _patterns(setting: str) -> list[str]:
    entries = setting.removeprefix("^").removeprefix("=").split(",")
    return [entry.strip() for entry in entries if entry.strip()]


def _is_address(setting: str) -> bool:
    is_ipv6 = setting.count(":") > 1 and "," not in setting
    return is_ipv6 or setting.replace(".", "").isdecimal()


def _look_up(name: str) -> Interface | None:
    """None unless it has an address. IPv4 comes first."""
    request = struct.pack("40s", name.encode())
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        try:
            (flags,) = struct.unpack_from("H", fcntl.ioctl(sock, _SIOCGIFFLAGS, request), 16)
        except OSError:
            return None
        try:
            address: str | None = socket.inet_ntoa(fcntl.ioctl(sock, _SIOCGIFADDR, request)[20:24])
        except OSError:
            address = _ipv6_address(name)
    return Interface(name, address, bool(flags & _IFF_UP)) if address else None


def _ipv6_address(name: str) -> str | None:
    """A link-local one is of no use, as a peer would have to name its own interface with it."""
    with suppress(FileNotFoundError):
        for line in Path("/proc/net/if_inet6").read_text().splitlines():
            address, _, _, scope, _, owner = line.split()
            if owner == name and scope != _LINK_SCOPE:
                return socket.inet_ntop(socket.AF_INET6, bytes.fromhex(address))
    return None

"""Two hosts for a test: network namespaces, joined by two cables and to nothing else."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import pytest

NETWORKS = {"front": "10.201.1", "back": "10.201.2"}  # By the name of the interface at both ends.


def ip(*arguments: str) -> str:
    return subprocess.run(["ip", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


class Host(NamedTuple):
    namespace: str
    number: int

    @property
    def prefix(self) -> list[str]:
        """What goes before a command to run it on this host. It keeps its process id."""
        return ["ip", "netns", "exec", self.namespace]

    def address(self, interface: str = "front") -> str:
        return f"{NETWORKS[interface]}.{self.number}"

    def switch(self, interface: str, state: str) -> None:
        ip("-n", self.namespace, "link", "set", interface, state)

    def tc(self, command: str) -> None:
        subprocess.run(
            ["tc", "-n", self.namespace, "-batch", "-"], input=command, text=True, check=True
        )

    def limit_link(self, rate: str) -> None:
        self.tc(f"qdisc replace dev front root tbf rate {rate} burst 256kb latency 20ms")

    def limit_flows(self, rate: str, classes: int = 16) -> None:
        """Connections share a limit if the sums of their ports have the same low bits."""
        lines = ["qdisc replace dev front root handle 1: htb"]
        for number in range(classes):
            lines.append(
                f"class add dev front parent 1: classid 1:{number + 1:x} htb rate {rate} quantum 65536"
            )
            lines += [
                "filter add dev front parent 1: protocol ip u32 "
                f"match ip sport {port} {classes - 1:#x} "
                f"match ip dport {(number - port) % classes} {classes - 1:#x} flowid 1:{number + 1:x}"
                for port in range(classes)
            ]
        self.tc("\n".join(lines))

    def sent(self, unit: str, interface: str) -> int:
        """How many "bytes" or "packets" have left through an interface."""
        counter = f"/sys/class/net/{interface}/statistics/tx_{unit}"
        return int(ip("netns", "exec", self.namespace, "cat", counter))


@contextmanager
def two_hosts() -> Iterator[tuple[Host, Host]]:
    """Skips the test where namespaces cannot be made."""
    if not shutil.which("ip"):
        pytest.skip("needs iproute2")
    name = f"plait-test-{os.urandom(4).hex()}"
    first, second = hosts = Host(f"{name}-1", 1), Host(f"{name}-2", 2)
    with ExitStack() as cleanup:
        for host in hosts:
            if subprocess.run(["ip", "netns", "add", host.namespace]).returncode:
                pytest.skip("network namespaces are not permitted")
            cleanup.callback(ip, "netns", "delete", host.namespace)  # Its cables go with it.
            host.switch("lo", "up")
        for interface in NETWORKS:
            far_end = ["peer", "name", interface, "netns", second.namespace]
            ip("-n", first.namespace, "link", "add", "name", interface, "type", "veth", *far_end)
            for host in hosts:
                address = f"{host.address(interface)}/24"
                ip("-n", host.namespace, "address", "add", address, "dev", interface)
                host.switch(interface, "up")
        yield hosts

"""Two hosts for a test: network namespaces, joined by two cables and to nothing else."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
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

    def await_carrier(self, interface: str) -> None:
        """The kernel may take a second to call a new interface running, as libfabric needs."""
        while "state UP" not in ip("-n", self.namespace, "link", "show", interface):
            time.sleep(0.05)

    def tc(self, command: str) -> None:
        subprocess.run(
            ["tc", "-n", self.namespace, "-batch", "-"], input=command, text=True, check=True
        )

    def limit_link(self, rate: str) -> None:
        self.tc(f"qdisc replace dev front root tbf rate {rate} burst 256kb latency 20ms")

    def limit_flows(self, rate: str, classes: int = 16) -> None:
        """Connections share a limit if the sums of their ports have the same low bits."""
        lines = ["qdisc replace dev front root handle 1: htb"]
        mask = f"{classes - 1:#x}"
        for number in range(classes):
            name = f"1:{number + 1:x}"
            lines.append(
                f"class add dev front parent 1: classid {name} htb rate {rate} quantum 64000"
            )
            lines += [
                f"filter add dev front parent 1: protocol ip u32 match ip sport {port} {mask} "
                f"match ip dport {(number - port) % classes} {mask} flowid {name}"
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


def run_ranks(
    hosts: Sequence[Host], program: str, *own: dict[str, str], **variables: str
) -> list[tuple[str, str]]:
    """A rank on each host of the list, perhaps with variables of its own. Returns what each wrote
    to its output, and its last line of errors."""
    job = {"WORLD_SIZE": str(len(hosts)), "MASTER_ADDR": hosts[0].address(), "MASTER_PORT": "29500"}
    job |= {"PLAIT_TOKEN": "sesame", "PLAIT_TIMEOUT": "40"} | variables
    with ExitStack() as cleanup:
        ranks = []
        for rank, host in enumerate(hosts):
            process = subprocess.Popen(
                [*host.prefix, sys.executable, "-c", program],
                env=os.environ | job | {"RANK": str(rank)} | (own[rank] if own else {}),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            ranks.append(cleanup.enter_context(process))
            cleanup.callback(process.kill)
        results = [rank.communicate(timeout=90) for rank in ranks]
    return [(output.strip(), errors.strip().rpartition("\n")[2]) for output, errors in results]

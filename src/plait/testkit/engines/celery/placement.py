"""Which worker serves which node for a case.

Workers share no folder, so each counts as a machine of its own, even beside one of the same name.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from plait.errors import ArgumentError
from plait.testkit.engines.celery.heartbeats import WorkerInfo, this_machine
from plait.testkit.job import Job, Node


class UnservedError(Exception):
    """The sign that no live worker suits a node. One may yet come."""


class Layout(NamedTuple):
    job: Job  # every node has a host
    workers: dict[str | None, WorkerInfo]  # by those hosts


class Placement:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._refusals: dict[tuple[WorkerInfo, str | None], str] = {}
        self._own_machine = this_machine()
        self._file_machine: str | None = None
        self._uses_files = bool(job.save or job.input_folder or job.benchmark_outputs) or not all(
            node.runs for node in job.nodes
        )

    def exclude(self, worker: WorkerInfo, node: str | None, reason: str) -> None:
        """For one node, or for all."""
        self._refusals[worker, node] = reason

    def settle(self, layout: Layout) -> None:
        """Saved files would be scattered, or not found, if nodes without a host moved about."""
        pairs = zip(self._job.nodes, layout.job.nodes, strict=True)
        roaming = [layout.workers[bound.host] for node, bound in pairs if node.host is None]
        if self._uses_files and roaming and all(node.host is None for node in self._job.nodes):
            self._file_machine = roaming[0].machine

    def choose(self, turn: int, live: Iterable[WorkerInfo], load: Counter[WorkerInfo]) -> Layout:
        """The least busy workers that suit, and as few of them as possible."""
        main, chosen = self._job.nodes[0], dict[str, WorkerInfo]()
        active = [node for node in self._job.nodes if node.runs or node is main]
        for node in sorted(active, key=lambda node: node.host is None):
            chosen[node.name] = min(
                self._suited(node, turn, list(live)),
                key=lambda worker: (
                    worker not in chosen.values(),
                    self._uses_files and worker.machine != self._own_machine,
                    load[worker],
                    worker.host,
                    worker.id,
                ),
            )
        hosts: dict[WorkerInfo, str] = {}
        for worker in dict.fromkeys(chosen.values()):
            namesakes = sum(other.host == worker.host for other in hosts)
            hosts[worker] = f"{worker.host}#{namesakes + 1}" if namesakes else worker.host
        nodes = [
            replace(node, host=hosts[chosen.get(node.name, chosen[main.name])])
            for node in self._job.nodes
        ]
        workers: dict[str | None, WorkerInfo] = {host: worker for worker, host in hosts.items()}
        return Layout(replace(self._job, nodes=tuple(nodes)), workers)

    def _suited(self, node: Node, turn: int, live: list[WorkerInfo]) -> list[WorkerInfo]:
        devices = _devices(node, turn)
        suited = [
            worker
            for worker in live
            if (node.host or worker.host).lower() == worker.host.lower()
            and set(devices) <= set(worker.devices)
            and self._file_machine in (None, worker.machine)
        ]
        if not suited:
            raise UnservedError(_lack(node, devices, live))
        reasons = [
            self._refusals.get((worker, None)) or self._refusals.get((worker, node.name))
            for worker in suited
        ]
        if all(reasons):
            raise ArgumentError(reasons[0])
        return [worker for worker, reason in zip(suited, reasons, strict=True) if not reason]


def _devices(node: Node, turn: int) -> tuple[int, ...]:
    if not node.runs or (not node.traits.needs_device and node.devices == (0,)):
        return ()  # A worker that was given only cards 2 and 3 still has a CPU.
    return node.devices if node.group else (node.devices[turn % len(node.devices)],)


def _lack(node: Node, devices: tuple[int, ...], live: list[WorkerInfo]) -> str:
    wanted = "" if node.host is None else f" --host {node.host}"
    if devices not in ((), (0,)) or (devices and live):
        wanted += f" --devices {','.join(map(str, devices))}"
    hosts = ", ".join(sorted({worker.host for worker in live}))
    others = f" (there are workers on {hosts})" if live else ""
    return f"no worker serves node {node.name}{others}; start `plait worker --broker URL{wanted}`"

"""The address exchange: who is on which host, and where each rank listens."""

import math
import os
import socket
from collections.abc import Sequence
from typing import NamedTuple

from plait._runtime.bootstrap.rendezvous import Locator, Payload, Rendezvous
from plait._runtime.net import sockets
from plait._runtime.net.authentication import derive
from plait._runtime.net.connection import ControlMessage
from plait._runtime.planning import tuning
from plait._runtime.settings import Settings
from plait._util import hardware
from plait._util.text import name_ranks
from plait.algorithms.topology import Topology, numbered
from plait.errors import ArgumentError

PROTOCOL = 8


class Listeners:
    """A rank's listeners for one communicator. The first rank of a host receives the others."""

    def __init__(self) -> None:
        self.socket_name = sockets.fresh_socket_name()
        self.unix = sockets.listen_at(self.socket_name)
        self.tcp: socket.socket | None = None

    def open_tcp(self, host: str, port: int = 0) -> sockets.Address:
        self.tcp = sockets.listen_on(host, port)
        return host, self.tcp.getsockname()[1]

    def close(self) -> None:
        self.unix.close()
        if self.tcp is not None:
            self.tcp.close()


class PeerTable(NamedTuple):
    """The topology, addresses and secret, which all ranks know alike."""

    topology: Topology
    socket_names: Sequence[str]
    addresses: Sequence[sockets.Address | None]  # if there are several hosts
    secret: bytes
    tuning_table: str

    def child(
        self,
        topology: Topology,
        socket_names: Sequence[str] = (),
        addresses: Sequence[sockets.Address | None] = (),
    ) -> "PeerTable":
        """The peer table of some of the ranks. On several hosts they have new listeners."""
        secret = derive(self.secret, socket_names[0].encode()) if topology.spans_hosts else b""
        return PeerTable(topology, socket_names, addresses, secret, self.tuning_table)


class Contact(NamedTuple):
    """Where a rank's agent listens, as this rank reaches it."""

    socket_name: str
    address: sockets.Address | None  # if it is on another machine


class LocalInfo(NamedTuple):
    """This rank's host, address and neighbours, as the user or the launcher gave them."""

    host: str | None  # ranks with different labels share no memory
    address: str | None
    port: int
    machine_ranks: int  # of the job, on this machine, if that is known


def exchange_addresses(
    locator: Locator,
    rank: int,
    size: int,
    settings: Settings,
    own: LocalInfo,
    both_listeners: tuple[Listeners, Listeners],
) -> tuple[PeerTable, list[Contact]]:
    """The listeners are the communicator's and the agent's."""
    listeners, agents = both_listeners
    ports = [0] * size
    agreed = {"version": str(PROTOCOL), "size": str(size), **settings.shared()}
    addresses: list[sockets.Address | None]
    info: ControlMessage = {
        "place": listeners.socket_name,
        "agent": agents.socket_name,
        "label": str(rank) if settings.transport == "tcp" else own.host,
        "cpus": f"{sum(1 << cpu for cpu in os.sched_getaffinity(0)):x}",
        "quota": hardware.cpu_quota(),
        "node": hardware.numa_node(),
        "cache": hardware.cache_bytes(),
        "threads": settings.threads,
        "machine_ranks": own.machine_ranks,
    }
    with Rendezvous(locator, rank, range(size), settings.timeout, agreed) as rendezvous:

        def describe(payloads: list[Payload]) -> Payload:
            by_tcp = [link for link in rendezvous.connections().values() if not link.is_unix]
            outside = [sockets.own_address(link.socket) for link in by_tcp]
            terms = {
                "cards": [payload.message for payload in payloads],
                "one_machine": not by_tcp,
                "outside": next((each for each in outside if not sockets.is_loopback(each)), None),
                "nonce": os.urandom(32).hex(),
                "table": tuning.read_table(),
            }
            return Payload(terms)

        terms = rendezvous.exchange(Payload(info), describe).message
        infos = terms["cards"]
        is_one_host = terms["one_machine"] and len({each["label"] for each in infos}) == 1
        if is_one_host and settings.transport == "ofi":  # or the fabric would carry nothing
            infos = [each | {"label": str(peer)} for peer, each in enumerate(infos)]
            is_one_host = size == 1
        if is_one_host:
            machines, addresses, secret = [0] * size, [None] * size, b""
        else:
            address = _listening_address(rendezvous, rank, own, terms["outside"])
            info = {
                "machine": 0 if terms["one_machine"] else _first_reachable(infos, rank),
                "address": listeners.open_tcp(address, own.port if address == own.address else 0),
                "agent_port": 0 if terms["one_machine"] else agents.open_tcp(address)[1],
            }
            found = rendezvous.exchange(
                Payload(info), lambda all: Payload({"all": [p.message for p in all]})
            )
            machines = [each["machine"] for each in found.message["all"]]
            addresses = [tuple(each["address"]) for each in found.message["all"]]
            ports = [each["agent_port"] for each in found.message["all"]]
            # Over Unix sockets alone, the ranks need not have been given the same secret.
            key = b"" if terms["one_machine"] else locator.secret
            secret = derive(key, bytes.fromhex(terms["nonce"]))
    topology = describe_topology(infos, machines)
    if settings.transport == "shm" and topology.spans_hosts:
        remote = name_ranks(peer for peer, host in enumerate(topology.hosts) if host)
        raise ArgumentError(
            f"transport is 'shm', but rank 0 shares no memory with {remote}; "
            "allowed: auto, tcp or ofi"
        )
    contacts = [
        Contact(info["agent"], (at[0], port) if at and machine != machines[rank] else None)
        for info, at, port, machine in zip(infos, addresses, ports, machines, strict=True)
    ]
    socket_names = [each["place"] for each in infos]
    return PeerTable(topology, socket_names, addresses, secret, terms["table"]), contacts


def describe_topology(infos: Sequence[ControlMessage], machines: Sequence[int]) -> Topology:
    hosts = numbered(zip(machines, (info["label"] for info in infos), strict=True))
    unpinned = {host for host, info in zip(hosts, infos, strict=True) if info["node"] is None}
    nodes = numbered(
        (host, None if host in unpinned else info["node"])
        for host, info in zip(hosts, infos, strict=True)
    )
    by_machine: dict[int, list[ControlMessage]] = {}
    for number, info in zip(machines, infos, strict=True):
        by_machine.setdefault(number, []).append(info)
    return Topology(
        hosts,
        nodes,
        max(map(_crowding, by_machine.values())),
        min(info["cache"] for info in infos),
        min(info["threads"] for info in infos),
    )


def _crowding(infos: list[ControlMessage]) -> float:
    masks = {int(info["cpus"], 16) for info in infos}
    union = 0
    for mask in masks:
        union |= mask
    quota = min(info["quota"] or math.inf for info in infos)
    ranks = len(infos)
    if len(masks) == 1:  # unpinned, so the job's other ranks here compete for the same cores
        ranks = max(ranks, *(info["machine_ranks"] for info in infos))
    return max(1.0, ranks / float(min(union.bit_count(), quota)))


def _listening_address(
    rendezvous: Rendezvous, rank: int, own: LocalInfo, outside: str | None
) -> str:
    if outside is None:  # all are on one machine
        return own.address if own.address and sockets.is_loopback(own.address) else sockets.LOOPBACK
    if own.address:
        return own.address
    if rank and not (link := rendezvous.connections()[0]).is_unix:
        address = sockets.own_address(link.socket)
        return outside if sockets.is_loopback(address) else address
    return outside


def _first_reachable(infos: Sequence[ControlMessage], rank: int) -> int:
    """Two ranks are on one machine if a Unix socket joins them, whatever their names say."""
    return next((peer for peer in range(rank) if sockets.is_here(infos[peer]["place"])), rank)

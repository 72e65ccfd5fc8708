"""The roll call: who is on which host, and where each rank listens."""

import math
import os
import socket
from collections.abc import Sequence
from typing import NamedTuple

from plait._runtime.bootstrap.rendezvous import Meeting, Parcel, Venue
from plait._runtime.net import sockets
from plait._runtime.net.connection import Card, derive
from plait._runtime.planning import tuning
from plait._runtime.settings import Settings
from plait._util import hardware
from plait._util.text import name_ranks
from plait.algorithms.topology import Topology, numbered
from plait.errors import ArgumentError

PROTOCOL = 5


class Doors:
    """A rank's listeners for one communicator. The first rank of a host receives the others."""

    def __init__(self) -> None:
        self.place = sockets.fresh_place()
        self.unix = sockets.listen_at(self.place)
        self.tcp: socket.socket | None = None

    def open_tcp(self, host: str, port: int = 0) -> sockets.Address:
        self.tcp = sockets.listen_on(host, port)
        return host, self.tcp.getsockname()[1]

    def close(self) -> None:
        self.unix.close()
        if self.tcp is not None:
            self.tcp.close()


class Roster(NamedTuple):
    """What all ranks know alike."""

    topology: Topology
    places: Sequence[str]
    addresses: Sequence[sockets.Address | None]  # if there are several hosts
    secret: bytes
    tuning_table: str

    def subset(
        self, ranks: list[int], places: list[str], addresses: list[sockets.Address | None]
    ) -> "Roster":
        """The roster of some of the ranks, in that order, behind their new doors."""
        topology = self.topology._replace(
            hosts=numbered(self.topology.hosts[rank] for rank in ranks),
            nodes=numbered(self.topology.nodes[rank] for rank in ranks),
        )
        secret = derive(self.secret, places[0].encode()) if topology.spans_hosts else b""
        return Roster(topology, places, addresses, secret, self.tuning_table)


class Whereabouts(NamedTuple):
    """What the user or the launcher has said of this rank."""

    host: str | None  # ranks with different labels share no memory
    address: str | None
    port: int
    machine_ranks: int  # of the job, on this machine, if that is known


def roll_call(
    venue: Venue, rank: int, size: int, settings: Settings, own: Whereabouts, doors: Doors
) -> Roster:
    agreed = {"version": str(PROTOCOL), "size": str(size), **settings.shared()}
    addresses: list[sockets.Address | None]
    card: Card = {
        "place": doors.place,
        "label": str(rank) if settings.transport == "tcp" else own.host,
        "cpus": f"{sum(1 << cpu for cpu in os.sched_getaffinity(0)):x}",
        "quota": hardware.cpu_quota(),
        "node": hardware.numa_node(),
        "cache": hardware.cache_bytes(),
        "threads": settings.threads,
        "machine_ranks": own.machine_ranks,
    }
    with Meeting(venue, rank, range(size), settings.timeout, agreed) as meeting:

        def describe(parcels: list[Parcel]) -> Parcel:
            by_tcp = [link for link in meeting.channels().values() if not link.is_unix]
            outside = [sockets.own_address(link.socket) for link in by_tcp]
            terms = {
                "cards": [parcel.card for parcel in parcels],
                "one_machine": not by_tcp,
                "outside": next((each for each in outside if not sockets.is_loopback(each)), None),
                "nonce": os.urandom(32).hex(),
                "table": tuning.read_table(),
            }
            return Parcel(terms)

        terms = meeting.swap(Parcel(card), describe).card
        cards = terms["cards"]
        if terms["one_machine"] and len({each["label"] for each in cards}) == 1:
            machines, addresses, secret = [0] * size, [None] * size, b""
        else:
            address = _listening_address(meeting, rank, own, terms["outside"])
            card = {
                "machine": 0 if terms["one_machine"] else _first_reachable(cards, rank),
                "address": doors.open_tcp(address, own.port if address == own.address else 0),
            }
            found = meeting.swap(Parcel(card), lambda all: Parcel({"all": [p.card for p in all]}))
            machines = [each["machine"] for each in found.card["all"]]
            addresses = [tuple(each["address"]) for each in found.card["all"]]
            # The nonce is a secret only as long as it has not crossed a network.
            key = b"" if terms["one_machine"] else venue.secret
            secret = derive(key, bytes.fromhex(terms["nonce"]))
    topology = describe_topology(cards, machines)
    if settings.transport == "shm" and topology.spans_hosts:
        far = name_ranks(peer for peer, host in enumerate(topology.hosts) if host)
        raise ArgumentError(
            f"transport is 'shm', but rank 0 shares no memory with {far}; allowed: auto or tcp"
        )
    return Roster(topology, [each["place"] for each in cards], addresses, secret, terms["table"])


def describe_topology(cards: Sequence[Card], machines: Sequence[int]) -> Topology:
    hosts = numbered(zip(machines, (card["label"] for card in cards), strict=True))
    unpinned = {host for host, card in zip(hosts, cards, strict=True) if card["node"] is None}
    nodes = numbered(
        (host, None if host in unpinned else card["node"])
        for host, card in zip(hosts, cards, strict=True)
    )
    by_machine: dict[int, list[Card]] = {}
    for number, card in zip(machines, cards, strict=True):
        by_machine.setdefault(number, []).append(card)
    return Topology(
        hosts,
        nodes,
        max(map(_crowding, by_machine.values())),
        min(card["cache"] for card in cards),
        min(card["threads"] for card in cards),
    )


def _crowding(cards: list[Card]) -> float:
    masks = {int(card["cpus"], 16) for card in cards}
    union = 0
    for mask in masks:
        union |= mask
    quota = min(card["quota"] or math.inf for card in cards)
    ranks = len(cards)
    if len(masks) == 1:  # unpinned, so the job's other ranks here compete for the same cores
        ranks = max(ranks, *(card["machine_ranks"] for card in cards))
    return max(1.0, ranks / float(min(union.bit_count(), quota)))


def _listening_address(meeting: Meeting, rank: int, own: Whereabouts, outside: str | None) -> str:
    if outside is None:  # all are on one machine
        return own.address if own.address and sockets.is_loopback(own.address) else sockets.LOOPBACK
    if own.address:
        return own.address
    if rank and not (link := meeting.channels()[0]).is_unix:
        address = sockets.own_address(link.socket)
        return outside if sockets.is_loopback(address) else address
    return outside


def _first_reachable(cards: Sequence[Card], rank: int) -> int:
    """Two ranks are on one machine if a Unix socket joins them, whatever their names say."""
    return next((peer for peer in range(rank) if sockets.is_here(cards[peer]["place"])), rank)

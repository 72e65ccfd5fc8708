"""The vocabulary that algorithms are written in."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from types import CodeType, FrameType
from typing import NamedTuple

from plait.errors import PlanError
from plait.plan.collective import Buffer, Collective, Layout, Lengths, whole_number
from plait.plan.draft import Draft, grouped_by_stream
from plait.plan.model import NO_CHANNEL, Channel, Plan, Slice, TaskKind

_COPY, _REDUCE, _SIGNAL, _WAIT = map(int, TaskKind)


class Builder:
    """Writes a plan for all ranks at once. `builder.ranks[r]` is the main stream of rank r.

    The arguments are those of `Collective`. `hosts` numbers each rank's host.
    """

    def __init__(
        self,
        collective: str,
        ranks: int,
        *,
        chunks: int = 1,
        root: int | None = None,
        lengths: Lengths = "uneven",
        layout: Layout = "either",
        hosts: Sequence[int] | None = None,
        name: str = "custom",
    ) -> None:
        self.collective = Collective(collective, ranks, chunks, root, lengths, layout)
        self._draft = Draft(name, self.collective, hosts)
        self._pair_channels: dict[tuple[int, int], int] = {}
        self._own_channels: set[int] = set()
        self._signals: dict[int, int] = defaultdict(int)
        self._waits: dict[int, int] = defaultdict(int)
        self._origins: dict[tuple[int, int], tuple[int, CodeType]] = {}
        self.ranks = [Stream(self, rank) for rank in range(ranks)]

    @property
    def root(self) -> "Stream":
        if self.collective.root is None:
            raise PlanError(f"{self.collective.name} has no root")
        return self.ranks[self.collective.root]

    def channel(self, initial: int = 0, *, one_bit: bool = False, capacity: int = 0) -> int:
        """A channel for `signal` and `wait`, beside the one that every two streams have."""
        initial, capacity = whole_number("initial", initial), whole_number("capacity", capacity)
        channel = self._draft.add_channel(Channel(initial, bool(one_bit), capacity))
        self._own_channels.add(channel)
        return channel

    def build(self) -> Plan:
        return grouped_by_stream(self._draft.build())

    def _channel_between(self, signaller: "Stream", waiter: "Stream") -> int:
        pair = (signaller.index, waiter.index)
        if (channel := self._pair_channels.get(pair)) is None:
            channel = self._pair_channels[pair] = self._draft.add_channel()
        return channel

    def _origin(self) -> int:
        """The line of the algorithm that is adding a task. Working it out is slow, so once."""
        frame = _caller()
        site = (id(frame.f_code), frame.f_lasti)
        if (known := self._origins.get(site)) is None:
            # With the code, whose id could otherwise pass to another.
            known = self._origins[site] = (self._draft.origin_index(_line(frame)), frame.f_code)
        return known[0]


class Delivery(NamedTuple):
    """Where one receiver finds a message, and the channel that announces it."""

    slot: Slice
    channel: int
    signals: int  # the data is there once the channel has had this many


class Message(NamedTuple):
    """Data on its way. Each receiver passes it to `Stream.receive`."""

    sender: "Stream"
    deliveries: dict["Stream", Delivery]


class Stream:
    """Tasks that one rank runs in order."""

    def __init__(self, builder: Builder, rank: int) -> None:
        self._builder = builder
        self._draft = builder._draft
        self.rank = rank
        self.host = self._draft.hosts[rank]
        self.index = self._draft.add_stream(rank)
        self.input, self.output = (
            Slice(rank, buffer, 0, builder.collective.size(rank, buffer))
            for buffer in (Buffer.INPUT, Buffer.OUTPUT)
        )

    def peer(self, distance: int) -> "Stream":
        """The main stream of the rank that many places further round the ring."""
        ranks = self._builder.ranks
        return ranks[(self.rank + distance) % len(ranks)]

    @property
    def peers(self) -> list["Stream"]:
        """The main streams of all other ranks, from the next rank on."""
        ranks = self._builder.ranks
        return ranks[self.rank + 1 :] + ranks[: self.rank]

    def stream(self) -> "Stream":
        """Another stream of this rank. It runs from the start of the call, beside this one."""
        return Stream(self._builder, self.rank)

    def scratch(self, like: Slice) -> Slice:
        """New scratch units on this rank, each as long as its counterpart in `like`."""
        _require_slices("scratch", like)
        return self._draft.add_scratch(self.rank, like)

    def copy(self, source: Slice, *destinations: Slice) -> None:
        self._checked_move((source,), destinations, self._builder._origin())

    def reduce(self, sources: Iterable[Slice], *destinations: Slice) -> None:
        """Combine the sources from left to right. A single source is copied."""
        if isinstance(sources, Slice):
            raise _misuse("reduce takes a list of sources: reduce([a, b], destination)")
        self._checked_move(tuple(sources), destinations, self._builder._origin())

    def signal(self, to: "Stream | int") -> None:
        self._require_partner("signal", to)
        channel = to if isinstance(to, int) else self._builder._channel_between(self, to)
        self._signal(channel, self._builder._origin())

    def wait(self, on: "Stream | int") -> None:
        self._require_partner("wait", on)
        channel = on if isinstance(on, int) else self._builder._channel_between(on, self)
        self._wait(channel, self._builder._origin())

    def signal_peers(self) -> None:
        """`signal` to each of `peers`, without the checks that a mesh would pay ranks² times."""
        builder, origin = self._builder, self._builder._origin()
        for peer in self.peers:
            self._signal(builder._channel_between(self, peer), origin)

    def wait_for_peers(self) -> None:
        builder, origin = self._builder, self._builder._origin()
        for peer in self.peers:
            self._wait(builder._channel_between(peer, self), origin)

    def send(
        self,
        *sources: Slice,
        to: "Stream | Iterable[Stream]",
        keep: Slice | None = None,
        via: Slice | None = None,
    ) -> Message:
        """Put the reduction of the sources into scratch, and signal the receivers. Never blocks.

        The same pass also writes `keep`. Receivers on this host share one slot, which is `via` if
        that is given; the others get one each.
        """
        builder, draft = self._builder, self._draft
        receivers = list(to) if hasattr(to, "__iter__") else [to]
        if not sources:
            raise _misuse("send needs a source; to send nothing, use signal")
        destinations = [keep] if keep else []
        _require_slices("send", *sources, *destinations, *([via] if via else ()))
        local, slots = [], {}
        for receiver in receivers:
            if not self._is_partner(receiver):
                raise _misuse(f"send goes to streams of this builder, not to {receiver!r}")
            if receiver.host == self.host:
                local.append(receiver)
            elif receiver not in slots:
                slots[receiver] = draft.add_scratch(receiver.rank, sources[0])
                destinations.append(slots[receiver])
        if local:
            owner = local[0] if len(local) == 1 else self
            destinations.append(via or draft.add_scratch(owner.rank, sources[0]))
        origin, deliveries = builder._origin(), {}
        if destinations:
            self._move(sources, destinations, origin)
        for receiver in receivers:
            channel = builder._channel_between(self, receiver)
            self._signal(channel, origin)
            slot = slots.get(receiver) or destinations[-1]
            deliveries[receiver] = Delivery(slot, channel, builder._signals[channel])
        return Message(self, deliveries)

    def receive(self, message: Message) -> Slice:
        """Wait for a message, and return the scratch that holds it."""
        if not isinstance(message, Message):
            raise _misuse(f"receive takes what send returned, not {message!r}")
        if self not in message.deliveries:
            raise _misuse(
                f"rank {self.rank} receives a message that "
                f"rank {message.sender.rank} did not send to this stream"
            )
        slot, channel, signals = message.deliveries[self]
        while self._builder._waits[channel] < signals:
            self._wait(channel, self._builder._origin())
        return slot

    def __repr__(self) -> str:
        return f"<Stream {self.index} of rank {self.rank}>"

    def _checked_move(
        self, sources: tuple[Slice, ...], destinations: tuple[Slice, ...], origin: int
    ) -> None:
        _require_slices("a copy or reduce", *sources, *destinations)
        if not (sources and destinations):
            raise _misuse("a copy or reduce needs a source and a destination")
        self._move(sources, destinations, origin)

    def _move(self, sources: Sequence[Slice], destinations: Sequence[Slice], origin: int) -> None:
        kind = _COPY if len(sources) == 1 else _REDUCE
        self._draft.add_row(kind, self.index, sources, destinations, NO_CHANNEL, origin)

    def _signal(self, channel: int, origin: int) -> None:
        self._builder._signals[channel] += 1
        self._draft.add_channel_row(_SIGNAL, self.index, channel, origin)

    def _wait(self, channel: int, origin: int) -> None:
        self._builder._waits[channel] += 1
        self._draft.add_channel_row(_WAIT, self.index, channel, origin)

    def _is_partner(self, other: object) -> bool:
        return isinstance(other, Stream) and other._builder is self._builder

    def _require_partner(self, verb: str, other: object) -> None:
        is_channel = isinstance(other, int) and other in self._builder._own_channels
        if not (is_channel or self._is_partner(other)):
            raise _misuse(
                f"{verb} takes a stream of this builder, such as builder.ranks[1], "
                f"or a channel from builder.channel(), not {other!r}"
            )


def _require_slices(what: str, *parts: object) -> None:
    for part in parts:
        if not isinstance(part, Slice):
            raise _misuse(f"{what} takes slices, such as rank.input[0], not {part!r}")


def _misuse(complaint: str) -> PlanError:
    return PlanError(f"{_line(_caller())}: {complaint}")


def _caller() -> FrameType:
    """The nearest frame outside this file. Nobody outside calls the caller of this."""
    frame = sys._getframe(3)
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    return frame


def _line(frame: FrameType) -> str:
    return f"{frame.f_code.co_filename.rpartition(os.sep)[2]}:{frame.f_lineno}"

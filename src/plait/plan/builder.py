"""The vocabulary that algorithms are written in."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from plait.errors import PlanError
from plait.plan.collective import Buffer, Collective, Layout, Lengths, whole_number
from plait.plan.draft import Draft, grouped_by_stream
from plait.plan.model import NO_CHANNEL, Channel, Plan, Slice, Task, TaskKind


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
        self._signals: Counter[int] = Counter()
        self._waits: Counter[int] = Counter()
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
        if pair not in self._pair_channels:
            self._pair_channels[pair] = self._draft.add_channel()
        return self._pair_channels[pair]


class Delivery(NamedTuple):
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
        return [self.peer(distance) for distance in range(1, len(self._builder.ranks))]

    def stream(self) -> "Stream":
        """Another stream of this rank. It runs from the start of the call, beside this one."""
        return Stream(self._builder, self.rank)

    def scratch(self, like: Slice) -> Slice:
        """New scratch units on this rank, each as long as its counterpart in `like`."""
        _require_slices("scratch", like)
        return self._draft.add_scratch(self.rank, like)

    def copy(self, source: Slice, *destinations: Slice) -> None:
        self.reduce([source], *destinations)

    def reduce(self, sources: Iterable[Slice], *destinations: Slice) -> None:
        """Combine the sources from left to right. A single source is copied."""
        if isinstance(sources, Slice):
            raise _misuse("reduce takes a list of sources: reduce([a, b], destination)")
        operands = tuple(sources)
        _require_slices("a copy or reduce", *operands, *destinations)
        if not (operands and destinations):
            raise _misuse("a copy or reduce needs a source and a destination")
        kind = TaskKind.COPY if len(operands) == 1 else TaskKind.REDUCE
        self._draft.add_task(Task(kind, self.index, operands, destinations, NO_CHANNEL, _origin()))

    def signal(self, to: "Stream | int") -> None:
        self._require_partner("signal", to)
        self._signal(to if isinstance(to, int) else self._builder._channel_between(self, to))

    def wait(self, on: "Stream | int") -> None:
        self._require_partner("wait", on)
        self._wait(on if isinstance(on, int) else self._builder._channel_between(on, self))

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
        receivers = list(to) if hasattr(to, "__iter__") else [to]
        for receiver in receivers:
            if not self._is_partner(receiver):
                raise _misuse(f"send goes to streams of this builder, not to {receiver!r}")
        if not sources:
            raise _misuse("send needs a source; to send nothing, use signal")
        _require_slices("send", *sources)
        near = [receiver for receiver in receivers if receiver.host == self.host]
        slots = {far: far.scratch(sources[0]) for far in receivers if far.host != self.host}
        if near:
            owner = near[0] if len(near) == 1 else self
            slots.update(dict.fromkeys(near, via or owner.scratch(sources[0])))
        destinations = [*([keep] if keep else []), *dict.fromkeys(slots.values())]
        if destinations:
            self.reduce(sources, *destinations)
        deliveries = {}
        for receiver in receivers:
            channel = self._builder._channel_between(self, receiver)
            self._signal(channel)
            deliveries[receiver] = Delivery(
                slots[receiver], channel, self._builder._signals[channel]
            )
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
            self._wait(channel)
        return slot

    def __repr__(self) -> str:
        return f"<Stream {self.index} of rank {self.rank}>"

    def _signal(self, channel: int) -> None:
        self._builder._signals[channel] += 1
        self._draft.add_task(Task(TaskKind.SIGNAL, self.index, (), (), channel, _origin()))

    def _wait(self, channel: int) -> None:
        self._builder._waits[channel] += 1
        self._draft.add_task(Task(TaskKind.WAIT, self.index, (), (), channel, _origin()))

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
    return PlanError(f"{_origin()}: {complaint}")


def _origin() -> str:
    """The line of the algorithm that is adding a task."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return f"{frame.f_code.co_filename.rpartition(os.sep)[2]}:{frame.f_lineno}"

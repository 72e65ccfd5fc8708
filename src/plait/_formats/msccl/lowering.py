"""From operations to a plan.

A block is a stream. Every message gets a slot of its own in its receiver's scratch, so no FIFO is
ever full: a send writes the slot and signals, and a receive waits and reads it. A block that waits
for another has a channel from it, which is signalled after just the operations that it awaits.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from plait._formats.msccl.model import (
    NEVER,
    Address,
    Algo,
    Connection,
    LoadedStep,
    Sizes,
    ThreadBlock,
    Wait,
)
from plait._formats.terms import FileTerms
from plait.plan import Buffer, Collective, Draft, Plan, Slice, TaskKind
from plait.plan.finding import Finding
from plait.plan.model import NO_CHANNEL

ARRAYS = {"i": Buffer.INPUT, "o": Buffer.OUTPUT}

# Looking a member of an enum up costs as much as adding a task.
_COPY, _REDUCE, _SIGNAL, _WAIT = map(int, TaskKind)
_SCRATCH = Buffer.SCRATCH

Homes = dict[str, Slice]  # where a rank's i, o and s lie in the plan
Strays = dict[Slice, Address]  # what stands in the plan for ranges that leave their buffers


class XmlTerms(FileTerms):
    unwritten_output = "uninitialized"

    def __init__(
        self, streams: Sequence[str], channels: Sequence[str], homes: list[Homes], strays: Strays
    ) -> None:
        super().__init__(streams, channels, "chunk")
        self._homes, self._strays = homes, strays

    def range(self, part: Slice) -> str:
        if stray := self._strays.get(part):
            return f"rank {part.rank} {stray.span(part.length)}"
        for name, home in self._homes[part.rank].items():
            start = part.start - home.start
            if home.buffer == part.buffer and 0 <= start < home.length:
                return f"rank {part.rank} {Address(name, start).span(part.length)}"
        return f"a message to rank {part.rank}"


def lower(algo: Algo, collective: Collective, sizes: Sizes) -> Plan:
    """The plan is exact only if the steps pair up and stay within bounds."""
    return _Lowering(algo, collective, sizes).plan


def sketch(plan: Plan, faults: Sequence[Finding]) -> Plan:
    """Mark the plan of a faulty file as such, and point each fault at the tasks of its steps."""
    firsts: dict[str, int] = {}  # a step's wait comes before its other tasks
    moves: dict[str, int] = {}
    for row, kind in enumerate(plan.tasks.kind.tolist()):
        firsts.setdefault(place := plan.origin_of(row), row)
        if kind <= TaskKind.REDUCE:
            moves.setdefault(place, row)

    def located(fault: Finding) -> Finding:
        rows = firsts if fault.kind == "deadlock" else moves
        return fault._replace(tasks=tuple(rows[at] for at in fault.locations if at in rows))

    return replace(plan, known_faults=tuple(map(located, faults)), is_sketch=True)


class _Lowering:
    def __init__(self, algo: Algo, collective: Collective, sizes: Sizes) -> None:
        self._draft = Draft(algo.header.name, collective)
        # A run needs room only for the scratch that is used, however much the file declares.
        self._homes = [
            self._place_buffers(
                rank, sizes[rank] | {"s": min(gpu.chunks_in_use("s"), gpu.declared["s"])}
            )
            for rank, gpu in enumerate(algo.gpus)
        ]
        self._strays: Strays = {}
        self._channels: dict[object, int] = {}
        self._channel_names: list[str] = []
        self._unsent: dict[Connection, deque[Slice]] = defaultdict(deque)
        self._unreceived: dict[Connection, deque[Slice]] = defaultdict(deque)
        self._waits: dict[tuple[ThreadBlock, int], list[tuple[Wait, int]]] = defaultdict(list)
        self._signals: dict[tuple[ThreadBlock, int], list[int]] = defaultdict(list)
        blocks = algo.blocks
        for block in blocks:
            self._reserve_slots(block)
            self._connect_waits(block, algo.gpus[block.rank].blocks)
        for block in blocks:
            stream = self._draft.add_stream(block.rank)
            for index, operation in enumerate(block.operations):
                for wait, channel in self._waits.get((block, index), ()):
                    self._add(_WAIT, stream, channel, wait.place)
                if operation.count:
                    self._move(block, operation, stream)
                for channel in self._signals.get((block, index), ()):
                    self._add(_SIGNAL, stream, channel, operation.place)
        streams = [f"block {block.id}" for block in blocks]
        self.plan = self._draft.build(
            XmlTerms(streams, self._channel_names, self._homes, self._strays)
        )

    def _place_buffers(self, rank: int, sizes: dict[str, int]) -> Homes:
        """In Plait's rooted collectives a rank may lack an array. The file may still use it."""
        collective = self._draft.collective
        homes = {
            name: Slice(rank, buffer, 0, sizes[name])
            for name, buffer in ARRAYS.items()
            if collective.size(rank, buffer)
        }
        if homes and collective.layout == "aliased" and sizes["i"] == sizes["o"]:
            homes |= {name: next(iter(homes.values())) for name in ARRAYS if name not in homes}
        for name in sorted(sizes.keys() - homes.keys()):
            homes[name] = self._scratch(rank, sizes[name])
        return homes

    def _scratch(self, rank: int, chunks: int) -> Slice:
        return self._draft.add_scratch(rank, Slice(rank, _SCRATCH, 0, chunks))

    def _channel(self, key: object, name: object) -> int:
        if key not in self._channels:
            self._channels[key] = self._draft.add_channel()
            self._channel_names.append(str(name))
        return self._channels[key]

    def _reserve_slots(self, block: ThreadBlock) -> None:
        counts = [each.count for each in block.operations if each.opcode.receives and each.count]
        if block.incoming and counts:
            self._channel(block.incoming, block.incoming)
            slots = [self._scratch(block.rank, count) for count in counts]
            self._unsent[block.incoming].extend(slots)
            self._unreceived[block.incoming].extend(slots)

    def _connect_waits(self, block: ThreadBlock, neighbours: list[ThreadBlock]) -> None:
        """A wait for a point that the block has seen the other pass needs no task."""
        passed: dict[int, int] = {}
        for index, operation in enumerate(block.operations):
            for wait in operation.waits:
                if wait.operation == NEVER:
                    name = f"the progress of block {wait.block}"
                    self._waits[block, index].append((wait, self._channel(wait, name)))
                elif wait.operation > passed.get(wait.block, -1):
                    passed[wait.block] = wait.operation
                    other = neighbours[wait.block]
                    channel = self._channel((other, block), f"the progress of block {other.id}")
                    self._waits[block, index].append((wait, channel))
                    self._signals[other, wait.operation].append(channel)

    def _move(self, block: ThreadBlock, operation: LoadedStep, stream: int) -> None:
        rank, count, written = block.rank, operation.count, operation.destination
        sources = [self._locate(rank, address, count) for address in operation.sources]
        destinations = [self._locate(rank, written, count)] if written else []
        if operation.opcode.receives and block.incoming:
            self._add(_WAIT, stream, self._channels[block.incoming], operation.place)
            sources.insert(0, self._unreceived[block.incoming].popleft())
        outgoing = block.outgoing if operation.opcode.sends else None
        if outgoing:
            slots = self._unsent[outgoing]
            destinations.append(
                slots.popleft() if slots else self._scratch(outgoing.receiver, operation.count)
            )
        kind = _COPY if len(sources) == 1 else _REDUCE
        origin = self._draft.origin_index(operation.place)
        self._draft.add_row(kind, stream, sources, destinations, NO_CHANNEL, origin)
        if outgoing:
            channel = self._channel(outgoing, outgoing)
            self._add(_SIGNAL, stream, channel, operation.place)

    def _locate(self, rank: int, address: Address, count: int) -> Slice:
        home = self._homes[rank][address.buffer]
        if 0 <= address.start <= home.length - count:
            return Slice(rank, home.buffer, home.start + address.start, count)
        # Before the start of scratch, since another of the file's buffers may lie beside this one.
        stray = Slice(rank, Buffer.SCRATCH, -count - len(self._strays), count)
        self._strays[stray] = address
        return stray

    def _add(self, kind: int, stream: int, channel: int, place: str) -> None:
        self._draft.add_channel_row(kind, stream, channel, self._draft.origin_index(place))

"""From operations to a plan.

A block is a stream. Every message gets a slot of its own in its receiver's scratch, so no FIFO is
ever full: a send writes the slot and signals, and a receive waits and reads it. A block that waits
for another has a channel from it, which is signalled after just the operations that it awaits.
"""

from collections import defaultdict, deque
from collections.abc import Sequence

from plait.formats.msccl.model import Address, Algo, Block, Connection, Operation, Wait
from plait.formats.terms import FileTerms
from plait.plan import Buffer, Collective, Draft, Plan, Slice, Task, TaskKind

ARRAYS = {"i": Buffer.INPUT, "o": Buffer.OUTPUT}

Homes = dict[str, Slice]  # where a rank's i, o and s lie in the plan


class XmlTerms(FileTerms):
    def __init__(self, streams: Sequence[str], channels: Sequence[str], homes: list[Homes]) -> None:
        super().__init__(streams, channels, "chunk")
        self._homes = homes

    def range(self, part: Slice) -> str:
        for name, home in self._homes[part.rank].items():
            start = part.start - home.start
            if home.buffer == part.buffer and 0 <= start < home.length:
                return f"rank {part.rank} {Address(name, start).span(part.length)}"
        return f"a message to rank {part.rank}"


def lower(algo: Algo, collective: Collective, sizes: dict[str, int]) -> Plan:
    """For a schedule whose steps pair up and stay within bounds."""
    return _Lowering(algo, collective, sizes).plan


class _Lowering:
    def __init__(self, algo: Algo, collective: Collective, sizes: dict[str, int]) -> None:
        self._draft = Draft(algo.header.name, collective)
        self._homes = [
            self._place_buffers(rank, sizes | {"s": _scratch_in_use(gpu.blocks)})
            for rank, gpu in enumerate(algo.gpus)
        ]
        self._channels: dict[object, int] = {}
        self._channel_names: list[str] = []
        self._unsent: dict[Connection, deque[Slice]] = defaultdict(deque)
        self._unreceived: dict[Connection, deque[Slice]] = defaultdict(deque)
        self._waits: dict[tuple[Block, int], list[tuple[Wait, int]]] = defaultdict(list)
        self._signals: dict[tuple[Block, int], list[int]] = defaultdict(list)
        blocks = algo.blocks
        for block in blocks:
            self._reserve_slots(block)
            self._connect_waits(block, algo.gpus[block.rank].blocks)
        for block in blocks:
            stream = self._draft.add_stream(block.rank)
            for index, operation in enumerate(block.operations):
                for wait, channel in self._waits.get((block, index), ()):
                    self._add(TaskKind.WAIT, stream, channel, wait.place)
                if operation.count:
                    self._move(block, operation, stream)
                for channel in self._signals.get((block, index), ()):
                    self._add(TaskKind.SIGNAL, stream, channel, operation.place)
        streams = [f"block {block.id}" for block in blocks]
        self.plan = self._draft.build(XmlTerms(streams, self._channel_names, self._homes))

    def _place_buffers(self, rank: int, sizes: dict[str, int]) -> Homes:
        """In Plait's rooted collectives a rank may lack an array. The file may still use it."""
        collective = self._draft.collective
        homes = {
            name: Slice(rank, buffer, 0, sizes[name])
            for name, buffer in ARRAYS.items()
            if collective.size(rank, buffer)
        }
        if collective.layout == "aliased" and sizes["i"] == sizes["o"]:
            homes |= {name: next(iter(homes.values())) for name in ARRAYS if name not in homes}
        for name in sorted(sizes.keys() - homes.keys()):
            homes[name] = self._scratch(rank, sizes[name])
        return homes

    def _scratch(self, rank: int, chunks: int) -> Slice:
        return self._draft.add_scratch(rank, Slice(rank, Buffer.SCRATCH, 0, chunks))

    def _channel(self, key: object, name: str) -> int:
        if key not in self._channels:
            self._channels[key] = self._draft.add_channel()
            self._channel_names.append(name)
        return self._channels[key]

    def _reserve_slots(self, block: Block) -> None:
        counts = [each.count for each in block.operations if each.opcode.receives and each.count]
        if block.incoming and counts:
            self._channel(block.incoming, str(block.incoming))
            slots = [self._scratch(block.rank, count) for count in counts]
            self._unsent[block.incoming].extend(slots)
            self._unreceived[block.incoming].extend(slots)

    def _connect_waits(self, block: Block, neighbours: list[Block]) -> None:
        """A wait for a point that the block has seen the other pass needs no task."""
        passed: dict[int, int] = {}
        for index, operation in enumerate(block.operations):
            for wait in operation.waits:
                if wait.operation > passed.get(wait.block, -1):
                    passed[wait.block] = wait.operation
                    other = neighbours[wait.block]
                    channel = self._channel((other, block), f"the progress of block {other.id}")
                    self._waits[block, index].append((wait, channel))
                    self._signals[other, wait.operation].append(channel)

    def _move(self, block: Block, operation: Operation, stream: int) -> None:
        def locate(address: Address) -> Slice:
            home = self._homes[block.rank][address.buffer]
            return Slice(block.rank, home.buffer, home.start + address.start, operation.count)

        sources = [locate(address) for address in operation.sources]
        destinations = [locate(operation.destination)] if operation.destination else []
        if operation.opcode.receives and block.incoming:
            self._add(TaskKind.WAIT, stream, self._channels[block.incoming], operation.place)
            sources.insert(0, self._unreceived[block.incoming].popleft())
        outgoing = block.outgoing if operation.opcode.sends else None
        if outgoing:
            destinations.append(self._unsent[outgoing].popleft())
        kind = TaskKind.COPY if len(sources) == 1 else TaskKind.REDUCE
        self._draft.add_task(
            Task(kind, stream, tuple(sources), tuple(destinations), origin=operation.place)
        )
        if outgoing:
            self._add(TaskKind.SIGNAL, stream, self._channels[outgoing], operation.place)

    def _add(self, kind: TaskKind, stream: int, channel: int, place: str) -> None:
        self._draft.add_task(Task(kind, stream, channel=channel, origin=place))


def _scratch_in_use(blocks: list[Block]) -> int:
    """A run needs room only for these chunks, however many the file declares."""
    ends = (
        address.start + operation.count
        for block in blocks
        for operation in block.operations
        for address in (*operation.sources, operation.destination)
        if address and address.buffer == "s" and operation.count
    )
    return max(ends, default=0)

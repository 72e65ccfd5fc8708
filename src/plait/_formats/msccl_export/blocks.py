"""Deals operations to thread blocks and channels.

All blocks keep one order of all operations, in which a send and its receive count as one. The first
operation that is not done can therefore always go on, however little a FIFO holds, and no size of
message hangs. The order is by level, and a block either sends or receives, so no step waits behind
one that is more hops from the inputs.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count
from operator import attrgetter

from plait._formats.msccl.model import NOBODY
from plait._formats.msccl_export.limits import ENDS_PER_CHANNEL, MSCCL, RCCL, Loader
from plait._formats.msccl_export.operation import Block, Operation, Step
from plait._formats.msccl_export.sharing import share_blocks


def thread_blocks(operations: list[Operation], ranks: int) -> list[list[Block]]:
    """Each rank's blocks. They are as short as RCCL needs, unless they are then too many for it."""
    ordered = sorted(operations, key=attrgetter("turn"))
    dealer = _Dealer(ordered, ranks, RCCL)
    if dealer.has_spread and max(map(len, dealer.gpus)) > RCCL.blocks:
        dealer = _Dealer(ordered, ranks, MSCCL)
    for blocks in dealer.gpus:
        _number(blocks)
    return dealer.gpus


class _Dealer:
    def __init__(self, operations: list[Operation], ranks: int, loader: Loader) -> None:
        self.gpus: list[list[Block]] = [[] for _ in range(ranks)]
        self.has_spread = False
        self._most_steps = loader.steps
        self._steps: list[dict[Operation, Step]] = [{} for _ in range(ranks)]
        self._local: dict[int, Block] = {}
        self._connections: dict[tuple[int, int], tuple[Block, Block]] = {}  # the newest of a pair
        self._senders: dict[int, Counter[int]] = defaultdict(Counter)  # by rank and channel
        self._receivers: dict[int, Counter[int]] = defaultdict(Counter)
        for position, operation in enumerate(operations):
            if operation.sender == NOBODY:
                self._deal_local(operation, position)
            else:
                self._deal_message(operation, position)
        self.gpus = [share_blocks(blocks, loader) for blocks in self.gpus]

    def _deal_local(self, operation: Operation, position: int) -> None:
        rank = operation.rank
        if block := self._local.get(rank):
            waits = self._waits(block, rank, operation.after)
            if self._has_room(block, waits):
                return self._append(rank, Step(operation, position, block, waits, False))
            self.has_spread = True
        self._local[rank] = Block()
        self.gpus[rank].append(self._local[rank])
        waits = self._waits(self._local[rank], rank, operation.after)
        return self._append(rank, Step(operation, position, self._local[rank], waits, False))

    def _deal_message(self, operation: Operation, position: int) -> None:
        pair = sender, receiver = operation.sender, operation.rank
        sending, receiving = self._connections.get(pair) or self._connect(sender, receiver, 0)
        while True:
            before_send = self._waits(sending, sender, operation.sent_after)
            before_receive = self._waits(receiving, receiver, operation.after)
            if self._has_room(sending, before_send) and self._has_room(receiving, before_receive):
                break
            self.has_spread = True
            sending, receiving = self._connect(sender, receiver, sending.channel + 1)
        self._append(sender, Step(operation, position, sending, before_send, True))
        self._append(receiver, Step(operation, position, receiving, before_receive, False))

    def _connect(self, sender: int, receiver: int, lowest: int) -> tuple[Block, Block]:
        senders, receivers = self._senders[sender], self._receivers[receiver]
        channel = next(
            each for each in count(lowest) if max(senders[each], receivers[each]) < ENDS_PER_CHANNEL
        )
        senders[channel] += 1
        receivers[channel] += 1
        ends = Block(send=receiver, channel=channel), Block(recv=sender, channel=channel)
        self.gpus[sender].append(ends[0])
        self.gpus[receiver].append(ends[1])
        self._connections[sender, receiver] = ends
        return ends

    def _waits(self, block: Block, rank: int, operations: Iterable[Operation]) -> list[Step]:
        """The last of these in each other block, unless this block has already seen it done."""
        latest: dict[Block, Step] = {}
        for operation in operations:
            step = self._steps[rank][operation]
            other = step.block
            known = latest[other].position if other in latest else block.passed.get(other, -1)
            if other is not block and step.position > known:
                latest[other] = step
        return list(latest.values())

    def _has_room(self, block: Block, waits: list[Step]) -> bool:
        return not block.size or block.size + (len(waits) or 1) <= self._most_steps

    def _append(self, rank: int, step: Step) -> None:
        block = step.block
        block.steps.append(step)
        block.size += len(step.waits) or 1
        for awaited in step.waits:
            block.passed[awaited.block] = awaited.position
        self._steps[rank][step.operation] = step


def _number(blocks: list[Block]) -> None:
    for index, block in enumerate(blocks):
        block.id, block.size = index, 0
        for step in block.steps:
            block.size += len(step.waits) or 1
            step.number = block.size - 1
            # The loaders merge `re` steps unless the first publishes, and then use only one cnt.
            step.publishes |= step.operation.type == "re"
            for awaited in step.waits:
                awaited.publishes = True

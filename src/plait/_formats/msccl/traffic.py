"""Plays a schedule's messages through FIFOs of a given depth, without any data.

A channel's capacity cannot stand in for this: a step that receives and sends needs room for its
outgoing piece while the incoming one still takes up room.
"""

from collections import defaultdict, deque
from typing import NamedTuple

from plait._formats.msccl.faults import Owners
from plait._formats.msccl.model import MAX_COUNT, Algo, Connection, LoadedStep, ThreadBlock

UNBOUNDED = 1 << 62


class BlockedStep(NamedTuple):
    """A step that cannot run, with the reason and the block that it waits for."""

    place: str
    reason: str
    other: ThreadBlock


def pieces(count: int, chunks_per_piece: int) -> int:
    # No runtime loads a larger count, and the bound keeps the time linear in the file.
    return -(-min(count, MAX_COUNT) // chunks_per_piece)


class FifoSimulation:
    """A run of a schedule whose steps pair up. No choice of order changes how far it gets."""

    def __init__(
        self,
        algo: Algo,
        owners: tuple[Owners, Owners],
        depth: int = UNBOUNDED,
        chunks_per_piece: int = MAX_COUNT,
    ) -> None:
        self.stalls: dict[ThreadBlock, BlockedStep] = {}
        self.messages: list[Connection] = []  # in the order that they were sent
        self._gpus, (self._senders, self._receivers) = algo.gpus, owners
        self._depth, self._chunks_per_piece = depth, chunks_per_piece
        self._operations_done = dict.fromkeys(algo.blocks, 0)
        self._waits_done, self._pieces_done = (
            dict(self._operations_done),
            dict(self._operations_done),
        )
        self._queued: dict[Connection, int] = defaultdict(int)
        self._sleepers: dict[object, list[ThreadBlock]] = defaultdict(list)
        self._ready = deque(algo.blocks)
        while self._ready:
            self._advance(self._ready.popleft())

    def cycle(self) -> list[BlockedStep]:
        """Blocks that hold each other up; none if the run came to its end."""
        path: dict[ThreadBlock, BlockedStep] = {}
        if not self.stalls:
            return []
        block = next(iter(self.stalls))
        while block not in path:
            path[block] = self.stalls[block]
            block = path[block].other
        return list(path.values())[list(path).index(block) :]

    def _advance(self, block: ThreadBlock) -> None:
        self.stalls.pop(block, None)
        while (index := self._operations_done[block]) < len(block.operations):
            operation = block.operations[index]
            if not (self._pass_waits(block, operation) and self._move(block, operation)):
                return
            self._operations_done[block] += 1
            self._waits_done[block] = self._pieces_done[block] = 0
            self._wake((block, index))

    def _pass_waits(self, block: ThreadBlock, operation: LoadedStep) -> bool:
        while (index := self._waits_done[block]) < len(operation.waits):
            wait = operation.waits[index]
            other = self._gpus[block.rank].blocks[wait.block]
            if self._operations_done[other] <= wait.operation:
                return self._hold(block, (other, wait.operation), wait.place, "waits for", other)
            self._waits_done[block] += 1
        return True

    def _move(self, block: ThreadBlock, operation: LoadedStep) -> bool:
        incoming = block.incoming if operation.opcode.receives else None
        outgoing = block.outgoing if operation.opcode.sends else None
        total = pieces(operation.count, self._chunks_per_piece)
        while batch := total - self._pieces_done[block]:
            if incoming and not (batch := min(batch, self._queued[incoming])):
                reason, other = "waits for a message from", self._senders[incoming]
                return self._hold(block, incoming, operation.place, reason, other)
            if outgoing and not (batch := min(batch, self._depth - self._queued[outgoing])):
                reason, other = "waits for room in the FIFO to", self._receivers[outgoing]
                return self._hold(block, outgoing, operation.place, reason, other)
            self._pieces_done[block] += batch
            if incoming:
                self._queued[incoming] -= batch
                self._wake(incoming)
            if outgoing:
                self._queued[outgoing] += batch
                self._wake(outgoing)
        if outgoing:
            self.messages.append(outgoing)
        return True

    def _hold(
        self, block: ThreadBlock, event: object, place: str, reason: str, other: ThreadBlock
    ) -> bool:
        self.stalls[block] = BlockedStep(place, reason, other)
        self._sleepers[event].append(block)
        return False

    def _wake(self, event: object) -> None:
        if event in self._sleepers:
            self._ready.extend(self._sleepers.pop(event))

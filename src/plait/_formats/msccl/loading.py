"""Turns a rank's steps into operations, as the GPU runtimes' loaders do."""

from bisect import bisect_left
from typing import NamedTuple

from plait._formats.msccl.diagnostics import Diagnostics
from plait._formats.msccl.model import (
    NEVER,
    NOBODY,
    OPCODES,
    Gpu,
    LoadedStep,
    MalformedError,
    ThreadBlock,
    Wait,
    XmlStep,
    subject,
)

# The loaders compare this with the block's running total, so it ends only one chain.
MERGED_STEPS = 16


class Milestone(NamedTuple):
    """The number that a block publishes when one of its operations is done."""

    number: int
    operation: int


def load(gpu: Gpu, diagnostics: Diagnostics) -> None:
    """Fill in the blocks' operations."""
    loaders = [_BlockLoader(block, diagnostics) for block in gpu.blocks]
    for loader in loaders:
        for operation, step in loader.waits:
            awaited, number = step.awaited_block, step.awaited_number
            problem = "that rank has no such block"
            if awaited < len(loaders):
                milestones = loaders[awaited].milestones
                if (first := bisect_left(milestones, (number,))) < len(milestones):
                    operation.waits.append(Wait(step.place, awaited, milestones[first].operation))
                    continue
                problem = "no step from there on has hasdep=1 (a nop does not count)"
            operation.waits.append(Wait(step.place, awaited, NEVER))
            diagnostics.fault(
                "deadlock",
                f"{subject(step.place)} waits for ever for step {number} of block {awaited}: "
                f"{problem}",
                step.place,
            )


class _BlockLoader:
    def __init__(self, block: ThreadBlock, diagnostics: Diagnostics) -> None:
        self.milestones: list[Milestone] = []
        self.waits: list[tuple[LoadedStep, XmlStep]] = []
        self._block, self._diagnostics = block, diagnostics
        self._nops: list[XmlStep] = []  # whose waits no operation has taken yet
        self._open_chain: XmlStep | None = None  # the last `re`, if another may merge with it
        number = reductions = 0
        for step in block.steps:
            if step.type == "nop":
                if step.awaited_block != NOBODY:
                    self._nops.append(step)
                    number += 1
                continue
            if self._continues_chain(step):
                self._merge(step)
            else:
                self._add(step)
            if step.publishes:
                self.milestones.append(Milestone(number, len(block.operations) - 1))
                if number != step.label:
                    diagnostics.warn(
                        "a step publishes another number than its s, as the runtimes count only "
                        "real steps and nops that wait",
                        step.place,
                    )
            number += 1
            reductions += step.type == "re"
            stays_open = step.type == "re" and not step.publishes and reductions != MERGED_STEPS
            self._open_chain = step if stays_open else None

    def _continues_chain(self, step: XmlStep) -> bool:
        last = self._open_chain
        return (
            last is not None
            and (step.type, step.awaited_block) == ("re", NOBODY)
            and (step.destination, step.source.buffer) == (last.destination, last.source.buffer)
        )

    def _merge(self, step: XmlStep) -> None:
        operation = self._block.operations[-1]
        if step.chunks != operation.count:
            self._diagnostics.warn(
                "re steps with different cnt merge, and the last cnt then holds for all", step.place
            )
        if self._nops:
            self._diagnostics.warn(
                "a re step merges with the one before it, so the nops between them do not delay it",
                step.place,
            )
        operation.sources.append(step.source)
        operation.count = step.chunks

    def _add(self, step: XmlStep) -> None:
        block, opcode = self._block, OPCODES[step.type]
        for is_used, connection, name in (
            (opcode.receives, block.incoming, "recv"),
            (opcode.sends, block.outgoing, "send"),
        ):
            if is_used and connection is None:
                message = f"{subject(step.place)} needs a peer, but its block has {name}=-1"
                raise MalformedError(message, step.place)
        if self._nops and step.awaited_block == NOBODY:
            raise MalformedError(
                f"{subject(step.place)} has depid=-1 but follows a nop that waits; the runtimes "
                "reject that, so give the last wait of the chain to this step",
                step.place,
                self._nops[-1].place,
            )
        if not step.chunks:
            self._diagnostics.warn("a step with cnt=0 moves nothing", step.place)
        sources = [step.destination] if step.type == "re" else []
        if opcode.reads:
            sources.append(step.source)
        destination = step.destination if opcode.writes else None
        operation = LoadedStep(step.place, opcode, sources, destination, step.chunks)
        block.operations.append(operation)
        if step.awaited_block != NOBODY:
            self.waits += [(operation, waiter) for waiter in (*self._nops, step)]
            self._nops.clear()

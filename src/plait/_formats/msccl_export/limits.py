"""The limits of the GPU runtimes' loaders that a written file may break.

It keeps the others by construction: the chunks in a step, and the blocks on a channel.
"""

from typing import NamedTuple

from plait._formats.msccl_export.operation import BUFFER_SPAN, Block, Operation

ENDS_PER_CHANNEL = 32  # blocks of a rank that send on it, and again that receive
MAX_OFFSET = (1 << 15) - 1


class Loader(NamedTuple):
    steps: int  # in a block
    blocks: int  # on a rank
    channels: int


MSCCL, RCCL = Loader(256, 216, 32), Loader(64, 64, 128)
MSCCL_DEPID, MSCCL_ELEMENTS, MSCCL_CHILDREN = 127, 4096, 1024


def channels_of(gpus: list[list[Block]]) -> int:
    return 1 + max((block.channel for blocks in gpus for block in blocks), default=0)


def broken_limits(gpus: list[list[Block]], operations: list[Operation]) -> list[str]:
    blocks = [block for each in gpus for block in each]
    steps = max((block.size for block in blocks), default=0)
    awaited = (wait.block.id for block in blocks for step in block.steps for wait in step.waits)
    # A rank's loader keeps <algo>, every <gpu>, and what its own <gpu> holds.
    elements = 1 + len(gpus) + max(sum(1 + block.size for block in each) for each in gpus)
    offsets = (
        address % BUFFER_SPAN
        for each in operations
        for address in (each.source, each.destination, each.sent)
    )
    broken = []
    for what, most, msccl, rccl in (
        ("steps in a block", steps, MSCCL.steps, RCCL.steps),
        ("blocks on a rank", max(map(len, gpus)), MSCCL.blocks, RCCL.blocks),
        ("as a depid", max(awaited, default=0), MSCCL_DEPID, None),
        ("channels", channels_of(gpus), MSCCL.channels, RCCL.channels),
        ("as an offset", max(offsets, default=0), MAX_OFFSET, MAX_OFFSET),
        ("XML elements for one rank", elements, MSCCL_ELEMENTS, None),
        ("ranks", len(gpus), MSCCL_CHILDREN, None),
    ):
        limits = (("MSCCL", msccl), ("RCCL", rccl))
        if exceeded := [f"{name}'s limit of {top}" for name, top in limits if top and most > top]:
            broken.append(f"the file has {most} {what}, above {' and '.join(exceeded)}")
    return broken

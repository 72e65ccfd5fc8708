"""What would keep a GPU runtime from loading a file, however correct it is."""

from collections import Counter

from plait._formats.msccl.diagnostics import Diagnostics
from plait._formats.msccl.model import MAX_COUNT, Algo, Sizes

MAX_OFFSET = (1 << 15) - 1


def note_limits(algo: Algo, sizes: Sizes, diagnostics: Diagnostics) -> None:
    blocks = algo.blocks
    operations = [operation for block in blocks for operation in block.operations]
    ends = Counter(
        (block.rank, connection.channel, connection.sender == block.rank)
        for block in blocks
        for connection in (block.incoming, block.outgoing)
        if connection
    )
    offsets = [
        address.start
        for operation in operations
        for address in (*operation.sources, operation.destination)
        if address
    ]
    for what, values, msccl, rccl in (
        ("steps in a block", [len(block.steps) for block in blocks], 256, 64),
        ("blocks on a rank", [len(gpu.blocks) for gpu in algo.gpus], 216, 64),
        ("as a depid", [wait.block for each in operations for wait in each.waits], 127, 127),
        ("channels", [algo.header.channels], 32, 128),
        ("blocks of a rank that send, or receive, on one channel", list(ends.values()), 32, 32),
        ("chunks in a step", [each.count for each in operations], MAX_COUNT, MAX_COUNT),
        ("as an offset", offsets, MAX_OFFSET, MAX_OFFSET),
    ):
        most = max(values, default=0)
        limits = (("MSCCL", msccl), ("RCCL", rccl))
        if exceeded := [f"{name}'s limit of {limit}" for name, limit in limits if most > limit]:
            diagnostics.notes.append(f"the file has {most} {what}, above {' and '.join(exceeded)}")

    for gpu, own in zip(algo.gpus, sizes, strict=True):
        for name, size in own.items():
            if gpu.declared[name] not in (0, size):
                diagnostics.warn(f"MSCCL takes only 0 or {size} as {name}_chunks here", gpu.place)
    for block in blocks:
        connection = block.incoming or block.outgoing
        if connection and connection.channel >= algo.header.channels:
            diagnostics.warn("MSCCL never connects a chan that is not below nchannels", block.place)

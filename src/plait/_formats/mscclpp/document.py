"""The JSON as it is written, with its types and limits checked. Unknown keys are ignored."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

from plait._formats.schedule import MAX_RANKS
from plait._formats.text import numbered_matches
from plait.plan.limits import LimitError, raised

MAX_CHUNKS = 1 << 20
MAX_BLOCKS = 1 << 10
MAX_LIST = 1 << 16

Id = Annotated[int, Meta(ge=0, le=1 << 30)]
Ids = Annotated[tuple[Id, ...], Meta(max_length=MAX_LIST)]
Blocks = Annotated[int, Meta(ge=1, le=MAX_BLOCKS)]
Bytes = Annotated[int, Meta(ge=1, le=1 << 32)]
Word = Annotated[str, Meta(max_length=64)]
BufferType = Literal["i", "o", "s"]
ChannelType = Literal["memory", "port", "switch", "none"]


class Operand(Struct, gc=False):
    index: Annotated[int, Meta(ge=-(1 << 30), le=1 << 30)]
    size: Id
    type: BufferType | None = None
    buffer_id: Id | None = None
    switch_channel_id: Id | None = None


class BlockGroup(Struct):
    tb_id: Id
    tbg_size: Blocks


class Loop(Struct):
    unit_size: Bytes
    num_chunks: Annotated[int, Meta(ge=1, le=MAX_CHUNKS)]


class OpEntry(Struct, gc=False):
    """An op as the file has it."""

    name: Word
    src_buff: Annotated[tuple[Operand, ...], Meta(max_length=MAX_RANKS)] = ()
    dst_buff: Annotated[tuple[Operand, ...], Meta(max_length=MAX_RANKS)] = ()
    channel_type: ChannelType = "none"
    channel_ids: Ids = ()
    semaphore_ids: Ids = ()
    tbg_info: BlockGroup | None = None
    barrier_id: Id | None = None
    num_threadblocks: Blocks | None = None
    iter_context: Loop | None = None
    ops: "tuple[OpEntry, ...]" = ()
    reduce_op: Word = "sum"

    @property
    def is_early(self) -> bool:
        return isinstance(self, EarlyOpEntry)

    @property
    def shown(self) -> str:
        """Its name in the file."""
        return self.spelling if isinstance(self, EarlyOpEntry) else self.name


class EarlyOpEntry(OpEntry):
    """An op that was translated from the format of 0.7 and earlier."""

    spelling: str = ""


class BlockChannels(Struct):
    channel_type: ChannelType
    channel_ids: Ids


class BlockBuffers(Struct):
    access_channel_type: ChannelType
    remote_buffer_ids: Ids


class BlockEntry(Struct):
    """A thread block as the file has it."""

    id: Id
    ops: tuple[OpEntry, ...]
    channels: tuple[BlockChannels, ...] = ()
    remote_buffer_refs: tuple[BlockBuffers, ...] = ()


class RankGroup(Struct):
    ranks: Annotated[tuple[Id, ...], Meta(max_length=MAX_RANKS)]


class Channels(Struct):
    channel_type: ChannelType
    connected_to: Ids = ()
    buffer_type: BufferType | None = None
    buff: BufferType | None = None  # what older plans call buffer_type
    rank_groups: tuple[RankGroup, ...] = ()


class RemoteBuffer(Struct):
    rank: Id
    type: BufferType


class Semaphore(Struct):
    init_value: Id


class GpuEntry(Struct):
    """A rank as the file has it."""

    id: Id
    input_chunks: Id
    output_chunks: Id
    threadblocks: tuple[BlockEntry, ...]
    scratch_chunks: Id = 0
    channels: tuple[Channels, ...] = ()
    remote_buffers: tuple[RemoteBuffer, ...] = ()
    semaphores: tuple[Semaphore, ...] = ()


class Document(Struct):
    """A whole MSCCL++ plan as the file has it."""

    collective: Word
    inplace: bool
    gpus: Annotated[tuple[GpuEntry, ...], Meta(min_length=1)]
    name: str = ""
    protocol: Literal["Simple", "LL"] = "Simple"
    reuse_resources: bool = False
    use_double_scratch_buffer: bool = False
    buffer_alignment: Bytes = 16
    min_message_size: Annotated[int, Meta(ge=0)] = 0
    max_message_size: Annotated[int, Meta(ge=0)] = (1 << 64) - 1

    @property
    def chunks(self) -> int:
        """Of the larger of input and output, which is what the message size measures."""
        return max(max(gpu.input_chunks, gpu.output_chunks) for gpu in self.gpus)


def check_limits(document: Document) -> Document:
    gpus = document.gpus
    for what, count, limit in (
        ("ranks", len(gpus), MAX_RANKS),
        ("blocks on a rank", max(len(gpu.threadblocks) for gpu in gpus), MAX_BLOCKS),
        ("chunks in a buffer", max(document.chunks, *(g.scratch_chunks for g in gpus)), MAX_CHUNKS),
    ):
        if count > raised(limit):
            raise LimitError(f"the plan has {count} {what}; the limit is {raised(limit)}")
    return document


def op_lines(text: str, document: Document) -> dict[int, int]:
    """The line of each op's name, by `id(op)`. Empty if the names cannot be told from others."""
    ops = list(_in_file_order(document))
    names, lines = [], []
    for line, match in numbered_matches(r'"name"\s*:\s*"(\w*)', text):
        names.append(match[1])
        lines.append(line)
    wanted = [op.shown for op in ops]
    # The plan's own name stands before or after all of them.
    for first in (1, 0):
        if len(names) <= len(ops) + 1 and names[first : first + len(ops)] == wanted:
            return dict(zip(map(id, ops), lines[first:], strict=False))
    return {}


def _in_file_order(document: Document) -> Iterator[OpEntry]:
    for gpu in document.gpus:
        for block in gpu.threadblocks:
            for op in block.ops:
                yield op
                yield from op.ops

"""Translates a plan of MSCCL++ 0.5 to 0.7 into the later format.

There a channel also names a buffer at each end, and an op finds its remote operands through its
channels. So every channel gets a remote buffer of the same number.
"""

from collections import Counter, defaultdict
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct, field

from plait._formats.mscclpp import document as later
from plait._formats.mscclpp.document import MAX_LIST, BufferType, ChannelType, Id, Ids, Word
from plait.errors import PlanError
from plait.plan.json_input import decode_json

EarlyType = Literal["sm", "memory", "proxy", "port", "nvls", "none"]
Offset = Annotated[int, Meta(ge=-(1 << 30), le=1 << 30)]
Key = tuple[ChannelType, BufferType, BufferType]  # of a channel: its local and its remote buffer
Value = TypeVar("Value")

TYPES: dict[str, ChannelType] = {
    "sm": "memory",
    "memory": "memory",
    "proxy": "port",
    "port": "port",
    "nvls": "switch",
    "none": "none",
}
PUTS = ("put", "pws", "pwsf", "ppkt", "rppkt")
COPIES = {"copy": "copy", "cpkt": "upkt", "tpkt": "cpkt"}
REDUCTIONS = {
    "re": "re",
    "rs": "res",
    "rpkt": "repkt",
    "rspkt": "respkt",
    "rrc": "rre",
    "rrcs": "rres",
}


class Ends(Struct):
    src: BufferType
    dst: BufferType


class ChannelUse(Struct):
    id: Id
    off: Offset = 0


class Local(Struct):
    buff: BufferType
    off: Offset


class EarlyOp(Struct):
    name: Word
    ctype: EarlyType = "none"
    cnt: Id | None = None
    i_buff: Ends | None = None
    o_buff: Ends | None = None
    i_cids: Annotated[tuple[ChannelUse, ...], Meta(max_length=MAX_LIST)] = ()
    o_cids: Annotated[tuple[ChannelUse, ...], Meta(max_length=MAX_LIST)] = ()
    srcs: Annotated[tuple[Local, ...], Meta(max_length=MAX_LIST)] = ()
    dsts: Annotated[tuple[Local, ...], Meta(max_length=MAX_LIST)] = ()
    srcbuff: BufferType | None = None
    dstbuff: BufferType | None = None
    srcoff: Offset | None = None
    dstoff: Offset | None = None
    barrier_id: Id | None = None
    nthread_blocks: later.Blocks | None = None


class EarlyBlockChannels(Ends):
    ctype: EarlyType
    cids: Ids


class EarlyBlock(Struct):
    id: Id
    ops: tuple[EarlyOp, ...]
    channels: tuple[EarlyBlockChannels, ...] = ()


class EarlyChannels(Struct, rename="camel"):
    type: EarlyType
    srcbuff: BufferType | None = None
    dstbuff: BufferType | None = None
    buff: BufferType | None = None
    connected_to: Ids = ()
    rank_groups: tuple[later.RankGroup, ...] = ()


class EarlyGpu(Struct, rename="camel"):
    id: Id
    input_chunks: Id
    output_chunks: Id
    threadblocks: tuple[EarlyBlock, ...]
    scratch_chunks: Id = 0
    channels: tuple[EarlyChannels, ...] = ()


class EarlyPlan(Struct):
    inplace: bool
    gpus: Annotated[tuple[EarlyGpu, ...], Meta(min_length=1)]
    name: str = ""
    protocol: Literal["Simple", "LL"] = "Simple"
    collective: Word = ""
    misspelt: Word = field(name="colletive", default="")  # as the DSL wrote it up to 0.5


def decode_early(data: bytes) -> later.Document:
    plan: EarlyPlan = decode_json(data, EarlyPlan, "not a valid plan of MSCCL++ 0.7 or earlier")
    links = Counter(
        (TYPES[channels.type], rank, peer)
        for rank, gpu in enumerate(plan.gpus)
        for channels in gpu.channels
        for peer in channels.connected_to
    )
    # The loader adds a channel back, after a rank's own, for each that would have no partner.
    unpaired: dict[int, list[later.Channels]] = defaultdict(list)
    for (kind, rank, peer), count in links.items():
        if (lacking := count - links[kind, peer, rank]) > 0:
            unpaired[peer].append(later.Channels(kind, (rank,) * lacking))
    gpus = tuple(_gpu(gpu, unpaired[rank]) for rank, gpu in enumerate(plan.gpus))
    collective = plan.collective or plan.misspelt or "custom"
    return later.Document(collective, plan.inplace, gpus, plan.name, plan.protocol)


def _gpu(gpu: EarlyGpu, unpaired: list[later.Channels]) -> later.GpuEntry:
    channels, remote_buffers, totals = [], list[later.RemoteBuffer](), Counter[str]()
    # A channel's number among the rank's of its type, and that of its remote buffer.
    numbers: dict[Key, list[tuple[int, int]]] = defaultdict(list)
    for entry in gpu.channels:
        kind = TYPES[entry.type]
        local, remote = (entry.buff,) * 2 if kind == "switch" else (entry.srcbuff, entry.dstbuff)
        if not (local and remote):
            needed = "buff" if kind == "switch" else "srcbuff and dstbuff"
            raise PlanError(f"rank {gpu.id} has a channel of type {entry.type} without {needed}")
        if kind == "switch":
            channels.append(later.Channels(kind, (), local, rank_groups=entry.rank_groups))
            peers = (gpu.id,) * len(entry.rank_groups)
        else:
            channels.append(later.Channels(kind, peers := entry.connected_to))
        for peer in peers:
            numbers[kind, local, remote].append((totals[kind], len(remote_buffers)))
            remote_buffers.append(later.RemoteBuffer(peer, remote))
            totals[kind] += 1
    return later.GpuEntry(
        gpu.id,
        gpu.input_chunks,
        gpu.output_chunks,
        tuple(_Block(gpu.id, block, numbers).entry for block in gpu.threadblocks),
        gpu.scratch_chunks,
        (*channels, *unpaired),
        tuple(remote_buffers),
    )


class _Block:
    """The translation of one thread block."""

    def __init__(
        self, rank: int, block: EarlyBlock, numbers: dict[Key, list[tuple[int, int]]]
    ) -> None:
        self._place = place = f"rank {rank}, block {block.id}"
        self._ids: dict[Key, list[int]] = defaultdict(list)
        by_type: dict[ChannelType, list[tuple[int, int]]] = defaultdict(list)
        for entry in block.channels:
            key = (kind := TYPES[entry.ctype], entry.src, entry.dst)
            for number in entry.cids:
                self._ids[key].append(len(by_type[kind]))
                by_type[kind].append(self._channel(numbers[key], number, key, "rank"))
        ops = []
        for position, op in enumerate(block.ops):
            self._place = f"{place}, op {position} ({ascii(op.name)[1:-1]})"
            ops.append(self._translated(op))
        self.entry = later.BlockEntry(
            block.id,
            tuple(ops),
            tuple(later.BlockChannels(k, tuple(n for n, _ in own)) for k, own in by_type.items()),
            tuple(later.BlockBuffers(k, tuple(n for _, n in own)) for k, own in by_type.items()),
        )

    def _translated(self, op: EarlyOp) -> later.OpEntry:
        name, kind = op.name, TYPES[op.ctype]
        entry = later.EarlyOpEntry(name, channel_type=kind, spelling=name)
        if name == "barrier":
            entry.barrier_id, entry.num_threadblocks = op.barrier_id, op.nthread_blocks
        elif name in ("signal", "flush", "wait"):
            entry.channel_ids = self._channels(op, "i" if name == "wait" else "o", kind)
        elif name in PUTS:
            entry.channel_ids = self._channels(op, "o", kind)
            buffer = "s" if name == "rppkt" else self._given(op.o_buff, "o_buff").src
            # Up to 0.5.1, a ppkt has one source for all its channels.
            sources = op.srcs or (Local(buffer, self._given(op.srcoff, "srcs")),) * len(op.o_cids)
            entry.src_buff = self._locals(op, sources, buffer)
            entry.dst_buff = self._remotes(op, "o", kind)
        elif name == "get":
            entry.src_buff = self._remotes(op, "i", kind)
            entry.dst_buff = self._locals(op, op.dsts, self._given(op.i_buff, "i_buff").src)
        elif name in COPIES or name in REDUCTIONS:
            entry.name = COPIES.get(name) or REDUCTIONS[name]
            entry.src_buff, entry.dst_buff = (self._own(op, "src"),), (self._own(op, "dst"),)
            if name in ("rrc", "rrcs"):
                entry.src_buff += self._remotes(op, "i", kind)
            elif name in REDUCTIONS and op.srcs:  # The kernel reads them all from one buffer.
                entry.src_buff += self._locals(op, op.srcs, op.srcs[0].buff)
            if name in ("rs", "rspkt", "rrcs"):
                entry.dst_buff += self._remotes(op, "o", kind)
        elif name == "glres":
            entry.src_buff = (self._in_group(self._own(op, "src"), op.i_cids, "i_cids"),)
            entry.dst_buff = (self._in_group(self._own(op, "dst"), op.o_cids, "o_cids"),)
        elif name != "nop":
            raise PlanError(f"{self._place} is not an op that the loader of MSCCL++ 0.7 knows")
        return entry

    def _own(self, op: EarlyOp, side: str) -> later.Operand:
        buffer, offset = (
            self._given(getattr(op, key), key) for key in (f"{side}buff", f"{side}off")
        )
        return later.Operand(offset, self._given(op.cnt, "cnt"), buffer)

    def _locals(
        self, op: EarlyOp, parts: tuple[Local, ...], buffer: BufferType
    ) -> tuple[later.Operand, ...]:
        return tuple(later.Operand(part.off, self._given(op.cnt, "cnt"), buffer) for part in parts)

    def _channels(self, op: EarlyOp, side: str, kind: ChannelType) -> tuple[int, ...]:
        ends = self._given(op.i_buff if side == "i" else op.o_buff, f"{side}_buff")
        key, uses = (kind, ends.src, ends.dst), op.i_cids if side == "i" else op.o_cids
        return tuple(self._channel(self._ids[key], use.id, key, "block") for use in uses)

    def _remotes(self, op: EarlyOp, side: str, kind: ChannelType) -> tuple[later.Operand, ...]:
        uses, size = op.i_cids if side == "i" else op.o_cids, self._given(op.cnt, "cnt")
        return tuple(
            later.Operand(use.off, size, buffer_id=number)
            for use, number in zip(uses, self._channels(op, side, kind), strict=True)
        )

    def _in_group(
        self, own: later.Operand, uses: tuple[ChannelUse, ...], name: str
    ) -> later.Operand:
        assert own.type
        key: Key = ("switch", own.type, own.type)
        first = self._given(next(iter(uses), None), name)
        number = self._channel(self._ids[key], first.id, key, "block")
        return later.Operand(own.index, own.size, switch_channel_id=number)

    def _channel(self, table: list[Value], index: int, key: Key, owner: str) -> Value:
        if index >= len(table):
            raise PlanError(
                f"{self._place} needs entry {index} of the {owner}'s {key[0]} channels from "
                f"{key[1]} to {key[2]}, which number {len(table)}"
            )
        return table[index]

    def _given(self, value: Value | None, name: str) -> Value:
        if value is None:
            raise PlanError(f"{self._place} lacks {name}")
        return value

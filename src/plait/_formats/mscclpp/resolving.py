"""Looks up the block-local ids of every op, and finds the ops that make no sense."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from plait._formats.mscclpp.document import (
    BlockEntry,
    Document,
    GpuEntry,
    Loop,
    OpEntry,
    Operand,
    op_lines,
)
from plait._formats.mscclpp.program import (
    SIGNALS,
    WAITS,
    ChunkRange,
    Counter,
    Move,
    Op,
    ResolvedPlan,
)
from plait._formats.schedule import Source
from plait.plan.finding import MAX_ALIKE, Finding
from plait.plan.limits import LimitError, raised

MAX_RANGES = 1 << 22

# Sources and destinations: l is local, r remote and g every member of a switch group. A capital
# holds packets, and * stands for any number of the letter before it.
OPERANDS = {
    "copy": ("l", "l"),
    "re": ("ll*", "l"),
    "res": ("ll*", "lr*"),
    "rre": ("lr*", "l"),
    "rres": ("lr*", "lr*"),
    "cpkt": ("l", "L"),
    "upkt": ("L", "l"),
    "rppkt": ("L", "RR*"),
    "repkt": ("lL*", "l"),
    "respkt": ("lL*", "lR*"),
    "recpkt": ("lL*", "lL"),
    "recspkt": ("lL*", "lLR*"),
    "glres": ("g", "g"),
    "gstore": ("l", "g"),
    "gstorepkt": ("L", "G"),
}
# These move source x to destination x.
PAIRWISE = {"put": "lr", "get": "rl", "pws": "lr", "pwsf": "lr", "ppkt": "lR"}
EARLY_PAIRWISE = PAIRWISE | {"rppkt": "LR"}
PORT_ONLY = frozenset({"pws", "pwsf", "flush"})
PORT_OPS = PORT_ONLY | {"put", "ppkt", "rppkt"}

Entry = TypeVar("Entry")


class InvalidOp(Exception):
    """An op or a rank that the MSCCL++ loader could not use.

    Its message continues a sentence whose subject is an op or a rank.
    """


def resolve(source: Source, document: Document) -> tuple[ResolvedPlan, list[Finding]]:
    resolver = _Resolver(source, document)
    return ResolvedPlan(document, resolver.blocks), resolver.findings


class _Resolver:
    def __init__(self, source: Source, document: Document) -> None:
        self.blocks: dict[tuple[int, int], tuple[Op, ...]] = {}
        self.findings: list[Finding] = []
        self._file, self._lines = source.path.name, op_lines(source.text, document)
        self._ranks, self._ranges = len(document.gpus), 0
        self._links: dict[tuple[int, str], list[Counter]] = defaultdict(list)
        self._groups: dict[int, list[tuple[str, tuple[int, ...]]]] = defaultdict(list)
        for rank, gpu in enumerate(document.gpus):
            try:
                self._connect(rank, gpu)
            except InvalidOp as problem:
                self._report(f"rank {rank}", problem)
        if not self.findings:
            self._require_both_ends()
        if not self.findings:
            for gpu in document.gpus:
                for block in gpu.threadblocks:
                    self._read_block(gpu, block)

    def _report(self, place: str, problem: object, file_line: str = "") -> None:
        if len(self.findings) <= MAX_ALIKE:
            location = f"{file_line or self._file}: {place}"
            self.findings.append(Finding("malformed", f"{place} {problem}", (location,)))

    def _connect(self, rank: int, gpu: GpuEntry) -> None:
        if gpu.id != rank:
            raise InvalidOp(f"has the id {gpu.id}; gpus must be listed in order from 0")
        for position, block in enumerate(gpu.threadblocks):
            if block.id != position:
                raise InvalidOp(f"lists block {block.id} where block {position} must stand")
        for buffer in gpu.remote_buffers:
            self._require_rank(buffer.rank, "remote_buffers")
        counts: dict[tuple[str, int], int] = defaultdict(int)
        for channels in gpu.channels:
            kind = channels.channel_type
            for peer in channels.connected_to:
                self._require_rank(peer, "connected_to")
                self._links[rank, kind].append(Counter(kind, rank, peer, counts[kind, peer]))
                counts[kind, peer] += 1
            for group in channels.rank_groups:
                self._require_rank(max(group.ranks, default=0), "rank_groups")
                if rank not in group.ranks or len(set(group.ranks)) < len(group.ranks):
                    raise InvalidOp("has a switch group that lacks it, or lists a rank twice")
                if not (buffer_type := channels.buffer_type or channels.buff):
                    raise InvalidOp("has a switch channel without a buffer_type")
                self._groups[rank].append((buffer_type, group.ranks))

    def _require_rank(self, rank: int, key: str) -> None:
        if rank >= self._ranks:
            raise InvalidOp(f"names rank {rank} in {key}, but the ranks are 0 to {self._ranks - 1}")

    def _require_both_ends(self) -> None:
        ends = {link for links in self._links.values() for link in links}
        for link in sorted(link for link in ends if _reversed(link) not in ends):
            self._report(
                f"rank {link.sender}",
                f"has more {link.kind} channels to rank {link.receiver} than the {link.number} "
                "that lead back",
            )

    def _read_block(self, gpu: GpuEntry, block: BlockEntry) -> None:
        self._gpu, self._block = gpu, block
        self._channel_ids: dict[str, list[int]] = defaultdict(list)
        self._buffer_ids: dict[str, list[int]] = defaultdict(list)
        for channels in block.channels:
            self._channel_ids[channels.channel_type] += channels.channel_ids
        for buffers in block.remote_buffer_refs:
            self._buffer_ids[buffers.access_channel_type] += buffers.remote_buffer_ids
        self.blocks[gpu.id, block.id] = self._ops(block.ops, "", None)

    def _ops(self, ops: Sequence[OpEntry], prefix: str, loop: Loop | None) -> tuple[Op, ...]:
        resolved = []
        for position, written in enumerate(ops):
            line, number = self._lines.get(id(written)), f"{prefix}{position}"
            name = written.shown if written.shown.isprintable() else ascii(written.shown)
            place = f"rank {self._gpu.id}, block {self._block.id}, op {number} ({name})"
            op = Op(written, f"{self._file}:{line}" if line else self._file, place, loop=loop)
            try:
                self._fill(op, number)
            except InvalidOp as problem:
                self._report(place, problem, op.file_line)
            resolved.append(op)
        return tuple(resolved)

    def _fill(self, op: Op, number: str) -> None:
        written, name, kind = op.written, op.name, op.written.channel_type
        if name in PORT_ONLY and kind != "port":
            raise InvalidOp(f"needs a port channel, but its channel_type is {kind}")
        if name == "pipeline":
            if op.loop or not written.iter_context:
                raise InvalidOp("is inside another pipeline" if op.loop else "lacks iter_context")
            op.body = self._ops(written.ops, f"{number}.", written.iter_context)
        elif name == "barrier":
            if written.barrier_id is None or written.num_threadblocks is None:
                raise InvalidOp("needs a barrier_id and num_threadblocks")
        elif name in ("sem_release", "sem_acquire"):
            op.counters = tuple(map(self._semaphore, written.semaphore_ids))
        elif name in SIGNALS or name in WAITS or name == "flush":
            links = tuple(self._link(kind, channel) for channel in written.channel_ids)
            op.counters = tuple(map(_reversed, links)) if name in WAITS else links
        elif name in OPERANDS or name in PAIRWISE:
            op.moves = self._moves(written)
        elif name != "nop":
            raise InvalidOp("is not an op that the MSCCL++ loader knows")

    def _moves(self, op: OpEntry) -> tuple[Move, ...]:
        if (group := op.tbg_info) and group.tb_id >= group.tbg_size:
            raise InvalidOp(f"has tb_id {group.tb_id} in a group of {group.tbg_size} blocks")
        pair = (EARLY_PAIRWISE if op.is_early else PAIRWISE).get(op.name)
        if pair:
            shapes = [f"{letter}{letter}*" for letter in pair]
            if len(op.src_buff) != len(op.dst_buff):
                raise InvalidOp("needs as many entries in dst_buff as in src_buff")
        else:
            shapes = list(OPERANDS[op.name])
        sources = self._operands(op, "src_buff", shapes[0])
        destinations = self._operands(op, "dst_buff", shapes[1])
        if pair:
            moves = [Move((a,), (b,)) for a, b in zip(sources, destinations, strict=True)]
        elif op.channel_type == "port" and op.name in PORT_OPS:
            moves = [Move(sources, (destination,)) for destination in destinations]
        else:
            moves = [Move(sources, destinations)]
        for move in moves:
            if len(sizes := {part.size for part in move.sources + move.destinations}) > 1:
                raise InvalidOp(f"joins ranges of {min(sizes)} and {max(sizes)} chunks")
        if op.channel_type == "port" and op.name in PORT_OPS:
            return tuple(self._by_port(op, position, move) for position, move in enumerate(moves))
        return tuple(moves)

    def _by_port(self, op: OpEntry, position: int, move: Move) -> Move:
        port = self._link("port", _entry(op.channel_ids, position, "its channel_ids"))
        (source,), (destination,) = move.sources, move.destinations
        if port.receiver != destination.rank:
            raise InvalidOp(f"writes to rank {destination.rank} through {port}")
        if destination.is_packets and source.buffer != "s":
            raise InvalidOp("sends packets as they lie, so its source must be scratch")
        return Move((source._replace(is_packets=destination.is_packets),), (destination,), port)

    def _operands(self, op: OpEntry, key: str, shape: str) -> tuple[ChunkRange, ...]:
        operands: tuple[Operand, ...] = getattr(op, key)
        if shape.endswith("*"):
            shape = shape[:-2].ljust(len(operands), shape[-2])
        if len(operands) < len(shape):
            raise InvalidOp(f"needs {len(shape)} or more entries in {key}")
        ranges = []
        for position, (letter, operand) in enumerate(zip(shape, operands, strict=False)):
            buffer, ranks = self._owners(op, letter.lower(), operand, f"{key}[{position}]")
            if letter.isupper() and buffer != "s":
                raise InvalidOp(f"has packets in {key}[{position}], which is not scratch")
            ranges += [
                ChunkRange(rank, buffer, operand.index, operand.size, letter.isupper())
                for rank in ranks
            ]
        self._ranges += len(ranges)
        if self._ranges > (limit := raised(MAX_RANGES)):
            raise LimitError(f"the ops use more than {limit} ranges, which is the limit")
        return tuple(ranges)

    def _owners(
        self, op: OpEntry, letter: str, operand: Operand, key: str
    ) -> tuple[str, tuple[int, ...]]:
        if letter == "l":
            if operand.type is None:
                raise InvalidOp(f"needs a local buffer, with a type, as {key}")
            return operand.type, (self._gpu.id,)
        if letter == "g":
            if operand.switch_channel_id is None:
                raise InvalidOp(f"needs a switch_channel_id in {key}")
            ids = self._channel_ids["switch"]
            index = _entry(ids, operand.switch_channel_id, "the block's switch channels")
            return _entry(self._groups[self._gpu.id], index, "the rank's switch groups")
        kind = op.channel_type
        if operand.buffer_id is None:
            raise InvalidOp(f"needs a remote buffer, with a buffer_id, as {key}")
        if kind != "memory" and not (kind == "port" and op.name in PORT_OPS):
            raise InvalidOp(f"cannot reach a remote buffer with the channel_type {kind}")
        ids = self._buffer_ids[kind]
        index = _entry(ids, operand.buffer_id, f"the block's remote buffers for {kind} channels")
        remote = _entry(self._gpu.remote_buffers, index, "the rank's remote_buffers")
        return remote.type, (remote.rank,)

    def _link(self, kind: str, channel: int) -> Counter:
        if kind not in ("memory", "port"):
            raise InvalidOp(f"needs a memory or port channel, but its channel_type is {kind}")
        index = _entry(self._channel_ids[kind], channel, f"the block's {kind} channels")
        return _entry(self._links[self._gpu.id, kind], index, f"the rank's {kind} channels")

    def _semaphore(self, index: int) -> Counter:
        initial = _entry(self._gpu.semaphores, index, "the rank's semaphores").init_value
        return Counter("semaphore", self._gpu.id, self._gpu.id, index, initial)


def _entry(table: Sequence[Entry], index: int, name: str) -> Entry:
    if index >= len(table):
        raise InvalidOp(f"needs entry {index} of {name}, which number {len(table)}")
    return table[index]


def _reversed(link: Counter) -> Counter:
    return Counter(link.kind, link.receiver, link.sender, link.number)

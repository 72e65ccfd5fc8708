"""Where the MSCCL++ 0.9 loader or kernel would not do what a plan means."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import accumulate

from plait._formats.mscclpp.program import SIGNALS, WAITS, ChunkRange, Op, ResolvedPlan, with_bodies
from plait._formats.mscclpp.resolving import OPERANDS
from plait.plan.finding import Finding

MAX_OPS_OF_BLOCK, MAX_IDS, MAX_CHANNELS_OF_OP, MAX_OPERANDS = 64, 16, 8, 10


def quirk_warnings(program: ResolvedPlan) -> list[str]:
    """One for each sort of quirk, at its first place."""
    places = defaultdict(list)
    for place, problem in _quirks(program):
        places[problem].append(place)
    return [
        f"{first} {problem}" + (f" (and {len(others)} more like it)" if others else "")
        for problem, (first, *others) in places.items()
    ]


def _quirks(program: ResolvedPlan) -> Iterator[tuple[str, str]]:
    for gpu in program.document.gpus:
        if any(channels.buff and not channels.buffer_type for channels in gpu.channels):
            yield f"rank {gpu.id}", "has buff for buffer_type, which the loader no longer reads"
        for block in gpu.threadblocks:
            place, ops = f"rank {gpu.id}, block {block.id}", program.blocks[gpu.id, block.id]
            if len(list(with_bodies(ops))) > MAX_OPS_OF_BLOCK:
                yield place, f"has more than the kernel's {MAX_OPS_OF_BLOCK} ops"
            if any(len(each.channel_ids) > MAX_IDS for each in block.channels):
                yield place, f"has more than the kernel's {MAX_IDS} channels of one type"
            if any(len(each.remote_buffer_ids) > MAX_IDS for each in block.remote_buffer_refs):
                yield place, f"has more than the kernel's {MAX_IDS} remote buffers of one type"
            for op in _shifted_reuses(ops):
                yield op.origin, "needs a nop before it: other threads have just used its range"
    for op in program.ops():
        yield from ((op.origin, problem) for problem in _quirks_of(op))
        if op.uses_packets and program.document.protocol != "LL":
            yield op.origin, "uses packets, but scratch has room for them only with protocol LL"
    for op in _plain_among_packets(program):
        yield (
            op.origin,
            "uses plain scratch that packets overlap, as they lie at twice their offset",
        )


def _quirks_of(op: Op) -> Iterator[str]:
    written, name = op.written, op.name
    sources, destinations = written.src_buff, written.dst_buff
    if len(written.channel_ids) > MAX_CHANNELS_OF_OP:
        yield f"has more than the kernel's {MAX_CHANNELS_OF_OP} channels"
    if max(len(sources), len(destinations)) > MAX_OPERANDS:
        yield f"has more than the kernel's {MAX_OPERANDS} sources or destinations"
    if len(written.semaphore_ids) > MAX_IDS:
        yield f"has more than the kernel's {MAX_IDS} semaphores"
    if (written.barrier_id or 0) >= MAX_IDS:
        yield f"has a barrier_id beyond the kernel's 0 to {MAX_IDS - 1}"
    if written.reduce_op != "sum":
        yield "has a reduce_op other than sum, but the kernel always sums"
    if written.is_early:
        return  # The rest concerns later kernels.
    if name == "get" and any(
        a.index != b.index for a, b in zip(sources, destinations, strict=True)
    ):
        yield "has different source and destination indexes, which the kernel swaps"
    if name == "flush" and len(destinations) < len(written.channel_ids):
        yield "appears to do nothing, as the kernel counts its channels by dst_buff; use pwsf"
    if name in ("put", "ppkt") and op.uses_all_threads and len({x.type for x in sources}) > 1:
        yield "has sources in several buffers, but the kernel reads them all from the first one's"
    for shape, operands in zip(OPERANDS.get(name, ()), (sources, destinations), strict=False):
        if "*" not in shape and any(each != operands[0] for each in operands[len(shape) :]):
            yield "has more operands than it takes; the others are ignored"
    if op.loop and op.moves and not op.uses_packets:
        blocks = written.tbg_info.tbg_size if written.tbg_info else 1
        if min(move.sources[0].size for move in op.moves) < op.loop.num_chunks * blocks:
            yield "covers fewer chunks than its pipeline, so in late rounds the kernel runs past it"


def _scratch_uses(program: ResolvedPlan) -> Iterator[tuple[Op, ChunkRange, bool]]:
    """Each range within scratch, and whether it is written."""
    gpus = program.document.gpus
    for op in program.ops():
        for part, is_write in _ranges(op):
            last_start = gpus[part.rank].scratch_chunks - part.size
            if part.buffer == "s" and part.size and 0 <= part.start <= last_start:
                yield op, part, is_write


def _ranges(op: Op) -> Iterator[tuple[ChunkRange, bool]]:
    for move in op.moves:
        yield from ((part, False) for part in move.sources)
        yield from ((part, True) for part in move.destinations)


class _Cover:
    """A union of ranges of each rank."""

    def __init__(self, parts: list[ChunkRange], scale: int = 1) -> None:
        spans = sorted(
            ((part.rank, scale * part.start), (part.rank, scale * (part.start + part.size)))
            for part in parts
        )
        self._starts = [start for start, _ in spans]
        self._stops = list(accumulate((stop for _, stop in spans), max))

    def touches(self, part: ChunkRange) -> bool:
        before = bisect_left(self._starts, (part.rank, part.start + part.size))
        return before > 0 and self._stops[before - 1] > (part.rank, part.start)


def _plain_among_packets(program: ResolvedPlan) -> Iterator[Op]:
    uses = list(_scratch_uses(program))
    packets = _Cover([part for _, part, _ in uses if part.is_packets], scale=2)
    return (op for op, part, _ in uses if not part.is_packets and packets.touches(part))


def misread_scratch(program: ResolvedPlan) -> list[Finding]:
    """Reads that take packets for plain data, or the reverse, and do not wait for a flag."""
    uses = list(_scratch_uses(program))
    written = [
        _Cover([part for _, part, is_write in uses if is_write and part.is_packets == as_packets])
        for as_packets in (False, True)
    ]
    forms, findings = ("plain data", "packets"), []
    for op, part, is_write in uses:
        form = part.is_packets
        if is_write or (form and (op.uses_all_threads or op.gathers_threads)):
            continue
        if written[not form].touches(part) and not written[form].touches(part):
            span = part.start if part.size == 1 else f"{part.start}:{part.start + part.size}"
            message = (
                f"{op.place} reads rank {part.rank} s[{span}] as {forms[form]}, "
                f"but it is written only as {forms[not form]}"
            )
            findings.append(Finding("uninitialized", message, (op.origin,)))
    return findings


def _shifted_reuses(ops: tuple[Op, ...]) -> Iterator[Op]:
    """Data ops are proved in order, which holds only while each thread keeps to its own bytes."""
    recent: deque[tuple[ChunkRange, bool]] = deque(maxlen=MAX_OPS_OF_BLOCK)
    for op in with_bodies(ops):
        if op.gathers_threads:
            recent.clear()
        if not op.uses_all_threads or op.written.tbg_info:
            continue
        uses = [(part, is_write) for part, is_write in _ranges(op) if not part.is_packets]
        if any(
            (wrote or writes)
            and (old.rank, old.buffer) == (new.rank, new.buffer)
            and (0 < new.start - old.start < old.size or 0 < old.start - new.start < new.size)
            for new, writes in uses[: 2 * MAX_OPERANDS]
            for old, wrote in recent
        ):
            yield op
        recent += uses


def double_store_notes(program: ResolvedPlan) -> Iterator[str]:
    for op in program.ops():
        if op.name == "gstorepkt" and op.moves[0].sources[0] in op.moves[0].destinations:
            yield (
                f"{op.origin} also stores its packets over themselves; that changes nothing, so "
                "it is not counted as a second write"
            )
            return


def missing_nop_notes(program: ResolvedPlan) -> Iterator[str]:
    """The likeliest cause of a race, which the race itself does not show."""
    for ops in program.blocks.values():
        data: Op | None = None
        wait: Op | None = None
        for op in with_bodies(ops):
            if op.gathers_threads:
                data = wait = None
            announces = op.name in SIGNALS or (op.moves and not op.uses_all_threads)
            earlier = wait if op.uses_all_threads else data
            if earlier and (op.uses_all_threads or announces):
                yield (
                    f"no nop stands between {earlier.origin} and "
                    f"{op.place.rpartition(', ')[2]}, so they are not ordered"
                )
            data = op if op.uses_all_threads else data
            wait = op if op.name in WAITS else wait

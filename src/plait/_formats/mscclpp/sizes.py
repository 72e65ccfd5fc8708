"""The message sizes at which a plan is proved, and the part of a range that an op then covers."""

from math import gcd, lcm
from typing import NamedTuple

from plait._formats.mscclpp.document import Loop
from plait._formats.mscclpp.program import ChunkRange, Op, ResolvedPlan
from plait.plan.limits import LimitError, raised

MAX_UNITS_PER_CHUNK = 1 << 30
FEW_ROUNDS, MANY_ROUNDS = 3, 64
REUSED_SCRATCH_BYTES = 64 << 20


class UnitRange(NamedTuple):
    """Units of a rank's buffer."""

    rank: int
    buffer: str
    start: int
    length: int
    is_packets: bool
    lap: int = 0  # how often its pipeline has come round in reused scratch


class Size(NamedTuple):
    """A message size at which a plan is proved.

    A unit is a fraction of a chunk, so fine that every op covers whole units.
    """

    units: int  # in a chunk
    chunk_bytes: int = 0  # 0: so few that one round of a pipeline covers everything
    slot_bytes: int = 0  # of a scratch chunk, if pipelines wrap round in it
    condition: str = ""

    def rounds(self, loop: Loop) -> int:
        return max(1, -(-loop.num_chunks * self.chunk_bytes // loop.unit_size))

    def piece(self, op: Op, part: ChunkRange, turn: int) -> UnitRange:
        slot = self._units_of(self.slot_bytes) if self.slot_bytes and part.buffer == "s" else 0
        start, length, lap = part.start * (slot or self.units), part.size * self.units, 0
        if group := op.written.tbg_info:
            length //= group.tbg_size
            start += group.tb_id * length
        if op.loop and self.chunk_bytes and not op.uses_packets:
            window = self._units_of(op.loop.unit_size)
            offset = turn * window
            length = max(0, min(length - offset, window))
            start += offset % slot if slot else offset
            lap = (offset + length - 1) // slot if slot else 0
        return UnitRange(part.rank, part.buffer, start, length, part.is_packets, lap)

    def _units_of(self, count_of_bytes: int) -> int:
        return count_of_bytes * self.units // self.chunk_bytes


def sizes_to_prove(program: ResolvedPlan) -> list[Size]:
    """One round and several, as far as the plan's window of message sizes allows them."""
    loops, document = _loops(program), program.document
    if not loops:
        return [_size(program, 0)]
    least = -(-document.min_message_size // document.chunks)
    most = document.max_message_size // document.chunks
    # A semaphore that starts at n lets a block run n rounds ahead, so it takes more to test it.
    credit = max((each.init_value for gpu in document.gpus for each in gpu.semaphores), default=0)
    rounds = min(max(FEW_ROUNDS, credit + 2), MANY_ROUNDS)
    several = min(most, max(-(-rounds // loop.num_chunks) * loop.unit_size for loop in loops))
    single = min(loop.unit_size // loop.num_chunks for loop in loops)
    chunk_sizes = ([0] if least <= single else []) + ([several] if several > single else [])
    sizes = []
    for chunk_bytes in chunk_sizes or [0]:
        size = _size(program, chunk_bytes)
        count = max(map(size.rounds, loops))
        condition = f"with {count} pipeline rounds, as for chunks of {chunk_bytes} bytes"
        sizes.append(size._replace(condition=condition if count > 1 else "with one pipeline round"))
    return sizes


def slot_bytes(program: ResolvedPlan) -> int:
    """The most that a scratch chunk holds under reuse_resources; 0 if no message can exceed it."""
    document = program.document
    chunks = max(gpu.scratch_chunks for gpu in document.gpus)
    if not (document.reuse_resources and chunks):
        return 0
    total = REUSED_SCRATCH_BYTES >> document.use_double_scratch_buffer
    slot = -(-total // (chunks * document.buffer_alignment)) * document.buffer_alignment
    return slot if slot < document.max_message_size // document.chunks else 0


def wrapping_size(program: ResolvedPlan) -> Size | None:
    """A size at which every pipeline comes round to the start of its scratch."""
    slot, loops = slot_bytes(program), _loops(program)
    if not (slot and loops):
        return None
    return _size(program, slot + max(loop.unit_size for loop in loops), slot)


def _size(program: ResolvedPlan, chunk_bytes: int, slot: int = 0) -> Size:
    groups = {op.written.tbg_info.tbg_size for op in program.ops() if op.written.tbg_info}
    grain = gcd(chunk_bytes, slot, *(loop.unit_size for loop in _loops(program)))
    units = lcm(*groups, chunk_bytes // grain if chunk_bytes else 1)
    if units > (limit := raised(MAX_UNITS_PER_CHUNK)):
        raise LimitError(
            f"block groups and pipelines cut a chunk into more than {limit} parts, "
            "which is the limit"
        )
    return Size(units, chunk_bytes, slot)


def _loops(program: ResolvedPlan) -> list[Loop]:
    return [op.body[0].loop for op in program.ops() if op.body and op.body[0].loop]

"""Finds the message sizes at which full FIFOs hang a schedule.

A piece holds as many whole chunks as fit in it, so the larger the message, the more pieces a step
takes. The window of sizes falls into a few bands, within which every step takes equally many.
"""

from itertools import groupby
from typing import NamedTuple

from plait._formats.msccl.diagnostics import Diagnostics
from plait._formats.msccl.faults import Owners
from plait._formats.msccl.model import MAX_COUNT, PROTOCOLS, Algo, Header, subject
from plait._formats.msccl.traffic import UNBOUNDED, BlockedStep, FifoSimulation, pieces
from plait._util.sizes import format_size
from plait.plan import Plan
from plait.plan.finding import Finding

MAX_CYCLE_SHOWN = 4


class SizeRange(NamedTuple):
    """A range of chunk sizes, from `smallest` to `largest` bytes."""

    smallest: int
    largest: int
    chunks_per_piece: int


def find_hangs(
    algo: Algo, owners: tuple[Owners, Owners], plan: Plan, diagnostics: Diagnostics
) -> tuple[Finding, ...]:
    """A hang at every size is a finding, on the rows of `plan`. One at some sizes is a warning."""
    header = algo.header
    depth = PROTOCOLS[header.protocol].depth
    size_ranges = _size_ranges(algo, _window(header, diagnostics))
    cycles = [
        FifoSimulation(algo, owners, depth, size_range.chunks_per_piece).cycle()
        for size_range in size_ranges
    ]
    if not any(cycles) or FifoSimulation(algo, owners).stalls:
        return ()  # a deadlock that no FIFO would prevent is left to the prover
    fifo = f"a FIFO of proto {header.protocol} holds {depth} pieces"
    if all(cycles):
        rows = {plan.origin_of(row): row for row in range(len(plan))}
        places = tuple(stall.place for stall in cycles[0])
        message = f"hangs at every size that it is for, as {fifo}: {_describe(cycles[0])}"
        return (Finding("deadlock", message, places, tuple(rows[place] for place in places)),)
    for hangs, group in groupby(range(len(size_ranges)), lambda index: bool(cycles[index])):
        if hangs:
            run = list(group)
            first, last, cycle = size_ranges[run[0]], size_ranges[run[-1]], cycles[run[0]]
            limits = []
            if first is not size_ranges[0]:
                limits.append(f"above {_size((first.smallest - 1) * header.chunks)}")
            if last is not size_ranges[-1]:
                limits.append(f"up to {_size(last.largest * header.chunks)}")
            diagnostics.warn(
                f"hangs on a GPU at sizes {' and '.join(limits)}, as {fifo}, which then take "
                f"{plan.terms.amount(first.chunks_per_piece)} each: {_describe(cycle)}",
                cycle[0].place,
            )
    return ()


def _window(header: Header, diagnostics: Diagnostics) -> tuple[int, int]:
    """The smallest and the largest chunk that a runtime would use the file for, in bytes."""
    smallest = max(1, -(-header.min_bytes // header.chunks))
    largest = (
        UNBOUNDED + smallest if header.max_bytes is None else header.max_bytes // header.chunks
    )
    if smallest <= largest:
        return smallest, largest
    diagnostics.warn(
        "no size between minBytes and maxBytes divides into nchunksperloop chunks, so a GPU "
        "runtime would never use the file; it is checked for all sizes",
        header.place,
    )
    return 1, UNBOUNDED


def _size_ranges(algo: Algo, window: tuple[int, int]) -> list[SizeRange]:
    piece_bytes = PROTOCOLS[algo.header.protocol].piece_bytes
    counts = {
        min(operation.count, MAX_COUNT)
        for block in algo.blocks
        for operation in block.operations
        if operation.opcode.sends
    }
    size_ranges: dict[tuple[int, ...], SizeRange] = {}
    smallest, top = window
    while smallest <= top:
        per_piece = min(max(piece_bytes // smallest, 1), MAX_COUNT)
        largest = top if per_piece == 1 else min(top, piece_bytes // per_piece)
        cuts = tuple(pieces(count, per_piece) for count in counts)
        size_range = size_ranges.get(cuts, SizeRange(smallest, largest, per_piece))
        size_ranges[cuts] = size_range._replace(largest=largest)
        smallest = largest + 1
    return list(size_ranges.values())


def _describe(cycle: list[BlockedStep]) -> str:
    steps = [
        f"{subject(stall.place)} {stall.reason} {subject(stall.other.place)}"
        for stall in cycle[:MAX_CYCLE_SHOWN]
    ]
    if len(cycle) > MAX_CYCLE_SHOWN:
        steps.append(f"and so on, round {len(cycle)} blocks")
    return "; ".join(steps)


def _size(size: int) -> str:
    return f"{size} bytes" if size % 1024 else f"{format_size(size)} ({size} bytes)"

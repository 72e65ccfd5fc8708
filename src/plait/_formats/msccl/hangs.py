"""Finds the message sizes at which full FIFOs hang a schedule.

A piece holds as many whole chunks as fit in it, so the larger the message, the more pieces a step
takes. The window of sizes falls into a few bands, within which every step takes equally many.
"""

from itertools import groupby
from typing import NamedTuple

from plait._formats.msccl.diagnostics import Remarks
from plait._formats.msccl.faults import Owners
from plait._formats.msccl.model import MAX_COUNT, PROTOCOLS, Algo, Header, subject
from plait._formats.msccl.traffic import UNBOUNDED, Holdup, Traffic, pieces
from plait._util.sizes import format_size
from plait.plan import Plan
from plait.plan.finding import Finding

MAX_CYCLE_SHOWN = 4


class Band(NamedTuple):
    """Chunks of `smallest` to `largest` bytes."""

    smallest: int
    largest: int
    chunks_per_piece: int


def find_hangs(
    algo: Algo, owners: tuple[Owners, Owners], plan: Plan, remarks: Remarks
) -> tuple[Finding, ...]:
    """A hang at every size is a finding, on the rows of `plan`. One at some sizes is a warning."""
    header = algo.header
    depth = PROTOCOLS[header.protocol].depth
    bands = _bands(algo, _window(header, remarks))
    cycles = [Traffic(algo, owners, depth, band.chunks_per_piece).cycle() for band in bands]
    if not any(cycles) or Traffic(algo, owners).holdups:
        return ()  # a deadlock that no FIFO would prevent is left to the prover
    fifo = f"a FIFO of proto {header.protocol} holds {depth} pieces"
    if all(cycles):
        rows = {plan.origin_of(row): row for row in range(len(plan))}
        places = tuple(holdup.place for holdup in cycles[0])
        message = f"hangs at every size that it is for, as {fifo}: {_describe(cycles[0])}"
        return (Finding("deadlock", message, places, tuple(rows[place] for place in places)),)
    for hangs, group in groupby(range(len(bands)), lambda index: bool(cycles[index])):
        if hangs:
            run = list(group)
            first, last, cycle = bands[run[0]], bands[run[-1]], cycles[run[0]]
            limits = []
            if first is not bands[0]:
                limits.append(f"above {_size((first.smallest - 1) * header.chunks)}")
            if last is not bands[-1]:
                limits.append(f"up to {_size(last.largest * header.chunks)}")
            remarks.warn(
                f"hangs on a GPU at sizes {' and '.join(limits)}, as {fifo}, which then take "
                f"{plan.terms.amount(first.chunks_per_piece)} each: {_describe(cycle)}",
                cycle[0].place,
            )
    return ()


def _window(header: Header, remarks: Remarks) -> tuple[int, int]:
    """The smallest and the largest chunk that a runtime would use the file for, in bytes."""
    smallest = max(1, -(-header.min_bytes // header.chunks))
    largest = (
        UNBOUNDED + smallest if header.max_bytes is None else header.max_bytes // header.chunks
    )
    if smallest <= largest:
        return smallest, largest
    remarks.warn(
        "no size between minBytes and maxBytes divides into nchunksperloop chunks, so a GPU "
        "runtime would never use the file; it is checked for all sizes",
        header.place,
    )
    return 1, UNBOUNDED


def _bands(algo: Algo, window: tuple[int, int]) -> list[Band]:
    piece_bytes = PROTOCOLS[algo.header.protocol].piece_bytes
    counts = {
        min(operation.count, MAX_COUNT)
        for block in algo.blocks
        for operation in block.operations
        if operation.opcode.sends
    }
    bands: dict[tuple[int, ...], Band] = {}
    smallest, top = window
    while smallest <= top:
        per_piece = min(max(piece_bytes // smallest, 1), MAX_COUNT)
        largest = top if per_piece == 1 else min(top, piece_bytes // per_piece)
        cuts = tuple(pieces(count, per_piece) for count in counts)
        band = bands.get(cuts, Band(smallest, largest, per_piece))
        bands[cuts] = band._replace(largest=largest)
        smallest = largest + 1
    return list(bands.values())


def _describe(cycle: list[Holdup]) -> str:
    steps = [
        f"{subject(holdup.place)} {holdup.reason} {subject(holdup.other.place)}"
        for holdup in cycle[:MAX_CYCLE_SHOWN]
    ]
    if len(cycle) > MAX_CYCLE_SHOWN:
        steps.append(f"and so on, round {len(cycle)} blocks")
    return "; ".join(steps)


def _size(size: int) -> str:
    return f"{size} bytes" if size % 1024 else f"{format_size(size)} ({size} bytes)"

"""What a plan leaves in its inputs and outputs, even if it races or hangs.

The copies and reduces are put on one stream, in an order that heeds the signals as far as they can
be heeded, and walked. This proves nothing: it is evidence of what the plan was meant to do.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plait.check.slices import SliceCheck
from plait.check.walk import BROKEN, SOUND, UNWRITTEN, Result, arrange, buffer_sizes, walk
from plait.plan import Buffer, Collective, Plan, TaskKind
from plait.plan.collective import CUSTOM
from plait.plan.model import (
    NO_CHANNEL,
    OWN_TERMS,
    ChannelTable,
    Column,
    Mask,
    SliceTable,
    TaskTable,
)

SPOILED, TOTAL, PARTIAL = -1, -2, -3


class Pieces(NamedTuple):
    """The written intervals of one buffer of all ranks, by rank and start.

    `source` is the rank whose input an interval holds, from `offset` on. Or it is TOTAL for the
    reduction of that offset of all ranks, PARTIAL for any other reduction, and SPOILED for what
    came of unwritten memory or of a malformed task.
    """

    rank: Column
    start: Column
    length: Column
    source: Column
    offset: Column

    @property
    def end(self) -> Column:
        return self.start + self.length

    def where(self, is_kept: Mask) -> "Pieces":
        return Pieces(*(column[is_kept] for column in self))


class Provenance(NamedTuple):
    """The sources of what a plan leaves in its buffers."""

    ranks: int
    outputs: Pieces
    inputs: Pieces  # only what no longer holds its own data
    reads: Pieces  # the parts of the inputs that some task reads
    widest_reduce: int  # in sources; 0 if there is none
    moves_data: bool
    stranded: Column  # ranks that receive data, and whose last write to scratch nobody reads


def provenance(plan: Plan) -> Provenance:
    """For a uniform plan with sound columns. Input and output are taken to lie apart."""
    sizes = buffer_sizes(plan)
    serial = _serial(plan, _likely_order(plan), sizes)
    health = np.where(
        SliceCheck(serial, serial_sizes := buffer_sizes(serial)).broken, BROKEN, SOUND
    )
    walk_input = arrange(serial, "separate", serial_sizes, np.zeros(0, np.int64), health)
    columns = dict(zip(Result._fields, walk(serial, walk_input, None).results.T, strict=True))

    tree = columns["tree"]
    source = np.select(
        [tree < 0, tree < plan.ranks, columns["prefix"] == plan.ranks],
        [SPOILED, tree, TOTAL],
        PARTIAL,
    )
    held = Pieces(columns["rank"], columns["start"], columns["length"], source, columns["offset"])
    held = held.where(tree != UNWRITTEN)
    output_size = sizes[held.rank, Buffer.OUTPUT]
    inputs = held._replace(start=held.start - output_size).where(held.start >= output_size)
    return Provenance(
        plan.ranks,
        _merged(held.where(held.start < output_size)),
        _merged(inputs.where((inputs.source != inputs.rank) | (inputs.offset != inputs.start))),
        _input_reads(plan),
        int(plan.tasks.sources[plan.tasks.kind == TaskKind.REDUCE].max(initial=0)),
        bool(plan.slices.length.any()),
        _stranded(serial),
    )


def _likely_order(plan: Plan) -> Column:
    """The rows of the copies and reduces. When all streams wait, the longest waiter goes on."""
    kinds, channels = plan.tasks.kind.tolist(), plan.tasks.channel.tolist()
    queues: list[deque[int]] = [deque() for _ in plan.stream_ranks]
    for row, stream in enumerate(plan.tasks.stream.tolist()):
        queues[stream].append(row)
    counts = plan.channels.initial.tolist()
    ready, order = deque(range(len(queues))), []
    waiters: dict[int, deque[int]] = {}
    blocked: deque[int] = deque()  # rows, some of which have been released since

    def release(channel: int) -> None:
        stream = waiters[channel].popleft()
        waiting.remove(queues[stream].popleft())
        counts[channel] -= 1
        ready.append(stream)

    waiting: set[int] = set()
    while ready or waiting:
        if not ready:
            if (row := blocked.popleft()) in waiting:
                release(channels[row])
            continue
        queue = queues[stream := ready.popleft()]
        while queue:
            row, channel = queue[0], channels[queue[0]]
            if kinds[row] == TaskKind.SIGNAL:
                counts[channel] += 1
                if counts[channel] > 0 and waiters.get(channel):
                    release(channel)
            elif kinds[row] != TaskKind.WAIT:
                order.append(row)
            elif counts[channel] > 0:
                counts[channel] -= 1
            else:
                waiters.setdefault(channel, deque()).append(stream)
                waiting.add(row)
                blocked.append(row)
                break
            queue.popleft()
    return np.array(order, np.int64)


def _serial(plan: Plan, order: Column, sizes: Column) -> Plan:
    """The walk reports only outputs, so at the end each input is copied behind its output."""
    inputs, outputs, ranks = sizes[:, Buffer.INPUT], sizes[:, Buffer.OUTPUT], plan.ranks
    rows = plan.slice_rows(order)
    zeros, ones = np.zeros(ranks, np.int64), np.ones(ranks, np.int64)
    last_slices = (
        np.arange(ranks).repeat(2),
        np.tile([Buffer.INPUT, Buffer.OUTPUT], ranks),
        np.stack((zeros, outputs), axis=1).ravel(),
        inputs.repeat(2),
    )
    slices = zip(plan.slices.columns(), last_slices, strict=True)
    nothing = np.zeros(len(order) + ranks, np.int64)
    buffers = (*inputs.tolist(), *(inputs + outputs).tolist())
    return replace(
        plan,
        collective=Collective(CUSTOM, ranks, lengths="uniform", layout="separate", counts=buffers),
        hosts=zeros,
        stream_ranks=zeros[:1],
        channels=ChannelTable(zeros[:0], zeros[:0], zeros[:0]),
        tasks=TaskTable(
            kind=np.append(plan.tasks.kind[order], zeros + TaskKind.COPY),
            stream=nothing,
            channel=nothing + NO_CHANNEL,
            sources=np.append(plan.tasks.sources[order], ones),
            destinations=np.append(plan.tasks.destinations[order], ones),
            origin=nothing,
        ),
        slices=SliceTable(*(np.append(column[rows], last) for column, last in slices)),
        origins=("",),
        terms=OWN_TERMS,
    )


def _merged(pieces: Pieces) -> Pieces:
    rank, start, length, source, offset = pieces
    begins = np.ones(len(rank), bool)
    begins[1:] = (rank[1:] != rank[:-1]) | (start[1:] != pieces.end[:-1])
    begins[1:] |= (source[1:] != source[:-1]) | (offset[1:] != (offset + length)[:-1])
    return pieces.where(begins)._replace(length=np.add.reduceat(length, np.flatnonzero(begins)))


def _stranded(serial: Plan) -> Column:
    rank, buffer, start, length = serial.slices.columns()
    rows, is_source = np.arange(len(rank)), serial.slice_is_source()
    in_scratch = (buffer == Buffer.SCRATCH) & (length > 0)
    last_write = np.full(serial.ranks, -1)
    np.maximum.at(last_write, rank[in_scratch & ~is_source], rows[in_scratch & ~is_source])
    last = last_write[rank]
    overlaps = (start < (start + length)[last]) & (start[last] < start + length)
    last_write[rank[in_scratch & is_source & (rows > last) & overlaps]] = -1
    destination = rank[serial.slice_offsets[1:] - 1][serial.slice_tasks()]
    receivers = destination[is_source & (rank != destination) & (length > 0)]
    return np.intersect1d(np.flatnonzero(last_write >= 0), receivers)


def _input_reads(plan: Plan) -> Pieces:
    slices = plan.slices
    is_read = plan.slice_is_source() & (slices.buffer == Buffer.INPUT)
    is_read &= (slices.length > 0) & (slices.start >= 0)
    columns = (column[is_read].tolist() for column in (slices.rank, slices.start, slices.length))
    runs: list[list[int]] = []
    for rank, start, length in sorted(set(zip(*columns, strict=True))):
        if runs and runs[-1][0] == rank and start <= runs[-1][2]:
            runs[-1][2] = max(runs[-1][2], start + length)
        else:
            runs.append([rank, start, start + length])
    ranks, starts, ends = np.array(runs, np.int64).reshape(-1, 3).T
    return Pieces(ranks, starts, ends - starts, ranks, starts)

"""One symbolic proof must cover every count: each binding is proved again, byte by byte."""

import numpy as np
import pytest
from xml_schedules import GENERATORS

import plait
from plait import _core
from plait._runtime.planning.program import Program
from plait._runtime.planning.proved import ProvedPlan
from plait._runtime.planning.share import ProgramStep
from plait.algorithms import ALGORITHMS
from plait.algorithms.catalog import PAIRWISE
from plait.plan import Buffer, Channel, Collective, Draft, Slice, Task, TaskKind

ITEM_BYTES, CHUNK_LIMIT, HALF_BYTES = 4, 128, 1 << 16


def known_counts(name, blocks, rank, ranks):
    """The count of every block alike, and the table of counts."""
    if name == "all_to_all":
        return 0, blocks[rank * ranks : (rank + 1) * ranks] + blocks[rank::ranks]
    return (blocks[0], ()) if len(set(blocks)) == 1 else (0, blocks)


def padded(blocks, binding, plan):
    """The blocks as a uniform plan sees them. Its windows hold the real ones, in order."""
    for side, windows in zip((Buffer.INPUT, Buffer.OUTPUT), binding.windows, strict=True):
        ends = np.cumsum([0] + [window.bytes for window in windows])
        assert [window.array_offset for window in windows] == ends[:-1].tolist()
        assert ends[-1] == len(plan.collective.blocks_in(0, side)) * blocks[0] * ITEM_BYTES
    block = max(binding.windows, key=len)[0].padded_bytes * plan.collective.chunks // ITEM_BYTES
    assert 0 <= block - max(blocks) < plan.collective.chunks
    return (block,) * len(blocks)


def unrolled(plan, blocks, layout, half_bytes=HALF_BYTES, strided=()):
    """All rounds of a call as the executor runs them, on the two halves of staging.

    The ranks in `strided` go through a bounce buffer, which here lies behind the staging.
    """
    name, ranks, root = plan.collective.name, plan.ranks, plan.collective.root
    shares = list(map(ProvedPlan(plan).share, range(ranks)))
    programs = list(map(Program, shares))
    sizes = (ITEM_BYTES, CHUNK_LIMIT, half_bytes)
    bindings = [
        _core.Binding(
            program.native, *known_counts(name, blocks, rank, ranks), *sizes, rank in strided
        )
        for rank, program in enumerate(programs)
    ]
    is_padded = programs[0].is_uniform and bindings[0].has_windows
    if is_padded:
        blocks = padded(blocks, bindings[0], plan)
    sizes = tuple(count * ITEM_BYTES for count in blocks)
    draft = Draft("bytes", Collective(name, ranks, 1, root, "uniform", layout, sizes))
    draft.scratch_sizes = [2 * half_bytes + binding.bounce_bytes for binding in bindings]
    channels = {}

    def round_bytes(rank):
        return programs[rank].chunks * bindings[rank].chunk_bytes

    def copy_windows(rank, stream, side, turn):
        begin = turn * round_bytes(rank)
        for number, window in enumerate(bindings[rank].windows[side]):
            start = number * window.padded_bytes if is_padded else window.array_offset
            if (length := min(round_bytes(rank), window.padded_bytes - begin)) > 0:
                ends = [
                    (Slice(rank, side, start + begin, length),),
                    (Slice(rank, Buffer.SCRATCH, 2 * half_bytes + window.bounce_offset, length),),
                ]
                draft.add_task(Task(TaskKind.COPY, stream, *ends[:: -1 if side else 1]))

    def task(rank, stream, step, turn):
        share, binding = shares[rank], bindings[rank]
        if not step.sources:
            flag = (step.peer if step.kind == TaskKind.SIGNAL else rank, step.flag, turn)
            if flag not in channels:
                channels[flag] = draft.add_channel(Channel(step.initial))
            return Task(TaskKind(step.kind), stream, channel=channels[flag])
        offset, length = binding.extent(step.block, step.chunk, turn)

        def place(owner, buffer, index):
            if buffer == Buffer.SCRATCH:
                return owner, buffer, turn % 2 * half_bytes + index * binding.chunk_bytes
            start = binding.place_offsets[index] + offset
            if not binding.has_windows:
                return owner, buffer, start
            return owner, Buffer.SCRATCH, 2 * half_bytes + start - turn * round_bytes(rank)

        operands = share.operands[step.first_operand :][: step.sources + step.destinations].tolist()
        slices = tuple(Slice(*place(*operand), length) for operand in operands)
        kind = TaskKind(step.kind)
        return length and Task(kind, stream, slices[: step.sources], slices[step.sources :])

    def order(before, after):
        channel = draft.add_channel()
        draft.add_task(Task(TaskKind.SIGNAL, before, channel=channel))
        draft.add_task(Task(TaskKind.WAIT, after, channel=channel))

    for rank, share in enumerate(shares):
        main = draft.add_stream(rank)
        spans = list(zip([0, *share.stream_ends], share.stream_ends, strict=False))
        streams = [draft.add_stream(rank) for _ in spans]
        for turn in range(max(binding.rounds for binding in bindings)):
            copy_windows(rank, main, Buffer.INPUT, turn)
            for stream, (start, end) in zip(streams, spans, strict=True):
                order(main, stream)
                for step in map(ProgramStep._make, share.steps[start:end].tolist()):
                    if made := task(rank, stream, step, turn):
                        draft.add_task(made)
            for stream in streams:
                order(stream, main)
            copy_windows(rank, main, Buffer.OUTPUT, turn)
    return draft.build()


@pytest.mark.parametrize(
    ("collective", "algorithm"),
    [(name, each) for name, names in ALGORITHMS.items() if name != "barrier" for each in names],
)
def test_bindings_are_right_byte_by_byte(collective, algorithm):
    rng = np.random.default_rng(0)
    for ranks in (2, 3, 5):
        plan = plait.build_plan(collective, algorithm, ranks)
        for limit in (2, 40, 700):
            blocks = tuple(rng.integers(limit, size=plan.collective.blocks).tolist())
            if algorithm == "direct" and collective in PAIRWISE:  # Other blocks are staged.
                blocks = blocks[:1] * len(blocks)
            layout = "separate" if collective == "all_to_all" else "either"
            for strided in [()] if algorithm == "direct" else [(), range(limit % 3 % 2, ranks, 2)]:
                report = plait.check_plan(unrolled(plan, blocks, layout, strided=strided))
                assert report.ok, (ranks, blocks, strided, report.findings)


@pytest.mark.parametrize("generate", GENERATORS)
def test_uniform_plans_are_bound_right_byte_by_byte(generate, tmp_path):
    plan = plait.load_plan(generate(3).write(tmp_path))
    slots = int(plan.scratch_sizes.max())
    # With the smaller staging, a slot is shorter than a cache line.
    for count, half_bytes in [(0, HALF_BYTES), (1, HALF_BYTES), (6, 8 * slots), (401, HALF_BYTES)]:
        blocks = (count,) * plan.collective.blocks
        report = plait.check_plan(unrolled(plan, blocks, plan.collective.layout, half_bytes))
        assert report.ok, (count, report.findings)


def test_without_its_barrier_a_plan_would_overrun_its_staging(monkeypatch):
    monkeypatch.setattr("plait._runtime.planning.proved.with_barrier", lambda plan: plan)
    report = plait.check_plan(unrolled(plait.build_plan("broadcast", "star", 2), (200,), "either"))
    assert "race" in {finding.kind for finding in report.findings}

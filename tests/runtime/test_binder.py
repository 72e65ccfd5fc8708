"""One symbolic proof must cover every count: each binding is proved again, byte by byte."""

import numpy as np
import pytest
from plait._runtime.planning.binder import Counts, bind, padding_for
from xml_schedules import GENERATORS

import plait
from plait._runtime.planning.program import Program
from plait.algorithms import ALGORITHMS
from plait.algorithms.catalog import PAIRWISE
from plait.plan import Buffer, Channel, Collective, Draft, Slice, Task, TaskKind

ITEM_BYTES, CHUNK_LIMIT, HALF_BYTES = 4, 128, 1 << 16


def known_counts(name, blocks, rank, ranks):
    if name == "all_to_all":
        return Counts(blocks[rank * ranks : (rank + 1) * ranks], blocks[rank::ranks])
    return Counts(blocks if len(blocks) > 1 else blocks[0])


def unrolled(plan, blocks, layout, half_bytes=HALF_BYTES):
    """All rounds of a call as the executor runs them, on the two halves of staging."""
    name, ranks, root = plan.collective.name, plan.ranks, plan.collective.root
    programs = [Program(plan, rank) for rank in range(ranks)]
    counts = [known_counts(name, blocks, rank, ranks) for rank in range(ranks)]
    bindings = [
        bind(program, known, ITEM_BYTES, CHUNK_LIMIT, half_bytes)
        for program, known in zip(programs, counts, strict=True)
    ]
    if padding := padding_for(programs[0], counts[0]):
        assert 0 <= padding.block - max(blocks) < plan.collective.chunks
        blocks = (padding.block,) * len(blocks)
    sizes = tuple(count * ITEM_BYTES for count in blocks)
    draft = Draft("bytes", Collective(name, ranks, 1, root, "uniform", layout, sizes))
    draft.scratch_sizes = [2 * half_bytes] * ranks
    channels = {}

    def task(rank, stream, step, turn):
        program, binding = programs[rank], bindings[rank]
        if not step.sources:
            flag = (step.peer if step.kind == TaskKind.SIGNAL else rank, step.flag, turn)
            if flag not in channels:
                channels[flag] = draft.add_channel(Channel(step.initial))
            return Task(TaskKind(step.kind), stream, channel=channels[flag])
        offset, length = binding.extent(step.block, step.chunk, turn)
        slices = tuple(
            Slice(owner, buffer, turn % 2 * half_bytes + index * binding.chunk_bytes, length)
            if buffer == Buffer.SCRATCH
            else Slice(owner, buffer, binding.place_offsets[index] + offset, length)
            for owner, buffer, index in program.operands[step.first_operand :][
                : step.sources + step.destinations
            ]
        )
        kind = TaskKind(step.kind)
        return length and Task(kind, stream, slices[: step.sources], slices[step.sources :])

    def order(before, after):
        channel = draft.add_channel()
        draft.add_task(Task(TaskKind.SIGNAL, before, channel=channel))
        draft.add_task(Task(TaskKind.WAIT, after, channel=channel))

    for rank, program in enumerate(programs):
        main = draft.add_stream(rank)
        spans = list(zip([0, *program.stream_ends], program.stream_ends, strict=False))
        streams = [draft.add_stream(rank) for _ in spans]
        for turn in range(max(binding.rounds for binding in bindings)):
            for stream, (start, end) in zip(streams, spans, strict=True):
                order(main, stream)
                for step in program.steps[start:end]:
                    if made := task(rank, stream, step, turn):
                        draft.add_task(made)
            for stream in streams:
                order(stream, main)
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
            report = plait.check_plan(unrolled(plan, blocks, layout))
            assert report.ok, (ranks, blocks, report.findings)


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
    monkeypatch.setattr("plait._runtime.planning.program.with_barrier", lambda plan: plan)
    report = plait.check_plan(unrolled(plait.build_plan("broadcast", "star", 2), (200,), "either"))
    assert "race" in {finding.kind for finding in report.findings}

"""The data behind the page, without a browser."""

import random
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from drawn_plans import circular_wait, drawing, full_channels, transfers

from plait import ArgumentError, build_plan
from plait.plan import Buffer, Builder, Collective, Draft, Slice, Task, TaskKind
from plait.view import lineage, schedule
from plait.view.lineage import UNWRITTEN, Lineage
from plait.view.page import render_page
from plait.view.picture import picture_of


def contents(picture, rank):
    names, traced = picture["names"], picture["lineage"]
    return {
        names[name]: {names[source]: times for source, times in traced["mixes"][mix]}
        for _, name, _, mix in traced["outputs"][rank]
    }


@pytest.mark.parametrize("algorithm", ["ring", "nhr", "hierarchical", "two_shot"])
def test_each_output_of_an_all_reduce_holds_every_input_once(algorithm):
    picture = picture_of(build_plan("all_reduce", algorithm, 5, hosts=[0, 0, 1, 1, 1]))
    for rank in range(5):
        assert contents(picture, rank)
        for output, held in contents(picture, rank).items():
            units = output.partition("output")[2]
            assert held == {f"rank {source} input{units}": 1 for source in range(5)}


@pytest.mark.parametrize("layout", ["separate", "aliased"])
def test_lineage_agrees_with_a_replay_unit_by_unit(layout):
    rng, size = random.Random(1), 12
    for _ in range(60):
        draft = Draft("random", Collective("all_reduce", 2, size, None, "uniform", layout))
        draft.scratch_sizes, stream = [size, size], draft.add_stream(0)
        memory = defaultdict(lambda: Counter({(UNWRITTEN, 0): 1}))
        for rank, unit in np.ndindex(2, size):
            memory[rank, Buffer.INPUT, unit] = Counter({(rank, unit): 1})

        def cells(part):
            is_shared = layout == "aliased" and part.buffer == Buffer.OUTPUT
            buffer = Buffer.INPUT if is_shared else part.buffer
            return [(part.rank, buffer, part.start + unit) for unit in range(part.length)]

        for _ in range(8):
            length = rng.randint(1, size)
            *sources, destination = (
                Slice(
                    rng.randrange(2), rng.choice([*Buffer]), rng.randint(0, size - length), length
                )
                for _ in range(rng.randint(2, 3))
            )
            kind = TaskKind.REDUCE if len(sources) > 1 else TaskKind.COPY
            draft.add_task(Task(kind, stream, tuple(sources), (destination,)))
            columns = zip(*map(cells, sources), strict=True)
            sums = [sum((memory[cell] for cell in column), Counter()) for column in columns]
            memory.update(zip(cells(destination), sums, strict=True))

        plan = draft.build()
        traced = Lineage(plan, list(plan), list(range(8)), np.zeros(8, int))
        for rank in range(2):
            found = [
                traced.contributions((value, first + unit))
                for part, (value, first) in traced.output(rank)
                for unit in range(part.length)
            ]
            assert found == [memory[cell] for cell in cells(Slice(rank, Buffer.OUTPUT, 0, size))]


def test_an_in_place_all_gather_starts_with_its_own_block():
    picture = picture_of(Builder("all_gather", 3, layout="aliased").build())
    assert contents(picture, 1) == {
        "rank 1 output[0]": {"memory that nothing wrote": 1},
        "rank 1 output[1]": {"rank 1 input[0]": 1},
        "rank 1 output[2]": {"memory that nothing wrote": 1},
    }


@pytest.mark.parametrize("start, length", [(5, 1000), (-1, 1000), (0, 1 << 62), (0, -3), (0, 7)])
def test_what_a_broken_task_writes_is_unknown(start, length):
    plan = transfers(1, in_turn=False)
    plan = replace(plan, slices=replace(plan.slices, start=[start, 0], length=[length, 1000]))
    picture = picture_of(plan)
    assert contents(picture, 0) == {"rank 0 output[0:1000]": {"what a faulty task wrote": 1}}
    assert picture["tasks"]["end"] == [20_000]


def test_bytes_are_priced_as_bytes():
    assert picture_of(transfers(1, in_turn=False))["tasks"]["end"] == [20_000 + 2 * 30 * 1000]


def test_tasks_that_never_run_have_places_and_partners():
    tasks = picture_of(circular_wait())["tasks"]
    assert (tasks["runs"], tasks["step"]) == ([0] * 6, [0, 1] * 3)
    assert tasks["signal"] == [5, -1, 1, -1, 3, -1]
    assert picture_of(full_channels())["tasks"]["runs"] == [1, 0, 0, 0] * 2


def test_a_plan_too_intricate_to_trace_is_still_drawn(monkeypatch):
    monkeypatch.setattr(lineage, "BASE_STEPS", -100)
    picture = picture_of(transfers(3, in_turn=False))
    assert picture["lineage"] is None and len(picture["tasks"]["kind"]) == 3


def test_the_size_limit_counts_all_schedules(monkeypatch):
    monkeypatch.setattr(schedule, "MAX_TASKS", 11)
    with pytest.raises(ArgumentError, match="12 tasks, and a page holds at most 11"):
        schedule.render([drawing(circular_wait())] * 2)
    with pytest.raises(ArgumentError, match="no schedule"):
        schedule.render([])


def test_a_page_of_another_package_is_escaped(tmp_path):
    template = tmp_path / "report.html"
    template.write_text('{% extends "base.html" %}{% block body %}{{ text }}{% endblock %}')
    page = render_page(template, "<i>", text="<b>")
    assert "&lt;i&gt;" in page and "&lt;b&gt;" in page and "<script" not in page
    assert "default-src &#39;none&#39;;" in page and "script-src &#39;none&#39;;" in page

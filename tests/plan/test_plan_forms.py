"""The text and JSON forms: round trips, forms that people type, and bad files."""

import json
import os
import random
from pathlib import Path

import pytest

from plait import load_plan
from plait._formats import files
from plait.algorithms import ALGORITHMS, build_plan
from plait.check import check_plan
from plait.errors import PlanError
from plait.plan import (
    Buffer,
    Channel,
    Collective,
    Draft,
    Slice,
    Task,
    TaskKind,
    from_json,
    from_text,
    save_plan,
    to_json,
    to_text,
)

RING = build_plan("all_reduce", "ring", 2)
HEAD = "plait-plan 1\ncollective all_reduce\nranks 2\n"


def odd_plan():
    """Faulty, with counts, unused streams and channels, and streams whose rows alternate."""
    collective = Collective(
        "gather", 2, root=1, lengths="uniform", layout="aliased", counts=(0, 1 << 40)
    )
    draft = Draft("Two\nlines # é", collective, [7, -3])
    draft.scratch_sizes[1] = 9
    streams = [draft.add_stream(rank) for rank in (1, 1, 0, 1)]
    for channel in (Channel(), Channel(1, True, 2), Channel(0, True), Channel()):
        draft.add_channel(channel)
    parts = (Slice(0, Buffer.INPUT, -4, 0), Slice(1, Buffer.SCRATCH, 5, -2))
    draft.add_task(Task(TaskKind.COPY, streams[2], parts, (), origin="a\nb"))
    draft.add_task(Task(TaskKind.WAIT, streams[0], channel=1))
    draft.add_task(Task(TaskKind.REDUCE, streams[2], (), parts))
    return draft.build()


@pytest.mark.parametrize(("write", "read"), [(to_text, from_text), (to_json, from_json)])
def test_round_trip(write, read):
    built_in = [
        build_plan(collective, name, len(hosts), hosts=hosts)
        for collective, names in ALGORITHMS.items()
        for name in names
        for hosts in ([0], [0, 1, 1])
    ]
    for plan in [*built_in, odd_plan()]:
        assert read(write(plan)).digest == plan.digest


def test_json_keeps_name_and_origins():
    plan = from_json(to_json(odd_plan()))
    assert (plan.name, list(plan)) == (odd_plan().name, list(odd_plan()))


def test_text_is_readable():
    lines = [line.partition("#")[0].strip() for line in to_text(RING).splitlines()]
    assert lines[:4] == ["plait-plan 1", "name ring", "collective all_reduce", "ranks 2"]
    assert "reduce scratch[0] + input[0] -> output[0], rank 1 scratch[1]" in lines
    assert sum(line.endswith(":") for line in lines) == 2


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("all_reduce", "All_Reduce").rstrip(),
    ],
)
@pytest.mark.parametrize("write", [to_text, to_json])
def test_saved_another_way(tmp_path, write, retype):
    (tmp_path / "plan").write_bytes(retype(write(RING)).encode())
    assert load_plan(tmp_path / "plan").digest == RING.digest


def test_text_as_people_type_it():
    text = to_text(RING)
    for typed in (text.upper(), text.replace(" -> ", "->").replace("[", " [ "), "# Mine\n" + text):
        assert from_text(typed).digest == RING.digest


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "there is no plan here"),
        ("<algo>", "line 1: not a Plait plan"),
        ("plait-plan 2\nnovelty", "version 2, but this Plait reads only up to 1"),
        ("plait-plan 1\nranks 2", "'collective' is missing"),
        (HEAD + "ranks 3", "line 4: 'ranks' is given twice"),
        (HEAD + "chunks 1e3", "line 4: expected a whole number"),
        (HEAD + "chunks " + "9" * 5000, "up to 18 digits"),
        (HEAD + "layout diagonal", "allowed: either, separate, aliased"),
        (HEAD + "hosts 0", "hosts has 1 entries for 2 ranks"),
        (HEAD.replace("2", "1000000000"), "ranks is 1000000000; allowed: 1 to 65536"),
        (HEAD + "signal 0", "line 4: a task needs a heading"),
        (HEAD + "rank 2 stream 0:", "line 4: there is no rank 2"),
        (HEAD + "rank 0 stream 0:\nrank 1 stream 0:", "stream 0 already belongs to rank 0"),
        (HEAD + "rank 0 stream 99999999999:", "stream is 99999999999; allowed"),
        (HEAD + "rank 0 stream 0:\nchunks 2", "line 5: 'chunks' must come before"),
        (HEAD + "rank 0 stream 0:\nwait -1", "channel is -1"),
        (HEAD + "rank 0 stream 0:\ncopy input[0] output[0]", "SOURCES -> DESTINATIONS"),
        (HEAD + "rank 0 stream 0:\ncopy input[0] -> outptu[0]", "found 'outptu\\[0\\]'"),
        (HEAD + "rank 0 scratch 2 symbols 0", "needs 2 symbols, not 1"),
        (HEAD + "rank 0 scratch 1 symbols 1", "has symbol 1; allowed: 0 to 0"),
        (HEAD + "channel 0\nchannel 0", "channel 0 is declared twice"),
        (HEAD + "channel 0 initial 2 one-bit", "initial count must be 0 or 1"),
        (HEAD + "jump 3", "line 4: cannot read 'jump 3'"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_text(text, complaint):
    with pytest.raises(PlanError, match=complaint):
        from_text(text)


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda plan: plan.update(version=2, novelty=1), "version 2, but this Plait reads only"),
        (lambda plan: plan.update(format="other"), "not a Plait plan"),
        (lambda plan: plan.pop("hosts"), "missing required field `hosts`"),
        (lambda plan: plan.update(host=[]), "unknown field `host`"),
        (lambda plan: plan.update(hosts=[0, 1 << 63]), r"hosts\[1\]"),
        (lambda plan: plan["collective"].update(ranks=3), "hosts has 2 entries for 3 ranks"),
        (lambda plan: plan["tasks"].pop("kind"), "tasks lacks the column 'kind'"),
        (lambda plan: plan["tasks"]["kind"].pop(), "columns of tasks differ in length"),
        (lambda plan: plan["slices"]["start"].insert(0, 0.5), "slices.start: Expected `int`"),
        (lambda plan: plan.update(origins=[]), "task 0 has origin 0; allowed: none"),
    ],
)
def test_bad_json(edit, complaint):
    document = json.loads(to_json(RING))
    edit(document)
    with pytest.raises(PlanError, match=complaint):
        from_json(json.dumps(document))


def test_deeply_nested_json():
    with pytest.raises(PlanError, match="nested too deeply"):
        from_json('{"x":' + "[" * 100_000)


@pytest.mark.parametrize("write", [to_text, to_json])
def test_damaged_files_give_a_report_or_a_plan_error(tmp_path, write):
    chance, path, refused = random.Random(0), tmp_path / "plan", 0
    for _ in range(600):
        data = bytearray(write(RING).encode())
        at = chance.randrange(len(data))
        data[at : at + chance.choice([0, 1, 1, 5, 9999])] = chance.choice(
            [b"", b"-", b"7", b"9" * 17, b"\n", b"\xff", b"\0", b"[", b":", b"\\ud800"]
        )
        path.write_bytes(data)
        try:
            check_plan(load_plan(path))
        except PlanError:
            refused += 1
    assert 100 < refused < 600


def test_file_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100)
    save_plan(RING, tmp_path / "ring.plan")
    with pytest.raises(PlanError, match="larger than the limit"):
        load_plan(tmp_path / "ring.plan")


def test_form_is_chosen_by_name_and_recognised_by_content(tmp_path):
    save_plan(RING, tmp_path / "ring.JSON")
    save_plan(RING, str(tmp_path / "ring.plan"))
    assert json.loads((tmp_path / "ring.JSON").read_text())["version"] == 1
    assert load_plan(tmp_path / "ring.plan").task(0).origin == "ring.plan:12"
    assert load_plan((tmp_path / "ring.JSON").rename(tmp_path / "x.txt")).digest == RING.digest


def test_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "ring.plan"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*ring\.plan"):
        save_plan(RING, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_plans_in_the_manual_are_proved():
    manual = (Path(__file__).parents[2] / "docs/runtime/plans.md").read_text()
    blocks = [block.partition("\n")[2] for block in manual.split("```")[1::2]]
    text, document = (block for block in blocks if "plait-plan" in block)
    assert check_plan(from_text(text))
    assert from_json(document).digest == from_text(text).digest

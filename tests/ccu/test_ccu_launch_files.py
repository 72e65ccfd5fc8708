"""The forms that a launch file may take, and the mistakes in one."""

import gzip
import json
import os

import pytest
from microcode import EXAMPLE, example, example_log, kinds, verdict_of

from plait._formats.schedule import Claim
from plait.ccu.listing import from_assembly
from plait.errors import PlanError
from plait.schedules.verdict import check_file

TEXT = EXAMPLE.with_suffix(".ccu").read_text()


def test_all_sources_of_microcode_give_one_plan(tmp_path):
    binary = from_assembly(TEXT).to_binary()
    (tmp_path / "code.bin").write_bytes(binary)
    (tmp_path / "tail.gz").write_bytes(gzip.compress(binary[6 * 32 :]))
    (tmp_path / "run.log.gz").write_bytes(gzip.compress("\r\n".join(example_log()).encode()))
    digest = verdict_of(example()).plan.digest
    for source in (
        {"microcode": {"text": TEXT.splitlines()}},
        {"microcode": {"hex": binary.hex(" ")}},
        {"microcode": {"file": "code.bin"}},
        {"microcode": [{"file": "tail.gz", "first": 6}, {"hex": binary[: 6 * 32].hex(), "die": 0}]},
        {"microcode": {"log": "run.log.gz", "program": 0}},
        {"microcode": None, "log": "run.log.gz"},
    ):
        verdict = verdict_of(example() | source, tmp_path / "launch.json")
        assert verdict.ok and verdict.plan.digest == digest


def test_a_program_that_ranks_share_is_decoded_once(monkeypatch):
    calls = []
    monkeypatch.setattr(
        "plait.ccu.forms.from_assembly", lambda text: calls.append(1) or from_assembly(text)
    )
    assert verdict_of(EXAMPLE.read_text()).ok and len(calls) == 1


def test_the_collective_is_inferred_or_claimed():
    launch = {key: value for key, value in example().items() if key not in ("collective", "count")}
    verdict = verdict_of(launch)
    assert verdict.ok and verdict.plan.collective.name == "all_reduce"
    assert kinds(verdict_of(launch, claim=Claim("all_to_all"))) == {"wrong-result"}


def test_equal_addresses_mean_in_place():
    launch = example()
    for rank in launch["ranks"]:
        rank["buffers"]["OUTPUT"] = rank["buffers"]["INPUT"]
        rank["sqes"][0]["args"][1] = rank["sqes"][0]["args"][0]
    verdict = verdict_of(launch)
    assert verdict.ok and verdict.plan.collective.layout == "aliased"
    rank["buffers"]["OUTPUT"] = {"addr": 0x500004, "size": 98304}
    with pytest.raises(PlanError, match="INPUT and OUTPUT of rank 1 overlap"):
        verdict_of(launch)


def test_a_misspelt_key_is_pointed_out():
    assert "'redcue'" in verdict_of(example() | {"redcue": "max"}).schedule.warnings[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "upgrade Plait"),
        ({"ccu": 2}, "CCU v2"),
        ({"collective": "shuffle"}, "allowed: all_reduce"),
        ({"collective": "reduce"}, "root is None"),
        ({"count": 10**9}, "INPUT of rank 0 has 98304 bytes"),
        ({"dtype": None}, 'need "dtype"'),
        ({"max_steps": 10**9}, r"\$.max_steps"),
        ({"ranks": [{"rank": 10**9, "sqes": []}]}, r"\$.ranks\[0\].rank"),
        ({"ranks": [{"rank": 1, "sqes": []}]}, "none for rank 0"),
        ({"ranks": [{"sqes": []}] * 4097}, "length <= 4096"),
        ({"channels": [{"channel": 1, "src_rank": 0, "dst_rank": 2}]}, "the last rank is 1"),
        ({"microcode": None}, 'rank 0 has no "microcode"'),
        ({"microcode": {}}, "exactly one of"),
        ({"microcode": {"file": "absent"}}, "absent: No such file"),
        ({"microcode": {"file": "pipe"}}, "not a regular file"),
        ({"microcode": {"file": "a\0b"}}, "null"),
        ({"microcode": [{"text": TEXT}] * 2}, "two programs at instruction 0"),
        ({"microcode": {"text": TEXT, "die": 1}}, "microcode of die 0 has none there"),
        ({"microcode": {"text": ["", "Halt"]}}, r"\(inline\): line 2: not a CCU v1"),
    ],
)
def test_mistakes_are_named(tmp_path, change, cause):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(PlanError, match=cause):
        verdict_of(example() | change, tmp_path / "launch.json")


def test_broken_json_is_refused():
    with pytest.raises(PlanError, match=r"\(line 4\)"):
        verdict_of(EXAMPLE.read_text().replace('"version": 1,', '"version": 1'))
    with pytest.raises(PlanError, match="nested too deeply"):
        verdict_of(json.dumps(example())[:-1] + ', "x": ' + "[" * 100_000 + "]" * 100_000 + "}")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (TEXT.encode(), "name it in a launch file"),
        (b"load immediate[0] to xn[0]", "(1 instruction), but not the arguments of its launch"),
        (from_assembly(TEXT).to_binary().hex("\n", 32).encode(), "name it in a launch file"),
        (from_assembly(TEXT).to_binary(), "name it in a launch file"),
        (b"Load immediate[0] to Xn[0]\nHalt", "line 2: not a CCU v1 instruction"),
        (b"0: Nop", "CCU v2"),
        (b"Load the dishwasher", "no schedule was found"),
        (b"12, 34", "no schedule was found"),
    ],
    ids=["assembly", "one line", "hex", "binary", "slip", "v2", "prose", "numbers"],
)
def test_microcode_alone_asks_for_a_launch_file(tmp_path, data, words):
    (tmp_path / "code").write_bytes(data)
    [verdict] = check_file(tmp_path / "code")
    [finding] = verdict.findings
    assert words in finding.message

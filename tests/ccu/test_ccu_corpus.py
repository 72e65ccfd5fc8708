"""HCCL's own encodings, and programs that it compiled."""

import json

import pytest
from microcode import kinds, verdict_of

from plait.ccu import Instruction, decode, encode, parse, to_text
from plait.errors import PlanError
from plait.plan import Buffer
from plait.schedules.verdict import check_file

MS_BYTES = 1536 * 4096
TORN = "vm_ccu_allgather_2r_torn_lines.log.gz"


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def launch_of(corpus, index):
    case = rows(corpus / "hccl" / "ccu_cases.jsonl")[index]
    return case | {"format": "plait-ccu-launch", "version": 1}, corpus / "hccl" / "launch.json"


def test_all_vectors_in_both_directions(corpus):
    vectors = rows(corpus / "hccl" / "ccu_vectors.jsonl")
    assert len(vectors) == 121
    for vector in vectors:
        data, fields = bytes.fromhex(vector["hex"]), vector["fields"]
        fields |= {f"msId{i}": value for i, value in enumerate(fields.pop("msId", ()))}
        instruction = decode(data)
        if vector["op"]:
            assert instruction == Instruction(vector["op"], fields)
        assert encode(instruction) == data
        assert to_text(instruction) == vector["text"]
        assert to_text(parse(vector["text"])) == vector["text"]
        assert encode(parse(to_text(instruction, complete=True))) == data
        if vector["op"] not in ("Add", "Max", "Min") and "tokenInfo" not in vector["text"]:
            kept = parse(vector["text"]).fields.items()
            assert {name for name, _ in kept - instruction.fields.items()} <= {"secFlag", "udfType"}


def place(part):
    if part.buffer != Buffer.SCRATCH:
        return [part.rank, part.buffer.name, part.start]
    region = min(part.start // MS_BYTES, 2)
    return [part.rank, ("MS0", "MS1", "CCL")[region], part.start - region * MS_BYTES]


@pytest.mark.parametrize("index", range(3))
def test_real_programs_are_proved_with_the_expected_data_tasks(corpus, index):
    case, path = launch_of(corpus, index)
    verdict = verdict_of(case, path)
    assert verdict.ok and len(verdict.schedule.warnings) == 1  # of the keys that only tests use
    plan, found = verdict.plan, [[], []]
    for row, task in enumerate(plan):
        if task.destinations:
            found[plan.rank_of(row)].append(
                {
                    "instr": plan.terms.events[row].site.id,
                    "op": "copy" if len(task.sources) == 1 else "sum",
                    "src": place(task.sources[-1]),
                    "dst": place(task.destinations[0]),
                    "bytes": task.destinations[0].length,
                }
            )
    assert found == [rank["expected_data_tasks"] for rank in case["ranks"]]


@pytest.mark.parametrize("index", range(3))
def test_the_log_gives_all_but_the_sqes(corpus, index):
    case, path = launch_of(corpus, index)
    short = {key: case[key] for key in ("format", "version", "log")}
    verdict = verdict_of(short | {"ranks": [{"sqes": r["sqes"]} for r in case["ranks"]]}, path)
    assert verdict.ok and verdict.plan.collective.name.replace("_", "") == case["collective"]


def test_the_real_all_reduce_with_cloned_loops_and_a_remainder(corpus):
    """Each half is 2 rounds of 16 clones, then 3 whole pieces and 100 bytes."""
    case, path = launch_of(corpus, 0)
    rounds = 2 * 65536
    half = rounds + 3 * 4096 + 100
    case["count"] = half // 2
    for number, rank in enumerate(case["ranks"]):
        source, result = rank["buffers"]["INPUT"], rank["buffers"]["OUTPUT"]
        source["size"] = result["size"] = 2 * half
        result["addr"] = source["addr"] + 2 * half
        first, second = (sqe["args"] for sqe in rank["sqes"])
        first[1] = result["addr"]
        first[6:10] = half, half, half, number * half
        first[11:] = rounds, 2
        second[:2] = 2 << 55 | 1 << 48 | 2 << 41, 100
    assert verdict_of(case, path).ok
    first[12] = 1  # A round is skipped, and its output is sent all the same.
    assert kinds(verdict_of(case, path)) == {"uninitialized", "wrong-result"}


def test_the_torn_log(corpus):
    (verdict,) = check_file(corpus / "hccl" / TORN)
    (finding,) = verdict.findings
    assert "rank 1" in finding.message
    assert (
        "missing: 11, 63, 111, 122, 266, 292, 318; garbled: 37 (line 9444), 168 ("
        in finding.message
    )
    case, path = launch_of(corpus, 1)
    for rank in case["ranks"]:
        del rank["pid"]
    with pytest.raises(PlanError, match="torn lines"):
        verdict_of(case | {"log": TORN}, path)

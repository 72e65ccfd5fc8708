"""What all formats share: unpacking, recognition, and one verdict from several cases."""

import gzip
import subprocess
import sys

import pytest

import plait
from plait._formats import files
from plait._formats.schedule import Case, Claim, Schedule
from plait.plan import from_text, to_json, to_text
from plait.plan.finding import Finding
from plait.schedules import loading
from plait.schedules.verdict import check_file, judge

RING = plait.build_plan("all_reduce", "ring", 3)
WRONG = from_text(to_text(RING).replace("+ input[1]", "+ scratch[0]", 1))


def complaint(path, data):
    path.write_bytes(data)
    [verdict] = check_file(path)
    [finding] = verdict.findings
    assert (verdict.ok, finding.kind) == (False, "malformed")
    return finding.message


@pytest.mark.parametrize("write", [to_text, to_json])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"\n \n{text}".replace("\n", "\r").encode(),
    ],
)
def test_content_tells_the_format(tmp_path, write, save):
    (tmp_path / "ring.xml").write_bytes(save(write(RING)))
    assert plait.load_plan(tmp_path / "ring.xml").digest == RING.digest


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b" \n", "empty"),
        (b"# notes\nDear reader", "it begins with 'dear reader'"),
        (to_text(RING).encode("utf-16"), "save it as UTF-8"),
        (gzip.compress(to_text(RING).encode())[:-20], "cut short"),
        (b"\x1f\x8b" + bytes(range(40)), "damaged"),
    ],
    ids=["empty", "prose", "utf-16", "cut", "damaged"],
)
def test_what_is_no_schedule_says_why(tmp_path, data, words):
    assert words in complaint(tmp_path / "file", data)


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (b'{"format": "plait-topology", "version": 1, "ranks": 2}', "a Plait topology"),
        (b'{"nnodes": 2, "intranode_sketch": {}}', "a TACCL sketch"),
        (b'{"sccl_type": "algorithm", "topology": {"node_links": []}}', "a TACCL algorithm"),
        (b'{"msccl_type": "topology", "links": []}', "an SCCL topology"),
        (b'{"1-Epoch_Duration": 0.1, "7-Flows": []}', "a TE-CCL schedule"),
        (b"NPUs Count,5\nLinks Count,8\n", "a result of TACOS"),
        (b'<?xml version="1.0"?>\n<!-- a -->\n<system version="1"/>', "an NCCL or RCCL topology"),
        (b'<graphs version="1"/>', "an NCCL or RCCL graph"),
        (b'{"schema": "1.0.2-chakra.0.0.4", "nodes": []}', "a Chakra execution trace"),
        (b"\x07\n\x050.0.4\x10\x00", "a Chakra execution trace"),
        (b"import argparse\nfrom msccl.language import *\n", "an MSCCLang Python program"),
        (b'{"gpus": [{"input_chunks": "${CHUNKS}"}]}', "a template for a dynamic MSCCL++ plan"),
        (b"\x80\x04\x95\x00", "a Python pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_refused_by_name(tmp_path, data, name):
    assert complaint(tmp_path / "file", data).startswith(f"the file is {name}")


def test_gzip_bomb(tmp_path):
    bomb = gzip.compress(bytes(1 << 20)) * 100
    (tmp_path / "bomb.gz").write_bytes(bomb)
    [verdict] = check_file(tmp_path / "bomb.gz")
    assert verdict.outcome == "unknown"
    assert "unpacks to more than 64 MiB" in verdict.limit


def test_endless_device(monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(plait.PlanError, match="larger than the limit of 1 MiB"):
        plait.load_plan("/dev/zero")


def test_own_plan_cannot_be_claimed_for_another_collective(tmp_path):
    plait.save_plan(RING, tmp_path / "ring.plan")
    assert next(check_file(tmp_path / "ring.plan", Claim("all_reduce"))).ok
    with pytest.raises(plait.PlanError, match="states that it is for all_reduce"):
        plait.load_plan(tmp_path / "ring.plan", collective="all_gather")


def test_finding_of_one_case_names_its_condition():
    [alone] = judge(Schedule((Case(WRONG),), 1)).findings
    assert judge(Schedule((Case(WRONG, "dry"), Case(WRONG, "wet")), 1)).findings == [alone]
    [finding] = judge(Schedule((Case(RING, "dry"), Case(WRONG, "wet")), 1)).findings
    assert finding == alone._replace(message=f"wet: {alone.message}", tasks=())


@pytest.mark.parametrize(
    "schedule",
    [
        Schedule((Case(RING),), 1, findings=(Finding("unmatched", "sizes differ"),)),
        Schedule((Case(RING, "dry"), Case(WRONG, "wet")), 1),
    ],
)
def test_loaded_plan_keeps_the_faults_of_its_file(monkeypatch, schedule):
    monkeypatch.setattr(loading, "read_schedules", lambda path, claim: [schedule])
    plan = plait.load_plan("any")
    assert list(plait.check_plan(plan).findings) == judge(schedule).findings != []
    plait.check.prove(RING)  # The same columns, whose proof must not be taken for this one.
    with pytest.raises(plait.PlanError):
        plait.check.prove(plan)


def test_checking_a_file_loads_neither_rich_nor_the_engine(tmp_path):
    plait.save_plan(RING, tmp_path / "ring.plan")
    command = [sys.executable, "-X", "importtime", "-m", "plait", "check", tmp_path / "ring.plan"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ": ok" in done.stdout
    assert "plait.check" in done.stderr
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not loaded & {"rich", "plait._core", "plait._runtime.communicator"}

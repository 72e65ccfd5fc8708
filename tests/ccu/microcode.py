"""Writes small programs and their launch files, and gets their verdicts."""

import json
from pathlib import Path

from plait._formats.schedule import Claim, Source
from plait.ccu import OPERATIONS, Instruction, launch, to_text
from plait.schedules.verdict import judge

EXAMPLE = Path(__file__).parents[2] / "examples" / "schedules" / "ccu_all_reduce.json"
INPUT, OUTPUT, CCL = 0x10000, 0x20000, 0x30000


def op(name, wait=(0, 0), sets=(0, 0), **fields):
    usual = {"clearType": 1, "lengthEn": 1, "channelId": 1}
    usual |= dict(zip(("waitCKEId", "waitCKEMask", "setCKEId", "setCKEMask"), wait + sets))  # noqa: B905
    fields = {field: usual.get(field, 0) for field in OPERATIONS[name].layout} | fields
    return to_text(Instruction(name, fields), complete=True)


def xn(register, value):
    return op("LoadImdToXn", xnId=register, immediate=value)


def gsa(register, value):
    return op("LoadImdToGSA", gsaId=register, immediate=value)


def wait(cke, mask, **fields):
    return op("SetCKE", wait=(cke, mask), **fields)


def post(cke, mask):
    return op("SetCKE", sets=(cke, mask))


def copy(source, destination, **fields):
    return op("TransLocMemToLocMem", srcGSAId=source, dstGSAId=destination, **fields)


def jump(target, condition, unless):
    return op("Jmp", dstInstrXnId=target, conditionXnId=condition, expectData=unless)


def prologue(size=64):
    """Xn[0] is the length of every transfer; GSA 0, 1 and 2 are the three buffers."""
    return [xn(0, size), gsa(0, INPUT), gsa(1, OUTPUT), gsa(2, CCL)]


def rank(*missions, size=64, output=None, die=0):
    """Each mission is a list of lines. They lie one after another."""
    sqes, start = [], 0
    for number, lines in enumerate(missions):
        sqes.append({"die": die, "mission": number, "start": start, "count": len(lines)})
        start += len(lines)
    sizes = {"INPUT": (INPUT, size), "OUTPUT": (OUTPUT, output or size), "CCL": (CCL, 4096)}
    return {
        "microcode": {"text": [line for lines in missions for line in lines]},
        "buffers": {name: {"addr": at, "size": size} for name, (at, size) in sizes.items()},
        "sqes": sqes,
    }


def document(*ranks, collective="custom", **keys):
    """Channel 1 leads to the next rank of a ring."""
    dies = [entry["sqes"][0]["die"] for entry in ranks]
    ring = [(r, (r + 1) % len(ranks)) for r in range(len(ranks))]
    channels = [
        {"channel": 1, "src_rank": a, "src_die": dies[a], "dst_rank": b, "dst_die": dies[b]}
        for a, b in ring
    ]
    mark = {"format": "plait-ccu-launch", "version": 1}
    return mark | {"collective": collective, "channels": channels, "ranks": list(ranks)} | keys


def example(*edits):
    """The shipped all-reduce, with pieces of its text replaced."""
    text = EXAMPLE.with_suffix(".ccu").read_text()
    for old, new in edits:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return json.loads(EXAMPLE.read_text()) | {"microcode": {"text": text}}


def verdict_of(content, path=EXAMPLE, claim=Claim()):  # noqa: B008
    text = content if isinstance(content, str) else json.dumps(content)
    (schedule,) = launch.read(Source(path, text), claim)
    return judge(schedule, claim)


def kinds(verdict):
    return {finding.kind for finding in verdict.findings}


def said(verdict):
    return "\n".join(map(str, verdict.findings))


def log_of(pid, number, lines, die=0):
    prefix = f"[info][PID:{pid}][TID:{pid}][translator.cc:1] [{pid}]"
    return [
        f"[info][PID:{pid}][TID:{pid}][stub.cc]get op info: allRank= 2, curRank= {number}.",
        f"{prefix}TransDep info: logicalId = 0, dieId = {die}, reserveXnId = 5",
        f"{prefix}CcuInstrInfo: startInstrId = 0, instrCount = {len(lines)}, "
        f"missionStartInstrId = 6, missionInstrCount = {len(lines) - 6}",
        *(f"{prefix}{index}: {line}" for index, line in enumerate(lines)),
        f"{prefix}microcode[3]: {lines[0]}",
    ]


def example_log():
    """Both ranks' lines, alternating, as HCCL would print the example."""
    from plait.ccu.listing import from_assembly

    listing = from_assembly(EXAMPLE.with_suffix(".ccu").read_text())
    lines = [to_text(instruction) for instruction in listing.instructions.values()]
    return [
        line
        for pair in zip(log_of(71, 1, lines), log_of(70, 0, lines), strict=True)
        for line in pair
    ]

"""Plans in the format of MSCCL++ 0.5 to 0.7."""

import json

import pytest
from mscclpp_plans import check, primary

from plait.errors import PlanError

NOP = {"name": "nop"}
KEYS = [(kind, *ends) for kind in ("sm", "proxy") for ends in ("ii", "is", "ss")]


def through(side, ends, offset=0):
    return {
        f"{side}_buff": {"src": ends[0], "dst": ends[1]},
        f"{side}_cids": [{"id": 0, "off": offset}],
    }


def op(name, ctype="sm", src=None, dst=None, **fields):
    for side, place in (("src", src), ("dst", dst)):
        if place:
            fields |= {f"{side}buff": place[0], f"{side}off": int(place[1:])}
    for side in fields.keys() & {"srcs", "dsts"}:
        fields[side] = [{"buff": fields[side][0], "off": int(fields[side][1:])}]
    return {"name": name, "ctype": ctype, "cnt": 1, **fields}


MEET = [NOP, op("signal", **through("o", "ii")), op("wait", **through("i", "ii")), NOP]


def ways(own, other):
    """In-place all-reduces of two ranks, each of which sums its own chunk."""
    mine, theirs = f"i{own}", f"i{other}"
    sums = {"src": mine, "dst": mine}
    packet_sum = op("rspkt", **sums, srcs="s0", **through("o", "is", 1))
    unpack = op("cpkt", "none", "s1", theirs)
    group = {"i_cids": [{"id": 0}], "o_cids": [{"id": 0}]}
    return {
        "rrcs": [
            *MEET,
            op("rrcs", **sums, **through("i", "ii", own), **through("o", "ii", own)),
            *MEET,
        ],
        "get": [
            *MEET,
            op("rrc", **sums, **through("i", "ii", own)),
            *MEET,
            op("get", dsts=theirs, **through("i", "ii", other)),
            *MEET,
        ],
        "put": [
            op("pwsf", "proxy", srcs=theirs, **through("o", "is")),
            op("wait", "proxy", **through("i", "is")),
            *MEET,
            op("rs", **sums, srcs="s0", **through("o", "ii", own)),
            *MEET,
        ],
        "ppkt": [op("ppkt", srcs=theirs, **through("o", "is")), packet_sum, unpack],
        "ppkt of 0.5.1": [op("ppkt", src=theirs, **through("o", "is")), packet_sum, unpack],
        "rppkt": [
            op("tpkt", "none", theirs, "s2"),
            op("rppkt", "proxy", srcs="s2", **through("o", "ss")),
            packet_sum,
            unpack,
        ],
        "glres": [*MEET, op("glres", "nvls", **sums, **group), *MEET],
    }


def plan(way):
    gpus = []
    for rank in range(2):
        channels = [
            {"type": kind, "srcbuff": src, "dstbuff": dst, "connectedTo": [1 - rank]}
            for kind, src, dst in KEYS
        ]
        channels.append({"type": "nvls", "buff": "i", "rankGroups": [{"ranks": [0, 1]}]})
        own = [
            {"ctype": kind, "src": src, "dst": dst, "cids": [0]}
            for kind, src, dst in [("nvls", "i", "i"), *reversed(KEYS)]
        ]
        block = {"id": 0, "ops": ways(rank, 1 - rank)[way], "channels": own}
        sizes = {"inputChunks": 2, "outputChunks": 0, "scratchChunks": 3}
        gpus.append({"id": rank, **sizes, "channels": channels, "threadblocks": [block]})
    protocol = "LL" if "pkt" in way else "Simple"
    return {"colletive": "allreduce", "protocol": protocol, "inplace": True, "gpus": gpus}


@pytest.mark.parametrize("way", ways(0, 1))
def test_each_op_has_its_meaning(way):
    document = plan(way)
    verdict = check(document)
    assert (verdict.findings, verdict.plan.collective.name) == ([], "all_reduce")
    for gpu in document["gpus"]:
        del gpu["threadblocks"][0]["ops"][-1 if "pkt" in way else -4 :]
    assert primary(document) in ("race", "wrong-result")


def test_a_finding_has_the_files_name_and_line():
    document = plan("rrcs")
    del document["gpus"][1]["threadblocks"][0]["ops"][3]
    text = json.dumps(document, indent=1)
    _, line, place = check(text).findings[0].locations[0].split(":")
    assert place.endswith("(rrcs)")
    assert '"rrcs"' in text.splitlines()[int(line) - 1]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"rrcs"', '"rres"', r"op 4 \(rres\) is not an op"),
        ('"srcoff"', '"x"', r"op 4 \(rrcs\) lacks srcoff"),
        ('"cids": [0]', '"cids": [1]', "block 0 needs entry 1 of the rank's switch channels"),
        (
            '"id": 0, "off"',
            '"id": 7, "off"',
            "needs entry 7 of the block's memory channels from i to i",
        ),
    ],
)
def test_a_bad_plan_is_refused_with_its_place(old, new, expected):
    with pytest.raises(PlanError, match=expected):
        check(json.dumps(plan("rrcs")).replace(old, new, 1))

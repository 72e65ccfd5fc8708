"""Writes small MSCCL++ plans from a short notation.

A block is a string of ops with ";" between them: "put i0 > 1.s0:2 port; nop; signal 1". An operand
is a buffer and its chunks, with a rank in front if it is remote, or "g" for the switch group.
"""

import json
import re
from pathlib import Path

from plait._formats import mscclpp
from plait._formats.schedule import Claim, Source
from plait.schedules.verdict import judge

HANDSHAKE = "signal {peer}; wait {peer}; nop"


def operand(text):
    owner, buffer, start, stop = re.fullmatch(r"(?:(\w+)\.)?([ios])(\d+)(?::(\d+))?", text).groups()
    span = {"index": int(start), "size": int(stop or int(start) + 1) - int(start)}
    if owner is None:
        return {"type": buffer, **span}
    if owner == "g":
        return {"switch_channel_id": "ios".index(buffer), **span}
    return {"buffer_id": 3 * int(owner) + "ios".index(buffer), **span}


def op(text):
    if text.startswith("["):
        ops = [op(inner.strip()) for inner in text.strip("[]").split("|")]
        return {
            "name": "pipeline",
            "iter_context": {"unit_size": 1 << 22, "num_chunks": 1},
            "ops": ops,
        }
    name, *words = text.split()
    written = {"name": name, "channel_type": words.pop() if "port" in words else "memory"}
    if words and "/" in words[-1]:
        part, parts = map(int, words.pop().split("/"))
        written["tbg_info"] = {"tb_id": part, "tbg_size": parts}
    if ">" in words:
        sources, destinations = words[: words.index(">")], words[words.index(">") + 1 :]
        written["src_buff"] = list(map(operand, sources))
        written["dst_buff"] = list(map(operand, destinations))
        written["channel_ids"] = [each.get("buffer_id", 0) // 3 for each in written["dst_buff"]]
    elif name == "barrier":
        written |= {"barrier_id": 0, "num_threadblocks": int(words[0])}
    else:
        written["semaphore_ids" if name.startswith("sem") else "channel_ids"] = [*map(int, words)]
    return written


def plan(collective, sizes, blocks, ranks=2, semaphores=(), **settings):
    """`blocks` serves every rank, with {rank} and {peer} filled in, or is a list for each rank."""
    everyone, kinds = list(range(ranks)), ("memory", "port")
    gpus = []
    for rank in everyone:
        own = blocks[rank] if isinstance(blocks[0], list) else blocks
        texts = [block.format(rank=rank, peer=(rank + 1) % ranks) for block in own]
        group = [{"size": ranks, "ranks": everyone}]
        gpus.append(
            {
                "id": rank,
                **dict(
                    zip(("input_chunks", "output_chunks", "scratch_chunks"), sizes, strict=True)
                ),
                "channels": [{"channel_type": kind, "connected_to": everyone} for kind in kinds]
                + [
                    {"channel_type": "switch", "buffer_type": x, "rank_groups": group}
                    for x in "ios"
                ],
                "remote_buffers": [{"rank": peer, "type": x} for peer in everyone for x in "ios"],
                "semaphores": [{"init_value": value} for value in semaphores],
                "threadblocks": [
                    {
                        "id": number,
                        "ops": [op(each.strip()) for each in text.split(";") if each.strip()],
                        "channels": [{"channel_type": x, "channel_ids": everyone} for x in kinds]
                        + [{"channel_type": "switch", "channel_ids": [0, 1, 2]}],
                        "remote_buffer_refs": [
                            {"access_channel_type": x, "remote_buffer_ids": [*range(3 * ranks)]}
                            for x in kinds
                        ],
                    }
                    for number, text in enumerate(texts)
                ],
            }
        )
    protocol = "LL" if "pkt" in str(blocks) else "Simple"
    top = {"name": "test", "collective": collective, "inplace": False, "protocol": protocol}
    return top | settings | {"gpus": gpus}


def check(document, **claim):
    text = document if isinstance(document, str) else json.dumps(document)
    (schedule,) = mscclpp.read(Source(Path("plan.json"), text), Claim(**claim))
    return judge(schedule)


def primary(document, **claim):
    findings = check(document, **claim).findings
    return findings[0].kind if findings else "ok"

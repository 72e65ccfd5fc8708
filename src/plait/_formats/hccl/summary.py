"""HCCL's numbers for types and operators, and what V3's "Op summary" line states."""

from plait._formats.hccl.lines import Variant
from plait._formats.names import ELEMENT_BYTES, NUMBERED_TYPES, SMALL_FLOATS, name_among
from plait._formats.schedule import Claim

REDUCE_OPS = ("sum", "prod", "max", "min")

# Those whose elementCount is known to be that of one block.
_COUNTED = ("all_reduce", "reduce", "broadcast", "all_gather", "reduce_scatter")
_UNCOUNTED = ("all_to_all", "gather", "scatter", "all_to_all_v", "all_gather_v", "reduce_scatter_v")
_RENAMED = {"alltoallvc": "all_to_all_v"}
_RENAMED |= dict.fromkeys(("send", "receive", "recv", "batchsendrecv"), "send_recv")


def type_name(data_type: int, variant: Variant | None) -> str:
    names = dict(enumerate(NUMBERED_TYPES))
    names.update(enumerate(SMALL_FLOATS, 14 if variant == "V3" else 13))
    return names.get(data_type, f"type {data_type}")


def op_name(reduce_op: int) -> str:
    return REDUCE_OPS[reduce_op] if reduce_op < len(REDUCE_OPS) else f"operator {reduce_op}"


def stated_claim(summary: dict[str, str]) -> Claim:
    spelling = summary.get("collectiveType", "")
    if not (name := name_among(_COUNTED, spelling)):
        return Claim(name_among(_UNCOUNTED, spelling) or _RENAMED.get(spelling.lower()))
    dtype = name_among(ELEMENT_BYTES, summary.get("dataType", ""))
    element = ELEMENT_BYTES[dtype] if dtype else 0
    return Claim(name, None, element * stated_number(summary, "elementCount") or None)


def stated_number(summary: dict[str, str], key: str) -> int:
    """0 if it is not stated."""
    return int(summary[key]) if summary.get(key, "").isdecimal() else 0

"""HCCL's numbers for types and operators, and what V3's "Op summary" line states."""

from plait.formats.hccl.lines import Variant
from plait.formats.schedule import Claim

REDUCE_OPS = ("sum", "prod", "max", "min")
# In the order of their numbers. The 8-bit floats follow, numbered differently in each variant.
ELEMENT_BYTES = {
    "int8": 1,
    "int16": 2,
    "int32": 4,
    "fp16": 2,
    "fp32": 4,
    "int64": 8,
    "uint64": 8,
    "uint8": 1,
    "uint16": 2,
    "uint32": 4,
    "fp64": 8,
    "bf16": 2,
    "int128": 16,
}
_SMALL_FLOATS = ("hif8", "fp8e4m3", "fp8e5m2")

# Those whose elementCount is known to be that of one block.
_COUNTED = {
    "allreduce": "all_reduce",
    "reduce": "reduce",
    "broadcast": "broadcast",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
}
_UNCOUNTED = {
    "alltoall": "all_to_all",
    "gather": "gather",
    "scatter": "scatter",
    "alltoallv": "all_to_all_v",
    "alltoallvc": "all_to_all_v",
    "allgatherv": "all_gather_v",
    "reducescatterv": "reduce_scatter_v",
    "send": "send_recv",
    "receive": "send_recv",
    "recv": "send_recv",
    "batchsendrecv": "send_recv",
}


def type_name(data_type: int, variant: Variant | None) -> str:
    names = dict(enumerate(ELEMENT_BYTES))
    names.update(enumerate(_SMALL_FLOATS, 14 if variant == "V3" else 13))
    return names.get(data_type, f"type {data_type}")


def op_name(reduce_op: int) -> str:
    return REDUCE_OPS[reduce_op] if reduce_op < len(REDUCE_OPS) else f"operator {reduce_op}"


def stated_claim(summary: dict[str, str]) -> Claim:
    name = summary.get("collectiveType", "").lower()
    if name not in _COUNTED:
        return Claim(_UNCOUNTED.get(name))
    element = ELEMENT_BYTES.get(summary.get("dataType", "").lower().replace("bfp", "bf"), 0)
    return Claim(_COUNTED[name], None, element * stated_number(summary, "elementCount") or None)


def stated_number(summary: dict[str, str], key: str) -> int:
    """0 if it is not stated."""
    return int(summary[key]) if summary.get(key, "").isdecimal() else 0

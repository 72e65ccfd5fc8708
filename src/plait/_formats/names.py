"""Collectives and element types as other tools spell them."""

from collections.abc import Iterable

from plait.plan.collective import COLLECTIVES, SCANNING

# Those that another tool's schedule can be for. None of these tools has a scan.
FOREIGN_COLLECTIVES = tuple(name for name in COLLECTIVES if name not in SCANNING)

# HCCL's types, in the order of their numbers. Those of the 8-bit floats depend on the version.
NUMBERED_TYPES = {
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
SMALL_FLOATS = ("hif8", "fp8e4m3", "fp8e5m2")
ELEMENT_BYTES = NUMBERED_TYPES | dict.fromkeys(SMALL_FLOATS, 1)


def name_among(names: Iterable[str], spelling: str) -> str | None:
    """HCCL writes AllReduce and BFP16 for all_reduce and bf16; NumPy writes float32 for fp32."""
    letters = "".join(filter(str.isalnum, spelling.lower()))
    letters = letters.replace("float", "fp").replace("bfp", "bf")
    return next((name for name in names if name.replace("_", "") == letters), None)

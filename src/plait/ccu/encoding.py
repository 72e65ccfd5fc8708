"""An instruction as its 32 bytes."""

from plait.ccu.instructions import (
    INSTRUCTION_BYTES,
    OPERATIONS,
    RESERVED,
    UNSUPPORTED,
    Instruction,
    Operation,
    operation_of,
)
from plait.errors import PlanError

HEADER_MASK = 0xFFFF
BY_HEADER = {operation.header: operation for operation in OPERATIONS.values()}


def decode(data: bytes) -> Instruction:
    """Any 32 bytes decode, and encode to the same again. An unknown header is "Unsupported"."""
    if len(data) != INSTRUCTION_BYTES:
        raise PlanError(f"an instruction has {INSTRUCTION_BYTES} bytes, not {len(data)}")
    word = int.from_bytes(data, "little")
    operation = BY_HEADER.get(word & HEADER_MASK, UNSUPPORTED)
    fields = {}
    for name, (shift, width) in operation.layout.items():
        fields[name] = word >> shift & (1 << width) - 1
        word ^= fields[name] << shift
    if reserved := word & ~HEADER_MASK:
        fields[RESERVED] = reserved
    return Instruction(operation.name, fields)


def encode(instruction: Instruction) -> bytes:
    """Fields that the instruction lacks are written as 0."""
    operation = operation_of(instruction)
    word = operation.header or 0
    for name, value in instruction.fields.items():
        require_fit(operation, name, value)
        word |= value if name == RESERVED else value << operation.layout[name].shift
    return word.to_bytes(INSTRUCTION_BYTES, "little")


def require_fit(operation: Operation, name: str, value: int) -> None:
    if name == RESERVED:
        used = sum((1 << width) - 1 << shift for shift, width in operation.layout.values())
        if value & (used | HEADER_MASK) or value >> 8 * INSTRUCTION_BYTES:
            raise PlanError(f"{RESERVED} has bits that are not reserved in {operation.name}")
    elif name not in operation.layout:
        raise PlanError(f"{operation.name} has no field {name!r}")
    elif value >> (width := operation.layout[name].width):
        raise PlanError(f"{name} is {value}; allowed: 0 to {(1 << width) - 1}")

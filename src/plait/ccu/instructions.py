"""The 29 instructions of CCU v1: where their fields lie, and how HCCL prints them.

A layout lists `name@byte` for 16 bits, or `name@byte.bit.width`. In a text, `{name}` is decimal,
`{name:x}` four hexadecimal digits, `{name:m}` a memory slice as die:index, and `{operands}` the
slices of a reduction.
"""

from typing import NamedTuple

from plait.errors import PlanError

INSTRUCTION_BYTES = 32
MAX_INSTRUCTIONS = 1 << 15  # in a die's instruction memory
SLICE_INDEX_BITS = 15  # of a memory slice's id; the bit above is its die
OPERAND_FIELDS = tuple(f"msId{index}" for index in range(8))
RESERVED = "reserved"  # a field for all the bits that no other has, in their places


class Field(NamedTuple):
    """The position of a field within an instruction."""

    shift: int
    width: int


class Operation(NamedTuple):
    """The encoding and the text of one kind of instruction."""

    name: str
    header: int | None
    layout: dict[str, Field]
    text: str


class Instruction(NamedTuple):
    """One instruction: its name and its fields.

    `fields` lacks what is unknown: HCCL's text hides tokens, and the length of a reduction.
    """

    name: str
    fields: dict[str, int]

    @property
    def operands(self) -> list[int]:
        """The memory slices of a reduction; none if `count` is invalid."""
        wanted = self.fields["count"] + 2
        names = OPERAND_FIELDS[:wanted] if wanted <= len(OPERAND_FIELDS) else ()
        return [self.fields[name] for name in names]


class VersionError(PlanError):
    """Microcode of a CCU version that Plait does not read."""

    def __init__(self, evidence: str) -> None:
        super().__init__(
            f"{evidence}: this is CCU v2 (Ascend 960) microcode, and Plait reads only CCU v1"
        )


def _operation(header: int | None, name: str, layout: str, text: str) -> Operation:
    fields = {}
    for entry in layout.split():
        field, place = entry.split("@")
        byte, bit, width = map(int, (place if "." in place else f"{place}.0.16").split("."))
        fields[field] = Field(8 * byte + bit, width)
    return Operation(name, header, fields, text)


_WAIT = "Wait CKE[{waitCKEId}:{waitCKEMask:x}]"
_SET = "Set CKE[{setCKEId}:{setCKEMask:x}], clearType[{clearType}]"
_SET_REMOTE = "CKE[{setRmtCKEId}:{setRmtCKEMask:x}]"
_FLAG_FIELDS = "clearType@22.0.1 setCKEId@24 setCKEMask@26 waitCKEId@28 waitCKEMask@30"


def _flagged(header: int, name: str, layout: str, action: str, tail: str = "") -> Operation:
    return _operation(header, name, f"{layout} {_FLAG_FIELDS}", f"{_WAIT}, {action}, {_SET}{tail}")


def _end(kind: str, prefix: str) -> tuple[list[str], str]:
    """The fields and the text of a transfer's source or destination."""
    if kind.endswith("MS"):
        return [f"{prefix}MSId"], f"{kind}[{{{prefix}MSId:m}}]"
    return [f"{prefix}GSAId", f"{prefix}XnId"], f"{kind}[{{{prefix}GSAId}}:{{{prefix}XnId}}]"


class End(NamedTuple):
    """The source or destination of a transfer. `field` holds a slice's id, or a GSA's."""

    field: str
    is_slice: bool
    is_remote: bool


TRANSFERS: dict[str, tuple[End, End]] = {}


def _transfer(header: int, source: str, destination: str) -> Operation:
    """All transfers list the destination, the source, the length and the channel, in this order."""
    name = f"Trans{source}To{destination}"
    prefixes = ("src", "dst") if source == destination else (source[:3], destination[:3])
    reads, source_text = _end(source, prefixes[0].lower())
    writes, destination_text = _end(destination, prefixes[1].lower())
    TRANSFERS[name] = (
        End(reads[0], source.endswith("MS"), source.startswith("Rmt")),
        End(writes[0], destination.endswith("MS"), destination.startswith("Rmt")),
    )
    words = [*writes, *reads, "lengthXnId", "channelId"]
    action = f"Trans {source_text} To {destination_text} "
    action += "With LengthXn[{lengthXnId}] Use Channel[{channelId}]"
    bits, tail = "lengthEn@22.1.1", ", lengthEn[{lengthEn}]"
    if destination == "RmtMS":
        words += ["setRmtCKEId", "setRmtCKEMask"]
        action += f", Set Rmt{_SET_REMOTE}"
    if {source, destination} == {"LocMem", "RmtMem"}:
        bits += " udfType@14.0.8 reduceDataType@14.8.4 reduceOpCode@14.12.4 reduceEn@22.2.1"
        tail += ", DataType[{reduceDataType}], ReduceType[{reduceOpCode}] reduceEn[{reduceEn}]"
    return _flagged(header, name, f"{_in_a_row(words)} {bits}", action, tail)


def _register_sync(header: int, kind: str) -> Operation:
    local, remote = f"loc{kind}Id", f"rmt{kind}Id"
    return _flagged(
        header,
        f"Sync{kind}",
        f"{remote}@2 {local}@4 channelId@8 setRmtCKEId@10 setRmtCKEMask@12",
        f"Sync {local}[{{{local}}}] To {remote}[{{{remote}}}] Use Channel[{{channelId}}], "
        f"Set rmt{_SET_REMOTE}",
    )


def _reduction(header: int, name: str, more_fields: str = "", more_text: str = "") -> Operation:
    return _flagged(
        header,
        name,
        f"{_in_a_row([*OPERAND_FIELDS, 'XnIdLength'])} count@22.1.3 dataType@22.11.5 {more_fields}",
        name + " MS[{operands}] with Count[{count}], DataType[{dataType}]" + more_text,
    )


def _in_a_row(names: list[str]) -> str:
    return " ".join(f"{name}@{2 + 2 * index}" for index, name in enumerate(names))


# fmt: off
_ALL = (
    _operation(0x0000, "LoadSqeArgsToGSA", "gsaId@2 sqeArgsId@4",
               "Load SqeArg[{sqeArgsId}] to GSA[{gsaId}]"),
    _operation(0x0001, "LoadSqeArgsToXn", "xnId@2 sqeArgsId@4",
               "Load SqeArg[{sqeArgsId}] to Xn[{xnId}]"),
    _operation(0x0002, "LoadImdToGSA", "gsaId@2 immediate@4.0.64",
               "Load immediate[{immediate}] to GSA[{gsaId}]"),
    _operation(0x0003, "LoadImdToXn", "xnId@2 immediate@4.0.64 secFlag@12",
               "Load immediate[{immediate}] to Xn[{xnId}]"),
    _operation(0x0004, "LoadGSAXn", "gsAdId@2 gsAmId@4 xnId@6",
               "Load GSA[{gsAmId}] + Xn[{xnId}] to GSA[{gsAdId}]"),
    _operation(0x0005, "LoadGSAGSA", "gsAdId@2 gsAmId@4 gsAnId@6",
               "Load GSA[{gsAmId}] + GSA[{gsAnId}] to GSA[{gsAdId}]"),
    _operation(0x0006, "LoadXX", "xdId@2 xmId@4 xnId@6",
               "Load Xn[{xmId}] + Xn[{xnId}] to Xn[{xdId}]"),
    _operation(0x0800, "Loop", "startInstrId@2 endInstrId@4 xnId@6",
               "Loop From startInstrId[{startInstrId}] to endInstrId[{endInstrId}] "
               "with loopXn[{xnId}]"),
    _operation(0x0801, "LoopGroup", "startLoopInstrId@2 xnId@4 xmId@6 highPerfModeEn@8.0.1",
               "LoopGroup From startLoopInstrId[{startLoopInstrId}] with loopGroupXn[{xnId}], "
               "offsetXn[{xmId}] and highPerfModeEn[{highPerfModeEn}]"),
    _operation(0x0802, "SetCKE",
               "clearType@2.0.1 setCKEId@4 setCKEMask@6 waitCKEId@8 waitCKEMask@10",
               f"{_WAIT}, {_SET}"),
    _operation(0x0804, "ClearCKE",
               "clearType@2.0.1 clearCKEId@4 clearMask@6 waitCKEId@8 waitCKEMask@10",
               _WAIT + ", Clear CKE[{clearCKEId}:{clearMask:x}], clearType[{clearType}]"),
    _operation(0x0805, "Jmp", "dstInstrXnId@2 conditionXnId@4 expectData@6.0.64",
               "When conditionXn[{conditionXnId}] not equal to expectData[{expectData}], "
               "Jump To InstrIdXn[{dstInstrXnId}]"),
    _transfer(0x1000, "LocMem", "LocMS"),
    _transfer(0x1001, "RmtMem", "LocMS"),
    _transfer(0x1002, "LocMS", "LocMem"),
    _transfer(0x1003, "LocMS", "RmtMem"),
    _transfer(0x1004, "RmtMS", "LocMem"),
    _transfer(0x1005, "LocMS", "LocMS"),
    _transfer(0x1006, "RmtMS", "LocMS"),
    _transfer(0x1007, "LocMS", "RmtMS"),
    _transfer(0x1008, "RmtMem", "LocMem"),
    _transfer(0x1009, "LocMem", "RmtMem"),
    _transfer(0x100A, "LocMem", "LocMem"),
    _flagged(0x100B, "SyncCKE", "rmtCKEId@2 locCKEId@4 locCKEMask@6 channelId@8",
             "Sync LocCKE[{locCKEId}:{locCKEMask:x}] To rmtCKE[{rmtCKEId}:{locCKEMask:x}] "
             "Use Channel[{channelId}]"),
    _register_sync(0x100C, "GSA"),
    _register_sync(0x100D, "Xn"),
    _reduction(0x1800, "Add", "castEn@22.4.2", " and CastEn[{castEn}]"),
    _reduction(0x1801, "Max"),
    _reduction(0x1802, "Min"),
)
# fmt: on

OPERATIONS = {operation.name: operation for operation in _ALL}
UNSUPPORTED = _operation(
    None, "Unsupported", "header@0", "Unsupported instruction with header: 0x{header:x}"
)


def operation_of(instruction: Instruction) -> Operation:
    if instruction.name == UNSUPPORTED.name:
        return UNSUPPORTED
    if instruction.name not in OPERATIONS:
        raise PlanError(f"CCU v1 has no instruction {instruction.name!r}")
    return OPERATIONS[instruction.name]

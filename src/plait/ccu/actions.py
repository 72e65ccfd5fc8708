"""What the instructions do that await and set flags: transfers, reductions and signals."""

from plait._formats.names import ELEMENT_BYTES
from plait.ccu.instructions import TRANSFERS, End
from plait.ccu.machine import Cke, Machine, Offsets, Runner, Steps
from plait.ccu.memory import SLICE_BYTES
from plait.ccu.registers import Register
from plait.ccu.trace import Event, Fault
from plait.plan import Slice

MAX_TRANSFER_BYTES = 1 << 28
WORD_MASK = (1 << 64) - 1

SLICE_OPERATORS = {"Add": "sum", "Max": "max", "Min": "min"}
TRANSFER_OPERATORS = {8: "max", 9: "min", 10: "sum"}
# The two kinds of reduction number their types differently.
SUM_TYPES = dict(enumerate(("fp32", "fp16", "bf16", "hif8", "fp8e4m3", "fp8e5m2")))
SUM_TYPES |= {6: "int8", 7: "uint8", 8: "int16", 9: "int32"}
EXTREME_TYPES = {code: name for code, name in SUM_TYPES.items() if code not in (3, 4, 5)}
TRANSFER_TYPES = dict(enumerate(("int8", "int16", "int32", "uint8", "uint16", "uint32")))
TRANSFER_TYPES |= {6: "fp16", 7: "fp32", 8: "bf16", 9: "fp16"}


def perform(machine: Machine, runner: Runner) -> Steps[None]:
    """Wait, act, and set the flags. A transfer sets them when it completes, on its own lane."""
    assert runner.site is not None
    die, (name, fields), offsets = runner.site.die, runner.site.instruction, runner.offsets
    awaited, mask = fields["waitCKEId"] + offsets.ckes, fields["waitCKEMask"]
    while not machine.flags.are_set(die, awaited, mask):
        if (yield Cke(die, awaited)):
            break
    event = machine.now(runner)
    if mask:
        machine.flags.wait(event, awaited, mask, clears=bool(fields["clearType"]))
    if name == "ClearCKE":
        machine.flags.clear(event, fields["clearCKEId"] + offsets.ckes, fields["clearMask"])
        return
    if fields["clearType"] and fields["setCKEId"] == fields["waitCKEId"]:
        _report_ambiguity(machine, event, mask & fields["setCKEMask"])

    if name in TRANSFERS:
        event = yield from _transfer(machine, event, offsets)
    elif name in SLICE_OPERATORS:
        event = yield from _reduce_slices(machine, event, offsets)
    elif name == "SyncCKE":
        bits = machine.flags.sample(event, fields["locCKEId"] + offsets.ckes, fields["locCKEMask"])
        if bits != fields["locCKEMask"]:
            machine.trace.warn(event, "sends flags that are not all set, and so signals fewer")
        _signal_peer(machine, event, offsets, fields["rmtCKEId"], bits)
    elif name in ("SyncXn", "SyncGSA"):
        kind = name.removeprefix("Sync")
        value = yield from machine.read(event, kind, f"loc{kind}Id", may_be_hidden=True)
        machine.write(event, Register(machine.peer(event), kind, fields[f"rmt{kind}Id"]), value)
    if "setRmtCKEId" in fields:
        _signal_peer(machine, event, offsets, fields["setRmtCKEId"], fields["setRmtCKEMask"])
    machine.set_flags(event, die, fields["setCKEId"] + offsets.ckes, fields["setCKEMask"])


def _report_ambiguity(machine: Machine, event: Event, both: int) -> None:
    if both:
        message = (
            f"{event} awaits and sets the same bits ({both:04x}), which is ambiguous: "
            "they end up clear if the clearing comes last, and set if it follows the wait"
        )
        machine.trace.report("malformed", message, event)


def _signal_peer(machine: Machine, event: Event, offsets: Offsets, cke: int, mask: int) -> None:
    if mask and offsets.ckes:
        machine.trace.warn(
            event,
            "signals a peer from a cloned loop; the proof adds the clone's offset to the peer's "
            "CKE id, as HCCL's checker does and its simulator does not",
        )
    machine.set_flags(event, machine.peer(event), cke + offsets.ckes, mask)


def _transfer(machine: Machine, event: Event, offsets: Offsets) -> Steps[Event]:
    name, fields = event.site.instruction
    length = (
        (yield from machine.read(event, "Xn", "lengthXnId")) if fields["lengthEn"] else SLICE_BYTES
    )
    _require_length(length)
    reads, writes = TRANSFERS[name]
    source = yield from _locate(machine, event, offsets, reads, length, is_written=False)
    destination = yield from _locate(machine, event, offsets, writes, length, is_written=True)
    if writes.is_slice:
        machine.filled[destination.rank, destination.start] = destination
    if not fields.get("reduceEn"):
        return machine.trace.issue(event, (source,), destination)
    operator = _look_up("ReduceType", fields["reduceOpCode"], TRANSFER_OPERATORS)
    dtype = _look_up("DataType", fields["reduceDataType"], TRANSFER_TYPES)
    _check_reduction(machine, event, operator, dtype, (destination, source))
    return machine.trace.issue(event, (destination, source), destination)


def _locate(
    machine: Machine, event: Event, offsets: Offsets, end: End, length: int, *, is_written: bool
) -> Steps[Slice]:
    rank = (machine.peer(event) if end.is_remote else event.site.die).rank
    if end.is_slice:
        slice_id = event.site.instruction.fields[end.field]
        return machine.memory.in_slices(rank, slice_id, offsets.slices, length)
    address = (yield from machine.read(event, "GSA", end.field)) + offsets.address
    return machine.memory.at_address(rank, address & WORD_MASK, length, is_written=is_written)


def _reduce_slices(machine: Machine, event: Event, offsets: Offsets) -> Steps[Event]:
    instruction, rank = event.site.instruction, event.site.die.rank
    name, fields = instruction
    if not (ids := instruction.operands):
        raise Fault("malformed", f"has Count[{fields['count']}]; allowed: 0 to 6")
    dtype = _look_up("DataType", fields["dataType"], SUM_TYPES if name == "Add" else EXTREME_TYPES)
    if fields.get("castEn") and ELEMENT_BYTES[dtype] != 2:
        raise Fault("malformed", f"casts {dtype} to a type of another size, which is not modelled")

    if "XnIdLength" in fields:
        length = yield from machine.read(event, "Xn", "XnIdLength")
    else:
        starts = (machine.memory.in_slices(rank, id_, offsets.slices, 1).start for id_ in ids)
        fills = [fill.length for start in starts if (fill := machine.filled.get((rank, start)))]
        if not fills:
            raise Fault(
                "uninitialized",
                "reduces slices at which no transfer has begun, so its length is unknown; "
                "if the data is there, add `; XnIdLength[register]` to the instruction",
            )
        length = max(fills)
        machine.trace.has_inferred_lengths = True
    _require_length(length)
    operands = tuple(machine.memory.in_slices(rank, id_, offsets.slices, length) for id_ in ids)
    _check_reduction(machine, event, SLICE_OPERATORS[name], dtype, operands)
    return machine.trace.issue(event, operands, operands[0])


def _check_reduction(
    machine: Machine, event: Event, operator: str, dtype: str, operands: tuple[Slice, ...]
) -> None:
    """A plan knows neither operators nor types, so all its reductions must agree in both."""
    computation, trace, what = machine.computation, machine.trace, f"the {operator} of {dtype}"
    machine.first_reduction = machine.first_reduction or (event, what)
    first, first_what = machine.first_reduction
    if computation.operator not in (None, operator) or computation.dtype not in (None, dtype):
        stated = f"the {computation.operator or operator} of {computation.dtype or dtype}"
        trace.report("wrong-result", f"{event} takes {what}, but the launch is for {stated}", event)
    elif what != first_what and not (computation.operator and computation.dtype):
        message = f"{event} takes {what}, but {first} takes {first_what}"
        trace.report("wrong-result", message, event, first)
    if (length := operands[0].length) % ELEMENT_BYTES[dtype]:
        message = f"{event} reduces {length} bytes, which is not a whole number of {dtype}"
        trace.report("wrong-result", message, event)


def _require_length(length: int) -> None:
    if not 0 < length <= MAX_TRANSFER_BYTES:
        raise Fault("malformed", f"has a length of {length}; allowed: 1 to {MAX_TRANSFER_BYTES}")


def _look_up(field: str, code: int, names: dict[int, str]) -> str:
    if code not in names:
        allowed = ", ".join(f"{number} ({name})" for number, name in names.items())
        raise Fault("malformed", f"has {field}[{code}]; allowed: {allowed}")
    return names[code]

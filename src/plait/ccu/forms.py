"""Tells the forms of microcode apart: a log, binary, hexadecimal and assembly text."""

from collections.abc import Iterable

from plait._formats.schedule import Claim, Schedule, Source
from plait._formats.text import text_of, without_escapes
from plait._util.text import counted, listed
from plait.ccu import log
from plait.ccu.instructions import INSTRUCTION_BYTES
from plait.ccu.listing import Listing, from_assembly, from_binary, from_hex, is_assembly, is_hex
from plait.errors import PlanError
from plait.plan.finding import Finding, few_of_each_kind

_DUMP = "[InstrData]["


def programs_in(data: bytes) -> list[Listing]:
    """Tells a log, binary, hexadecimal and assembly text apart by their content."""
    text = without_escapes(text_of(data))
    if log.is_log(text):
        return log.listings(text)
    # Every instruction has a byte that is always zero.
    if "\0" in text or ("\ufffd" in text and "[" not in text):
        try:
            return [from_binary(data)]
        except PlanError as error:
            if len(data) % INSTRUCTION_BYTES == 0:
                raise
            raise PlanError(f"{error} (text must be UTF-8, without NUL characters)") from None
    return [from_hex(text) if is_hex(text) else from_assembly(text)]


def has_microcode(text: str) -> bool:
    return log.is_log(text) or _DUMP in text or is_assembly(text) or _is_hex_program(text)


def read(source: Source, claim: Claim) -> Iterable[Schedule]:
    """Microcode lacks the launch's arguments, so all that can be said is whether it is whole."""
    name, programs = source.path.name, []
    if log.is_log(source.text):
        programs = log.listings(source.text)
    elif is_assembly(source.text):
        programs = [from_assembly(source.text)]
    findings = few_of_each_kind(
        Finding("malformed", program.damage, (f"{name}:{program.damage_line}",))
        for program in programs
        if program.damage
    )
    if findings:
        steps = sum(len(program.instructions) for program in programs)
        return [Schedule((), steps, findings=findings)]
    found = f" ({listed([_described(program) for program in programs])})" if programs else ""
    raise PlanError(
        f"the file has CCU microcode{found}, but not the arguments of its launch, on which a "
        "proof depends; name it in a launch file that gives them (see docs/checker/ccu.md), "
        "or print it with `plait ccu disassemble`"
    )


def _is_hex_program(text: str) -> bool:
    try:
        return is_hex(text) and bool(from_hex(text).instructions)
    except PlanError:
        return False


def _described(program: Listing) -> str:
    size = counted(len(program.instructions), "instruction")
    return f"{program.owner}: {size}" if program.owner else size

"""`plait ccu`: CCU v1 microcode to text, and back."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plait._util.files import require_writable, write_atomically
from plait.errors import ArgumentError, PlanError

if TYPE_CHECKING:
    from plait.ccu.listing import Listing

app = typer.Typer(no_args_is_help=True, help="Turn CCU v1 microcode into text, and back.")

Output = Annotated[
    Path | None, typer.Option("-o", "--output", help="Write here, not to standard output.")
]
RankChoice = Annotated[int | None, typer.Option(help="From a log, only this rank's programs.")]
PidChoice = Annotated[int | None, typer.Option(help="From a log, only this process's programs.")]
ProgramChoice = Annotated[
    int | None, typer.Option(min=0, help="Of the programs that remain, only this one, from 0.")
]


@app.command()
def disassemble(
    file: Annotated[Path, typer.Argument(help="Binary, hexadecimal text or a log; - for stdin.")],
    output: Output = None,
    plain: Annotated[
        bool, typer.Option("--plain", help="Only HCCL's text, which leaves some fields out.")
    ] = False,
    rank: RankChoice = None,
    pid: PidChoice = None,
    program: ProgramChoice = None,
) -> None:
    """Print microcode as text, an instruction to a line."""
    require_output(output, file)
    listings = chosen(file, rank, pid, program)
    parts = []
    for listing in listings:
        if listing.owner or len(listings) > 1:
            parts.append(f"# {listing.owner or 'a program'}\n")
        parts.append(listing.to_text(complete=not plain))
    emit("".join(parts).encode(), output)
    require_whole(file, listings)


@app.command()
def assemble(
    file: Annotated[Path, typer.Argument(help="Assembly text or a log; - for stdin.")],
    output: Output = None,
    as_hex: Annotated[
        bool, typer.Option("--hex", help="Write hexadecimal text, as on a terminal.")
    ] = False,
    rank: RankChoice = None,
    pid: PidChoice = None,
    program: ProgramChoice = None,
) -> None:
    """Encode text as microcode, 32 bytes to an instruction."""
    from plait.ccu.instructions import INSTRUCTION_BYTES, operation_of

    require_output(output, file)
    listing, *others = chosen(file, rank, pid, program)
    if others:
        raise ArgumentError(
            f"{file} has {1 + len(others)} programs; choose one with --rank, --pid or --program"
        )
    require_whole(file, [listing])
    try:
        data = listing.to_binary()
    except PlanError as error:
        raise PlanError(f"{file}: {error}") from None
    if first := min(listing.instructions):
        warn(f"{file}: the first instruction has id {first}, which binary does not record")
    for index, instruction in listing.instructions.items():
        for name in operation_of(instruction).layout.keys() - instruction.fields.keys():
            warn(
                f"{file}:{listing.lines[index]}: instruction {index} does not give {name}, "
                f"so it is 0; add `; {name}[value]` to the line"
            )
    if as_hex or (output is None and sys.stdout.isatty()):
        data = f"{data.hex(chr(10), INSTRUCTION_BYTES)}\n".encode()
    emit(data, output)


def require_output(output: Path | None, file: Path) -> None:
    if output is not None:
        require_writable("--output", output, sources=[file])


def chosen(file: Path, rank: int | None, pid: int | None, program: int | None) -> "list[Listing]":
    from plait._formats.files import read_bytes
    from plait.ccu.forms import programs_in

    try:
        found = programs_in(read_bytes(Path("/dev/stdin") if str(file) == "-" else file))
    except PlanError as error:
        raise ArgumentError(f"{file}: {error}") from None
    listings = [one for one in found if rank in (None, one.rank) and pid in (None, one.pid)]
    if program is not None:
        listings = listings[program : program + 1]
    if not listings:
        owners = "; ".join(one.owner or "one of no known rank" for one in found[:20])
        raise ArgumentError(f"{file} has no such program; it has: {owners}")
    return listings


def require_whole(file: Path, listings: "list[Listing]") -> None:
    if damage := [f"{file}:{one.damage_line}: {one.damage}" for one in listings if one.damage]:
        raise PlanError("\n".join(damage))


def warn(message: str) -> None:
    typer.echo(f"plait: warning: {message}", err=True)


def emit(data: bytes, output: Path | None) -> None:
    if output is None:
        typer.echo(data, nl=False)
    else:
        write_atomically(output, data)

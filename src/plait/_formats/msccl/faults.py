"""Faults that a plan cannot express exactly: it has no `s` buffer of its own, and no messages."""

from plait._formats.msccl.diagnostics import Diagnostics
from plait._formats.msccl.model import (
    Algo,
    Connection,
    LoadedStep,
    MalformedError,
    Sizes,
    ThreadBlock,
    subject,
)
from plait._util.text import counted

Owners = dict[Connection, ThreadBlock]


def check_bounds(algo: Algo, sizes: Sizes, diagnostics: Diagnostics) -> None:
    """The declared sizes of i and o are 0 where a buffer is not used."""
    for block in algo.blocks:
        limits = sizes[block.rank] | {"s": algo.gpus[block.rank].declared["s"]}
        for operation in block.operations:
            uses = dict.fromkeys(operation.sources, "reads")
            if operation.destination:
                uses[operation.destination] = "writes"
            for address, verb in uses.items():
                size = limits[address.buffer]
                if operation.count and not 0 <= address.start <= size - operation.count:
                    diagnostics.fault(
                        "out-of-bounds",
                        f"{subject(operation.place)} {verb} {address.span(operation.count)}, "
                        f"but {address.buffer} has {counted(size, 'chunk')}",
                        operation.place,
                    )


def find_owners(algo: Algo) -> tuple[Owners, Owners]:
    """The block at the sending end of each connection, and the one at its receiving end."""
    senders: Owners = {}
    receivers: Owners = {}
    for block in algo.blocks:
        for owners, connection, verb in (
            (senders, block.outgoing, "send"),
            (receivers, block.incoming, "receive"),
        ):
            if connection and (owner := owners.setdefault(connection, block)) is not block:
                raise MalformedError(
                    f"blocks {owner.id} and {block.id} of rank {block.rank} both {verb} on "
                    f"{connection}; one block must own each end",
                    owner.place,
                    block.place,
                )
    return senders, receivers


def check_pairs(senders: Owners, receivers: Owners, diagnostics: Diagnostics) -> None:
    for connection in senders | receivers:
        sends = [each for each in _operations(senders, connection) if each.opcode.sends]
        receives = [each for each in _operations(receivers, connection) if each.opcode.receives]
        if len(sends) != len(receives):
            extra = (sends[len(receives) :] or receives[len(sends) :])[0]
            effect = "waits for ever"
            if len(sends) > len(receives):
                effect = "sends a message that stays in the FIFO for the next call"
            diagnostics.fault(
                "unmatched",
                f"{connection} has {counted(len(sends), 'sending step')} but "
                f"{counted(len(receives), 'receiving step')}: {subject(extra.place)} {effect}",
                extra.place,
            )
            continue
        for send, receive in zip(sends, receives, strict=True):
            if send.count != receive.count:
                diagnostics.fault(
                    "unmatched",
                    f"{subject(send.place)} sends {counted(send.count, 'chunk')} on {connection}, "
                    f"but its partner, {subject(receive.place)}, receives {receive.count}",
                    send.place,
                    receive.place,
                )


def _operations(owners: Owners, connection: Connection) -> list[LoadedStep]:
    return owners[connection].operations if connection in owners else []

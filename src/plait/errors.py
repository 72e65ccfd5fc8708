"""Every error that Plait raises on purpose."""

from collections.abc import Iterable
from typing import NamedTuple


class FailedCall(NamedTuple):
    """The call in which a failure was found."""

    operation: str  # such as "all_reduce", or "send" or "recv"
    sequence: int | None = None  # a collective's number in its communicator, from 1


class PlaitError(Exception):
    """The base class of Plait's errors.

    `ranks` are those that caused it, in order: the lost, the stalled or the ones that differ.
    `call` is the call in which it was found, if any.
    """

    ranks: tuple[int, ...] = ()
    call: FailedCall | None = None

    def __init__(
        self, *args: object, ranks: Iterable[int] = (), call: FailedCall | None = None
    ) -> None:
        super().__init__(*args)
        self.ranks, self.call = tuple(sorted(ranks)), call


class ArgumentError(PlaitError, ValueError):
    """An argument or setting is not allowed. Nothing moved, and the communicator stays usable."""


class MismatchError(PlaitError):
    """Ranks made calls that do not fit together."""


class PeerLostError(PlaitError):
    """A rank that this one needs has exited, died or left the communicator."""


class StallError(PlaitError, TimeoutError):
    """A rank did not do its part before the timeout."""


class PlanError(PlaitError):
    """A plan cannot be read, failed its proof, or cannot be run."""


def named(name: str) -> type[PlaitError]:
    """The class of an error that another rank has passed on."""
    kinds = (ArgumentError, MismatchError, PeerLostError, StallError, PlanError)
    return next((each for each in kinds if each.__name__ == name), PlaitError)


def encode(error: PlaitError) -> str:
    """An error as text for other ranks. Its end may be cut off, so the message comes last."""
    operation, sequence = error.call or ("", None)
    ranks = sum(1 << rank for rank in set(error.ranks))
    head = f"{type(error).__name__}\t{ranks:x}\t{operation}\t{sequence or ''}"
    return f"{head}\n{error}".encode(errors="replace").decode()


def decode(text: str, sender: int) -> PlaitError:
    """The inverse of `encode`. The core knows no errors, and only says how its rank left."""
    head, is_encoded, message = text.partition("\n")
    if not is_encoded:
        return PeerLostError(f"rank {sender} {text}", ranks=[sender])
    name, mask, operation, sequence = head.split("\t")
    ranks = [rank for rank, bit in enumerate(reversed(f"{int(mask, 16):b}")) if bit == "1"]
    call = FailedCall(operation, int(sequence) if sequence else None) if operation else None
    return named(name)(message, ranks=ranks, call=call)

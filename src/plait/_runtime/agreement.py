"""`agree`: one answer for all survivors, whether or not the communicator has failed."""

import sys
import time
from contextlib import suppress
from typing import Any

from plait._runtime.endpoint import Endpoint
from plait._runtime.operations import Operations
from plait._runtime.recovery.membership import Agreement
from plait._util.text import name_ranks
from plait.errors import ArgumentError, PeerLostError, PlaitError, StallError

TICK_SECONDS = 0.05
# A contribution is a list that begins with bits. The lowest is set by `shrink` alone, whose other
# bits are clear. So a rank that is already shrinking counts as having said no.
SHRINKING = 1


def agree(comm: Operations, flags: int, expects_failure: bool = False) -> tuple[int, list[int]]:
    """The bitwise AND of the survivors' flags, and the ranks that are lost."""
    endpoint, bits = comm._endpoint, flags << 1
    require_member(endpoint)
    if expects_failure:  # perhaps by another communicator, while peers are in other calls of this
        notice_losses(endpoint)
    if not endpoint.engine.stopped:
        try:
            bits = comm.all_reduce(bits, "and")
            # Past this, all hold the result, so those that fail in it can decide on no other.
            comm.barrier()
        except PlaitError:
            if not endpoint.engine.stopped:
                raise
        else:
            endpoint.membership.record([bits])
            return bits >> 1, []
    return conclude(endpoint, endpoint.membership.begin([bits]))


def begin(endpoint: Endpoint, flags: int) -> Agreement:
    """An agreement that takes no place among the collectives. All ranks must begin it this way."""
    require_member(endpoint)
    return endpoint.membership.begin([flags << 1])


def conclude(endpoint: Endpoint, agreement: Agreement) -> tuple[int, list[int]]:
    contributions, bits = await_decision(endpoint, agreement), -1
    for contribution in contributions.values():
        bits &= contribution[0]
    return bits >> 1, [rank for rank in range(endpoint.size) if rank not in contributions]


def await_decision(endpoint: Endpoint, agreement: Agreement) -> dict[int, Any]:
    """The survivors' contributions, by rank. Raises if this rank is not among them."""
    membership, began, has_told = endpoint.membership, time.monotonic(), False
    while not agreement.is_over.wait(TICK_SECONDS):
        if error := membership.agent.thread.error:
            membership.exclusion = PlaitError(
                f"rank {endpoint.rank} lost its network: {error!r}", ranks=[endpoint.rank]
            )
        require_member(endpoint)
        notice_losses(endpoint)
        if not has_told and agreement.late and time.monotonic() > began + 2 * endpoint.timeout:
            has_told = True
            _tell_of_lateness(endpoint.rank, agreement.late)
    contributions = {member[0]: member[1] for member in agreement.decision or ()}
    _heed_accusation(endpoint, len(contributions))
    require_member(endpoint)
    if lost := set(range(endpoint.size)) - contributions.keys():
        fail(endpoint, PeerLostError(f"{name_ranks(lost)} died or had to be given up", ranks=lost))
    return contributions


def require_member(endpoint: Endpoint) -> None:
    if endpoint.is_closed:
        raise PlaitError(endpoint.watchdog.closed_because)
    if error := endpoint.membership.exclusion:
        fail(endpoint, error)
        raise type(error)(*error.args, ranks=error.ranks)


def notice_losses(endpoint: Endpoint) -> None:
    """Fail the communicator if a rank has died, which ends the waits of the others too."""
    try:
        if not endpoint.engine.stopped:
            endpoint.require_peers()
    except PlaitError as error:
        fail(endpoint, error)


def fail(endpoint: Endpoint, error: PlaitError) -> None:
    """For a program that knows of the failure. An earlier one stays the cause."""
    endpoint.watchdog.fail(error)
    endpoint.engine.has_raised = True


def revoke(endpoint: Endpoint) -> None:
    notice_losses(endpoint)
    fail(endpoint, PeerLostError(f"rank {endpoint.rank} has revoked the communicator"))


def checked_flag(flag: object) -> bool:
    try:
        return bool(flag)
    except (ValueError, RuntimeError):  # of an array
        raise ArgumentError(f"flag is {flag!r}; allowed: something true or false") from None


def _heed_accusation(endpoint: Endpoint, survivors: int) -> None:
    """The others may have gone on without a rank that stalled, and since have finished the job."""
    if survivors and 2 * survivors <= endpoint.size and endpoint.engine.stopped:
        error = endpoint.watchdog.error()
        if isinstance(error, StallError) and error.ranks == (endpoint.rank,):
            endpoint.membership.exclusion = PeerLostError(
                f"the other ranks have given up rank {endpoint.rank}, which stalled",
                ranks=[endpoint.rank],
            )


def _tell_of_lateness(rank: int, late: set[int]) -> None:
    with suppress(OSError, ValueError):  # a closed stream is no reason to fail
        sys.stderr.write(
            f"plait: rank {rank} still waits for {name_ranks(late)} to call agree or shrink\n"
        )

"""The calls of user-level failure mitigation (ULFM), as a base of MPI.Comm."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import index
from typing import Any

from plait._mpi import abort, state
from plait._mpi.error_classes import ERR_REVOKED
from plait._mpi.errors import translated
from plait._mpi.group import Group
from plait._mpi.inter_state import InterState
from plait._mpi.pending import Threaded
from plait._mpi.request import Request, started
from plait._mpi.state import CommState
from plait._runtime import agreement
from plait._runtime.communicator import Communicator
from plait._runtime.endpoint import Endpoint
from plait._runtime.shrink import shrink
from plait._util.text import name_ranks
from plait.errors import PeerLostError, PlaitError

# The flags of one agreement: a C int for each group of an intercommunicator, and one more bit.
INT_BITS = 32
INT_MASK = (1 << INT_BITS) - 1
KNOWS_NO_FAILURE = 1 << 2 * INT_BITS


class FaultTolerance:
    """A failure ends all calls on a communicator but these, as if it had been revoked."""

    __slots__ = ()
    _state: CommState

    def Revoke(self) -> None:
        with _recovering(self._state) as endpoint:
            agreement.revoke(endpoint)
        self._state.is_revoked = True

    def Is_revoked(self) -> bool:
        error = self._state.communicator._endpoint.failure()
        return self._state.is_revoked or (error is not None and translated(error) == ERR_REVOKED)

    def Get_failed(self) -> Group:
        return Group._with(tuple(_failed(self._state)))

    def Ack_failed(self, num_to_ack: int | None = None) -> int:
        own, known = self._state, len(_failed(self._state))
        wanted = known if num_to_ack is None else min(index(num_to_ack), known)
        own.acknowledged = max(own.acknowledged, wanted)
        return own.acknowledged

    def Agree(self, flag: int) -> int:
        own = self._state
        with _recovering(own):
            flags, lost = agreement.agree(own.communicator, _flags(own, flag), not flag)
            return _result(own, flags, lost)

    def Iagree(self, flag: Any) -> Request:
        own, view = self._state, memoryview(flag)
        if view.nbytes != INT_BITS // 8:
            raise ValueError(f"flag has {view.nbytes} bytes; allowed: a buffer of one C int")
        value = view.cast("B").cast("i")
        with _recovering(own) as endpoint:
            pending = agreement.begin(endpoint, _flags(own, value[0]))

        def conclude() -> None:
            with _recovering(own):
                value[0] = _result(own, *agreement.conclude(endpoint, pending))

        return started(Threaded(conclude))

    def Shrink(self) -> Any:
        survivors = _successor(self._state)
        with _recovering(self._state):
            _shrink_into(survivors, self._state)
        return CommState.handle_of(survivors)

    def Ishrink(self) -> tuple[Any, Request]:
        own, survivors = self._state, _successor(self._state)

        def run() -> None:
            with _handling(own):
                _shrink_into(survivors, own)

        with _recovering(own):
            own.shrinking = Threaded(run)
            return CommState.handle_of(survivors), started(own.shrinking)


@contextmanager
def _handling(own: CommState) -> Iterator[None]:
    try:
        yield
    except PlaitError as error:
        raise own.handled(error) from None


@contextmanager
def _recovering(own: CommState) -> Iterator[Endpoint]:
    """A shrink takes several agreements, and no other may come between them."""
    endpoint = own.communicator._endpoint
    state.recovery.has_begun = True
    if shrinking := own.shrinking:
        own.shrinking = None
        with suppress(Exception):  # its request reports that
            shrinking.wait()
    with _handling(own):
        yield endpoint


def _failed(own: CommState) -> list[int]:
    """As ranks of the world, in the order in which this rank has learned of them."""
    endpoint = own.communicator._endpoint
    error, membership = endpoint.failure(), endpoint.membership
    ranks = membership.dead | membership.given_up
    ranks |= set(error.ranks) if isinstance(error, PeerLostError) else set()
    new = (endpoint.lineage.world_ranks[rank] for rank in sorted(ranks - {endpoint.rank}))
    own.failed = list(dict.fromkeys([*own.failed, *new]))
    return own.failed


def _shifts(own: CommState) -> tuple[int, int]:
    """Where this rank's flag goes, and where its result is. A group gets the other's flags."""
    if not isinstance(own, InterState):
        return 0, 0
    return (0, INT_BITS) if own.is_first else (INT_BITS, 0)


def _flags(own: CommState, flag: int) -> int:
    if not -(1 << INT_BITS - 1) <= index(flag) < 1 << INT_BITS - 1:
        raise OverflowError(f"flag is {flag}; allowed: what fits a C int")
    knows = own.communicator._engine.has_raised or own.acknowledged
    all_set = KNOWS_NO_FAILURE - 1 | (0 if knows else KNOWS_NO_FAILURE)
    return all_set & ~((~index(flag) & INT_MASK) << _shifts(own)[0])


def _result(own: CommState, flags: int, lost: list[int]) -> int:
    if lost and flags & KNOWS_NO_FAILURE:
        raise PeerLostError(f"{name_ranks(lost)} died before Agree", ranks=lost)
    value = flags >> _shifts(own)[1] & INT_MASK
    return value - (value >> INT_BITS - 1 << INT_BITS)


def _successor(own: CommState) -> CommState:
    survivors = own.like()
    survivors.topology = None
    return survivors


def _shrink_into(survivors: CommState, own: CommState) -> None:
    parent = own.communicator
    communicator = Communicator(shrink(parent._endpoint))
    members = communicator._endpoint.lineage.world_ranks
    if isinstance(survivors, InterState):
        first = parent._endpoint.lineage.world_ranks[: survivors.boundary]
        survivors.boundary = len(set(first).intersection(members))
    survivors.open(communicator)
    if communicator.size < parent.size:
        kept = [each for each in state.recovery.successors if each is not parent]
        state.recovery.successors = [*kept, communicator]
        abort.watch(communicator)

"""What the handles of one communicator share. Its calls that move data are the core's."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, Self

from plait import _core
from plait._mpi import abort
from plait._mpi.errhandler import ERRORS_RETURN
from plait._mpi.error_classes import ERR_COMM, ERR_OTHER
from plait._mpi.errors import MpiException, translated
from plait._runtime import signature
from plait._runtime.communicator import Communicator
from plait._runtime.split import subgroup
from plait.errors import PlaitError

# As in MPI, a communicator lasts until it is freed, whether or not the program still holds it.
open_states: set["CommState"] = set()


class _Recovery:
    """What the program has done about failures."""

    has_begun = False
    successors: Sequence[Communicator] = ()  # made by Shrink, and not shrunk again


recovery = _Recovery()


class _WhileOpen:
    """The class's attribute behind one that only an open state has."""

    def __get__(self, state: "CommState | None", kind: type) -> Any:
        return self if state is None else state.require_open()


class CommState(_core.MpiContext):
    """An intracommunicator."""

    is_inter: ClassVar[bool] = False
    handle_of: ClassVar[Callable[["CommState"], Any]]  # set by the class of the handles

    communicator: Communicator = _WhileOpen()  # type: ignore[assignment]
    rank: int = _WhileOpen()  # type: ignore[assignment]
    size: int = _WhileOpen()  # type: ignore[assignment]
    members: Sequence[int] = _WhileOpen()  # type: ignore[assignment]  # as ranks of the world

    closed_because = ERR_COMM, "the communicator is null, or has been freed"
    name, generation, duplicates = "", 0, 0
    errhandler = ERRORS_RETURN._state
    topology: Any = None
    is_revoked, acknowledged = False, 0
    failed: Sequence[int] = ()
    shrinking: Any = None  # the state of an Ishrink's request
    # Its parent, and its number among the duplicates of that, if it is one.
    origin: "tuple[CommState, int] | None" = None
    # A duplicate that has been freed: its number, its Communicator and its generation.
    spare: tuple[int, Communicator, int] | None = None

    def __init__(self, name: str = "") -> None:
        super().__init__()
        self.name = name
        self.attributes: dict[int, Any] = {}
        self.info: dict[str, str] = {}
        self.private: dict[str, Any] = {}  # for mpi4py.util, and for buffered sends

    def open(self, communicator: Communicator, generation: int = 0) -> Self:
        endpoint = communicator._endpoint
        endpoint.watchdog.follows_mpi = True
        self.communicator, self.generation = communicator, generation
        self.rank, self.size, self.members = (
            endpoint.rank,
            endpoint.size,
            endpoint.lineage.world_ranks,
        )
        self.attach(communicator, endpoint.engine, generation, *self._peers())
        if not generation:
            abort.communicators.add(communicator)
        open_states.add(self)
        return self

    def _peers(self) -> tuple[int, int]:
        """The first of the ranks that its messages go to, and their number."""
        return 0, self.size

    def close(self) -> None:
        """The Communicator closes once its pending work has ended, unless it is kept as a spare."""
        communicator = self.communicator
        self.detach()
        open_states.discard(self)
        del self.communicator, self.rank, self.size, self.members
        engine, origin = communicator._engine, self.origin
        self.spare = self.origin = None
        if engine.has_works:
            engine.settle(True)
        if origin and origin[0] in open_states and not (engine.has_works or engine.stopped):
            is_worn = self.generation == _core.MPI_GENERATIONS
            origin[0].spare = None if is_worn else (origin[1], communicator, self.generation)

    def require_open(self) -> NoReturn:
        raise MpiException(*self.closed_because)

    def handled(self, error: BaseException) -> BaseException:
        """The error to raise, after the error handler has seen it."""
        if isinstance(error, PlaitError):
            abort.follow(error)
            error = translated(error)
        if not isinstance(error, MpiException) or self.errhandler is ERRORS_RETURN._state:
            return error
        if not callable(self.errhandler):
            cause = f"met an error, which its handler makes fatal: {error}"
            abort.exit_now(abort.notify_peers(WORLD.rank, int(error), cause))
        self.errhandler(CommState.handle_of(self), int(error))
        return error

    def like(self) -> Self:
        """An unopened state for a duplicate."""
        twin = type(self)()
        twin.errhandler, twin.topology = self.errhandler, self.topology
        return twin

    def duplicate(self) -> Self:
        """Libraries duplicate and free often, so the last one's engine is used again."""
        twin, spare = self.like(), self.spare
        self.duplicates += 1
        twin.origin = self, self.duplicates
        numbers = self.all_gather_small(spare[0] if spare else 0, "Dup")
        if spare and numbers and numbers.count(spare[0]) == len(numbers):
            self.spare = None
            return twin.open(spare[1], spare[2] + 1)
        return twin.open(self.split_communicator(0, 0))

    def counts_of_group(self, own: int) -> list[int]:
        return self.all_gather_object(own)

    def split(self, color: int | None, key: int) -> "CommState":
        return self.child(self.split_communicator(color, key))

    def split_communicator(self, color: int | None, key: int) -> Any:
        try:
            return self.communicator.split(color, key)
        except PlaitError as error:
            raise self.handled(error) from None

    def child(self, communicator: Communicator | None) -> "CommState":
        if communicator is None:
            return NULL
        child = CommState().open(communicator)
        child.errhandler = self.errhandler
        return child


def private_tag(*purpose: object) -> int:
    """For the messages of the world's Communicator, which no call of MPI's can receive."""
    return signature.digest(repr(purpose).encode()) >> 1


def common_communicator(members: Sequence[int]) -> tuple[Communicator, list[int]]:
    """One that has these ranks of the world, and their ranks in it. The world may have failed."""
    for successor in reversed(recovery.successors):
        world_ranks = successor._endpoint.lineage.world_ranks
        if set(members) <= set(world_ranks):
            return successor, [world_ranks.index(member) for member in members]
    return WORLD.communicator, list(members)


def communicator_of(members: Sequence[int], *purpose: object) -> Communicator:
    """Only these ranks of the world call it, with the same purpose."""
    try:
        return Communicator(
            subgroup(*common_communicator(members), private_tag(*members, *purpose))
        )
    except PlaitError as error:
        raise WORLD.handled(error) from None


NULL = CommState("MPI_COMM_NULL")
WORLD, SELF = CommState("MPI_COMM_WORLD"), CommState("MPI_COMM_SELF")
WORLD.closed_because = SELF.closed_because = ERR_OTHER, "MPI is not initialized; call MPI.Init()"

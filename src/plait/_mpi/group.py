"""MPI.Group."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import index
from typing import Self

from plait._mpi.constants import IDENT, PROC_NULL, SIMILAR, UNDEFINED, UNEQUAL
from plait._mpi.error_classes import ERR_ARG, ERR_GROUP, ERR_RANK
from plait._mpi.errors import MpiException, refusing
from plait._mpi.handle import Handle, checked, constant
from plait._mpi.state import WORLD

Ranges = Iterable[Sequence[int]]


class Members:
    """The state of a group: its ranks in COMM_WORLD."""

    def __init__(self, world_ranks: Iterable[int]) -> None:
        self.world_ranks = tuple(world_ranks)

    @cached_property
    def ranks(self) -> dict[int, int]:
        return {world_rank: rank for rank, world_rank in enumerate(self.world_ranks)}


_NOBODY = Members(())


class Group(Handle, error_class=ERR_GROUP):
    """An ordered set of processes."""

    __slots__ = ()

    def Get_size(self) -> int:
        return len(members_of(self))

    def Get_rank(self) -> int:
        return self._live().ranks.get(WORLD.rank, UNDEFINED)  # type: ignore[no-any-return]

    size = property(Get_size)
    rank = property(Get_rank)

    def Translate_ranks(
        self, ranks: Iterable[int] | None = None, group: "Group | None" = None
    ) -> list[int]:
        """Without `group`, into those of COMM_WORLD."""
        own = members_of(self)
        other = Members(range(WORLD.size)) if group is None else group._live()
        return [
            rank if rank == PROC_NULL else other.ranks.get(own[self._checked(rank)], UNDEFINED)
            for rank in (range(len(own)) if ranks is None else ranks)
        ]

    def Compare(self, group: "Group") -> int:
        return compare(members_of(self), members_of(group))

    def Dup(self) -> Self:
        return self._with(members_of(self))

    @classmethod
    def Union(cls, group1: "Group", group2: "Group") -> Self:
        return cls._with(dict.fromkeys(members_of(group1) + members_of(group2)))

    @classmethod
    def Intersection(cls, group1: "Group", group2: "Group") -> Self:
        others = set(members_of(group2))
        return cls._with(member for member in members_of(group1) if member in others)

    @classmethod
    def Intersect(cls, group1: "Group", group2: "Group") -> Self:
        return cls.Intersection(group1, group2)

    @classmethod
    def Difference(cls, group1: "Group", group2: "Group") -> Self:
        others = set(members_of(group2))
        return cls._with(member for member in members_of(group1) if member not in others)

    def Incl(self, ranks: Iterable[int]) -> Self:
        members = members_of(self)
        chosen = [members[self._checked(rank)] for rank in ranks]
        if len(set(chosen)) < len(chosen):
            raise MpiException(ERR_RANK, "a rank is named twice")
        return self._with(chosen)

    def Excl(self, ranks: Iterable[int]) -> Self:
        return self.Difference(self, self.Incl(ranks))

    def Range_incl(self, ranks: Ranges) -> Self:
        return self.Incl(_expanded(ranks))

    def Range_excl(self, ranks: Ranges) -> Self:
        return self.Excl(_expanded(ranks))

    Create_from_session_pset = staticmethod(refusing("Group.Create_from_session_pset", "sessions"))

    def Free(self) -> None:
        self._live()
        self._release()

    @classmethod
    def _with(cls, world_ranks: Iterable[int]) -> Self:
        members = Members(world_ranks)
        return cls._of(members if members.world_ranks else _NOBODY)

    def _checked(self, rank: int) -> int:
        if not 0 <= index(rank) < self.size:
            raise MpiException(ERR_RANK, f"rank {rank} is not in a group of {self.size}")
        return index(rank)


def members_of(group: Group) -> tuple[int, ...]:
    return checked("group", group, Group)._live().world_ranks  # type: ignore[no-any-return]


def compare(one: Sequence[int], other: Sequence[int]) -> int:
    return IDENT if list(one) == list(other) else SIMILAR if set(one) == set(other) else UNEQUAL


def _expanded(ranges: Ranges) -> Iterable[int]:
    for first, last, stride in ranges:
        if not stride:
            raise MpiException(ERR_ARG, "a range's stride is 0")
        yield from range(first, last + (1 if stride > 0 else -1), stride)


GROUP_NULL = constant("GROUP_NULL", Group())
GROUP_EMPTY = constant("GROUP_EMPTY", Group._of(_NOBODY))

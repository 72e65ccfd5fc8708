"""Routes: how each unit of data travels to the one rank that owns it, and back.

Most algorithms are only that. Along the *inward* steps every rank's share of a unit reaches the
unit's owner, which is a reduce-scatter. Along the *outward* steps the owner's unit reaches every
rank, which is an all-gather. `flow.py` makes each collective from the two.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple


class Transfer(NamedTuple):
    """Units that one rank sends to another in one step."""

    sender: int
    receiver: int
    units: Sequence[int]


Step = list[Transfer]  # transfers that are under way at once
Members = Sequence[int]  # the ranks that take part in a phase
Shares = Sequence[Sequence[int]]  # per member, the units that it ends the phase with


class Routes(NamedTuple):
    """The steps by which every unit travels to its owner, and back."""

    owners: Sequence[int]  # per unit
    inward: list[Step]
    outward: list[Step]

    @classmethod
    def there_and_back(cls, owners: Sequence[int], inward: list[Step]) -> "Routes":
        return cls(owners, inward, mirrored(inward))


def one_unit_each(ranks: int) -> Shares:
    return [[rank] for rank in range(ranks)]


def joined(shares: Shares, places: Iterable[int]) -> list[int]:
    """The units of the members at these places round the ring."""
    return [unit for place in places for unit in shares[place % len(shares)]]


def mirrored(steps: list[Step]) -> list[Step]:
    return [
        [Transfer(receiver, sender, units) for sender, receiver, units in step]
        for step in reversed(steps)
    ]


def side_by_side(phases: Iterable[list[Step]]) -> list[Step]:
    return [list(chain(*steps)) for steps in zip_longest(*phases, fillvalue=())]


def paths_from(root: int, routes: Routes) -> list[Step]:
    """Only the way that the root's units take to their owners: a scatter."""
    places = [root] * len(routes.owners)
    paths = []
    for step in routes.inward:
        paths.append(
            [
                Transfer(sender, receiver, [unit for unit in units if places[unit] == sender])
                for sender, receiver, units in step
            ]
        )
        for _, receiver, units in paths[-1]:
            for unit in units:
                places[unit] = receiver
    return paths


def mesh_steps(members: Members, shares: Shares) -> list[Step]:
    """One step, in which every member sends every other its share."""
    owning = [place for place, share in enumerate(shares) if share]
    return [
        [
            Transfer(members[(place - distance) % len(members)], members[place], shares[place])
            for distance in range(1, len(members))
            for place in owning
        ]
    ]


def doubling_distances(count: int) -> list[int]:
    """1, 2, 4 and so on, below `count`."""
    return [1 << k for k in range((count - 1).bit_length())]

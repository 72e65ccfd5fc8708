"""A fault of a schedule, in words. The prover finds most; a reader finds those of a file's form."""

from typing import Literal, NamedTuple, get_args

Kind = Literal[
    "malformed", "out-of-bounds", "unmatched", "deadlock", "race", "uninitialized", "wrong-result"
]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Finding(NamedTuple):
    """One fault. `tasks` are rows of the plan, and `locations` says where each of them is."""

    kind: Kind
    message: str
    locations: tuple[str, ...] = ()
    tasks: tuple[int, ...] = ()

    def __str__(self) -> str:
        places = (f"\n    at {location}" for location in self.locations)
        return f"{self.kind}: {self.message}{''.join(places)}"

"""A fault of a schedule, in words. The prover finds most, and a reader those that no plan shows."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

Kind = Literal[
    "malformed", "out-of-bounds", "unmatched", "deadlock", "race", "uninitialized", "wrong-result"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
MAX_ALIKE = 20  # findings of one sort that are shown


class Finding(NamedTuple):
    """One fault. `tasks` are rows of the plan, and `locations` says where each of them is."""

    kind: Kind
    message: str
    locations: tuple[str, ...] = ()
    tasks: tuple[int, ...] = ()

    def __str__(self) -> str:
        places = (f"\n    at {location}" for location in self.locations)
        return f"{self.kind}: {self.message}{''.join(places)}"


def few_of_each_kind(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Up to MAX_ALIKE of each kind, and then one that says that there are more."""
    few, counts = [], Counter[Kind]()
    for finding in findings:
        counts[finding.kind] += 1
        if counts[finding.kind] <= MAX_ALIKE:
            few.append(finding)
        elif counts[finding.kind] == MAX_ALIKE + 1:
            few.append(Finding(finding.kind, "not shown: more findings like these"))
    return tuple(few)

"""What every reader takes and gives."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from plait.plan import Plan
from plait.plan.finding import Finding

# Limits on what a file may ask for. A reader checks them before it allocates.
MAX_RANKS = 4096
MAX_TASKS = 1 << 24

UNEVEN_ALL_TO_ALL = "all_to_all_v"


class Source(NamedTuple):
    """A file's text: unpacked, without a byte order mark, and with "\\n" as its line end."""

    path: Path
    text: str
    has_byte_order_mark: bool = False  # the file has one


class Claim(NamedTuple):
    """The user's statement of what a schedule computes. It overrides the file and any inference."""

    collective: str | None = None
    root: int | None = None
    block_bytes: int | None = None


class Case(NamedTuple):
    """A plan for one way to call a schedule, such as in place, or with three pipeline rounds."""

    plan: Plan
    condition: str = ""  # such as "in place"; added to a finding that the other cases lack


@dataclass(frozen=True)
class Schedule:
    """One schedule of a file. It is correct if it has no `findings` and all its cases are."""

    cases: tuple[Case, ...]  # none, if the findings leave nothing to lower
    steps: int  # as the file counts them
    label: str = ""  # which of a file's schedules this is
    findings: tuple[Finding, ...] = ()  # their tasks are rows of the first case
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # The file does not say what it computes: the cases are "custom" until that is inferred.
    is_unstated: bool = False
    # The part that it does say, such as the collective but not its root. A claim overrides it.
    stated: Claim = Claim()  # noqa: RUF009 (immutable)
    # It is an alltoallv, whose cases are "custom" until the counts are worked out.
    lacks_counts: bool = False
    # A limit that kept the reader from finding all order. A proof holds, but a finding may not.
    shortfall: str = ""

"""What `plait check` and `plait show` work on: files, or a built-in algorithm."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from plait.cli.progress import progress_bar
from plait.errors import ArgumentError, PlanError

if TYPE_CHECKING:
    from plait.plan import Plan
    from plait.schedules.verdict import Verdict

PROVED, FAULTY, UNREADABLE = range(3)
STATUSES = {"ok": PROVED, "fail": FAULTY, "unknown": UNREADABLE}


class Subjects(NamedTuple):
    """The files, or the built-in algorithm, that a command is to prove."""

    files: list[str] | None
    collective: str | None = None
    root: int | None = None
    block_bytes: int | None = None
    algorithm: str | None = None
    ranks: int | None = None
    hosts: str | None = None
    nodes: str | None = None
    limit_factor: int = 1

    def judge(self, take: Callable[[str, "Verdict"], object]) -> int:
        """Pass on each verdict with the name of its source. Returns the exit status."""
        if self.files and any(
            given is not None for given in (self.algorithm, self.ranks, self.hosts, self.nodes)
        ):
            raise ArgumentError("give either files or a built-in algorithm, not both")
        status = PROVED
        for source in self.files or [f"{self.collective}/{self.algorithm}/{self.ranks}"]:
            try:
                with progress_bar(source) as progress:
                    verdicts = self._verdicts(source, progress)
            except OSError as error:
                print(f"plait: {source}: {error.strerror}", file=sys.stderr)
                status = UNREADABLE
                continue
            for verdict in verdicts:
                take(source, verdict)
                status = max(status, STATUSES[verdict.outcome])
        return status

    def _verdicts(self, source: str, progress: Callable[[int, int], None]) -> list["Verdict"]:
        from plait._formats.schedule import Case, Claim, Schedule
        from plait.plan.limits import limits_times
        from plait.schedules.verdict import check_file, judge

        name = None if self.collective is None else _collective_named(self.collective)
        if self.files:
            claim = Claim(name, self.root, self.block_bytes)
            return list(check_file(source, claim, progress, self.limit_factor))
        plan = self._built_in(name)
        with limits_times(self.limit_factor):
            return [judge(Schedule((Case(plan),), len(plan)), progress=progress)]

    def _built_in(self, collective: str | None) -> "Plan":
        from plait.algorithms import build_plan

        if collective is None or self.algorithm is None or self.ranks is None:
            raise ArgumentError("give plan files, or all of --collective, --algorithm and --ranks")
        if self.block_bytes is not None:
            raise ArgumentError("--block-bytes is for files: a built-in plan holds for every size")
        hosts = _places("hosts", self.hosts, self.ranks)
        nodes = _places("nodes", self.nodes, self.ranks)
        try:
            return build_plan(
                collective, self.algorithm, self.ranks, root=self.root, hosts=hosts, nodes=nodes
            )
        except PlanError as error:
            raise ArgumentError(str(error)) from None


def title(source: str, verdict: "Verdict") -> str:
    return f"{source}: {verdict.schedule.label}" if verdict.schedule.label else source


def _collective_named(text: str) -> str:
    from plait._formats.names import name_among
    from plait.plan.collective import COLLECTIVES, CUSTOM
    from plait.schedules.inference import CLAIMABLE

    allowed = dict.fromkeys((*COLLECTIVES, *CLAIMABLE, CUSTOM))
    if name := name_among(allowed, text):
        return name
    raise ArgumentError(f"collective is {text!r}; allowed: {', '.join(allowed)}")


def _places(level: str, text: str | None, ranks: int) -> list[int] | None:
    """Each rank's host or node, from a label for each, or from a count of consecutive groups."""
    if text is None:
        return None
    labels = text.replace(",", " ").split()
    if len(labels) == ranks > 1:
        numbers: dict[str, int] = {}
        return [numbers.setdefault(label, len(numbers)) for label in labels]
    if not (text.strip().isdecimal() and 1 <= int(text) <= ranks):
        raise ArgumentError(
            f"{level} is {text}; allowed: 1 to {ranks}, the number of ranks, "
            f"or {ranks} labels with commas between them"
        )
    return [rank * int(text) // ranks for rank in range(ranks)]

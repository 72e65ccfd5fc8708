"""What a proof comes to: a verdict, and findings in words."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from plait._util.text import counted, listed
from plait.plan.finding import KINDS, MAX_ALIKE, Finding, Kind
from plait.plan.model import Column, Plan

Case = TypeVar("Case")


class Report(NamedTuple):
    """The outcome of a proof. It is true if the plan is correct; only then do the facts hold.

    `same_bits`: ranks that must hold the same result reduce it by the same tree of tasks.
    `synchronises`: every rank's exit follows every rank's entry.
    `contributions`: per task, how many inputs are reduced in what it writes; -1 if that differs
    between its units, and 0 if it writes nothing.
    `warnings`: races and unwritten reads that reach no output. A faulty plan may have them too.
    `partial_waits`: the waits on a counter that may take either of several signals.
    """

    findings: tuple[Finding, ...]
    same_bits: bool
    synchronises: bool
    contributions: Column
    warnings: tuple[str, ...] = ()
    partial_waits: tuple[int, ...] = ()

    @classmethod
    def failure(cls, findings: Iterable[Finding], tasks: int = 0) -> "Report":
        ordered = sorted(findings, key=lambda finding: KINDS.index(finding.kind))
        return cls(tuple(ordered), False, False, np.zeros(tasks, np.int64))

    @property
    def ok(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings)) or "ok"


def finding(plan: Plan, kind: Kind, message: str, *tasks: int) -> Finding:
    rows = tuple(map(int, tasks))
    return Finding(kind, message, tuple(plan.terms.location(plan, row) for row in rows), rows)


def first_few(cases: "Sequence[Case] | Column", word: Callable[[Case], Finding]) -> list[Finding]:
    """Findings for cases of one sort. Beyond MAX_ALIKE they are only counted."""
    findings = [word(case) for case in cases[:MAX_ALIKE]]
    if len(cases) > MAX_ALIKE:
        rest = counted(len(cases) - MAX_ALIKE, "more finding")
        findings.append(Finding(findings[-1].kind, f"not shown: {rest} like these"))
    return findings


def named_ranks(ranks: Iterable[int]) -> str:
    """Such as "rank 0, rank 2 and rank 5 to rank 9"."""
    phrases = []
    for _, pairs in groupby(enumerate(sorted(ranks)), lambda pair: pair[1] - pair[0]):
        run = [f"rank {rank}" for _, rank in pairs]
        phrases += run if len(run) <= 3 else [f"{run[0]} to {run[-1]}"]
    return listed(phrases)

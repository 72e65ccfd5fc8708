"""Collects what a reader has to say. Repeats are counted, not listed."""

from collections import Counter

from plait.plan.finding import Finding, Kind, few_of_each_kind


class Diagnostics:
    """The findings, warnings and notes about one XML file."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._findings: list[Finding] = []
        self._warnings: dict[str, str] = {}
        self._times = Counter[str]()

    def fault(self, kind: Kind, message: str, *places: str) -> None:
        self._findings.append(Finding(kind, message, places))

    def warn(self, message: str, place: str) -> None:
        self._times[message] += 1
        self._warnings.setdefault(message, place)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return few_of_each_kind(self._findings)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(
            f"{message}; at {place}"
            + (f" and {self._times[message] - 1} more" if self._times[message] > 1 else "")
            for message, place in self._warnings.items()
        )

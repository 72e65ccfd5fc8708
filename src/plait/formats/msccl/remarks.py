"""Collects what a reader has to say. Repeats are counted, not listed."""

from collections import Counter

from plait.plan.finding import Finding, Kind

MAX_ALIKE = 20


class Remarks:
    def __init__(self) -> None:
        self.notes: list[str] = []
        self._findings: list[Finding] = []
        self._warnings: dict[str, str] = {}
        self._times = Counter[str]()

    def fault(self, kind: Kind, message: str, *places: str) -> None:
        self._times[kind] += 1
        if self._times[kind] <= MAX_ALIKE:
            self._findings.append(Finding(kind, message, places))
        elif self._times[kind] == MAX_ALIKE + 1:
            self._findings.append(Finding(kind, "not shown: more findings like these"))

    def warn(self, message: str, place: str) -> None:
        self._times[message] += 1
        self._warnings.setdefault(message, place)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(self._findings)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(
            f"{message}; at {place}"
            + (f" and {self._times[message] - 1} more" if self._times[message] > 1 else "")
            for message, place in self._warnings.items()
        )

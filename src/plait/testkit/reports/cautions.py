"""What a reader should know of a run before trusting the cases that passed."""

from plait.testkit.reports import phrases
from plait.testkit.results import CaseResult
from plait.testkit.run.session import Session

MAX_NAMED = 10


class _Cases:
    def __init__(self, sentence: str) -> None:
        self._sentence, self._count, self._ids = sentence, 0, list[str]()

    def add(self, result: CaseResult, applies: bool) -> None:
        self._count += applies
        if applies and self._count <= MAX_NAMED:
            self._ids.append(str(result.id))

    def lines(self) -> list[str]:
        ids = ", ".join(self._ids) + (", ..." if self._count > MAX_NAMED else "")
        return [f"{self._sentence}: {self._count} (id {ids})."] if self._count else []


def cautions(session: Session) -> list[str]:
    zeros = _Cases("Passed cases in which an output of zeros would have passed too")
    nan = _Cases("Passed cases with an output that is all NaN")
    unaided = _Cases("Cases judged by tolerance alone, with no high-precision run")
    outputs = identical = all_nan = 0
    ignored: dict[str, None] = {}
    for result in session.results():
        checks, has_passed = phrases.checks(result), result.status == "pass"
        outputs += len(checks)
        identical += sum(check.is_identical for check in checks)
        all_nan += sum(check.is_all_nan for check in checks)
        zeros.add(result, has_passed and any(check.zeros_would_pass for check in checks))
        nan.add(result, has_passed and any(check.is_all_nan for check in checks))
        unaided.add(result, any(check.lacks_benchmark for check in checks))
        if len(ignored) <= MAX_NAMED:
            ignored |= dict.fromkeys(result.ignored_keys)
    lines = []
    if identical == outputs > 0:
        lines.append(
            "Every output was identical to its reference, bit for bit; "
            "make sure that the nodes run different code."
        )
    lines += ["Every output was all NaN."] if all_nan == outputs > 0 else nan.lines()
    lines += zeros.lines() + unaided.lines()
    if ignored:
        keys = ", ".join(list(ignored)[:MAX_NAMED]) + (", ..." if len(ignored) > MAX_NAMED else "")
        lines.append(f"Keys of cases that Plait does not know, and ignored: {keys}.")
    return lines

"""What the command prints when a run ends."""

from collections import Counter

from plait._util.text import printable
from plait.testkit.reports import phrases
from plait.testkit.reports.cautions import cautions
from plait.testkit.results import CaseResult
from plait.testkit.run.session import Session

MAX_FAILURES_SHOWN = 20
MAX_ELEMENTS = 4
MAX_MESSAGE_LINES = 12


def print_outcome(session: Session) -> None:
    for count, result in enumerate(session.failures()):
        if count == MAX_FAILURES_SHOWN:
            print("More failures are in the reports.")
            break
        print(*failure_lines(result), sep="\n")
    print(*summary_lines(session), sep="\n")


def failure_lines(result: CaseResult) -> list[str]:
    lines = [f"{result.status.upper()} case {result.id} {result.name}".rstrip()]
    message = result.message.rstrip().split("\n")
    lines += [f"  {line}" for line in message[:MAX_MESSAGE_LINES]]
    if left := len(message[MAX_MESSAGE_LINES:]):
        lines.append(f"  ({left} more lines are in the reports)")
    lines += [f"  {name}: {text}" for name, text in phrases.facts(result, MAX_ELEMENTS)]
    return [_one_line(line) for line in lines]


def summary_lines(session: Session) -> list[str]:
    inferred: Counter[str] = Counter()
    library_nodes = {node.name for node in session.job.nodes if node.traits.loads_library}
    libraries: dict[str, None] = {}
    troubled = matched = 0
    for result in session.results():
        inferred.update({each.standard for each in result.comparisons if each.is_inferred})
        troubled += result.status == "pass" and bool(result.message)
        matched += result.matched_error
        for run in result.runs:
            if run.node in library_nodes and run.implementation:
                libraries[f"{run.node} ran {run.implementation}"] = None
    lines = [
        f"The rule of {name} is inferred, not published by ATK; cases judged by it: {count}."
        for name, count in inferred.items()
    ]
    lines += [*libraries, *cautions(session)]
    if troubled:
        lines.append(f"Passed cases in which a node that gets no verdict went wrong: {troubled}.")
    if session.unfinished:
        lines.append(phrases.incompleteness(session))
    notes = [f"{session.seconds:.1f} s"]
    notes += [f"{matched} by raising the expected error"] if matched else []
    notes += [f"{session.resumed} from the earlier run"] if session.resumed else []
    return [*map(_one_line, lines), f"{phrases.tally(session)} ({'; '.join(notes)})"]


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")

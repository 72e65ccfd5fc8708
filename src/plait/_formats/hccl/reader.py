"""Makes a schedule of each dump in a log."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from plait._formats.hccl import rules
from plait._formats.hccl.dumps import Dump, dumps
from plait._formats.hccl.lowering import Lowering
from plait._formats.hccl.summary import stated_claim, stated_number
from plait._formats.schedule import Case, Schedule, Source
from plait._formats.text import without_escapes
from plait.errors import PlanError
from plait.plan.finding import Finding, few_of_each_kind


def schedules(source: Source) -> Iterator[Schedule]:
    dump = None
    for dump in dumps(without_escapes(source.text)):
        yield _schedule(dump, source.path)
    if dump is None:
        raise PlanError("the file holds no HCCL task dump: none of its lines is a task")


def _schedule(dump: Dump, path: Path) -> Schedule:
    ranks = max(max(dump.ranks, default=0) + 1, stated_number(dump.summary, "rankCount"))
    warnings = []
    if dump.is_cut_short:
        warnings.append("the log ends before the checker's verdict, so tasks may be missing")
    if obstacles := _findings(rules.obstacles(dump, ranks), path, None):
        return Schedule((), dump.task_lines, _label(dump), obstacles, tuple(warnings))
    if absent := sorted(set(range(ranks)) - dump.ranks):
        others = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
        warnings.append(f"the dump does not list rank {absent[0]}{others}, taken to be idle")
    lowering = Lowering(dump, ranks, path)
    return Schedule(
        (Case(lowering.plan),),
        dump.task_lines,
        _label(dump),
        _findings(rules.violations(dump), path, lowering),
        tuple(warnings),
        is_unstated=True,
        stated=stated_claim(dump.summary),
    )


def _label(dump: Dump) -> str:
    operation = f"op {dump.summary['opIndex']}" if "opIndex" in dump.summary else ""
    lines = f"lines {dump.first_line}-{dump.last_line}"
    return ", ".join(filter(None, (dump.test, operation, lines)))


def _findings(
    violations: Iterable[rules.Violation], path: Path, lowering: Lowering | None
) -> tuple[Finding, ...]:
    def located(violation: rules.Violation) -> Finding:
        kind, message, line = violation
        if lowering and (row := lowering.rows.get(line)) is not None:
            return Finding(kind, message, (lowering.plan.origin_of(row),), (row,))
        return Finding(kind, message, (f"{path}:{line}",))

    return few_of_each_kind(map(located, violations))

"""The page that `plait show` writes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from plait._util.text import counted
from plait.errors import ArgumentError
from plait.plan import Plan
from plait.plan.finding import Finding
from plait.plan.tables import table_errors
from plait.view.loads import links_data
from plait.view.page import render_page
from plait.view.picture import Data, picture_of
from plait.view.stalls import locate_stalls

if TYPE_CHECKING:
    from plait.synthesis import Score

MAX_TASKS = 400_000
MAX_SLICES = 4 * MAX_TASKS
SCRIPTS = (
    "plan",
    "lanes",
    "paint",
    "chart",
    "gestures",
    "details",
    "origins",
    "journey",
    "traffic",
    "viewer",
)


class Drawing(NamedTuple):
    """One schedule of a page. The `tasks` of its findings are rows of its plan."""

    title: str
    plan: Plan | None
    findings: Sequence[Finding]
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    score: "Score | None" = None  # of the plan on a topology, for the load on each link
    is_unknown: bool = False  # the proof was given up at a limit


def render(drawings: Sequence[Drawing]) -> str:
    """One HTML page that needs no other file. Raises ArgumentError if the plans are too large."""
    if not drawings:
        raise ArgumentError("there is no schedule to draw")
    plans = [drawing.plan for drawing in drawings if drawing.plan is not None]
    for noun, count, limit in (
        ("tasks", sum(map(len, plans)), MAX_TASKS),
        ("slices", sum(len(plan.slices) for plan in plans), MAX_SLICES),
    ):
        if count > limit:
            raise ArgumentError(
                f"too large to draw: {count} {noun}, and a page holds at most {limit}; "
                "draw fewer schedules or ranks, or use `plait check` for the findings alone"
            )
    return render_page(
        "schedule/page.html",
        drawings[0].title if len(drawings) == 1 else counted(len(drawings), "schedule"),
        styles=["schedule/page.css"],
        scripts=[f"schedule/{name}.js" for name in SCRIPTS],
        first=next((index for index, each in enumerate(drawings) if each.findings), 0),
        drawings=list(map(_data, drawings)),
    )


def _data(drawing: Drawing) -> Data:
    plan = drawing.plan
    if plan is not None and table_errors(plan):
        plan = None
    rows = range(0 if plan is None else len(plan))
    findings, held = (
        (drawing.findings, set()) if plan is None else locate_stalls(plan, drawing.findings)
    )
    verdict = counted(len(drawing.findings), "finding") if drawing.findings else "no findings"
    if drawing.is_unknown:
        verdict = "not proved"
    if drawing.warnings:
        verdict += f", {counted(len(drawing.warnings), 'warning')}"
    return {
        "title": drawing.title,
        "verdict": verdict,
        "facts": "" if plan is None else _facts(plan),
        "findings": [
            finding._asdict() | {"tasks": [int(row) for row in finding.tasks if row in rows]}
            for finding in findings
        ],
        "warnings": list(drawing.warnings),
        "notes": list(drawing.notes),
        "plan": None if plan is None else picture_of(plan, held),
        "links": links_data(plan, drawing.score) if plan is not None and drawing.score else None,
    }


def _facts(plan: Plan) -> str:
    collective, hosts = plan.collective, len(set(plan.hosts.tolist()))
    facts = (
        collective.name,
        "" if collective.root is None else f"root {collective.root}",
        "in place" if collective.layout == "aliased" else "",
        counted(plan.ranks, "rank"),
        counted(hosts, "host") if hosts > 1 else "",
        counted(len(plan.stream_ranks), "stream"),
        counted(len(plan), "task"),
    )
    return " · ".join(filter(None, facts))

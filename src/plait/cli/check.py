"""`plait check`: prove plan files or a built-in algorithm."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from plait.errors import ArgumentError, PlanError

if TYPE_CHECKING:
    from plait.check import Report
    from plait.plan import Plan

PROVED, FAULTY, UNREADABLE = range(3)
MAX_RANKS = 2048  # Most algorithms have several tasks for each pair of ranks.
SECONDS_BEFORE_PROGRESS = 1.0


class Form(StrEnum):
    TEXT = "text"
    JSON = "json"


def built_in(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="A built-in algorithm", **settings)


def check(
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE", help="Plans, as text or JSON.")
    ] = None,
    collective: Annotated[str | None, built_in(help="Such as all_reduce.")] = None,
    algorithm: Annotated[str | None, built_in(help="Such as ring.")] = None,
    ranks: Annotated[
        int | None, built_in("-n", "--ranks", min=1, max=MAX_RANKS, help="How many ranks.")
    ] = None,
    root: Annotated[int | None, built_in(help="For a rooted collective. By default 0.")] = None,
    hosts: Annotated[
        str | None, built_in(help="How many hosts, or each rank's host, such as 0,0,1,1,1.")
    ] = None,
    nodes: Annotated[str | None, built_in(help="Likewise, NUMA nodes.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per plan.")] = False,
    form: Annotated[
        Form | None,
        typer.Option("--print", case_sensitive=False, help="Print the plan; verdict to stderr."),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(help="Save the plan: JSON if the name ends in .json, else text.")
    ] = None,
) -> None:
    """Prove plans correct, or show their faults."""
    from plait.plan import load_plan, save_plan, to_json, to_text

    sources: list[tuple[str, Callable[[], Plan]]]
    if files and any(
        given is not None for given in (collective, algorithm, ranks, root, hosts, nodes)
    ):
        raise ArgumentError("give either files or a built-in algorithm, not both")
    if files:
        sources = [(file, partial(load_plan, file)) for file in files]
    elif collective is None or algorithm is None or ranks is None:
        raise ArgumentError("give plan files, or all of --collective, --algorithm and --ranks")
    else:
        build = partial(build_built_in, collective, algorithm, ranks, root, hosts, nodes)
        sources = [(f"{collective}/{algorithm}/{ranks}", build)]
    if (form or save) and len(sources) > 1:
        raise ArgumentError(f"--print and --save take one plan, not {len(sources)}")
    if form and as_json:
        raise ArgumentError("--print and --json both write to standard output; use --save")

    status = PROVED
    for source, load in sources:
        try:
            plan, report = load_and_check(source, load)
        except OSError as error:
            typer.echo(f"plait: {source}: {error.strerror}", err=True)
            status = UNREADABLE
            continue
        if plan is not None and form:
            typer.echo((to_json if form == Form.JSON else to_text)(plan), nl=False)
        verdict = json_verdict if as_json else text_verdict
        line = verdict(source, plan, report).encode(errors="backslashreplace").decode()
        typer.echo(line, err=form is not None)
        if plan is not None and save:
            save_plan(plan, save)
        status = max(status, PROVED if report else FAULTY)
    raise typer.Exit(status)


def build_built_in(
    collective: str,
    algorithm: str,
    ranks: int,
    root: int | None,
    hosts: str | None,
    nodes: str | None,
) -> "Plan":
    from plait.algorithms import build_plan

    name = collective.strip().lower().replace("-", "_")
    by_host, by_node = places("hosts", hosts, ranks), places("nodes", nodes, ranks)
    try:
        return build_plan(name, algorithm, ranks, root=root, hosts=by_host, nodes=by_node)
    except PlanError as error:
        raise ArgumentError(str(error)) from None


def places(level: str, text: str | None, ranks: int) -> list[int] | None:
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


def load_and_check(source: str, load: Callable[[], "Plan"]) -> tuple["Plan | None", "Report"]:
    from plait.check import Finding, Report, check_plan

    plan = None
    with progress_bar(source) as progress:
        try:
            plan = load()
            return plan, check_plan(plan, progress)
        except PlanError as error:
            message = str(error).removeprefix(f"{source}: ")
            return plan, Report.failure([Finding("malformed", message, (source,))])


def json_verdict(source: str, plan: "Plan | None", report: "Report") -> str:
    import json

    verdict = {
        "source": source,
        "tasks": 0 if plan is None else len(plan),
        "verdict": "ok" if report else "fail",
        "findings": [finding._asdict() for finding in report.findings],
    }
    if report:
        verdict |= {"same_bits": report.same_bits, "synchronises": report.synchronises}
    return json.dumps(verdict)


def text_verdict(source: str, plan: "Plan | None", report: "Report") -> str:
    from textwrap import indent

    from plait.check.report import counted

    if plan is None or not report:
        findings = counted(len(report.findings), "finding")
        return f"{source}: fail, {findings}\n{indent(str(report), '  ')}"
    facts = [plan.collective.name, counted(plan.ranks, "rank"), counted(len(plan), "task")]
    if plan.collective.name == "all_reduce":
        same = report.same_bits
        facts.append("the same bits on all ranks" if same else "rounding may differ between ranks")
    return f"{source}: ok ({', '.join(facts)})"


@contextmanager
def progress_bar(source: str) -> Iterator[Callable[[int, int], None]]:
    """Appears only once the work has taken a while. Until the proof starts it has no total."""
    from threading import Event, Thread

    finished = Event()
    state: dict[str, Any] = {}

    def show() -> None:
        if finished.wait(SECONDS_BEFORE_PROGRESS):
            return
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=sys.stderr.isatty(),
            redirect_stdout=False,
        ) as bar:
            row = bar.add_task(f"Preparing {source}", total=None)
            while not finished.wait(0.1):
                bar.update(row, **state)
            bar.update(row, **state)

    thread = Thread(target=show)
    thread.start()
    try:
        yield lambda done, total: state.update(
            description=f"Proving {source}", completed=done, total=total
        )
        state.update(completed=state.get("total"))
    finally:
        finished.set()
        thread.join()

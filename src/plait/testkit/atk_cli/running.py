"""`plait atk ... task`: runs the job, and writes the log and reports where ATK does."""

import shlex
import sys
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from plait.testkit import reports
from plait.testkit.atk_cli.jobs import make_job, make_selection
from plait.testkit.atk_cli.nodes import is_loaded, node_commands
from plait.testkit.atk_cli.parsing import Command, warn
from plait.testkit.atk_cli.run_folder import RunFolder
from plait.testkit.atk_cli.sheets import write_workbook
from plait.testkit.atk_cli.verdicts import closing_lines
from plait.testkit.cases.reading import CaseFile
from plait.testkit.cases.selection import select
from plait.testkit.job import Job
from plait.testkit.options import without_password
from plait.testkit.reports.cautions import cautions
from plait.testkit.reports.terminal import failure_lines, print_outcome
from plait.testkit.run.driver import PASSED, drive
from plait.testkit.run.session import Session

EXTRA_REPORTS = ("json", "junit", "html")
# They say which cases run and where results go, so a command for one case leaves them out.
NOT_REPRODUCED = {"start", "end", "white_list", "black_list", "random_num", "boundary_filter"}
NOT_REPRODUCED |= {"resume", "need_time", "seed", "disable_id_seed", *EXTRA_REPORTS}
LOG_LEVELS = ("debug", "info", "warning", "warn", "error", "critical")


def run_task(commands: list[Command]) -> int:
    """Returns the exit status."""
    task, nodes = commands[-1], node_commands(commands)
    job, resume = make_job(task, nodes), task.switch("resume")
    is_verbose = task.choice("log", LOG_LEVELS) == "debug"
    extras = {form: Path(text) for form in EXTRA_REPORTS if (text := task.text(form))}
    reports.require_destinations(job, extras)
    cases = CaseFile(Path(job.case_file))
    selected = select(cases, make_selection(task, job))
    folder = RunFolder(_root(nodes), job, task.switch("need_time", True), resume)
    job = replace(job, save_folder=str(folder.path))

    def log_printed(text: str) -> None:
        folder.log(text, "OUTPUT")
        if is_verbose:
            print(text.rstrip(), file=sys.stderr)

    def announce(line: str) -> None:
        folder.log(line)
        print(line)

    def write_reports() -> None:
        reports.write(session, {"json": folder.workbook.with_suffix(".json")})
        write_workbook(session, folder.workbook)
        reports.write(session, extras)
        announce(f"save result excel file: {folder.workbook.absolute()}")

    def reproduce(case_id: int) -> str:
        return shlex.join([*_reproducing_words(commands, job), "-wl", f"[{case_id}]"])

    with closing(Session(job, cases, selected, resume)) as session:
        folder.create(resume)
        folder.log(f"{len(selected)} cases of {job.case_file}, seed {job.seed}")
        try:
            broker = task.text("broker")
            status = drive(
                session, reproduce, write_reports, print_outcome, broker, log=log_printed
            )
        except Exception as error:
            folder.log(f"{error}\natk task failed!", "ERROR")
            raise
        for result in session.failures():
            folder.log("\n".join(failure_lines(result)), "ERROR")
        for line in cautions(session):
            folder.log(line, "WARNING")
        for line in closing_lines(session):
            announce(line)
    announce("atk task success!" if status == PASSED else "atk task failed!")
    return status


def _root(nodes: list[Command]) -> Path:
    roots = [
        Path(root) for node in nodes if (root := node.text("output_path")) and not is_loaded(node)
    ]
    if len({root.resolve() for root in roots}) > 1:
        warn(f"the nodes differ in --output_path; all results go to {roots[0]}")
    return roots[0] if roots else Path()


def _reproducing_words(commands: list[Command], job: Job) -> list[str]:
    words = ["plait", "atk"]
    for command in commands:
        kept = [typed for name, typed in command.words if name not in NOT_REPRODUCED]
        words += [command.name, *(without_password(word) for typed in kept for word in typed)]
    return [*words, "--seed", str(job.seed)] if job.seed else words

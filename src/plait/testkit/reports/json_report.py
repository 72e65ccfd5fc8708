"""The report for programs: the records of `results`, one case to a line."""

from pathlib import Path

import msgspec

from plait._util.files import write_json_rows
from plait.testkit.reports.cautions import cautions
from plait.testkit.results import REPORT_FORMAT, REPORT_VERSION, STATUSES
from plait.testkit.run.session import Session


def write(session: Session, path: Path) -> None:
    head = {
        "format": REPORT_FORMAT,
        "version": REPORT_VERSION,
        "passed": session.passed,
        "complete": not session.unfinished,
        "selected": len(session.selected),
        "counts": {status: session.counts[status] for status in STATUSES},
        "seconds": round(session.seconds, 3),
        "cautions": cautions(session),
        "job": msgspec.to_builtins(session.job),
    }
    write_json_rows(path, head, "cases", map(msgspec.json.encode, session.results()))

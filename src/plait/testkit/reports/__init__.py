"""The reports of a run. Each reads the results as a stream, and is written atomically."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from plait._util.files import require_writable
from plait.errors import ArgumentError
from plait.testkit.job import Job

if TYPE_CHECKING:
    from plait.testkit.run.session import Session


def require_destinations(job: Job, destinations: Mapping[str, Path]) -> None:
    """Before the run: no report may replace what the job reads, or another report."""
    operators = [path for node in job.nodes for path in (node.library, node.header) if path]
    forms: dict[Path, str] = {}
    for form, path in destinations.items():
        require_writable(f"--{form}", path, sources=[job.case_file, *job.plugins, *operators])
        first = forms.setdefault(path.resolve(), form)
        if first != form and not path.is_char_device():
            raise ArgumentError(f"--{first} and --{form} are both {str(path)!r}; give each a file")


def write(session: "Session", destinations: Mapping[str, Path]) -> None:
    """The forms are json, junit, xlsx and html. One that cannot be saved costs no other."""
    failures = []
    for form, path in destinations.items():
        try:
            import_module(f"{__name__}.{form}_report").write(session, path)
        except OSError as error:
            failures.append(error)
    if failures:
        raise failures[0]

"""The reports of a run. Each reads the results as a stream, and is written atomically."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plait.testkit.session import Session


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

"""Puts an exception from the user's own code into one line."""

import traceback
from pathlib import Path

from plait.errors import PlaitError

_PLAIT = Path(__file__).parents[1]


def summary(error: BaseException) -> str:
    """With its type, unless it is one of Plait's, whose messages stand alone."""
    return str(error) if isinstance(error, PlaitError) else f"{type(error).__name__}: {error}"


def located(error: BaseException, file: Path) -> tuple[int | None, str]:
    """The last line of `file` that the error came through, if any, and its cause.

    The cause has a place of its own if it lies in another of the user's modules.
    """
    frames = traceback.extract_tb(error.__traceback__)
    places = [(Path(each.filename), each.lineno) for each in frames]
    places = [place for place in places if place[0] == file or _is_beside(place[0], file)]
    cause = summary(error)
    if isinstance(error, SyntaxError) and error.filename:
        places.append((Path(error.filename), error.lineno))
        cause = f"{type(error).__name__}: {error.msg}"
    if places and places[-1][0] != file:
        cause += " (in {}, line {})".format(*places[-1])
    return next((line for path, line in reversed(places) if path == file), None), cause


def _is_beside(module: Path, file: Path) -> bool:
    """A project's folder may also hold its environment, or a clone of Plait."""
    if not module.is_relative_to(file.parent) or module.is_relative_to(_PLAIT):
        return False
    return "site-packages" not in module.relative_to(file.parent).parts

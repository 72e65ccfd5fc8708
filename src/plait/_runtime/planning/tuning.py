"""Finding the table of measured choices. Every start-up does, so this file imports little."""

import os
import warnings

from plait.algorithms.topology import Topology


def table_path() -> str:
    # This is platformdirs.user_cache_dir("plait"), which takes longer to import than Plait does.
    cache = os.environ.get("XDG_CACHE_HOME", "").strip() or "~/.cache"
    named = os.environ.get("PLAIT_TUNING", "").strip()
    return os.path.expanduser(named or f"{cache}/plait/tuning.json")  # noqa: PTH111


def read_table() -> str:
    """The table's text, or "" if there is none. One rank reads it for all."""
    try:
        with open(table_path(), encoding="utf-8-sig") as file:  # noqa: PTH123
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except (OSError, UnicodeError) as error:
        _warn_of(error)
        return ""


def tuned_choices(text: str, topology: Topology, warn: bool) -> dict[str, list[tuple[int, str]]]:
    """A faulty table costs speed at worst, so it is passed over, by all ranks alike."""
    if not text.strip():
        return {}
    from plait._runtime.planning.tuning_table import parse_table

    try:
        return parse_table(text).choices_for(topology)
    except ValueError as error:
        if warn:
            _warn_of(error)
        return {}


def _warn_of(error: Exception) -> None:
    message = f"plait ignores the tuning table {table_path()}: {error}"
    warnings.warn(message, RuntimeWarning, stacklevel=1)

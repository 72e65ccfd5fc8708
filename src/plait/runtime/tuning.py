"""Where the table of measured choices is kept."""

import os

from plait.errors import ArgumentError


def table_path() -> str:
    if named := os.environ.get("PLAIT_TUNING", "").strip():
        return named
    # This is platformdirs.user_cache_dir("plait"), whose import would slow every start-up.
    cache = os.environ.get("XDG_CACHE_HOME", "").strip() or os.path.expanduser("~/.cache")
    return os.path.join(cache, "plait", "tuning.json")


def read_table() -> str:
    """The table's text, or "" if there is none. One rank reads it for all."""
    try:
        with open(table_path(), encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise ArgumentError(f"tuning table {table_path()}: {error.strerror}") from None

"""The `plait` command. Its subcommands are registered in app.py."""

import io
import os
import sys
from typing import NoReturn

from plait._util.text import printable
from plait.errors import ArgumentError, PlaitError

FAILED = 1
WRONG_USAGE = 2
INTERRUPTED = 130


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Findings quote the user's own text.
    try:
        from plait.cli.app import app  # here, so that Ctrl-C while it loads gives no traceback

        app(sys.argv[1:], prog_name="plait")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        sys.exit(FAILED)
    except PlaitError as error:
        fail(error, WRONG_USAGE if isinstance(error, ArgumentError) else FAILED)
    except OSError as error:
        if error.filename is None:
            fail(error.strerror or error, FAILED)
        fail(f"{error.filename}: {error.strerror}", WRONG_USAGE)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def fail(message: object, status: int) -> NoReturn:
    print(printable(f"plait: {message}"), file=sys.stderr)
    sys.exit(status)

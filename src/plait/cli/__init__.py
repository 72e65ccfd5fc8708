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
        run_command(sys.argv[1:])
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


def run_command(arguments: list[str]) -> None:
    files = [argument for argument in arguments[1:] if argument != "--json"]
    if arguments[:1] == ["check"] and files and not any(file.startswith("-") for file in files):
        # Editors and build scripts run this on every file, and Typer takes longer to load than
        # a small file takes to check.
        from plait.cli.subjects import Subjects
        from plait.cli.verdicts import printer

        sys.exit(Subjects(files).judge(printer("--json" in arguments, sys.stdout)))
    from plait.cli.app import app

    app(arguments, prog_name="plait")


def fail(message: object, status: int) -> NoReturn:
    print(printable(f"plait: {message}"), file=sys.stderr)
    sys.exit(status)

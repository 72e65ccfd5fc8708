"""How Plait starts another Python, and how a process's end is put into words."""

import signal
import sys
from collections.abc import Callable

# For one seed to give one result, sets must be walked in one order.
REPEATABLE = {"PYTHONHASHSEED": "0"}


def command_for(function: Callable[[], object], *arguments: str) -> list[str]:
    """Calls the function in a new Python, where the arguments are the first of `sys.argv[1:]`."""
    # The path is set first because it may be what makes Plait importable.
    program = (
        f"import sys; sys.path[:] = sys.argv[{1 + len(arguments)}:]; "
        f"from {function.__module__} import {function.__name__} as main; main()"
    )
    path = [entry for entry in sys.path if isinstance(entry, str)]
    return [sys.executable, "-u", "-c", program, *arguments, *path]


def how_it_ended(code: int, *, guess_why: bool = False) -> str:
    """`code` is the exit status, or minus the signal's number."""
    if code >= 0:
        return f"exited with status {code}"
    names = {each.value: each.name for each in signal.Signals}
    guess = ", perhaps for lack of memory" if guess_why and -code == signal.SIGKILL else ""
    return f"was killed by {names.get(-code, 'a signal')} (signal {-code}){guess}"

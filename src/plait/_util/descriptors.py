"""The limit on a process's open files, which a job of many ranks soon reaches."""

import errno
import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from plait.errors import PlaitError

# No higher, since some programs close every possible descriptor in a loop.
WANTED_LIMIT = 1 << 16
SHORTAGES = (errno.EMFILE, errno.ENFILE)


class ShortageError(PlaitError):
    """A shortage of file descriptors.

    It is not an OSError, which would pass for the fault of a connection's other end.
    """

    def __init__(self, who: str = "this process", code: int | None = errno.EMFILE) -> None:
        self.who, self.code = who, code

    def __str__(self) -> str:
        if self.code == errno.ENFILE:
            return f"{self.who} ran into the machine's limit on open files; raise fs.file-max"
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return f"{self.who} has too many open files for its limit of {limit}; raise `ulimit -n`"


def raise_limit() -> None:
    """The usual soft limit of 1,024 is for programs that call select(), and Plait does not."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < (wanted := min(hard, WANTED_LIMIT)):
        with suppress(OSError, ValueError):  # A sandbox may refuse, and the job may still fit.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def make_room(count: int, purpose: str) -> None:
    """Raise the limit, and refuse if it still does not allow so many more descriptors."""
    raise_limit()
    with naming_shortage("this process"):
        needed = count + len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    if needed > (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]):
        raise PlaitError(
            f"{purpose} needs {needed} open files, but the limit is {limit}; raise `ulimit -n`"
        )


@contextmanager
def naming_shortage(who: str) -> Iterator[None]:
    """Turns a lack of descriptors into an error that says whose it is."""
    try:
        yield
    except ShortageError as error:
        raise PlaitError(str(ShortageError(who, error.code))) from None
    except OSError as error:
        if error.errno not in SHORTAGES:
            raise
        raise PlaitError(str(ShortageError(who, error.errno))) from None

"""`plait.spawn`. The work is in `parent` and `rank`, which load on the first call."""

from collections.abc import Callable
from typing import TypeVar

from plait._runtime.bootstrap.environment import MAX_RANKS
from plait._util.arguments import integer
from plait.errors import ArgumentError

Result = TypeVar("Result")


def spawn(function: Callable[..., Result], ranks: int, *args: object) -> list[Result]:
    """Run `function(comm, *args)` in `ranks` new processes; return the results in rank order.

    The function, arguments and results travel by cloudpickle, so lambdas and closures work, and
    the calling script is not run again. If a rank raises, the others are stopped and its
    exception is raised here; if a rank dies, PeerLostError is. No process outlives the call.
    """
    if not callable(function):
        raise ArgumentError(
            f"function is {function!r}; allowed: a callable that takes a communicator first"
        )
    ranks = integer("ranks", ranks, 1, MAX_RANKS)

    from plait._launch.spawn.parent import run_ranks

    return run_ranks(function, ranks, args)

"""What `plait graph plan` and `plait graph run` share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from plait._runtime.bootstrap.environment import MAX_RANKS
from plait.errors import PlaitError

GraphArgument = Annotated[
    str,
    typer.Argument(
        metavar="GRAPH", help="FILE.py or FILE.py:NAME: a Graph, or a function that returns one."
    ),
]
Ranks = Annotated[int, typer.Option("-n", "--ranks", min=1, max=MAX_RANKS, help="How many ranks.")]
Threads = Annotated[int, typer.Option(min=1, help="With several, the lanes run side by side.")]
MaxBytes = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Refuse a larger arena, as in 64M.")
]
NoRewrite = Annotated[bool, typer.Option("--no-rewrite", help="Fuse no operators.")]


@contextmanager
def no_fit_as_failure() -> Iterator[None]:
    """Give an arena that does not fit the exit status 1, not that of wrong usage."""
    from plait.graph.errors import CapError

    try:
        yield
    except CapError as error:
        raise PlaitError(error) from None

"""What the options of several commands have in common."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

from plait._util.sizes import parse_size

SimulatedHosts = Annotated[
    int | None,
    typer.Option(
        "--simulate-hosts", metavar="H", help="Group the ranks into H hosts, joined by TCP."
    ),
]


def panel(title: str) -> Callable[..., Any]:
    """Makes options that stand under this title in the help."""
    return partial(typer.Option, rich_help_panel=title)


def size_if_given(option: str, text: str | None) -> int | None:
    return None if text is None else parse_size(option, text)

"""The options that `plait check` and `plait show` share."""

from typing import Annotated

import typer

from plait.cli.options import panel

MAX_RANKS = 2048  # Most algorithms have several tasks for each pair of ranks.


_built_in = panel("A built-in algorithm")
_claim = panel("What is computed, where a file does not say")

Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE",
        help="MSCCL XML, MSCCL++ or SCCL JSON, HCCL logs, CCU launch files, batch patterns or "
        "Plait plans.",
    ),
]
Collective = Annotated[str | None, _claim(help="Such as all_reduce.")]
Root = Annotated[int | None, _claim(min=0, help="For a rooted collective.")]
BlockBytes = Annotated[int | None, _claim(min=1, help="The size of one rank's share.")]
Algorithm = Annotated[str | None, _built_in(help="Such as ring. It needs --collective.")]
Ranks = Annotated[
    int | None, _built_in("-n", "--ranks", min=1, max=MAX_RANKS, help="How many ranks.")
]
Hosts = Annotated[
    str | None, _built_in(help="How many hosts, or each rank's host, such as 0,0,1,1,1.")
]
Nodes = Annotated[str | None, _built_in(help="Likewise, NUMA nodes.")]
LimitFactor = Annotated[
    int, typer.Option(min=1, help="Multiply the limits past which the verdict is unknown.")
]

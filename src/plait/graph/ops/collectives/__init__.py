"""The communicator's collectives as operators."""

from plait.graph.ops.collectives.moving import (
    all_gather,
    all_to_all,
    broadcast,
    gather,
    scatter,
    send_recv,
)
from plait.graph.ops.collectives.reducing import all_reduce, reduce, reduce_scatter

__all__ = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "broadcast",
    "gather",
    "reduce",
    "reduce_scatter",
    "scatter",
    "send_recv",
]

"""A loader's place, as plain data. It is the same on all ranks, and holds no count of them."""

from collections.abc import Mapping
from typing import Any

from plait.graph.attributes import whole
from plait.graph.errors import GraphError
from plait.graph.loader.schedule import Schedule

FORMAT, VERSION = "plait-loader-state", 1
ORDER_FIELDS = ("samples", "shuffle", "seed")  # With others, a position would mean other samples.


def as_state(schedule: Schedule, epoch: int, position: int) -> dict[str, Any]:
    order = {name: getattr(schedule, name) for name in ORDER_FIELDS}
    return {"format": FORMAT, "version": VERSION, **order, "epoch": epoch, "position": position}


def from_state(schedule: Schedule, state: Mapping[str, Any]) -> tuple[int, int]:
    """Returns the epoch and the position."""
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise GraphError(f"state is {state!r:.60}; allowed: what Loader.state_dict returned")
    if state.get("version") != VERSION:
        raise GraphError(f"the state's version is {state.get('version')!r}; allowed: {VERSION}")
    for name in ORDER_FIELDS:
        if state.get(name) != getattr(schedule, name):
            raise GraphError(
                f"the state was saved with {name}={state.get(name)!r}, "
                f"but this loader has {name}={getattr(schedule, name)!r}"
            )
    position = whole("the state's position", state.get("position"))
    if position > schedule.samples:
        raise GraphError(f"the state's position is {position}; allowed: 0 to {schedule.samples}")
    return whole("the state's epoch", state.get("epoch")), position

"""Finds the communicator behind a process group."""

from contextlib import suppress
from typing import Any

import torch
import torch.distributed as dist

import plait


def communicator(group: dist.ProcessGroup | None = None) -> plait.Communicator:
    """The communicator behind a process group, by default the world's."""
    given: Any = dist.group.WORLD if group is None else group
    found = getattr(given, "communicator", None)
    if found is None:  # In a group of several backends, one of those has it.
        with suppress(AttributeError, RuntimeError):
            found = given._get_backend(torch.device("cpu")).communicator
    if not isinstance(found, plait.Communicator):
        raise plait.ArgumentError(
            f"group is {given!r}; allowed: a group of the plait backend that this rank is in, "
            'as after init_process_group("plait")'
        )
    return found

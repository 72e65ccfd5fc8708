"""Makes what PyTorch asks of a backend for each new group."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from plait.torch.calls import GroupCalls
from plait.torch.dispatcher import BackendPlait, held_backends, mend_own_groups
from plait.torch.errors import translated
from plait.torch.group import ProcessGroupPlait, needs_backend
from plait.torch.release import HAS_PYTHON_BACKENDS


def create(
    store: Any, rank: int, size: int, timeout: timedelta, backends: Mapping[str, str], as_gloo: bool
) -> ProcessGroupPlait | BackendPlait:
    """`backends` has the group's backend for each kind of device."""
    if set(backends.values()) == {"plait"}:
        return ProcessGroupPlait(store, GroupCalls(store, rank, size, timeout, as_gloo), timeout)
    if not HAS_PYTHON_BACKENDS:
        asked = ",".join(map(":".join, backends.items()))
        raise translated(needs_backend(f"a group of several backends, as in {asked!r},"))
    mend_own_groups()
    backend = BackendPlait(GroupCalls(store, rank, size, timeout, as_gloo), timeout)
    held_backends.add(backend)
    return backend
